//! OpenAI Responses.

use serde_json::{Value, json};

use super::{Request, SCHEMA_NAME, list, text, tool_call};
use crate::model::conversation::{NoAnswer, Said, Tool, ToolCall, Turn};

pub(super) fn encode(request: &Request<'_>) -> Value {
    let prompt = request.prompt;
    let mut body = json!({
        "model": request.model,
        "input": prompt.turns.iter().flat_map(items).collect::<Value>(),
        "max_output_tokens": request.max_output_tokens,
        // Otherwise the provider keeps the customer's mail.
        "store": false,
    });
    if !prompt.instructions.is_empty() {
        body["instructions"] = json!(prompt.instructions);
    }
    if !prompt.tools.is_empty() {
        body["tools"] = prompt.tools.iter().map(tool).collect();
    }
    if let Some(wire) = request.schema {
        let format = json!({"type": "json_schema", "name": SCHEMA_NAME, "schema": wire.schema, "strict": wire.is_strict});
        body["text"] = json!({"format": format});
    }
    body
}

fn items(turn: &Turn) -> Vec<Value> {
    match turn {
        Turn::User(text) => vec![json!({"role": "user", "content": text})],
        Turn::Model(said) => {
            let call = |ToolCall { id, name, arguments }: &ToolCall| json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments});
            let message = json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": said.text}]});
            let message = Some(message).filter(|_| !said.text.is_empty());
            message.into_iter().chain(said.tool_calls.iter().map(call)).collect()
        }
        Turn::ToolResult { call_id, content } => {
            vec![json!({"type": "function_call_output", "call_id": call_id, "output": content})]
        }
    }
}

/// Tools are strict by default here, which would refuse most schemas.
fn tool(Tool { name, description, input_schema }: &Tool) -> Value {
    json!({"type": "function", "name": name, "description": description, "parameters": input_schema, "strict": false})
}

pub(super) fn said(body: &Value) -> Result<Said, NoAnswer> {
    match (text(&body["status"])?, body["incomplete_details"]["reason"].as_str()) {
        ("completed", _) => {}
        ("incomplete", Some("max_output_tokens")) => return Err(NoAnswer::Truncated),
        ("incomplete", Some("content_filter")) => return Err(NoAnswer::Refused),
        _ => return Err(NoAnswer::Unfinished),
    }
    let mut said = Said::default();
    for item in list(&body["output"]) {
        if item["type"] == "function_call" {
            said.tool_calls.push(tool_call(&item["call_id"], &item["name"], &item["arguments"])?);
        }
        for part in list(&item["content"]).filter(|_| item["type"] == "message") {
            match part["type"].as_str() {
                Some("output_text") => said.text.push_str(text(&part["text"])?),
                Some("refusal") => return Err(NoAnswer::Refused),
                _ => {}
            }
        }
    }
    Ok(said)
}
