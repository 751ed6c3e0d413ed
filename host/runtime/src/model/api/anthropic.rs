//! Anthropic Messages.

use lazaret_core::json;
use serde_json::{Value, json};

use super::{Request, list, text, tool_call};
use crate::model::conversation::{NoAnswer, Said, Tool, ToolCall, Turn};

pub(super) fn encode(request: &Request<'_>) -> Value {
    let prompt = request.prompt;
    let is_models = |turn: &Turn| matches!(turn, Turn::Model(_));
    // The results of one turn's tool calls have to share a message.
    let messages = prompt.turns.chunk_by(|a, b| is_models(a) == is_models(b)).filter_map(|turns| {
        let content: Vec<_> = turns.iter().flat_map(blocks).collect();
        let role = if turns.iter().any(is_models) { "assistant" } else { "user" };
        (!content.is_empty()).then(|| json!({"role": role, "content": content}))
    });
    let mut body = json!({"model": request.model, "messages": messages.collect::<Value>(), "max_tokens": request.max_output_tokens});
    if !prompt.instructions.is_empty() {
        body["system"] = json!(prompt.instructions);
    }
    if !prompt.tools.is_empty() {
        body["tools"] = prompt.tools.iter().map(tool).collect();
    }
    // There is no lenient mode, so a schema that it cannot enforce is only in the instructions.
    if let Some(wire) = request.schema.filter(|wire| wire.is_strict) {
        body["output_config"] = json!({"format": {"type": "json_schema", "schema": wire.schema}});
    }
    body
}

fn blocks(turn: &Turn) -> Vec<Value> {
    // A blank text block is an error.
    let text =
        |text: &str| (!text.trim().is_empty()).then(|| json!({"type": "text", "text": text}));
    match turn {
        Turn::User(said) => text(said).into_iter().collect(),
        Turn::Model(said) => {
            let call = |ToolCall { id, name, arguments }: &ToolCall| {
                let input = json::parse(arguments)
                    .ok()
                    .filter(Value::is_object)
                    .unwrap_or_else(|| json!({}));
                json!({"type": "tool_use", "id": id, "name": name, "input": input})
            };
            text(&said.text).into_iter().chain(said.tool_calls.iter().map(call)).collect()
        }
        Turn::ToolResult { call_id, content } => {
            vec![json!({"type": "tool_result", "tool_use_id": call_id, "content": content})]
        }
    }
}

fn tool(Tool { name, description, input_schema }: &Tool) -> Value {
    json!({"name": name, "description": description, "input_schema": input_schema})
}

pub(super) fn said(body: &Value) -> Result<Said, NoAnswer> {
    body.get("content").ok_or(NoAnswer::Malformed)?;
    match body["stop_reason"].as_str() {
        Some("end_turn" | "stop_sequence" | "tool_use") => {}
        Some("max_tokens") => return Err(NoAnswer::Truncated),
        Some("model_context_window_exceeded") => return Err(NoAnswer::PromptTooLong),
        Some("refusal") => return Err(NoAnswer::Refused),
        _ => return Err(NoAnswer::Unfinished),
    }
    let mut said = Said::default();
    for block in list(&body["content"]) {
        match block["type"].as_str() {
            Some("text") => said.text.push_str(text(&block["text"])?),
            Some("tool_use") => {
                said.tool_calls.push(tool_call(&block["id"], &block["name"], &block["input"])?)
            }
            _ => {}
        }
    }
    Ok(said)
}
