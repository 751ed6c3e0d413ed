//! Each provider's spelling of a request and an answer. Nothing here does I/O.

mod anthropic;
mod openai_chat;
mod openai_responses;

use serde_json::Value;

use super::Api;
use super::conversation::{Completion, NoAnswer, Prompt, ToolCall, Usage};
use super::dialect::WireSchema;

/// What a request is built from. No field of a request comes from a guest by any other way.
pub(super) struct Request<'a> {
    pub(super) model: &'a str,
    pub(super) prompt: &'a Prompt,
    pub(super) schema: Option<&'a WireSchema>,
    pub(super) max_output_tokens: u32,
    /// Chat servers disagree on the name of that cap.
    pub(super) max_tokens_field: &'a str,
}

const SCHEMA_NAME: &str = "answer";

impl Api {
    pub(super) fn path(self) -> &'static str {
        match self {
            Self::OpenAiChat => "chat/completions",
            Self::OpenAiResponses => "responses",
            Self::Anthropic => "messages",
        }
    }

    pub(super) fn encode(self, request: &Request<'_>) -> Value {
        match self {
            Self::OpenAiChat => openai_chat::encode(request),
            Self::OpenAiResponses => openai_responses::encode(request),
            Self::Anthropic => anthropic::encode(request),
        }
    }

    pub(super) fn decode(self, body: &Value) -> Completion {
        let (said, usage) = match self {
            Self::OpenAiChat => {
                (openai_chat::said(body), usage(body, &["prompt_tokens"], "completion_tokens"))
            }
            Self::OpenAiResponses => {
                (openai_responses::said(body), usage(body, &["input_tokens"], "output_tokens"))
            }
            // Anthropic alone counts cached tokens apart from the rest.
            Self::Anthropic => (
                anthropic::said(body),
                usage(
                    body,
                    &["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"],
                    "output_tokens",
                ),
            ),
        };
        let has_words = said.as_ref().is_ok_and(|said| said.size() > 0);
        Completion { said, usage: usage.filter(|usage| usage.output > 0 || !has_words) }
    }
}

/// No prompt is empty, so a count of zero is a server that did not count.
fn usage(body: &Value, inputs: &[&str], output: &str) -> Option<Usage> {
    let usage = body.get("usage")?;
    let input = inputs.iter().filter_map(|key| usage[key].as_u64()).fold(0, u64::saturating_add);
    Some(Usage { input, output: usage[output].as_u64()? }).filter(|_| input > 0)
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn text(value: &Value) -> Result<&str, NoAnswer> {
    value.as_str().ok_or(NoAnswer::Malformed)
}

fn tool_call(id: &Value, name: &Value, arguments: &Value) -> Result<ToolCall, NoAnswer> {
    let arguments = arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned);
    Ok(ToolCall { id: text(id)?.to_owned(), name: text(name)?.to_owned(), arguments })
}
