//! Encodes requests and decodes replies for OpenAI's Chat Completions API.

use lazaret_kernel::{ModelTurn, OfferedTool, ToolCall, Turn};
use serde_json::{Value, json};

use super::{
    Format, SCHEMA_NAME, WireRequest, arguments, list, messages, providers_turn, text,
    with_pictures, with_state,
};
use crate::model::Api;
use crate::model::completion::NoAnswer;
use crate::model::dialect::offered_schema;

pub(super) fn encode(request: &WireRequest<'_>) -> Value {
    let WireRequest { endpoint, prompt, .. } = request;
    let system = (!prompt.instructions.is_empty())
        .then(|| json!({"role": "system", "content": prompt.instructions}));
    let messages: Value = system.into_iter().chain(messages(prompt).map(message)).collect();
    let mut body = json!({"model": endpoint.model, "messages": messages, endpoint.max_tokens_field: request.max_output_tokens});
    if !prompt.tools.is_empty() {
        body["tools"] = prompt.tools.iter().map(tool).collect();
    }
    match request.format {
        Format::Text => {}
        Format::Json => body["response_format"] = json!({"type": "json_object"}),
        Format::Schema(wire) => {
            let format =
                json!({"name": SCHEMA_NAME, "schema": wire.schema, "strict": wire.is_strict});
            body["response_format"] = json!({"type": "json_schema", "json_schema": format});
        }
    }
    body
}

fn message(turns: &[Turn]) -> Value {
    match turns {
        [Turn::User(text)] => json!({"role": "user", "content": text}),
        [Turn::Model(said)] if let Some(message) = providers_turn(said) => message,
        [Turn::Model(said)] if said.tool_calls.is_empty() => {
            json!({"role": "assistant", "content": said.text})
        }
        [Turn::Model(said)] => {
            let call = |ToolCall { id, name, arguments }: &ToolCall| json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}});
            json!({"role": "assistant", "content": said.text, "tool_calls": said.tool_calls.iter().map(call).collect::<Value>()})
        }
        [Turn::ToolResult { call_id, content }] => {
            json!({"role": "tool", "tool_call_id": call_id, "content": content})
        }
        // Without `detail`, the newest models may bill a picture at its full size.
        _ => with_pictures(
            turns,
            "text",
            |url| json!({"type": "image_url", "image_url": {"url": url, "detail": "high"}}),
        ),
    }
}

fn tool(tool @ OfferedTool { name, description, .. }: &OfferedTool) -> Value {
    json!({"type": "function", "function": {"name": name, "description": description, "parameters": offered_schema(tool, Api::OpenAiChat)}})
}

pub(super) fn parse_turn(body: &Value) -> Result<ModelTurn, NoAnswer> {
    const MESSAGE: &str = "choices[0].message";
    let choice = &body["choices"][0];
    let message = Some(&choice["message"]).filter(|it| it.is_object());
    let message = message.ok_or(NoAnswer::Malformed(MESSAGE))?;
    if message["refusal"].as_str().is_some_and(|refusal| !refusal.is_empty()) {
        return Err(NoAnswer::Refused);
    }
    match choice["finish_reason"].as_str() {
        Some("stop" | "tool_calls") => {}
        Some("length") => return Err(NoAnswer::Truncated),
        Some("model_length") => return Err(NoAnswer::PromptTooLong),
        Some("content_filter") => return Err(NoAnswer::Refused),
        _ => return Err(NoAnswer::Unfinished("finish_reason")),
    }
    let calls = match &message["tool_calls"] {
        Value::Null => &[],
        calls => list(calls, "choices[0].message.tool_calls")?,
    };
    let tool_calls = calls.iter().map(tool_call).collect::<Result<_, _>>()?;
    let said = ModelTurn { text: content(&message["content"])?, tool_calls, state: None };
    match whole_message(message) {
        Some(whole) => with_state(said, &whole, MESSAGE),
        None => Ok(said),
    }
}

/// Mistral sends a list of blocks, with its reasoning among them.
fn content(content: &Value) -> Result<String, NoAnswer> {
    let blocks = match content {
        Value::Null => return Ok(String::new()),
        Value::String(text) => return Ok(text.clone()),
        blocks => list(blocks, "choices[0].message.content")?,
    };
    let words = |block: &'_ Value| match text(&block["type"], "choices[0].message.content[].type")?
    {
        "text" => text(&block["text"], "choices[0].message.content[].text").map(str::to_owned),
        "refusal" => Err(NoAnswer::Refused),
        _ => Ok(String::new()),
    };
    blocks.iter().map(words).collect()
}

fn tool_call(call: &Value) -> Result<ToolCall, NoAnswer> {
    let function = &call["function"];
    Ok(ToolCall {
        id: text(&call["id"], "choices[0].message.tool_calls[].id")?.to_owned(),
        name: text(&function["name"], "choices[0].message.tool_calls[].function.name")?.to_owned(),
        arguments: arguments(
            &function["arguments"],
            "choices[0].message.tool_calls[].function.arguments",
        )?,
    })
}

/// The message to send back in the next request, if it holds more than text and tool calls. Providers add
/// their own fields, such as `reasoning_content`, `reasoning_details` and `extra_content`.
fn whole_message(message: &Value) -> Option<Value> {
    // A request cannot have `annotations`, or an empty list of tool calls.
    let is_sent_back = |(key, value): &(&String, &Value)| {
        *key != "annotations" && !value.is_null() && **value != json!([])
    };
    let members = message.as_object()?.iter().filter(is_sent_back);
    let mut whole: Value = members.map(|(key, value)| (key, value.clone())).collect();
    let has_only = |object: &Value, known: &[&str]| {
        object.as_object().into_iter().flatten().all(|(key, _)| known.contains(&key.as_str()))
    };
    let mut calls = whole["tool_calls"].as_array().into_iter().flatten();
    if has_only(&whole, &["role", "content", "refusal", "tool_calls"])
        && !whole["content"].is_array()
        && calls.all(|call| has_only(call, &["id", "index", "type", "function"]))
    {
        return None;
    }
    whole["role"] = "assistant".into();
    if whole["content"].is_null() {
        whole["content"] = if whole["tool_calls"].is_null() { "".into() } else { Value::Null };
    }
    Some(whole)
}
