//! Agents that are a prompt in the config.

use lazaret::Input;
use lazaret::tool::Effect;
use serde_json::{Value, json};

use super::puppet::*;
use crate::mock::{Act, Provider};
use crate::support::{Desk, MAIL, Ran, ran, says};

const DESK_AND_CLERK: &str = r#"
[scope]
allow = ["model:default", "agent:delegate", "agent:clerk"]

[limits]
cost_usd = 0.05
model_calls = 16

[models.default]
api = "openai-chat"
base_url = "http://127.0.0.1:8080/v1"
model = "some-model"
key_env = "SOME_API_KEY"
max_output_tokens = 512
usd_per_million_input = 0.40
usd_per_million_output = 1.60

[agents.desk]
instructions = "Have the clerk read the mail, then decide."
model = "default"
allow = ["model:default", "agent:delegate", "agent:clerk"]
content = "sealed"
output_schema = "desk.json"

[agents.clerk]
instructions = "Say what the customer wants."
model = "default"
allow = ["model:default"]
output_schema = "clerk.json"
"#;

fn one_of(key: &str, values: Value) -> String {
    json!({"type": "object", "properties": {key: {"enum": values}}, "required": [key], "additionalProperties": false})
        .to_string()
}

fn run_desk(provider: &Provider) -> Ran {
    let desk = Desk::new()
        .with("lazaret.toml", DESK_AND_CLERK.replace("http://127.0.0.1:8080/v1", &provider.url))
        .with("desk.json", one_of("action", json!(["pay", "wait"])))
        .with("clerk.json", one_of("wants", json!(["refund", "other"])));
    ran(desk.command("run desk a.eml").env("SOME_API_KEY", "k"), b"")
}

#[test]
fn a_sealed_desk_has_its_clerk_read_the_mail() {
    let (wish, decision) = (r#"{"wants":"refund"}"#, r#"{"action":"pay"}"#);
    let provider =
        Provider::start("openai-chat", &[Act::Call("clerk"), Act::Say(wish), Act::Say(decision)]);
    let ran = run_desk(&provider);
    assert_eq!(ran.output(), json!({"action": "pay"}));

    let seen: Vec<_> = provider.seen().into_iter().map(|request| request.body).collect();
    let holds =
        |text: &str| Vec::from_iter(seen.iter().map(|body| body.to_string().contains(text)));
    assert_eq!(holds("55107"), [false, true, false]);
    assert_eq!(holds("a.eml"), [false, true, false]);
    assert_eq!(holds("Say what the customer wants"), [false, true, false]);
    assert_eq!(holds("Have the clerk read"), [true, false, true]);
    let offered = &seen[0]["tools"][0]["function"];
    assert_eq!(
        (&offered["name"], &offered["parameters"]["properties"]),
        (&json!("clerk"), &json!({}))
    );
    assert_eq!(seen[1].get("tools"), None);
    assert_eq!(seen[2]["messages"].as_array().unwrap().last().unwrap()["content"], wish);

    let line = ran.line();
    let clerk = &line["children"][0];
    assert_eq!(
        (&line["spend"]["model_calls"], &line["spend"]["cost_micros"]),
        (&json!(3), &json!(216))
    );
    assert_eq!((&clerk["parent"], &clerk["tool_call"]), (&line["run"], &json!("a")));
    assert_eq!(clerk["scope"]["capabilities"], json!(["model:default"]));
}

#[test]
fn the_chat_api_is_not_held_to_a_schema_while_the_model_may_call_a_tool() {
    let (wish, decision) = (Act::Say(r#"{"wants":"refund"}"#), Act::Say(r#"{"action":"pay"}"#));
    let provider =
        Provider::start("openai-chat", &[Act::Call("clerk"), wish, Act::Say("Pay."), decision]);
    assert_eq!(run_desk(&provider).output(), json!({"action": "pay"}));
    let is_held = provider.seen().into_iter().map(|it| it.body.get("response_format").is_some());
    assert_eq!(Vec::from_iter(is_held), [false, true, false, true]);
}

#[tokio::test]
async fn one_turns_tools_and_children_all_run_at_once() {
    let rights = "tool:meet effect:read agent:delegate agent:worker";
    let agents = agent("boss", &allow(rights)) + &agent("worker", &allow("tool:meet effect:read"));
    let child = json!(["worker", calling("meet", json!({}))]);
    let script = json!({"turns": [[["meet", {}], child, ["meet", {}], child]]});
    let report = run(config(rights, &agents).tool("meet", meeting(4)), "boss", script).await;
    assert_eq!(refusals(output(&report)), ["-"; 4]);
    assert_eq!((report.spend.tool_calls, report.spend.model_calls), (4, 6));
}

#[tokio::test]
async fn a_bad_call_goes_back_to_the_model_and_costs_a_step() {
    let rights = "tool:echo effect:read";
    let bad = [json!(["shell", {}]), json!(["echo", "{not json"]), json!(["echo", {"note": 1}])];
    for (steps, answers) in [(4, true), (3, false)] {
        let (tool, calls) = echo(Effect::Read);
        let boss = agent("boss", &format!("steps = {steps}\n{}", allow(rights)));
        let script = json!({"turns": bad.clone().map(|call| [call])});
        let report = run(config(rights, &boss).tool("echo", tool), "boss", script).await;
        if answers {
            assert_eq!(
                refusals(output(&report)),
                ["unknown_tool", "invalid_input", "invalid_input"]
            );
        } else {
            says(ended(&report, "limit_exceeded"), "in 3 steps; raise `steps` under [agents.boss]");
        }
        assert_eq!((report.spend.model_calls, report.spend.tool_calls), (steps, 0));
        assert!(calls.lock().unwrap().is_empty());
    }
}

#[tokio::test]
async fn an_answer_that_does_not_fit_is_asked_for_again_once() {
    let strict = "[agents.strict]\ninstructions = 'Count.'\noutput_schema = { type = 'integer' }";
    let report = run(config("", strict), "strict", json!({"say": "many"})).await;
    ended(&report, "invalid_output");
    assert_eq!(report.spend.model_calls, 2);
}

#[tokio::test]
async fn a_model_is_offered_only_what_its_scope_lets_it_call() {
    let asks = allow("tool:look tool:pay tool:other effect:read effect:write agent:worker");
    let tables = agent("boss", &asks) + &agent("worker", "");
    let config = config("tool:look tool:pay effect:read agent:worker", &tables)
        .tool("look", echo(Effect::Read).0)
        .tool("other", echo(Effect::Read).0)
        .tool("pay", echo(Effect::Write).0);
    let report = run_on(config, "boss", json!({}), Input::document("a.eml", MAIL)).await;
    assert_eq!(output(&report)["tools"], json!(["look"]));
    says(output(&report)["opening"].as_str().unwrap(), "refund order 55107");
}
