//! The caps on a tree's shape.

use std::num::NonZeroUsize;

use lazaret::children::Child;
use lazaret::{Runtime, Status};
use serde_json::{Value, json};

use super::puppet::*;
use crate::support::says;

#[tokio::test]
async fn delegation_is_off_unless_granted() {
    for (rights, cause) in
        [("agent:worker", "without `agent:delegate`"), ("agent:delegate", "not given")]
    {
        let config = config(rights, &agent("worker", ""));
        let report =
            lead(config, async |run| run.spawn(worker(json!({}))).map(|_| Value::Null)).await;
        says(ended(&report, "permission_denied"), cause);
    }
}

fn three_generations(limits: &str) -> lazaret::Config {
    let rights = "agent:delegate agent:middle agent:worker";
    let agents = agent("boss", &allow(rights))
        + &agent("middle", &allow("agent:delegate agent:worker"))
        + &agent("worker", "");
    config(rights, &format!("[limits]\n{limits}\n{agents}"))
}

fn down_two() -> Value {
    calling("middle", calling("worker", json!({"say": 1})))
}

#[tokio::test]
async fn depth_and_descendants_hold_for_the_whole_tree() {
    let cases = [
        ("", "`depth`"),
        ("depth = 2\ndescendants = 1", "`descendants`"),
        ("depth = 2\nconcurrent = 1", "`concurrent`"),
    ];
    for (limits, cap) in cases {
        let report = run(three_generations(limits), "boss", down_two()).await;
        says(ended(&report, "child_failed"), cap);
        assert_eq!(
            (endings(&report.children), &report.children[0].children),
            (vec!["limit_exceeded"], &vec![])
        );
    }
    let report =
        run(three_generations("depth = 2\ndescendants = 2\nconcurrent = 2"), "boss", down_two())
            .await;
    assert_eq!(output(&report)["results"][0]["results"], json!([1]));
}

#[tokio::test]
async fn a_group_starts_whole_or_not_at_all_and_an_ended_child_frees_its_seat() {
    let report = lead(with_worker("[limits]\nconcurrent = 2"), async |run| {
        let refusal = run.branches(&vec![worker(json!({})); 3], &[]).await.unwrap_err();
        says(&refusal.message, "more than 2 children would run at once");
        for _ in 0..3 {
            run.call(&vec![worker(json!({})); 2]).await?;
        }
        Ok(Value::Null)
    })
    .await;
    assert_eq!(
        (report.status(), endings(&report.children)),
        (Status::Answered, vec!["answered"; 6])
    );
}

#[tokio::test]
async fn a_limit_above_the_parents_is_an_error_and_not_a_clamp() {
    let report = lead(with_worker(""), async |run| {
        run.spawn(Child::new("worker").limits(limits(json!({"model_calls": 17}))))
            .map(|_| Value::Null)
    })
    .await;
    says(ended(&report, "limit_exceeded"), "`model_calls` is 17, above the 16 of its parent");
}

/// If parents took slots as they came, 300 of them would fill the pool and wait for good.
#[tokio::test(flavor = "multi_thread")]
async fn waiting_parents_cannot_fill_the_pool() {
    let runtime = Runtime::new(three_generations("depth = 2").sandboxes(256)).unwrap();
    let job = runtime.prepare(runtime.task("boss").unwrap().input(down_two())).await.unwrap();
    let mut reports = job.run_all((0..300).map(|_| nothing()), NonZeroUsize::new(300).unwrap());
    for _ in 0..300 {
        assert_eq!(output(&reports.next().await.unwrap())["results"][0]["results"], json!([1]));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn one_trees_own_parents_cannot_fill_the_pool() {
    let roomy = "depth = 2\ndescendants = 600\nconcurrent = 600\nmodel_calls = 900";
    let report = lead(three_generations(roomy).sandboxes(256), async |run| {
        let middle = Child::new("middle").input(calling("worker", json!({"say": 1})));
        run.call(&vec![middle; 300]).await.map(|_| Value::Null)
    })
    .await;
    assert_eq!(endings(&report.children), ["answered"; 300]);
}
