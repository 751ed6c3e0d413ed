//! What the operator is told of an error or of a strange reply.

use serde_json::{Value, json};

use super::{EXTRACT, GOOD, spend, with_each};
use crate::mock::replies::completion;
use crate::mock::{Act, COST, Provider, ok, status};
use crate::support::{ran, says};

fn message(act: Act) -> String {
    let provider = Provider::start("openai-chat", &[act]);
    let desk = provider.desk().with("lazaret.toml", provider.config("key_env = 'MOCK_KEY'"));
    let ran = ran(desk.command(&format!("run {EXTRACT}")).env("MOCK_KEY", "sk-secret"), b"");
    assert!(
        !["PROVIDER TEXT", "sk-secret"].iter().any(|it| format!("{ran:?}").contains(it)),
        "{ran:?}"
    );
    ran.ended("failed", "model_failed")
}

#[test]
fn the_type_the_code_and_the_parameter_are_shown_and_no_free_text() {
    let raw = |body: Value| Act::Raw(400, String::new(), body.to_string());
    let openai = json!({"message": "PROVIDER TEXT", "type": "invalid_request_error", "code": "unsupported_value", "param": "temperature"});
    let in_full = "(HTTP 400, type `invalid_request_error`, code `unsupported_value`, parameter `temperature`)";
    says(&message(status(400, "", openai.clone())), in_full);
    says(&message(raw(openai)), in_full);
    let gemini =
        json!([{"error": {"code": 400, "message": "PROVIDER TEXT", "status": "INVALID_ARGUMENT"}}]);
    says(&message(raw(gemini)), "(HTTP 400, type `INVALID_ARGUMENT`)");
    let leaky = json!({"type": "PROVIDER TEXT", "code": "bad_sk-secret", "param": "tools[0].function.parameters.obey_me"});
    says(&message(status(400, "", leaky)), "(HTTP 400, parameter `tools[0].function.parameters`)");
}

#[test]
fn geminis_400_for_a_bad_key_is_a_rejected_key() {
    let error = json!({"code": 400, "status": "INVALID_ARGUMENT", "details": [{"reason": "API_KEY_INVALID"}]});
    let act = Act::Raw(400, String::new(), json!([{"error": error}]).to_string());
    says(&message(act), "did not accept the API key");
}

#[test]
fn an_error_inside_a_200_is_handled_as_its_code_says() {
    let within = |code: Value| ok(json!({"error": {"code": code, "message": "PROVIDER TEXT"}}));
    for passing in [json!(429), json!("503"), json!("rate_limit_exceeded")] {
        with_each(&[within(passing), GOOD], "", |ran, _| {
            assert_eq!((ran.code, spend(ran)), (0, (2, COST)))
        });
    }
    // The model had begun to answer, so that may have been billed.
    let midway = json!({"choices": [{"finish_reason": "error", "message": {"content": "{"}, "error": {"code": 429}}]});
    with_each(&[ok(midway), GOOD], "", |ran, provider| {
        assert_eq!((ran.code, spend(ran)), (0, (2, provider.worst_case() + COST)));
    });
    for (code, cause, is_retryable) in [
        (400, "refused the request", false),
        (401, "did not accept the API key", true),
        (402, "quota or credit is spent", true),
    ] {
        with_each(&[within(json!(code)), GOOD], "", |ran, _| {
            let message = ran.ended("failed", "model_failed");
            says(&message, cause);
            says(&message, &format!("(HTTP 200, code `{code}`)"));
            assert_eq!(
                (spend(ran), ran.line()["error"]["retryable"] == true),
                ((1, 0), is_retryable)
            );
        });
    }
}

#[test]
fn a_reply_of_an_unknown_shape_has_its_field_named_and_is_still_billed() {
    let (chat, responses) = ("openai-chat", "openai-responses");
    for (api, act, pointer, field) in [
        (chat, GOOD, "/choices", "choices[0].message"),
        (chat, GOOD, "/choices/0/finish_reason", "finish_reason"),
        (chat, GOOD, "/choices/0/message/content", "choices[0].message.content"),
        (chat, Act::CallTools, "/choices/0/message/tool_calls", "choices[0].message.tool_calls"),
        (
            chat,
            Act::CallTools,
            "/choices/0/message/tool_calls/1/id",
            "choices[0].message.tool_calls[].id",
        ),
        (
            chat,
            Act::CallTools,
            "/choices/0/message/tool_calls/0/function/arguments",
            "choices[0].message.tool_calls[].function.arguments",
        ),
        (responses, GOOD, "/status", "status"),
        (responses, GOOD, "/output", "output"),
        (responses, GOOD, "/output/0", "output[].type"),
        (responses, GOOD, "/output/2/content", "output[].content"),
        (responses, GOOD, "/output/2/content/0/text", "output[].content[].text"),
        (responses, Act::CallTools, "/output/0/call_id", "output[].call_id"),
        ("anthropic", GOOD, "/content", "content"),
        ("anthropic", GOOD, "/content/2/text", "content[].text"),
        ("anthropic", Act::CallTools, "/content/0/input", "content[].input"),
    ] {
        let mut reply = completion(api, &act);
        *reply.pointer_mut(pointer).unwrap() = json!(7);
        let ran = Provider::start(api, &[ok(reply)]).desk().run(EXTRACT);
        says(&ran.ended("failed", "model_failed"), &format!("`{field}`"));
        assert_eq!(spend(&ran), (1, COST), "{pointer}");
    }
}

#[test]
fn each_refusal_points_to_its_own_remedy() {
    let xai = json!({"code": "PROVIDER TEXT", "error": "Incorrect API key provided: sk-secret"});
    says(&message(Act::Raw(400, String::new(), xai.to_string())), "did not accept the API key");
    for (code, error, words) in [
        (403, json!({"code": "model_not_found"}), "may lack the right to this model"),
        (400, json!({"message": "Invalid schema", "param": "tools[0].function"}), "refused a tool"),
        (400, json!({"code": "content_filter", "status": 400}), "this input (HTTP 400, code `"),
        (400, json!({"message": "max_tokens is below thinking.budget_tokens"}), "for thinking"),
        (400, json!({"param": "4111111111111111"}), "(HTTP 400)"),
    ] {
        says(&message(status(code, "", error)), words);
    }
    let mut reply = completion("openai-responses", &GOOD);
    reply["output"].as_array_mut().unwrap().pop();
    let ran = Provider::start("openai-responses", &[ok(reply)]).desk().run(EXTRACT);
    says(&ran.ended("failed", "model_failed"), "`phase`");
}
