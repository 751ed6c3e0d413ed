//! The mock's answers. `make test-interop` holds them to the types of the providers' own SDKs.

use serde_json::{Value, json};

use super::Act;

/// In all that a reasoning model gives beside its text and its tool calls.
pub const HIDDEN: &str = "HIDDEN";

/// The id of the tool call that comes with reasoning.
pub const REASONED_CALL: &str = "reasoned";

pub fn completion(api: &str, act: &Act) -> Value {
    let text = match act {
        Act::Say(text) | Act::SayWithoutUsage(text) | Act::Overrun(text) | Act::Slowly(_, text) => {
            text
        }
        // Even a usable text must not pass when the answer did not end well.
        _ => r#"{"order":"55107"}"#,
    };
    let calls = match *act {
        Act::CallTools => Vec::from(["a", "b"].map(|id| (id, "lookup", json!({"order": id})))),
        Act::Call(name) => vec![("a", name, json!({}))],
        Act::Reason(name) => vec![(REASONED_CALL, name, json!({}))],
        _ => Vec::new(),
    };
    let output = if matches!(act, Act::Overrun(_)) { 50_000 } else { 20 };
    let mut body = match api {
        "openai-chat" => chat(act, text, &calls, output),
        "openai-responses" => responses(act, text, &calls, output),
        _ => messages(act, text, &calls, output),
    };
    (body["id"], body["model"]) = ("reply".into(), "mock-1".into());
    if matches!(act, Act::SayWithoutUsage(_)) {
        body.as_object_mut().unwrap().remove("usage");
    }
    body
}

type Call<'a> = (&'a str, &'a str, Value);

fn chat(act: &Act, text: &str, calls: &[Call], output: u64) -> Value {
    let call = |(id, name, arguments): &Call| json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments.to_string()}});
    let mut message =
        json!({"role": "assistant", "content": text, "refusal": null, "annotations": []});
    let mut reason = "stop";
    if !calls.is_empty() {
        (message["content"], message["tool_calls"]) =
            (Value::Null, calls.iter().map(call).collect());
        reason = "tool_calls";
    }
    match act {
        // The first is DeepSeek's field, and the second Gemini's.
        Act::Reason(_) => {
            message["reasoning_content"] = HIDDEN.into();
            message["tool_calls"][0]["extra_content"] =
                json!({"google": {"thought_signature": HIDDEN}});
        }
        Act::Refuse => {
            (message["content"], message["refusal"]) = (Value::Null, "PROVIDER TEXT".into())
        }
        Act::Truncate => reason = "length",
        Act::StopOddly => reason = "function_call",
        _ => {}
    }
    let usage = json!({"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 30}, "completion_tokens": output, "total_tokens": 100 + output});
    json!({"object": "chat.completion", "created": 1, "choices": [{"index": 0, "message": message, "finish_reason": reason}], "usage": usage})
}

fn responses(act: &Act, text: &str, calls: &[Call], output: u64) -> Value {
    let call = |(id, name, arguments): &Call| json!({"type": "function_call", "id": format!("fc_{id}"), "status": "completed", "call_id": id, "name": name, "arguments": arguments.to_string()});
    let message = |phase: &str, part| json!({"type": "message", "id": format!("msg_{phase}"), "status": "completed", "role": "assistant", "phase": phase, "content": [part]});
    let words = |text: &str| json!({"type": "output_text", "text": text, "annotations": []});
    let mut items = vec![
        json!({"type": "reasoning", "id": "rs", "summary": [], "encrypted_content": HIDDEN, "status": null}),
        message("commentary", words("Let me see.")),
    ];
    match act {
        Act::Reason(_) => items.extend(calls.iter().map(call)),
        Act::Refuse => items
            .push(message("final_answer", json!({"type": "refusal", "refusal": "PROVIDER TEXT"}))),
        _ if calls.is_empty() => items.push(message("final_answer", words(text))),
        _ => items = calls.iter().map(call).collect(),
    }
    let (status, details) = match act {
        Act::Truncate => ("incomplete", json!({"reason": "max_output_tokens"})),
        Act::StopOddly => ("in_progress", Value::Null),
        _ => ("completed", Value::Null),
    };
    let usage = json!({
        "input_tokens": 100, "input_tokens_details": {"cached_tokens": 30, "cache_write_tokens": 0},
        "output_tokens": output, "output_tokens_details": {"reasoning_tokens": 5}, "total_tokens": 100 + output,
    });
    json!({
        "object": "response", "created_at": 1, "status": status, "incomplete_details": details, "error": null,
        "output": items, "usage": usage, "parallel_tool_calls": true, "tool_choice": "auto", "tools": [],
    })
}

fn messages(act: &Act, text: &str, calls: &[Call], output: u64) -> Value {
    let call = |(id, name, arguments): &Call| json!({"type": "tool_use", "id": id, "name": name, "input": arguments});
    let mut content = vec![
        json!({"type": "thinking", "thinking": HIDDEN, "signature": HIDDEN}),
        json!({"type": "redacted_thinking", "data": HIDDEN}),
        json!({"type": "text", "text": if calls.is_empty() { text } else { "\n\n" }, "citations": null}),
    ];
    content.retain(|_| calls.is_empty() || matches!(act, Act::Reason(_)));
    content.extend(calls.iter().map(call));
    let reason = match act {
        Act::Refuse => "refusal",
        Act::Truncate => "max_tokens",
        Act::StopOddly => "pause_turn",
        _ if calls.is_empty() => "end_turn",
        _ => "tool_use",
    };
    let usage = json!({"input_tokens": 70, "cache_read_input_tokens": 30, "cache_creation_input_tokens": 0, "output_tokens": output});
    json!({"type": "message", "role": "assistant", "content": content, "stop_reason": reason, "usage": usage})
}
