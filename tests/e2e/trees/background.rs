//! Children that their parent can do without.

use lazaret::Code;
use lazaret::children::BackgroundPolicy;
use lazaret::tool::Effect;
use serde_json::{Value, json};

use super::puppet::*;
use crate::support::says;

const AUTO: &str = "background = 'auto'";

#[tokio::test]
async fn with_no_policy_the_start_is_refused() {
    let report =
        lead(with_worker(""), async |run| run.background(worker(json!({}))).map(|_| Value::Null))
            .await;
    says(ended(&report, "permission_denied"), r#"set `background` to "auto" or "parent""#);
    assert_eq!(report.children, []);
}

#[tokio::test]
async fn they_are_polled_joined_and_cancelled_one_by_one() {
    let report = lead(with_worker(AUTO), async |run| {
        let (slow, doomed) = (run.background(worker(hang()))?, run.background(worker(hang()))?);
        let quick = run.background(worker(json!({"say": 1})))?;
        doomed.cancel();
        assert_eq!(doomed.join().await.unwrap_err().code, Code::Cancelled);
        let answer = quick.join().await;
        assert_eq!((quick.poll(), slow.poll()), (Some(answer.clone()), None));
        Ok(answer?.into_output())
    })
    .await;
    assert_eq!(output(&report), 1);
    assert_eq!(endings(&report.children), ["cancelled", "cancelled", "answered"]);
    // The parent saw how the second ended, and never learnt of the first.
    assert_eq!(
        caveats(&report),
        ["child_unanswered: `lead` answered without `worker`, which gave no answer (cancelled)"]
    );
}

#[tokio::test]
async fn a_call_that_needs_approval_is_denied_and_queued_if_the_policy_says_so() {
    for (policy, queued) in [(BackgroundPolicy::Auto, 0), (BackgroundPolicy::Parent, 1)] {
        let (pay, calls) = echo(Effect::Write);
        let table = agent("worker", &allow("tool:pay effect:write"));
        let config = config("agent:delegate agent:worker tool:pay effect:write", &table);
        let config =
            config.tool("pay", pay.approval(lazaret::tool::Approval::Always)).background(policy);
        let report = lead(config, async |run| {
            let child = run.background(worker(calling("pay", json!({"note": "all of it"}))))?;
            let answer = child.join().await?;
            let denials: Vec<_> =
                run.denials().into_iter().map(|it| (it.run, it.tool, it.arguments)).collect();
            assert_eq!(
                denials,
                vec![(child.id(), "pay".to_owned(), json!({"note": "all of it"})); queued]
            );
            assert_eq!(run.denials(), []);
            Ok(answer.into_output())
        })
        .await;
        assert_eq!(refusals(output(&report)), ["permission_denied"]);
        assert!(calls.lock().unwrap().is_empty());
    }
}

#[tokio::test]
async fn a_model_gets_an_id_and_manages_the_child_with_it() {
    let rights = "agent:delegate agent:worker";
    let tables = format!(
        "{AUTO}\n{}{}",
        agent("boss", &allow(rights)),
        agent("worker", "in_background = true")
    );
    let manage = |id, action| json!(["background_child", {"id": id, "action": action}]);
    let script = json!({"turns": [
        [["worker", hang()], ["worker", {"say": 2}]],
        [manage(1, "poll"), manage(2, "join"), manage(1, "cancel"), manage(3, "poll")],
    ]});
    let report = run(config(rights, &tables), "boss", script).await;
    let results = output(&report)["results"].as_array().unwrap();
    let expected = [
        json!({"id": 1, "status": "running"}),
        json!({"id": 2, "status": "running"}),
        json!({"status": "running"}),
        json!({"status": "answered", "output": 2}),
    ];
    assert_eq!(results[..4], expected);
    assert_eq!(refusals(output(&report))[4..], ["child_failed", "invalid_input"]);
}

#[tokio::test]
async fn a_call_that_does_not_fit_starts_nothing_in_the_background() {
    let rights = "agent:delegate agent:worker";
    let worker = agent("worker", "in_background = true").replace("input_schema = {}\n", "");
    let tables = format!("{AUTO}\n{}{worker}", agent("boss", &allow(rights)));
    let report = run(config(rights, &tables), "boss", calling("worker", json!({"a": 1}))).await;
    assert_eq!(
        (refusals(output(&report)), report.children.len()),
        (vec!["invalid_input".to_owned()], 0)
    );
}
