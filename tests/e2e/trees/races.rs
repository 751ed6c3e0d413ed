//! Speculation.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use lazaret::children::{Child, Race, Verdict, Verifier};
use lazaret::{Config, Failure, Report};
use serde_json::{Value, json};

use super::puppet::*;
use crate::support::says;

async fn race(
    config: Config,
    field: &[Child],
    verifier: Verifier,
) -> (Result<Race, Failure>, Report) {
    let mut raced = None;
    let report = lead(config, async |run| {
        raced = Some(run.speculate(field, verifier).await);
        Ok(json!("went on"))
    })
    .await;
    assert_eq!(output(&report), "went on");
    (raced.unwrap(), report)
}

fn verdicts(race: &Race) -> Vec<Option<Verdict>> {
    race.alternatives.iter().map(|alternative| alternative.verdict).collect()
}

fn accepting_all() -> Verifier {
    Verifier::function(|_| async { Ok::<_, ()>(true) })
}

/// An alternative whose output tells the verifying puppet what to do.
fn judged(script: Value) -> Child {
    worker(json!({"say": {"judge": script}}))
}

#[tokio::test]
async fn the_first_that_is_accepted_wins_and_the_rest_are_cancelled() {
    let shown = Arc::new(Mutex::new(Vec::new()));
    let list = shown.clone();
    let verifier = Verifier::function(move |candidate| {
        list.lock().unwrap().push(candidate);
        async { Ok::<_, ()>(true) }
    });
    let assumed = json!({"stock": true, "carrier": "dhl"});
    let field =
        [worker(hang()), worker(json!({"say": 7})).name("quick").assumptions(assumed.clone())];
    let (raced, report) = race(with_worker(""), &field, verifier).await;

    let raced = raced.unwrap();
    let winner = raced.winner.as_ref().unwrap();
    assert_eq!((winner.index, winner.answer.output()), (1, &json!(7)));
    assert_eq!(endings(&raced.alternatives), ["cancelled", "answered"]);
    assert_eq!((verdicts(&raced), caveats(&report)), (vec![None, Some(Verdict::Accepted)], vec![]));
    // The SHA-256 of {"carrier":"dhl","stock":true}
    let digest = "065c7a14ce6ab06ed2f50225660c2ce623aa7beed92826c6fd8e0347d138e5aa";
    assert_eq!(raced.alternatives[1].assumptions_sha256.as_deref(), Some(digest));
    assert_eq!(
        *shown.lock().unwrap(),
        [
            json!({"name": "quick", "output": 7, "assumptions": assumed, "assumptions_sha256": digest})
        ]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn one_is_promoted_when_all_are_good() {
    let raced =
        race(with_worker(""), &vec![worker(json!({})); 8], accepting_all()).await.0.unwrap();
    let accepted: Vec<_> =
        (0..8).filter(|at| verdicts(&raced)[*at] == Some(Verdict::Accepted)).collect();
    assert_eq!(accepted, [raced.winner.unwrap().index]);
}

#[tokio::test]
async fn only_exactly_true_accepts() {
    let near_misses = [json!("true"), json!(1), json!([true]), json!(false)];
    let mut field = Vec::from(near_misses.map(|answer| judged(json!({"say": answer}))));
    field.extend([judged(refuse()), judged(hang()), worker(refuse())]);
    let verifier = Verifier::agent(Child::new("worker")).timeout(Duration::from_secs(3));
    let raced = race(with_worker(""), &field, verifier.clone()).await.0.unwrap();
    let mut expected = vec![Some(Verdict::Rejected); 4];
    expected.extend([Some(Verdict::Failed), Some(Verdict::TimedOut), None]);
    assert_eq!((verdicts(&raced), raced.winner), (expected, None));

    let raced = race(with_worker(""), &[judged(json!({"say": true}))], verifier).await.0.unwrap();
    assert_eq!(verdicts(&raced), [Some(Verdict::Accepted)]);
}

#[tokio::test]
async fn a_function_that_errs_panics_or_hangs_rejects() {
    let verifier = Verifier::function(|candidate| async move {
        match candidate["output"].as_str().unwrap() {
            "err" => Err("no"),
            "hang" => std::future::pending().await,
            _ => panic!("on purpose"),
        }
    });
    let field = ["err", "panic", "hang"].map(|word| worker(json!({"say": word})));
    let raced = race(with_worker(""), &field, verifier.timeout(Duration::from_secs(2))).await.0;
    assert_eq!(
        verdicts(&raced.unwrap()),
        [Verdict::Failed, Verdict::Failed, Verdict::TimedOut].map(Some)
    );
}

#[tokio::test]
async fn asking_to_change_things_refuses_the_race_before_anything_starts() {
    for capability in ["effect:write", "effect:host", "agent:delegate"] {
        let tables = agent("worker", "") + &agent("bold", &allow(capability));
        let config = config("agent:delegate agent:worker agent:bold effect:write", &tables);
        let (raced, report) =
            race(config, &[worker(json!({})), Child::new("bold")], accepting_all()).await;
        says(
            &raced.unwrap_err().to_string(),
            &format!("permission_denied: `bold` asks for `{capability}`"),
        );
        assert_eq!((report.children, report.spend.model_calls), (vec![], 0));
    }
}

#[tokio::test]
async fn a_race_has_bounds() {
    for (count, seconds, cap) in [(0, 5, "1 to 8"), (9, 5, "1 to 8"), (1, 31, "30 s at most")] {
        let verifier = accepting_all().timeout(Duration::from_secs(seconds));
        let (raced, _) = race(with_worker(""), &vec![worker(json!({})); count], verifier).await;
        says(&raced.unwrap_err().message, cap);
    }
}

#[tokio::test]
async fn a_race_in_the_config_with_no_winner_answers_none() {
    let plan = "[agents.plan]\nverifier = 'worker'\nalternatives = [{ agent = 'worker' }]";
    for (accepts, result, winner) in [(false, "none", Value::Null), (true, "promoted", json!(0))] {
        let script = json!({"say": {"judge": {"say": accepts}}});
        let report = run(with_worker(plan), "plan", script).await;
        let (outcome, only) = (output(&report), &output(&report)["alternatives"][0]);
        assert_eq!((&outcome["result"], &outcome["winner"]), (&json!(result), &winner));
        assert_eq!(
            (&only["run"], &only["status"]),
            (&json!(report.children[0].run), &json!("answered"))
        );
        assert_eq!(only.get("output").is_some(), accepts);
    }
}

#[tokio::test]
async fn verifiers_cannot_take_the_calls_of_an_alternative_that_still_runs() {
    let rights = "agent:delegate agent:worker agent:judge tool:late effect:read";
    let verified = Arc::new(tokio::sync::Notify::new());
    let waited_for = verified.clone();
    let late = waiting(lazaret::tool::Effect::Read, move || {
        let verified = waited_for.clone();
        async move { verified.notified().await }
    });
    let tables = agent("worker", &allow("tool:late effect:read")) + &agent("judge", "steps = 99");
    let wasteful = judged(json!({"turns": vec![json!([["none", {}]]); 99]}));
    let slow = worker(json!({"turns": [[["late", {}]]], "say": {"judge": {"say": true}}}));
    let report = lead(config(rights, &tables).tool("late", late), async |run| {
        let field = [wasteful, slow];
        let once_the_verifier_is_spent = async {
            while run.inspect().children.get(2).is_none_or(|verifier| verifier.status.is_none()) {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            verified.notify_one();
        };
        let verifier = Verifier::agent(Child::new("judge")).timeout(Duration::from_secs(30));
        let (raced, ()) = tokio::join!(run.speculate(&field, verifier), once_the_verifier_is_spent);
        Ok(json!(raced?.winner.map(|winner| winner.index)))
    })
    .await;
    assert_eq!((output(&report), endings(&report.children)[2]), (&json!(1), "budget_exceeded"));
}
