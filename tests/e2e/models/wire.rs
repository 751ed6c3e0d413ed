//! Each provider's wire format, against a loopback server.

use std::time::Duration;

use serde_json::{Value, json};

use super::{AT_ONCE, EXTRACT, GOOD, spend, with_each};
use crate::guests::rust;
use crate::mock::{APIS, Act, COST, Provider, status};
use crate::support::{ran, says};

#[test]
fn each_request_has_its_providers_shape_and_its_usage_is_priced() {
    let shapes = [
        (
            "/v1/chat/completions",
            "authorization",
            "Bearer KEY",
            "/max_tokens",
            "/response_format/json_schema/schema",
            "/messages/1/content",
        ),
        (
            "/v1/responses",
            "authorization",
            "Bearer KEY",
            "/max_output_tokens",
            "/text/format/schema",
            "/input/0/content",
        ),
        (
            "/v1/messages",
            "x-api-key",
            "KEY",
            "/max_tokens",
            "/output_config/format/schema",
            "/messages/0/content/0/text",
        ),
    ];
    for (api, (path, key_header, key, cap, schema, document)) in APIS.into_iter().zip(shapes) {
        let provider = Provider::start(api, &[GOOD]);
        let desk = provider.desk().with("lazaret.toml", provider.config("key_env = 'MOCK_KEY'"));
        let ran = ran(
            desk.command(&format!("run {EXTRACT}"))
                .env("MOCK_KEY", "KEY\r\n")
                .env("LAZARET_LOG", "trace"),
            b"",
        );
        assert_eq!((ran.output(), spend(&ran)), (json!({"order": "55107"}), (1, COST)), "{api}");

        let [request] = provider.seen().try_into().unwrap();
        let at = |pointer| request.body.pointer(pointer).unwrap();
        assert_eq!((request.path.as_str(), request.headers[key_header].as_str()), (path, key));
        assert_eq!(request.method, "POST");
        assert_eq!(
            (at("/model"), at(cap), &at(schema)["required"]),
            (&json!("mock-1"), &json!(200), &json!(["order"]))
        );
        assert_eq!(
            at(document),
            "From: Ana <ana@example.com>\nTo: help@shop.example\nSubject: Refund\n\nPlease refund order 55107."
        );
        assert_eq!(request.body.get("tools"), None);
        assert_eq!(
            request.body.get("store"),
            Some(&json!(false)).filter(|_| api == "openai-responses")
        );
        assert_eq!(request.headers.contains_key("anthropic-version"), api == "anthropic");

        says(&ran.stderr, "model{name=\"default\"}");
        for secret in ["KEY", "order 55107", "ana@", "a.eml"] {
            assert!(!ran.stderr.contains(secret), "a span holds {secret}: {}", ran.stderr);
        }
    }
}

#[test]
fn tool_calls_go_there_and_back() {
    let (arguments, result) = (
        |id| json!({"order": id}).to_string(),
        |id| format!("lookup of {}: shipped", json!({"order": id})),
    );
    let both = |make: &dyn Fn(&'static str) -> Value| vec![make("a"), make("b")];
    let chat_calls = both(
        &|id| json!({"id": id, "type": "function", "function": {"name": "lookup", "arguments": arguments(id)}}),
    );
    let chat = [
        vec![json!({"role": "assistant", "content": "", "tool_calls": chat_calls})],
        both(&|id| json!({"role": "tool", "tool_call_id": id, "content": result(id)})),
    ];
    let responses = [
        both(
            &|id| json!({"type": "function_call", "call_id": id, "name": "lookup", "arguments": arguments(id)}),
        ),
        both(&|id| json!({"type": "function_call_output", "call_id": id, "output": result(id)})),
    ];
    let messages = vec![
        json!({"role": "assistant", "content": both(&|id| json!({"type": "tool_use", "id": id, "name": "lookup", "input": {"order": id}}))}),
        json!({"role": "user", "content": both(&|id| json!({"type": "tool_result", "tool_use_id": id, "content": result(id)}))}),
    ];
    let shapes = [
        ("/tools/0/function/parameters", "messages", chat.concat()),
        ("/tools/0/parameters", "input", responses.concat()),
        ("/tools/0/input_schema", "messages", messages),
    ];
    for (api, (tool_schema, turns, ending)) in APIS.into_iter().zip(shapes) {
        let provider = Provider::start(api, &[Act::CallTools, Act::Say("On its way.")]);
        let ran = provider.desk().with("guest.wasm", rust("use_tools")).run("guest.wasm");
        assert_eq!((ran.output(), spend(&ran)), (json!("On its way."), (2, 2 * COST)));
        let [first, second] = provider.seen().try_into().unwrap();
        assert_eq!(first.body.pointer(tool_schema).unwrap()["required"], json!(["order"]));
        assert!(
            second.body[turns].as_array().unwrap().ends_with(&ending),
            "{api}: {}",
            second.body
        );
    }
}

#[test]
fn a_429_is_retried_no_sooner_than_it_asks_and_costs_nothing() {
    with_each(
        &[status(429, "retry-after: 1", json!({"type": "rate_limit_error"})), GOOD],
        "",
        |ran, provider| {
            assert_eq!((ran.code, spend(ran)), (0, (2, COST)));
            let [first, second] = provider.seen().try_into().unwrap();
            assert!(second.at - first.at >= Duration::from_secs(1));
        },
    );
}

#[test]
fn a_wait_that_would_pass_the_deadline_is_not_begun() {
    with_each(&[status(429, "retry-after: 3600", json!({})), GOOD], "", |ran, provider| {
        says(&ran.ended("failed", "model_failed"), "would pass the deadline");
        assert_eq!(provider.seen().len(), 1);
    });
}

#[test]
fn a_5xx_is_retried_and_one_that_may_have_been_billed_keeps_its_reservation() {
    with_each(
        &[status(529, AT_ONCE, json!({})), status(502, AT_ONCE, json!({})), GOOD],
        "",
        |ran, provider| {
            assert_eq!((ran.code, spend(ran)), (0, (3, provider.worst_case() + COST)));
        },
    );
    with_each(&[status(503, AT_ONCE, json!({"message": "PROVIDER TEXT"}))], "", |ran, provider| {
        says(&ran.ended("failed", "model_failed"), "(HTTP 503); it was tried 4 times");
        assert_eq!(provider.seen().len(), 4);
    });
}

#[test]
fn a_dropped_connection_is_retried() {
    with_each(&[Act::HangUp, GOOD], "", |ran, provider| {
        assert_eq!((ran.code, spend(ran)), (0, (2, provider.worst_case() + COST)))
    });
}

#[test]
fn the_deadline_ends_a_hang_and_its_cost_is_not_taken_for_zero() {
    with_each(&[Act::Hang], "--timeout 2s", |ran, provider| {
        ran.ended("halted", "deadline");
        assert_eq!(spend(ran), (1, provider.worst_case()));
    });
}

#[test]
fn missing_usage_keeps_the_reservation() {
    with_each(&[Act::SayWithoutUsage(r#"{"order": "55107"}"#)], "", |ran, provider| {
        assert_eq!((ran.code, spend(ran)), (0, (1, provider.worst_case())));
        assert_eq!(ran.line()["caveats"][0]["code"], "cost_unknown");
    });
}

#[test]
fn an_oversized_reply_is_dropped() {
    with_each(&[Act::Flood], "", |ran, provider| {
        says(&ran.ended("failed", "model_failed"), "larger than the limit of 4 MiB");
        assert_eq!(spend(ran), (1, provider.worst_case()));
    });
}

#[test]
fn each_way_to_give_no_answer_has_its_own_message_and_is_not_retried() {
    let error = |code, field: &str, value: &str| {
        status(code, AT_ONCE, json!({"message": "PROVIDER TEXT", field: value}))
    };
    for (act, cause, cost) in [
        (Act::Refuse, "it refused the request", COST),
        (Act::Truncate, "truncated at 200 tokens", COST),
        (Act::StopOddly, "stopped without finishing", COST),
        (error(429, "code", "insufficient_quota"), "quota or credit is spent", 0),
        (error(429, "type", "enforced_spend_limit_reached"), "quota or credit is spent", 0),
        (error(400, "code", "context_length_exceeded"), "too long for its context window", 0),
        (error(401, "type", "authentication_error"), "did not accept the API key", 0),
    ] {
        with_each(&[act, GOOD], "", |ran, _| {
            says(&ran.ended("failed", "model_failed"), cause);
            assert_eq!(spend(ran), (1, cost));
        });
    }
    let within_success = Act::Raw(
        200,
        String::new(),
        json!({"status": "failed", "error": {"code": "insufficient_quota"}}).to_string(),
    );
    with_each(&[within_success], "", |ran, _| {
        says(&ran.ended("failed", "model_failed"), "quota or credit is spent")
    });
    for body in ["<html>PROVIDER TEXT", "[]", "{}", r#"{"choices": [], "usage": 1}"#] {
        with_each(&[Act::Raw(200, String::new(), body.to_owned())], "", |ran, _| {
            says(&ran.ended("failed", "model_failed"), "not in the format of its `api`");
        });
    }
}

#[test]
fn a_redirect_is_not_followed() {
    let elsewhere = Provider::start(APIS[0], &[GOOD]);
    with_each(
        &[status(307, &format!("location: {}/chat/completions", elsewhere.url), json!({}))],
        "",
        |ran, _| {
            says(&ran.ended("failed", "model_failed"), "redirects are not followed");
        },
    );
    assert!(elsewhere.seen().is_empty());
}

#[test]
fn the_caps_name_is_a_setting() {
    let provider = Provider::start("openai-chat", &[GOOD]);
    provider
        .desk()
        .with("lazaret.toml", provider.config("max_tokens_field = 'max_completion_tokens'"))
        .run(EXTRACT)
        .output();
    let body = &provider.seen()[0].body;
    assert_eq!((&body["max_completion_tokens"], body.get("max_tokens")), (&json!(200), None));
}
