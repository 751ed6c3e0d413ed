//! Encodes requests and decodes replies for Anthropic's Messages API.

use lazaret_core::json;
use lazaret_kernel::{ModelTurn, OfferedTool, ToolCall, Turn};
use serde_json::{Value, json};

use super::{Format, WireRequest, arguments, base64, list, providers_turn, text, with_state};
use crate::model::Api;
use crate::model::completion::NoAnswer;
use crate::model::dialect::offered_schema;

pub(super) fn encode(request: &WireRequest<'_>) -> Value {
    let WireRequest { endpoint, prompt, .. } = request;
    let is_models = |turn: &Turn| matches!(turn, Turn::Model(_));
    // The results of one turn's tool calls have to share a message.
    let messages = prompt.turns.chunk_by(|a, b| is_models(a) == is_models(b)).filter_map(|turns| {
        let content: Vec<_> = turns.iter().flat_map(blocks).collect();
        let role = if turns.iter().any(is_models) { "assistant" } else { "user" };
        (!content.is_empty()).then(|| json!({"role": role, "content": content}))
    });
    let mut body = json!({"model": endpoint.model, "messages": messages.collect::<Value>(), "max_tokens": request.max_output_tokens});
    let (mut system, mut tools) =
        (text_block(&prompt.instructions), Vec::from_iter(prompt.tools.iter().map(tool)));
    // Everything up to the marker is cached: the tools and the instructions, but no document.
    if let Some(last) =
        system.as_mut().or(tools.last_mut()).filter(|_| endpoint.marks_for_caching())
    {
        last["cache_control"] = json!({"type": "ephemeral"});
    }
    if let Some(system) = system {
        body["system"] =
            if endpoint.marks_for_caching() { json!([system]) } else { json!(prompt.instructions) };
    }
    if !tools.is_empty() {
        body["tools"] = tools.into();
    }
    // Anthropic has no lenient mode, so a schema that it cannot enforce goes only in the instructions.
    if let Format::Schema(wire) = request.format
        && wire.is_strict
    {
        body["output_config"] = json!({"format": {"type": "json_schema", "schema": wire.schema}});
    }
    body
}

/// A text block, or `None` for blank text, which the API rejects.
fn text_block(text: &str) -> Option<Value> {
    (!text.trim().is_empty()).then(|| json!({"type": "text", "text": text}))
}

fn blocks(turn: &Turn) -> Vec<Value> {
    match turn {
        Turn::User(said) => text_block(said).into_iter().collect(),
        Turn::Picture { caption, picture } => {
            let source =
                json!({"type": "base64", "media_type": "image/jpeg", "data": base64(picture)});
            text_block(caption)
                .into_iter()
                .chain([json!({"type": "image", "source": source})])
                .collect()
        }
        Turn::Model(said) if let Some(blocks) = providers_turn(said) => blocks,
        Turn::Model(said) => {
            let call = |ToolCall { id, name, arguments }: &ToolCall| {
                let input = json::parse(arguments)
                    .ok()
                    .filter(Value::is_object)
                    .unwrap_or_else(|| json!({}));
                json!({"type": "tool_use", "id": id, "name": name, "input": input})
            };
            text_block(&said.text).into_iter().chain(said.tool_calls.iter().map(call)).collect()
        }
        Turn::ToolResult { call_id, content } => {
            vec![json!({"type": "tool_result", "tool_use_id": call_id, "content": content})]
        }
    }
}

fn tool(tool @ OfferedTool { name, description, .. }: &OfferedTool) -> Value {
    json!({"name": name, "description": description, "input_schema": offered_schema(tool, Api::Anthropic)})
}

pub(super) fn parse_turn(body: &Value) -> Result<ModelTurn, NoAnswer> {
    let content = list(&body["content"], "content")?;
    match body["stop_reason"].as_str() {
        Some("end_turn" | "stop_sequence" | "tool_use") => {}
        Some("max_tokens") => return Err(NoAnswer::Truncated),
        Some("model_context_window_exceeded") => return Err(NoAnswer::PromptTooLong),
        Some("refusal") => return Err(NoAnswer::Refused),
        _ => return Err(NoAnswer::Unfinished("stop_reason")),
    }
    let (mut said, mut has_thinking) = (ModelTurn::default(), false);
    for block in content {
        match text(&block["type"], "content[].type")? {
            "text" => said.text.push_str(text(&block["text"], "content[].text")?),
            "tool_use" => said.tool_calls.push(ToolCall {
                id: text(&block["id"], "content[].id")?.to_owned(),
                name: text(&block["name"], "content[].name")?.to_owned(),
                arguments: arguments(&block["input"], "content[].input")?,
            }),
            _ => has_thinking = true,
        }
    }
    if !has_thinking {
        return Ok(said);
    }
    let is_blank = |block: &Value| block["text"].as_str().is_some_and(|it| it.trim().is_empty());
    with_state(said, &content.iter().filter(|block| !is_blank(block)).cloned().collect(), "content")
}
