//! Children that divide a budget.

use std::num::NonZeroU32;

use lazaret::tool::Effect;
use serde_json::{Value, json};

use super::puppet::*;
use crate::support::{Desk, column, says};

const RIGHTS: &str = "agent:delegate agent:worker tool:it effect:read";

fn with_tool(limits: &str, tool: lazaret::tool::Tool) -> lazaret::Config {
    let worker = agent("worker", &format!("steps = 99\n{}", allow("tool:it effect:read")));
    config(RIGHTS, &format!("[limits]\n{limits}\n{worker}")).tool("it", tool)
}

#[tokio::test]
async fn branches_run_at_once() {
    let report = lead(with_tool("model_calls = 18", meeting(8)), async |run| {
        run.branches(&vec![worker(calling("it", json!({}))); 8], &[]).await.map(|_| Value::Null)
    })
    .await;
    assert_eq!((endings(&report.children), caveats(&report)), (vec!["answered"; 8], vec![]));
}

#[tokio::test]
async fn a_greedy_branch_gets_its_weight_and_starves_nobody() {
    let greedy = worker(json!({"turns": vec![[json!(["it", {}])]; 50]}));
    let group = [greedy.clone().weight(NonZeroU32::new(2).unwrap()), greedy, worker(json!({}))];
    let report = lead(with_tool("model_calls = 40", echo(Effect::Read).0), async |run| {
        run.branches(&group, &[]).await.map(|_| Value::Null)
    })
    .await;
    let calls: Vec<_> = report.children.iter().map(|branch| branch.spend.model_calls).collect();
    assert_eq!(endings(&report.children), ["budget_exceeded", "budget_exceeded", "answered"]);
    assert_eq!((calls, report.spend.model_calls), (vec![18, 9, 1], 28));
}

#[tokio::test]
async fn a_partial_result_says_what_it_covers() {
    let group = [worker(json!({"say": 1})).name("north"), worker(refuse()).name("south")];
    let report = lead(with_worker(""), async |run| {
        let branches = run.branches(&group, &[]).await?;
        assert_eq!(branches[0].outcome.as_ref().unwrap().output(), 1);
        assert_eq!(branches[1].record.name, "south");
        assert!(branches.iter().all(|branch| branch.record.spend.model_calls == 1));
        Ok(json!("both are fine"))
    })
    .await;
    assert_eq!(
        caveats(&report),
        [
            "branches_partial: the branches of `lead` cover `north`, and do not cover `south` (model_failed)"
        ]
    );
}

#[tokio::test]
async fn a_branch_that_hangs_leaves_its_parent_time_to_answer() {
    let report = lead(with_worker("[limits]\ntimeout = '4s'"), async |run| {
        run.branches(&[worker(hang())], &[]).await.map(|_| json!("in time"))
    })
    .await;
    assert_eq!((output(&report), endings(&report.children)), (&json!("in time"), vec!["deadline"]));
}

#[tokio::test]
async fn disagreement_on_a_named_field_is_a_caveat() {
    let saying =
        |plan, seats| worker(json!({"say": {"plan": plan, "seats": seats, "unit": "EUR"}}));
    let group = [saying("pro", 1), saying("pro", 2), saying("free", 3)];
    let report = lead(with_worker(""), async |run| {
        run.branches(&group, &["/unit", "plan", "/plna"]).await.map(|_| Value::Null)
    })
    .await;
    assert_eq!(
        caveats(&report),
        [
            "branches_disagree: the branches of `lead` disagree on `/plan`: `worker#3` against `worker#1`, `worker#2`",
            "branches_disagree: the branches of `lead` disagree on `/plna`: it is missing from `worker#1`, `worker#2`, `worker#3`",
        ]
    );
}

const COMPARISON: &str = r#"
scope.allow = ["model:default", "agent:delegate", "agent:analyst"]
models.default.api = "scripted"
models.default.replies = [
  { when = "Findings", text = '"Both accounts are healthy."' },
  { when = "acme", text = '{"seats": 4}' },
  { refuse = true },
]
agents.analyst = { instructions = "Count seats.", input_schema = {}, output_schema = {} }

[agents.compare]
branches = [
  { name = "first", agent = "analyst", input = { account = "acme" } },
  { name = "second", agent = "analyst", input = { account = "globex" } },
]
"#;

#[test]
fn branches_in_the_config_need_no_code() {
    let ran = Desk::new().with("lazaret.toml", COMPARISON).run("compare");
    let output = ran.output();
    let branches = output["branches"].as_array().unwrap();
    assert_eq!(column(branches, "/status"), ["answered", "failed"]);
    assert_eq!(
        (&branches[0]["output"], &branches[0]["spend"]["model_calls"]),
        (&json!({"seats": 4}), &json!(1))
    );
    assert_eq!(branches[1]["error"]["message"], "`second` gave no answer (model_failed)");

    let all_fail =
        Desk::new().with("lazaret.toml", COMPARISON.replace("account = \"acme", "account = \"x"));
    says(&all_fail.run("compare").ended("failed", "child_failed"), "no branch answered");
}

#[test]
fn a_model_that_sums_branches_up_cannot_hide_a_gap() {
    let config = format!("{COMPARISON}instructions = 'Sum up.'\noutput_schema.type = 'string'");
    let ran = Desk::new().with("lazaret.toml", config).run("compare");
    assert_eq!(ran.output(), "Both accounts are healthy.");
    says(ran.line()["caveats"][0]["message"].as_str().unwrap(), "do not cover `second`");
}
