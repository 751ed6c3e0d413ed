//! Lineage, transcripts and the trace.

use std::time::SystemTime;

use lazaret::children::{Step, Way};
use lazaret::{Status, Usd};
use serde_json::{Value, json};

use super::puppet::*;
use crate::support::Desk;

#[tokio::test]
async fn a_live_tree_shows_statuses_and_spend() {
    let before = SystemTime::now();
    let config = with_worker("background = 'auto'\n[limits]\ncost_usd = 1")
        .model("default", model().price(Usd(1_000_000), Usd(0)));
    let report = lead(config, async |run| {
        run.spawn(worker(json!({})))?.join().await?;
        let slow = run.background(worker(hang()))?;
        let tree = run.inspect();
        assert_eq!((tree.status, endings(&tree.children)), (None, vec!["answered", "running"]));
        assert!(
            tree.children[0].spend.cost_micros > 0
                && tree.spend.fuel >= tree.children[0].spend.fuel
        );

        let record = slow.inspect();
        assert_eq!((record.run, record.parent, record.depth), (slow.id(), Some(run.id()), 1));
        assert_eq!(
            (&*record.agent, record.model.as_deref(), record.way),
            ("worker", Some("default"), Way::Background)
        );
        assert!((before..=SystemTime::now()).contains(&record.started));
        Ok(Value::Null)
    })
    .await;
    assert_eq!(report.status(), Status::Answered);
    let line = json!(report);
    assert_eq!([0, 1].map(|at| line["children"][at]["background"].clone()), [false, true]);
}

#[tokio::test]
async fn each_child_has_its_own_transcript_if_the_operator_keeps_them() {
    let group = [worker(json!({"say": "ONE"})), worker(json!({"say": "TWO"}))];
    let both =
        async |run: lazaret::children::RunHandle| run.call(&group).await.map(|_| Value::Null);
    let report = lead(with_worker("").keep_transcripts(), both).await;
    for (child, own, other) in [(0, "ONE", "TWO"), (1, "TWO", "ONE")] {
        let steps = &report.children[child].transcript;
        assert!(
            matches!(&steps[..], [Step::Instructed(_), Step::Asked(_), Step::Replied { text, .. }] if text.contains(own))
        );
        assert!(!format!("{steps:?}").contains(other));
    }
    assert!(!json!(report).to_string().contains("ONE"));
    assert_eq!(lead(with_worker(""), both).await.children[0].transcript, []);
}

#[test]
fn the_trace_keeps_each_branch_together_and_escapes_what_models_write() {
    let config = r#"
        scope.allow = ["model:default", "agent:delegate", "agent:analyst"]
        models.default.api = "scripted"
        models.default.replies = [
          { when = "slow", delay = "200ms", text = "\u001b[2J\nforged", tool_calls = [{ name = "look", arguments = "{}" }] },
          { when = "unknown_tool", text = "1" },
          { refuse = true },
        ]
        agents.analyst = { instructions = "Count.", allow = ["clock"], input_schema = {}, output_schema = {} }
        agents.compare.branches = [
          { name = "north", agent = "analyst", input = "slow", accounts = ["acme"] },
          { name = "south", agent = "analyst" },
        ]"#;
    let ran = Desk::new().with("lazaret.toml", config).run("compare --trace");
    let without_spend = |line: &str| match line.split_once(" fuel, ") {
        Some((start, _)) => start.rsplit_once(" (").unwrap().0.to_owned(),
        None => line.to_owned(),
    };
    let drawn: Vec<_> = ran
        .stderr
        .lines()
        .filter(|line| line.contains("─") || line.starts_with("compare"))
        .map(without_spend)
        .collect();
    let expected = "\
compare: answered
├─ north, a branch run by analyst: answered
│  ├─ granted model:default, account acme
│  ├─ dropped clock
│  ├─ asked Input: \"slow\"
│  ├─ model \\u{1b}[2J forged
│  ├─ model calls look {}
│  ├─ told {\"error\":{\"code\":\"unknown_tool\",\"message\":\"there are no tools\"}}
│  └─ model 1
├─ south, a branch run by analyst: failed
│  ├─ granted model:default
│  ├─ dropped clock
│  ├─ asked Begin.
│  └─ error model_failed: the model `default` gave no answer: it refused the request
└─ caveat the branches of `compare` cover `north`, and do not cover `south` (model_failed)";
    assert_eq!(drawn.join("\n"), expected);
}
