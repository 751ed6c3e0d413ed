//! What real providers refuse in a request that their SDKs' types let through.

use serde_json::Value;

use super::Seen;
use super::replies::{HIDDEN, REASONED_CALL};

/// The error code for a request to a model, if it would be refused.
pub fn fault(api: &str, request: &Seen) -> Option<&'static str> {
    let body = &request.body;
    body.get("model")?;
    let turns = Vec::from_iter(items(&body["messages"]).chain(items(&body["input"])));
    let blocks = || turns.iter().flat_map(|turn| items(&turn["content"]));
    let tools = items(&body["tools"])
        .flat_map(|it| [&it["function"]["parameters"], &it["parameters"], &it["input_schema"]])
        .filter(|schema| !schema.is_null());
    let formats = [&body["response_format"], &body["text"]["format"], &body["output_config"]];
    let has_combinator = |schema: &Value| {
        ["anyOf", "allOf", "oneOf", "not", "enum"].iter().any(|it| schema.get(it).is_some())
    };
    let is_issuer = body["model"] == "mock-1";
    let faults = [
        (
            "tool_is_no_object",
            tools.clone().any(|it| it["type"] != "object" || !it["properties"].is_object()),
        ),
        ("root_combinator", tools.clone().any(has_combinator)),
        ("enum_of_two_types", tools.chain(formats).any(has_mixed_enum)),
        (
            "blank_text",
            blocks().any(|it| it["text"].as_str().is_some_and(|text| text.trim().is_empty())),
        ),
        ("null_status", turns.iter().any(|turn| turn.get("status") == Some(&Value::Null))),
        (
            "item_of_unknown_type",
            items(&body["input"]).any(|it| it["role"] == "assistant" && it["type"] != "message"),
        ),
        ("output_only_field", turns.iter().any(|turn| turn.get("annotations").is_some())),
        (
            "json_mode_without_the_word",
            formats.iter().any(|it| it["type"] == "json_object")
                && !turns.iter().any(|it| it.to_string().contains("JSON")),
        ),
        ("foreign_reasoning", !is_issuer && request.text.contains(HIDDEN)),
        ("reasoning_is_missing", is_issuer && lacks_reasoning(api, body, &turns)),
    ];
    faults.into_iter().find(|(_, is_there)| *is_there).map(|(code, _)| code)
}

fn items(list: &Value) -> std::slice::Iter<'_, Value> {
    list.as_array().map(|list| list.iter()).unwrap_or_default()
}

fn has_mixed_enum(schema: &Value) -> bool {
    match schema {
        Value::Array(all) => all.iter().any(has_mixed_enum),
        Value::Object(members) => {
            let is_mixed = schema["type"].is_array() || items(&schema["enum"]).any(Value::is_null);
            schema["enum"].is_array() && is_mixed || members.values().any(has_mixed_enum)
        }
        _ => false,
    }
}

fn lacks_reasoning(api: &str, body: &Value, turns: &[&Value]) -> bool {
    turns.iter().enumerate().any(|(index, turn)| match api {
        "openai-chat" => items(&turn["tool_calls"]).any(|call| {
            let signature = &call["extra_content"]["google"]["thought_signature"];
            call["id"] == REASONED_CALL && (signature != HIDDEN || turn["reasoning_content"] != HIDDEN)
        }),
        "openai-responses" => {
            let is_whole = body["include"][0] == "reasoning.encrypted_content"
                && matches!(turns[..index], [.., reasoning, words] if reasoning["encrypted_content"] == HIDDEN && words["phase"] == "commentary");
            turn["type"] == "function_call" && turn["call_id"] == REASONED_CALL && !is_whole
        }
        _ => {
            let content = &turn["content"];
            items(content).any(|block| block["id"] == REASONED_CALL)
                && (content[0]["signature"] != HIDDEN || content[1]["data"] != HIDDEN)
        }
    })
}
