//! One ledger, one deadline and one cancellation for a tree.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use lazaret::children::Child;
use lazaret::model::{Model, Reply};
use lazaret::tool::Effect;
use lazaret::{Agent, Code, Config, Status, Usd};
use serde_json::{Value, json};

use super::puppet::*;
use crate::guests::{desk_with, manifest, wat};
use crate::support::says;

/// Eight children at once, whose model calls a tool for as long as it is asked. Gives the number of
/// requests that the model really had.
async fn insatiable(limits: &str, price: Usd) -> (lazaret::Report, u64, usize) {
    let requests = Arc::new(AtomicU64::new(0));
    let counter = requests.clone();
    let model = Model::scripted(move |_| {
        counter.fetch_add(1, Ordering::SeqCst);
        Reply::text("").tool_call("echo", "{}").after(Duration::from_millis(2))
    });
    let (tool, calls) = echo(Effect::Read);
    let worker = agent(
        "worker",
        &format!("optional = true\nsteps = 999\n{}", allow("tool:echo effect:read")),
    );
    let config = config(
        "agent:delegate agent:worker tool:echo effect:read",
        &format!("[limits]\n{limits}\n{worker}"),
    )
    .model("default", model.price(price, price).max_output_tokens(100))
    .tool("echo", tool);
    let report = lead(config, async |run| {
        run.call(&vec![Child::new("worker"); 8]).await.map(|_| Value::Null)
    })
    .await;
    assert_eq!(endings(&report.children), ["budget_exceeded"; 8]);
    let tool_calls = calls.lock().unwrap().len();
    (report, requests.load(Ordering::SeqCst), tool_calls)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 8)]
async fn eight_children_racing_for_nine_calls_never_make_a_tenth() {
    for _ in 0..5 {
        let (report, requests, _) = insatiable("model_calls = 9", Usd(0)).await;
        assert_eq!((requests, report.spend.model_calls), (9, 9));
        let (report, _, tool_calls) = insatiable("model_calls = 99\ntool_calls = 9", Usd(0)).await;
        assert_eq!((tool_calls, report.spend.tool_calls), (9, 9));
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 8)]
async fn racing_children_stay_within_their_parents_money() {
    let limits = "cost_usd = 0.005\nmodel_calls = 999\ntool_calls = 999";
    let (report, ..) = insatiable(limits, Usd(1_000_000)).await;
    let of_children: u64 = report.children.iter().map(|child| child.spend.cost_micros).sum();
    assert_eq!(of_children, report.spend.cost_micros);
    assert!((3_500..=5_000).contains(&of_children), "{of_children}");
}

fn with_spinner(tables: &str) -> Config {
    let spinner = Agent::from_bytes("spin", wat("spin", &manifest(json!({})))).unwrap();
    config("agent:delegate agent:spin", tables).agent("spin", spinner)
}

fn spin(for_ever: bool) -> Child {
    Child::new("spin").input(json!(for_ever))
}

#[tokio::test]
async fn a_spinning_child_burns_its_own_fuel_alone() {
    let report = lead(with_spinner("[limits]\nfuel = '30M'"), async |run| {
        run.branches(&[spin(true), spin(false), spin(false)], &[]).await?;
        // What the two did not burn has come back.
        run.branches(&[spin(true)], &[]).await.map(|_| Value::Null)
    })
    .await;
    assert_eq!(endings(&report.children), ["out_of_fuel", "answered", "answered", "out_of_fuel"]);
    let fuel: Vec<_> = report.children.iter().map(|child| child.spend.fuel).collect();
    assert_eq!((fuel[0], fuel.iter().sum()), (9_000_000, report.spend.fuel));
    assert!((18_899_000..18_900_000).contains(&fuel[3]), "{fuel:?}");
}

#[tokio::test]
async fn a_lone_child_takes_a_quarter() {
    let report = lead(with_spinner("[limits]\nfuel = '8M'"), async |run| {
        run.spawn(spin(true)).map(|_| Value::Null)
    })
    .await;
    says(ended(&report, "child_failed"), "out_of_fuel: its 2,000,000 units");
}

#[test]
fn a_price_on_fuel_lets_money_bound_computation() {
    let desk = desk_with(wat("spin", &manifest(json!({}))))
        .with("lazaret.toml", "fuel.usd_per_billion = 1");
    desk.run("guest.wasm").refused(&["[fuel]", "needs a budget"]);
    let ran = desk.run("guest.wasm --input true --max-cost 0.002");
    says(&ran.ended("halted", "budget_exceeded"), "fuel that its money buys");
    let spend = &ran.line()["spend"];
    assert_eq!((&spend["fuel"], &spend["cost_micros"]), (&json!(2_000_000), &json!(2_000)));
}

#[tokio::test]
async fn a_childs_deadline_ends_it_alone_and_a_parents_ends_all() {
    let report = lead(with_worker("background = 'auto'\n[limits]\ntimeout = '3s'"), async |run| {
        let hasty = run.background(worker(hang()).limits(limits(json!({"timeout": "50ms"}))))?;
        let patient = run.spawn(worker(hang()))?;
        assert_eq!(hasty.join().await.unwrap_err().code, Code::Deadline);
        assert_eq!(patient.poll(), None);
        Ok(Value::Null)
    })
    .await;
    ended(&report, "deadline");
    assert!(report.children.iter().all(|child| child.error.is_some()));
}

#[tokio::test]
async fn cancelling_reaches_descendants_and_no_sibling() {
    let rights = "agent:delegate agent:worker";
    let tables = format!(
        "background = 'auto'\n[limits]\ndepth = 2\n{}{}",
        agent("middle", &allow(rights)),
        agent("worker", "")
    );
    let report = lead(config(&format!("{rights} agent:middle"), &tables), async |run| {
        let middle = || run.background(Child::new("middle").input(hang()));
        let (doomed, spared) = (middle()?, middle()?);
        let (below_doomed, below_spared) =
            (doomed.spawn(worker(hang()))?, spared.spawn(worker(hang()))?);
        doomed.cancel();
        assert_eq!(doomed.join().await.unwrap_err().code, Code::Cancelled);
        assert_eq!(below_doomed.inspect().status, Some(Status::Cancelled));
        assert_eq!((spared.poll(), below_spared.poll()), (None, None));
        Ok(Value::Null)
    })
    .await;
    assert_eq!(report.status(), Status::Answered);
    assert_eq!(endings(&report.children[1].children), ["cancelled"]);
}
