//! `lazaret doctor --call`.

use serde_json::json;

use crate::mock::{APIS, Act, Provider, ok, status};
use crate::support::{Ran, ran, says};

const CALL: Act = Act::Reason("find_order");
const ANSWER: Act = Act::Say(r#"{"state": "shipped"}"#);

/// The first request is the doctor's for the list of models.
fn doctor(api: &'static str, acts: &[Act], more: &str) -> (Ran, Provider) {
    let provider = Provider::start(api, &[&[ok(json!({"data": []}))], acts].concat());
    let config = provider.config(&format!("key_env = 'MOCK_KEY'\n{more}"));
    let desk = provider
        .desk()
        .with("lazaret.toml", config + "\n[models.fake]\napi = 'scripted'\nreplies = []");
    (ran(desk.command("doctor --call").env("MOCK_KEY", "sk/secret"), b""), provider)
}

#[test]
fn each_model_calls_a_tool_and_answers_under_a_schema() {
    for api in APIS {
        let (ran, provider) = doctor(api, &[CALL, ANSWER], "");
        let said =
            ran.exited(0, &["ok   call to `default`: it called a tool", "for $0.00028"]).stdout;
        assert!(!said.contains("call to `fake`"));
        let [_, first, second] = provider.seen().try_into().unwrap();
        says(&first.body["tools"].to_string(), "find_order");
        says(&second.text, r#""type":"json_schema""#);
    }
    doctor("openai-chat", &[ANSWER], "")
        .0
        .exited(1, &["FIX  call to `default`: it answered without calling"]);
}

#[test]
fn the_whole_error_is_shown_less_the_secrets() {
    let words = format!(
        "{}Key sk/secret and header-secret: \u{1b}[2J no `tools` with this model",
        "Sorry. ".repeat(100)
    );
    let refusal = status(400, "", json!({"message": words, "param": "tools"}));
    let escaped = Act::Raw(401, String::new(), r#"{"detail": "sk\/secret is revoked"}"#.into());
    let page = Act::Raw(200, String::new(), "<h1>Sign in</h1>".into());
    for (acts, shown) in [
        (vec![CALL, refusal], "Key [secret] and [secret]: \\u001b[2J no `tools` with this model"),
        (vec![escaped], "[secret] is revoked"),
        (vec![page], "<h1>Sign in</h1>"),
        (vec![ok(json!({"status": "No such route."}))], "No such route."),
    ] {
        let (ran, _) = doctor("openai-chat", &acts, "headers.X-Gateway = 'Bearer header-secret'");
        let ran = ran.exited(1, &["FIX  call to `default`", shown]);
        assert!(
            !["sk/secret", "header-secret", "\u{1b}", "may show why"]
                .iter()
                .any(|it| ran.stdout.contains(it) || ran.stderr.contains(it))
        );
    }
}

#[test]
fn nothing_is_sent_under_a_config_that_departs_from_its_lock() {
    let provider = Provider::start("openai-chat", &[ok(json!({"data": []}))]);
    let desk = provider.desk();
    desk.lazaret("lock").exited(0, &[]);
    desk.edit("lazaret.toml", "mock-1", "mock-2");
    desk.lazaret("doctor --call").exited(1, &["call to `default`: it was not made"]);
    assert!(provider.seen().iter().all(|request| request.method == "GET"));
}
