//! SIGKILL, at seeded points of a tree that calls a model, starts children and writes.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{Office, Shop, id};
use crate::mock::COST;

fn script() -> Value {
    let pay = |amount: u32, note: &str| json!(["pay", {"amount": amount, "note": note}]);
    let clerk = |note: &str| json!(["clerk", {"turns": [[["look", {}]]], "say": {"note": note}}]);
    let scribe = json!(["scribe", {"turns": [[pay(1, "filed")]], "say": true}]);
    let join = json!(["background_child", {"id": 1, "action": "join"}]);
    let turns = json!([
        [clerk("first"), clerk("second"), scribe],
        [pay(2, "@/0/note"), pay(3, "@/1/note")],
        [pay(4, "last"), join]
    ]);
    json!({"turns": turns, "say": ["@/0/note", "@/1/note"]})
}

/// Kills the command soon after the shop's `requests`th request, or after its result if that is `None`.
/// It gives the result, if there was one.
fn kill(
    office: &Office,
    command: &str,
    shop: &Shop,
    requests: Option<usize>,
    rng: &mut Rng,
) -> Option<Value> {
    let mut process =
        office.command(command).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
    let early = match requests {
        Some(count) => {
            shop.wait_for(count, "/");
            std::thread::sleep(Duration::from_micros(
                rng.u64(..if count == 0 { 400_000 } else { 8_000 }),
            ));
            None
        }
        None => lines.next(),
    };
    process.kill().unwrap();
    process.wait().unwrap();
    early.or_else(|| lines.next()).map(|line| serde_json::from_str(&line.unwrap()).unwrap())
}

/// Resumes a run to its end, as an operator would who can look its writes up at the shop.
fn see_through(office: &Office, shop: &Shop, run: &Value, met: &mut BTreeSet<&str>) -> Value {
    for _ in 0..5 {
        let line = office.ask(&format!("resume {}", id(run))).line();
        if line["status"] != "outcome_unknown" {
            return line;
        }
        assert_covered(&line, shop);
        for write in office.show(run)["unconfirmed_writes"].as_array().unwrap() {
            let call = write["call"].as_str().unwrap();
            let is_done = shop.seen("/pay").iter().any(|it| it.headers["idempotency-key"] == call);
            let finding = if is_done { "--done --result true" } else { "--not-done" };
            assert_eq!(office.ask(&format!("settle {call} {finding}")).code, 0);
            met.insert("a write in doubt");
        }
    }
    panic!("it never ends");
}

#[track_caller]
fn assert_covered(line: &Value, shop: &Shop) {
    let (spend, requests) = (&line["spend"], shop.seen("/v1").len() as u64);
    assert!(spend["model_calls"].as_u64().unwrap() >= requests, "{line}");
    assert!(spend["cost_micros"].as_u64().unwrap() >= requests * COST, "{line}");
}

#[test]
fn fifty_kills_lose_no_result_and_repeat_no_write() {
    let shop = Shop::open();
    let office = Office::of(&shop, "bounds.amount.total = 10", &script());
    let whole = office.record().line();
    let (requests, model_calls) = (shop.seen("/").len(), shop.seen("/v1").len());
    let by_amount = |payments: Vec<Value>| {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        payments.into_iter().for_each(|it| all.entry(it["amount"].as_u64()).or_default().push(it));
        all
    };
    let payments = by_amount(shop.payments());
    assert_eq!((&whole["output"], payments.len()), (&json!(["first", "second"]), 4));

    let (mut latest, mut met) = (whole.clone(), BTreeSet::new());
    for seed in 0..50 {
        println!("seed {seed}");
        let rng = &mut Rng::with_seed(seed);
        shop.forget();
        let point = Some(seed as usize % requests).filter(|_| seed % 12 != 11);
        // The first time round, each request is sure to be unanswered when the kill comes.
        shop.stall_at(point.filter(|_| (seed as usize) < requests));
        let acknowledged =
            kill(&office, "run desk a.eml --input @script.json --record", &shop, point, rng);
        let run = office.runs("--limit 1").remove(0);
        if run["run"] == latest["run"] {
            assert!(acknowledged.is_none() && shop.seen("/").is_empty());
            continue;
        }
        if seed % 3 == 0 {
            kill(&office, &format!("resume {}", id(&run)), &shop, Some(0), rng);
        }
        latest = see_through(&office, &shop, &run, &mut met);

        assert_eq!(latest["output"], whole["output"], "{latest}");
        assert_eq!(by_amount(shop.payments()), payments, "{latest}");
        assert_covered(&latest, &shop);
        // Only a call that was under way can be made again, and each agent has one at most.
        let repeated = shop.seen("/v1").len().saturating_sub(model_calls);
        assert!(repeated <= if seed % 3 == 0 { 6 } else { 3 }, "{repeated} repeated");
        met.extend((repeated > 0).then_some("a model call under way"));
        if let Some(acknowledged) = acknowledged {
            assert_eq!(latest, acknowledged);
            met.insert("a result given");
        }
        assert_eq!(office.ask(&format!("replay {}", id(&run))).line(), latest);
    }
    office.verifies();
    assert_eq!(met.len(), 3, "{met:?}");
}
