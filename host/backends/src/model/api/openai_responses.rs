//! Encodes requests and decodes replies for OpenAI's Responses API.

use lazaret_kernel::{ModelTurn, OfferedTool, ToolCall, Turn};
use serde_json::{Value, json};

use super::{
    Format, SCHEMA_NAME, WireRequest, arguments, list, messages, providers_turn, text,
    with_pictures, with_state,
};
use crate::model::Api;
use crate::model::completion::NoAnswer;
use crate::model::dialect::offered_schema;

/// Prefixes of models that do not reason, and reject a request that asks for their reasoning.
const OLDER_MODELS: [&str; 3] = ["gpt-3", "gpt-4", "chatgpt-4"];

pub(super) fn encode(request: &WireRequest<'_>) -> Value {
    let WireRequest { endpoint, prompt, .. } = request;
    let mut input = Vec::from_iter(messages(prompt).flat_map(items));
    let mut body = json!({
        "model": endpoint.model,
        "max_output_tokens": request.max_output_tokens,
        // Otherwise the provider keeps the customer's mail.
        "store": false,
    });
    // With nothing stored, reasoning reaches the next request only in this form.
    if !OLDER_MODELS.iter().any(|older| endpoint.model.trim_start_matches("ft:").starts_with(older))
    {
        body["include"] = json!(["reasoning.encrypted_content"]);
    }
    match request.format {
        // This mode needs the word "JSON" in a message, and `instructions` does not count as one.
        Format::Json => input.insert(0, json!({"role": "system", "content": prompt.instructions})),
        _ if prompt.instructions.is_empty() => {}
        _ => body["instructions"] = json!(prompt.instructions),
    }
    body["input"] = input.into();
    if !prompt.tools.is_empty() {
        body["tools"] = prompt.tools.iter().map(tool).collect();
    }
    match request.format {
        Format::Text => {}
        Format::Json => body["text"]["format"] = json!({"type": "json_object"}),
        Format::Schema(wire) => {
            body["text"]["format"] = json!({"type": "json_schema", "name": SCHEMA_NAME, "schema": wire.schema, "strict": wire.is_strict});
        }
    }
    body
}

fn items(turns: &[Turn]) -> Vec<Value> {
    match turns {
        [Turn::User(text)] => vec![json!({"role": "user", "content": text})],
        [Turn::Model(said)] if let Some(items) = providers_turn(said) => items,
        [Turn::Model(said)] => {
            let call = |ToolCall { id, name, arguments }: &ToolCall| json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments});
            // OpenAI infers the type, but llama.cpp refuses the item without it.
            let message = json!({"type": "message", "role": "assistant", "content": said.text});
            let message = Some(message).filter(|_| !said.text.is_empty());
            message.into_iter().chain(said.tool_calls.iter().map(call)).collect()
        }
        [Turn::ToolResult { call_id, content }] => {
            vec![json!({"type": "function_call_output", "call_id": call_id, "output": content})]
        }
        _ => {
            let image = |url| json!({"type": "input_image", "image_url": url, "detail": "high"});
            vec![with_pictures(turns, "input_text", image)]
        }
    }
}

/// Tools are strict by default here, which would refuse most schemas.
fn tool(tool @ OfferedTool { name, description, .. }: &OfferedTool) -> Value {
    json!({"type": "function", "name": name, "description": description, "parameters": offered_schema(tool, Api::OpenAiResponses), "strict": false})
}

pub(super) fn parse_turn(body: &Value) -> Result<ModelTurn, NoAnswer> {
    match (text(&body["status"], "status")?, body["incomplete_details"]["reason"].as_str()) {
        ("completed", _) => {}
        ("incomplete", Some("max_output_tokens")) => return Err(NoAnswer::Truncated),
        ("incomplete", Some("content_filter")) => return Err(NoAnswer::Refused),
        _ => return Err(NoAnswer::Unfinished("status")),
    }
    let (mut said, mut final_answer) = (ModelTurn::default(), None);
    let output = list(&body["output"], "output")?;
    for item in output {
        match text(&item["type"], "output[].type")? {
            "function_call" => said.tool_calls.push(ToolCall {
                id: text(&item["call_id"], "output[].call_id")?.to_owned(),
                name: text(&item["name"], "output[].name")?.to_owned(),
                arguments: arguments(&item["arguments"], "output[].arguments")?,
            }),
            "message" => match (message_text(item)?, item["phase"].as_str()) {
                (_, Some("commentary")) => {}
                (words, Some("final_answer")) => final_answer = Some(words),
                (words, _) => said.text.push_str(&words),
            },
            _ => {}
        }
    }
    said.text = final_answer.unwrap_or(said.text);
    let has_commentary = output.iter().any(|item| item["phase"] == "commentary");
    if has_commentary && said.size() == 0 {
        return Err(NoAnswer::Unfinished("phase"));
    }
    let is_plain = |item: &Value| {
        item["type"] == "function_call" || item["type"] == "message" && item["phase"].is_null()
    };
    match output.iter().all(is_plain) || output.iter().any(is_only_a_reference) {
        true => Ok(said),
        false => with_state(said, &output.iter().map(without_nulls).collect(), "output"),
    }
}

fn message_text(message: &Value) -> Result<String, NoAnswer> {
    let words = |part: &Value| match text(&part["type"], "output[].content[].type")? {
        "output_text" => text(&part["text"], "output[].content[].text").map(str::to_owned),
        "refusal" => Err(NoAnswer::Refused),
        _ => Ok(String::new()),
    };
    list(&message["content"], "output[].content")?.iter().map(words).collect()
}

/// Whether a reasoning item has only an id, which refers to nothing because `store` is off. The provider
/// would reject the item, and would also reject the rest of its turn without it.
fn is_only_a_reference(item: &Value) -> bool {
    item["type"] == "reasoning"
        && item["encrypted_content"].is_null()
        && item["content"][0].is_null()
}

/// Drops null fields. The API rejects some in a request, such as `status`, that its own replies contain.
fn without_nulls(item: &Value) -> Value {
    let members = item.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    members.map(|(key, value)| (key, value.clone())).collect()
}
