//! A child that its parent's model calls.

use lazaret::Config;
use serde_json::json;

use super::puppet::*;
use crate::support::says;

fn desk(worker: &str) -> Config {
    let rights = "agent:delegate agent:worker";
    config(rights, &(agent("boss", &allow(rights)) + worker))
}

#[tokio::test]
async fn a_child_sees_its_own_input_and_nothing_of_its_parents_conversation() {
    let mut script = calling("worker", json!({"job": 7}));
    script["secret"] = json!("PARENT TEXT");
    let report = run(desk(&agent("worker", "")), "boss", script).await;
    let seen = &output(&report)["results"][0];
    assert_eq!((&seen["opening"], &seen["tools"]), (&json!(r#"Input: {"job":7}"#), &json!([])));
    assert!(!seen.to_string().contains("PARENT TEXT") && !seen.to_string().contains("Be boss"));
}

#[tokio::test]
async fn a_failed_child_ends_its_parent_and_its_siblings() {
    let script = json!({"turns": [[["worker", hang()], ["worker", refuse()]]]});
    let report = run(desk(&agent("worker", "")), "boss", script).await;
    says(ended(&report, "child_failed"), "the child `worker` gave no answer: model_failed");
    assert_eq!(endings(&report.children), ["cancelled", "model_failed"]);
}

#[tokio::test]
async fn an_optional_childs_failure_is_told_to_the_model_and_to_the_caller() {
    let config = desk(&agent("worker", "optional = true"));
    let report = run(config, "boss", calling("worker", refuse())).await;
    let told = json!({"code": "child_failed", "message": "`worker` gave no answer (model_failed)"});
    assert_eq!(output(&report)["results"], json!([{"error": told}]));
    assert_eq!(
        caveats(&report),
        ["child_unanswered: `boss` answered without `worker`, which gave no answer (model_failed)"]
    );
}

#[tokio::test]
async fn output_that_does_not_fit_never_reaches_the_parent() {
    let worker = agent("worker", "optional = true")
        .replace("output_schema = {}", "output_schema = { type = 'integer' }");
    let script = json!({"turns": [[["worker", {"say": "CHILD TEXT"}], ["worker", {"say": 3}]]]});
    let report = run(desk(&worker), "boss", script).await;
    let results = &output(&report)["results"];
    assert_eq!(
        (endings(&report.children), &results[1]),
        (vec!["invalid_output", "answered"], &json!(3))
    );
    assert!(!results.to_string().contains("CHILD TEXT"));
}

#[tokio::test]
async fn arguments_that_do_not_fit_start_no_child() {
    let with_schema = "input_schema = { required = ['order'] }";
    for (schema, bad, good) in
        [(with_schema, json!({}), json!({"order": 1})), ("", json!({"a": 1}), json!({}))]
    {
        let worker = agent("worker", "").replace("input_schema = {}", schema);
        let script = json!({"turns": [[["worker", bad], ["worker", "[oops"], ["worker", good]]]});
        let report = run(desk(&worker), "boss", script).await;
        assert_eq!(refusals(output(&report)), ["invalid_input", "invalid_input", "-"]);
        assert_eq!(endings(&report.children), ["answered"]);
    }
}

#[tokio::test]
async fn what_a_child_asks_for_beyond_its_parent_is_dropped_and_recorded() {
    let rights = "agent:delegate agent:worker";
    let tables = agent("boss", &allow(rights)) + &agent("worker", &allow("clock effect:write"));
    let config = config(&format!("{rights} clock effect:write"), &tables);
    let report = run(config, "boss", calling("worker", json!({}))).await;
    let child = json!(report.children[0]);
    assert_eq!(child["scope"]["capabilities"], json!(["model:default"]));
    assert_eq!(child["dropped"]["capabilities"], json!(["clock", "effect:write"]));
}
