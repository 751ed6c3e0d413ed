//! Schemas as they go out: in their author's order, and in a form that providers take.

use serde_json::json;

use super::{GOOD, desk_with_a_tool};
use crate::guests::{manifest, rust, wat};
use crate::mock::{APIS, Act, Provider, Seen};
use crate::support::service::Running;
use crate::support::{MAIL, says};

const SCHEMA: &str = r##"{"type": "object", "required": ["action", "reasoning"], "additionalProperties": false,
    "properties": {"reasoning": {"type": "string"}, "detail": {"$ref": "#/$defs/detail"}, "action": {"enum": ["pay", null]}},
    "$defs": {"detail": {"type": "object", "properties": {"zone": {"type": "string"}, "amount": {"type": "integer"}}}}}"##;

const DECIDE: Act = Act::Say(r#"{"reasoning": "So.", "action": "pay"}"#);

/// Each of the `times` that these properties are declared in the request, they are in this order.
#[track_caller]
fn assert_order(request: &Seen, names: &[&str], times: usize) {
    let text = request.text.replace("\\\"", "\"");
    let mut found = Vec::from_iter(names.iter().flat_map(|name| {
        Vec::from_iter(text.match_indices(&format!("\"{name}\":{{")).map(|(at, _)| (at, *name)))
    }));
    found.sort_unstable();
    assert_eq!(Vec::from_iter(found.into_iter().map(|it| it.1)), names.repeat(times), "{text}");
    assert!(!text.contains("$serde_json"), "{text}");
}

#[test]
fn a_file_keeps_its_order_in_the_format_and_the_instructions_and_results_stay_sorted() {
    for api in APIS {
        let provider = Provider::start(api, &[DECIDE]);
        let ran = provider.desk().with("s.json", SCHEMA).run("extract a.eml --schema s.json");
        says(&ran.stdout, r#""output":{"action":"pay","reasoning":"So."}"#);
        assert_order(&provider.seen()[0], &["reasoning", "action"], 2);
        assert_order(&provider.seen()[0], &["zone", "amount"], 2);
    }
}

#[test]
fn a_config_keeps_its_order_however_its_tables_are_written_and_its_lock_does_not() {
    let provider = Provider::start("anthropic", &[DECIDE]);
    let tool = "approval = 'never'\ninput_schema.properties.why = {}\ninput_schema.properties.amount = {}\n\
        [agents.clerk.output_schema.properties.reasoning]\ntype = 'string'\n\
        [agents.clerk.output_schema.properties.action]\ntype = 'string'";
    let desk = desk_with_a_tool(&provider, tool);
    desk.edit("lazaret.toml", "output_schema = 'order.json'", "");
    desk.lazaret("lock").exited(0, &[]);
    desk.run("clerk a.eml").output();
    assert_order(&provider.seen()[0], &["reasoning", "action"], 2);
    assert_order(&provider.seen()[0], &["why", "amount"], 1);

    desk.edit(
        "lazaret.toml",
        "why = {}\ninput_schema.properties.amount",
        "amount = {}\ninput_schema.properties.why",
    );
    desk.run("clerk a.eml").output();
    assert_order(&provider.seen()[1], &["amount", "why"], 1);
}

#[test]
fn a_schema_that_is_posted_or_recorded_keeps_its_order() {
    let provider = Provider::start("openai-responses", &[DECIDE]);
    let desk = provider.desk();
    let (_running, client) = Running::serving(&mut desk.command("serve"));
    let swapped =
        r#"{"properties": {"action": {"type": "string"}, "reasoning": {"type": "string"}}}"#;
    let written =
        r#"{"properties": {"reasoning": {"type": "string"}, "action": {"type": "string"}}}"#;
    for schema in [swapped, written] {
        client.form("/v1/agents/extract/runs", &[("document", MAIL), ("schema", schema)]).json(200);
    }
    assert_order(&provider.seen()[0], &["action", "reasoning"], 2);
    assert_order(&provider.seen()[1], &["reasoning", "action"], 2);

    let provider = Provider::start("openai-responses", &[Act::Call("pay"), DECIDE]);
    let desk = desk_with_a_tool(&provider, "approval = 'always'\ninput_schema = {}").at_home();
    desk.edit("lazaret.toml", "output_schema = 'order.json'", "");
    desk.write("s.json", written);
    desk.run("clerk a.eml --record --schema s.json").ended("suspended", "suspended");
    let call = desk.lazaret("approvals --json").line()["call"].take();
    desk.lazaret(&format!("approve {}", call.as_str().unwrap())).output();
    assert_order(&provider.seen()[1], &["reasoning", "action"], 2);
}

#[test]
fn a_guests_types_and_its_manifest_keep_their_order() {
    let provider = Provider::start("openai-chat", &[GOOD]);
    let config = provider.config("[models.other]\napi = 'scripted'\nreplies = [{ text = '' }]");
    let config = config.replace("'model:default'", "'model:default', 'model:other'");
    let desk = provider.desk().with("lazaret.toml", config).with("guest.wasm", rust("two_models"));
    desk.run("guest.wasm").output();
    assert_order(&provider.seen()[0], &["_why", "_order", "_shop"], 1);

    let section = manifest(json!({"input_schema": {"properties": {"a": {}, "b": {}}}}));
    let section = section.replace(r#"\"a\""#, r#"\"z\""#);
    let allow = "allow = ['model:default', 'agent:delegate', 'agent:vendor']";
    let agents = format!(
        "[agents.vendor]\nwasm = 'guest.wasm'\ntrusted = true\n[agents.boss]\ninstructions = ''\noutput_schema = {{}}\n{allow}"
    );
    let config = provider.config(&agents).replacen("allow = ['model:default']", allow, 1);
    desk.with("lazaret.toml", config)
        .with("guest.wasm", wat("answer", &section))
        .run("boss")
        .output();
    assert_order(&provider.seen().pop().unwrap(), &["z", "b"], 1);
}

#[test]
fn any_tool_schema_is_taken_and_calls_are_still_held_to_the_original() {
    let union = r#"input_schema = '{"oneOf": [{"properties": {"order": {"enum": ["a", null]}}, "required": ["order"]},
        {"properties": {"email": {"type": "string"}}, "required": ["email"]}]}'"#;
    for api in APIS {
        for schema in [
            "input_schema.properties.order.type = 'string'",
            "input_schema = {}",
            &union.replace('\n', ""),
        ] {
            let provider = Provider::start(api, &[Act::Call("pay"), GOOD]);
            let ran = desk_with_a_tool(&provider, &format!("approval = 'never'\n{schema}"))
                .run("clerk a.eml");
            assert_eq!(ran.output(), json!({"order": "55107"}));
            assert_eq!(provider.seen()[1].text.contains("invalid_input"), schema.contains("oneOf"));
        }
    }
}

#[test]
fn once_a_run_holds_a_handle_the_format_lets_it_fill_a_number() {
    for api in APIS {
        let provider = Provider::start(
            api,
            &[Act::Call("clerk"), Act::Say(r#""55107""#), Act::Say(r#"{"order": 1}"#)],
        );
        let allow = "allow = ['model:default', 'agent:delegate', 'agent:clerk']";
        let agents = format!(
            "[agents.boss]\ninstructions = ''\ncontent = 'sealed'\n{allow}\n\
             output_schema = {{ type = 'object', properties.order.type = 'integer', required = ['order'] }}\n\
             [agents.clerk]\ninstructions = ''\noutput_schema.type = 'string'\n"
        );
        let desk = provider.desk();
        desk.write("lazaret.toml", format!("{}\n{agents}", desk.read("lazaret.toml")));
        desk.run("boss a.eml --allow agent:delegate,agent:clerk").output();
        let is_widened =
            |request: &Seen| request.text.contains(r#""order":{"anyOf":[{"type":"integer"},{"#);
        let seen = provider.seen();
        // Chat servers are sent no format while tools are on offer.
        assert_eq!(
            [&seen[0], &seen[2]].map(is_widened),
            [false, api != "openai-chat"],
            "{}",
            seen[2].text
        );
    }
}
