//! Writes whose outcome is in doubt.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use lazaret::children::Child;
use lazaret::tool::{Effect, Fault, Tool};
use lazaret::{Config, Status};
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::puppet::*;
use crate::support::says;

const PAYING: &str = "tool:pay effect:write";

fn paying_with(tool: Tool) -> Config {
    let rights = format!("agent:delegate agent:worker {PAYING}");
    let agents = agent("middle", &allow(&rights))
        + &agent("worker", &format!("optional = true\n{}", allow(PAYING)));
    config(
        &format!("{rights} agent:middle"),
        &format!("background = 'auto'\n[limits]\ndepth = 2\n{agents}"),
    )
    .tool("pay", tool)
}

fn pay() -> Value {
    calling("pay", json!({}))
}

#[tokio::test]
async fn an_unconfirmed_write_is_not_repeated_and_no_ancestor_can_answer() {
    let sent = Arc::new(AtomicU64::new(0));
    let counter = sent.clone();
    let lossy = Tool::function(Effect::Write, "{}".parse().unwrap(), move |_| {
        counter.fetch_add(1, Ordering::SeqCst);
        async { Err(Fault::Unconfirmed("the bank hung up")) }
    });
    let stubborn = json!({"turns": [[["pay", {}]], [["pay", {}]]]});
    let group = [Child::new("middle").input(calling("worker", stubborn)), worker(json!({}))];
    let report = lead(paying_with(lossy), async |run| {
        _ = run.branches(&group, &[]).await;
        assert!(run.spawn(worker(pay())).is_err());
        Ok(json!("all is well"))
    })
    .await;
    says(
        ended(&report, "outcome_unknown"),
        "the tool `pay` began and was not confirmed (the bank hung up)",
    );
    assert_eq!(endings(&report.children), ["outcome_unknown", "answered"]);
    assert_eq!(endings(&report.children[0].children), ["outcome_unknown"]);
    assert_eq!(sent.load(Ordering::SeqCst), 1);
}

/// The child is cancelled once its write has begun. The write ends after that, or never.
async fn cancelled_while_writing(confirms: bool) -> lazaret::Report {
    let [began, may_end] = [(); 2].map(|()| Arc::new(Notify::new()));
    let signals = (began.clone(), may_end.clone());
    let slow = waiting(Effect::Write, move || {
        let (began, may_end) = signals.clone();
        async move {
            began.notify_one();
            may_end.notified().await;
        }
    });
    lead(paying_with(slow), async |run| {
        let child = run.background(worker(pay()))?;
        began.notified().await;
        child.cancel();
        if confirms {
            may_end.notify_one();
        }
        Ok(Value::Null)
    })
    .await
}

#[tokio::test]
async fn a_write_that_is_under_way_is_seen_through_or_reported() {
    let report = cancelled_while_writing(true).await;
    assert_eq!((report.status(), endings(&report.children)), (Status::Answered, vec!["cancelled"]));
    says(ended(&cancelled_while_writing(false).await, "outcome_unknown"), "the run was stopped");
}

#[tokio::test]
async fn a_failure_after_a_write_says_that_one_was_sent() {
    let mut script = pay();
    script["refuse"] = json!(true);
    let report = run(paying_with(echo(Effect::Write).0), "worker", script).await;
    ended(&report, "model_failed");
    says(&caveats(&report)[0], "write_sent");
}
