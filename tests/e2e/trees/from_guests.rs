//! The `children` and `tools` imports, through the SDK.

use lazaret::tool::Effect;
use lazaret::{Agent, Config, Input, Report};
use serde_json::{Value, json};

use super::puppet::*;
use crate::guests::{GUEST_TEXT, desk_with, manifest, rust, wat};
use crate::support::says;

fn with_guest(config: Config, name: &str) -> Config {
    config.agent(name, Agent::from_bytes(name, rust(name)).unwrap())
}

async fn start(way: &str, inputs: Value) -> Report {
    let config = with_guest(with_worker("background = 'auto'"), "start_children");
    let documents = ["FIRST", "LAST"].map(|text| (format!("{text}.txt"), text.into()));
    run_on(config, "start_children", json!([way, inputs]), Input::documents("", documents)).await
}

fn say(value: Value) -> Value {
    json!({"say": value})
}

#[tokio::test]
async fn a_guest_calls_children_and_passes_on_a_document_that_it_cannot_read() {
    let report = start("call", json!([say(json!(1)), {}])).await;
    assert_eq!(output(&report)[0], 1);
    assert_eq!(output(&report)[1]["opening"], "[Document 0: LAST.txt]\nLAST\n[End of document]");
}

#[tokio::test]
async fn a_guest_waits_for_what_it_spawned_and_fails_with_it() {
    let report = start("spawn", json!([{}])).await;
    assert_eq!(
        (output(&report), endings(&report.children)),
        (&json!([report.children[0].run]), vec!["answered"])
    );
    says(ended(&start("spawn", json!([refuse()])).await, "child_failed"), "`worker`");
}

#[tokio::test]
async fn a_guest_joins_polls_and_cancels_in_the_background() {
    let report = start("background", json!([say(json!(1)), hang()])).await;
    assert_eq!(output(&report), &json!([1, true, {"Err": "`worker` gave no answer (cancelled)"}]));
}

#[tokio::test]
async fn a_guest_cannot_remove_a_caveat_or_write_in_one() {
    let inputs = json!([say(json!({GUEST_TEXT: 1})), say(json!({GUEST_TEXT: 2})), refuse()]);
    let report = start("branches", inputs).await;
    assert_eq!(output(&report)[2], json!(["failed", null]));
    let caveats = caveats(&report);
    says(&caveats[0], "cover `worker#1`, `worker#2`, and do not cover `worker#3`");
    says(&caveats[1], "disagree on field 1: `worker#1` against `worker#2`");
}

#[tokio::test]
async fn a_guest_speculates() {
    let judged = |accepted: bool| json!({"judge": say(json!(accepted))});
    let report = start("speculate", json!([hang(), say(judged(false)), say(judged(true))])).await;
    assert_eq!(output(&report), &judged(true));
    assert_eq!(output(&start("speculate", json!([say(judged(false))])).await), &Value::Null);
}

#[tokio::test]
async fn a_guest_cannot_give_what_it_does_not_have() {
    let report = start("greedy", json!([])).await;
    assert_eq!(json!(report.children[0].dropped.capabilities), json!(["effect:host"]));
    says(ended(&start("above", json!([])).await, "limit_exceeded"), "`memory` is 1 GiB");
    for name in ["triage", GUEST_TEXT] {
        let report = start(name, json!([])).await;
        assert!(!ended(&report, "permission_denied").contains(name));
    }
}

#[test]
fn a_guest_that_forks_without_end_is_stopped() {
    let config = "scope = { background = 'auto', allow = ['agent:delegate', 'agent:fork', 'agent:tiny'] }\n\
        limits.depth = 32\nagents = { fork.wasm = 'guest.wasm', tiny.wasm = 'tiny.wasm' }";
    for (tiny, input, cap) in [
        ("answer", r#"["tiny",true]"#, "more than 64 descendants"),
        ("spin_at_start", r#"["tiny",false]"#, "more than 16 children would run at once"),
        ("answer", r#"["fork",false]"#, "`fork` is already among its own ancestors"),
    ] {
        let tiny = wat(tiny, &manifest(json!({})));
        let desk = desk_with(rust("fork")).with("tiny.wasm", tiny).with("lazaret.toml", config);
        says(&desk.run(&format!("fork --input {input}")).ended("halted", "limit_exceeded"), cap);
    }
}

#[test]
fn the_imports_are_refused_without_their_capabilities() {
    for (guest, input, needed) in
        [("fork", r#"["tiny",true]"#, "agent:delegate"), ("call_tool", r#""a""#, "tool:orders")]
    {
        let ran = desk_with(rust(guest)).run(&format!("guest.wasm --input {input}"));
        says(&ran.ended("blocked", "import_denied"), &format!("--allow {needed}"));
    }
}

#[tokio::test]
async fn a_guest_reaches_only_the_tool_that_its_slot_is_bound_to() {
    let desk = desk_with(rust("call_tool"));
    let table = format!(
        "[agents.vendor]\nwasm = {:?}\nbind.tool.orders = 'sandbox'",
        desk.path("guest.wasm")
    );
    let (real, real_calls) = echo(Effect::Read);
    let config = config("tool:orders tool:sandbox effect:read", &table)
        .tool("orders", real)
        .tool("sandbox", echo(Effect::Read).0);
    assert_eq!(
        output(&run(config.clone(), "vendor", json!("orders")).await),
        &json!({"note": "hello"})
    );
    for name in ["sandbox", GUEST_TEXT] {
        let report = run(config.clone(), "vendor", json!(name)).await;
        assert_eq!(
            ended(&report, "permission_denied"),
            "it was not given that tool; it has `sandbox`"
        );
    }
    assert!(real_calls.lock().unwrap().is_empty());
}
