//! OpenAI Chat Completions.

use serde_json::{Value, json};

use super::{Request, SCHEMA_NAME, list, text, tool_call};
use crate::model::conversation::{NoAnswer, Said, Tool, ToolCall, Turn};

pub(super) fn encode(request: &Request<'_>) -> Value {
    let prompt = request.prompt;
    let system = (!prompt.instructions.is_empty())
        .then(|| json!({"role": "system", "content": prompt.instructions}));
    let messages: Value = system.into_iter().chain(prompt.turns.iter().map(message)).collect();
    let mut body = json!({"model": request.model, "messages": messages, request.max_tokens_field: request.max_output_tokens});
    if !prompt.tools.is_empty() {
        body["tools"] = prompt.tools.iter().map(tool).collect();
    }
    if let Some(wire) = request.schema {
        let format = json!({"name": SCHEMA_NAME, "schema": wire.schema, "strict": wire.is_strict});
        body["response_format"] = json!({"type": "json_schema", "json_schema": format});
    }
    body
}

fn message(turn: &Turn) -> Value {
    match turn {
        Turn::User(text) => json!({"role": "user", "content": text}),
        Turn::Model(said) if said.tool_calls.is_empty() => {
            json!({"role": "assistant", "content": said.text})
        }
        Turn::Model(said) => {
            let call = |ToolCall { id, name, arguments }: &ToolCall| json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}});
            json!({"role": "assistant", "content": said.text, "tool_calls": said.tool_calls.iter().map(call).collect::<Value>()})
        }
        Turn::ToolResult { call_id, content } => {
            json!({"role": "tool", "tool_call_id": call_id, "content": content})
        }
    }
}

fn tool(Tool { name, description, input_schema }: &Tool) -> Value {
    json!({"type": "function", "function": {"name": name, "description": description, "parameters": input_schema}})
}

pub(super) fn said(body: &Value) -> Result<Said, NoAnswer> {
    let choice = &body["choices"][0];
    let message = choice.get("message").ok_or(NoAnswer::Malformed)?;
    if message["refusal"].as_str().is_some_and(|refusal| !refusal.is_empty()) {
        return Err(NoAnswer::Refused);
    }
    match choice["finish_reason"].as_str() {
        Some("stop" | "tool_calls") => {}
        Some("length") => return Err(NoAnswer::Truncated),
        Some("content_filter") => return Err(NoAnswer::Refused),
        _ => return Err(NoAnswer::Unfinished),
    }
    let calls = list(&message["tool_calls"]).map(|call| {
        tool_call(&call["id"], &call["function"]["name"], &call["function"]["arguments"])
    });
    let text = if message["content"].is_null() { "" } else { text(&message["content"])? };
    Ok(Said { text: text.to_owned(), tool_calls: calls.collect::<Result<_, _>>()? })
}
