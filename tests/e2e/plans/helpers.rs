//! `ask` and `compute`.

use super::*;
use crate::support::says;
use crate::trees::puppet::{ended, output};

#[tokio::test]
async fn ask_starts_a_child_with_only_a_model_and_seals_its_text() {
    let source = format!(
        r#"{CAN_WRITE}schema = {{"type": "object", "additionalProperties": False, "properties": {{
    "order": {{"type": "string", "pattern": "^[0-9]{{5}}$", "x-quote": True}}, "why": {{"type": "string"}}}}}}
found = ask('{{"order": "55107", "why": "it leaks"}}', {{"mail": documents[0], "known": orders(rows=1)}}, schema)
[found["order"], found["why"][1:8], found["why"], can_write()]"#
    );
    let office = plan(&source, "");
    let report = office.run().await;
    assert_eq!(output(&report), &json!(["55107", "sealed:", "it leaks", true]));
    let child = &report.children[0];
    assert_eq!(json!([child.agent, child.scope.capabilities()]), json!(["ask", ["model:default"]]));
    assert_eq!((report.spend.model_calls, child.quotes.len()), (1, 1));
    for shown in [&format!("{WORDS} 0"), "Order 55107", r#""mail":"[Document 0]""#] {
        says(&office.told("Answer the"), shown);
    }
}

#[tokio::test]
async fn ask_is_given_no_document_that_the_plan_did_not_pass() {
    let office = plan("ask('true', 'some words', {'type': 'boolean'})", "");
    assert_eq!(office.output().await, true);
    assert!(!office.told("Answer the").contains(WORDS));
}

#[tokio::test]
async fn every_failure_of_a_helper_looks_the_same_to_the_plan() {
    let source = format!(
        "{RAISED}result = orders()
[raised(it) for it in [
    lambda: compute(lambda it: it['gone'], result), lambda: compute(lambda it: 'x' * 2_000_000, result),
    lambda: compute(lambda it: 'x' * 500_000_000, result), lambda: compute('1 +'),
    lambda: ask('3', result, {{'type': 'boolean'}}), lambda: ask('not JSON', result, {{}}), lambda: ask('1', 1, {{'type': 3}}),
]]"
    );
    let found = plan(&source, "").output().await;
    let (compute, ask) = ["compute", "ask"]
        .map(|it| format!("RuntimeError: child_failed: `{it}` gave no answer"))
        .into();
    assert_eq!(
        found.as_array().unwrap()[..6],
        [&compute, &compute, &compute, &compute, &ask, &ask].map(|it| json!(it))
    );
    says(found[6].as_str().unwrap(), "the schema for `ask` is not valid");
}

#[tokio::test]
async fn compute_runs_the_plans_own_functions_on_opened_values() {
    let source = "import json
from math import floor
STEP = 10

def scaled(row):
    return floor(row['id'] * STEP)

def main():
    def late(rows, *, first):
        '''Keeps
the late ones.'''
        return [scaled(row) for row in rows if row['late']][first:]
    rows = select(orders(rows=6), '/orders')
    by_id = lambda it: -it['id']
    return [
        compute(late, rows, first=1),
        compute(lambda: json.dumps(
            [it['id'] for it in sorted(rows, key=by_id)][:2])),
        compute(len, rows),
        compute('sum([it[\"id\"] for it in rows])', rows=rows),
        compute(lambda mail: mail['subject'], documents[0])[1:8],
    ]
main()";
    let report = plan(source, "").run().await;
    assert_eq!(output(&report), &json!([[30, 50], "[5, 4]", 6, 15, "sealed:"]));
    assert!(
        report
            .children
            .iter()
            .all(|it| it.agent == "compute" && it.scope.capabilities().is_empty())
    );
}

#[tokio::test]
async fn a_plans_own_values_reach_compute_unchanged() {
    let source = "from datetime import date
values = [{'small': 1, 'big': 2}, {1: ('a', True)}, {3}, date(2026, 2, 1), 10**30, float('inf'), b'x', ['list', [1]]]
[compute(lambda: repr(values)), repr(values)]";
    let found = plan(source, "").output().await;
    assert_eq!(found[0], found[1]);
}

#[tokio::test]
async fn an_agent_can_have_the_name_of_a_helper() {
    let child = format!("[agents.compute]\nplan = 'plan.py'\n{}", allow_for_helper());
    let mut office = plan("compute(lambda: 7)", &child);
    let runtime = Runtime::new(std::mem::take(&mut office.config)).unwrap();
    let job = runtime.prepare(runtime.task("compute").unwrap()).await.unwrap();
    assert_eq!(output(&job.run(Input::documents("", [])).await), 7);
}

#[tokio::test]
async fn a_failure_inside_compute_names_the_line_of_the_plan() {
    let source = "x = 1\n\ndef broken(it):\n    y = 2\n    return it['gone']\n\ncompute(\n    lambda it:\n        broken(it),\n    orders())";
    let report = plan(source, "").run().await;
    let message = ended(&report, "child_failed");
    says(message, "raised KeyError, at line 5 of plan.py, `return it['gone']`");
    says(message, "at line 7 of plan.py");
}

#[tokio::test]
async fn text_behind_a_handle_is_never_run_as_code() {
    let source = format!("{RAISED}raised(lambda: compute(compute(lambda: '1 + 1')))");
    says(plan(&source, "").output().await.as_str().unwrap(), "gave no answer");
}

#[tokio::test]
async fn helpers_count_as_children_and_spend_the_plans_budget() {
    let twice = |call: &str, limit: &str| plan(&format!("[{call} for _ in range(2)]"), limit);
    let report = twice("compute(lambda: 1)", "limits.descendants = 1").run().await;
    says(ended(&report, "limit_exceeded"), "`descendants`");
    let report = twice("ask('1', 1, {})", "limits.model_calls = 1").run().await;
    says(ended(&report, "child_failed"), "budget_exceeded");
}
