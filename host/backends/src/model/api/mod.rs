//! Each provider's wire format for requests and replies. Nothing here does I/O.

mod anthropic;
mod openai_chat;
mod openai_responses;
pub(super) mod usage;

use base64::prelude::{BASE64_STANDARD, Engine};
use lazaret_core::Size;
use lazaret_kernel::{ModelTurn, Picture, Prompt, ProviderState, Turn};
use serde_json::{Value, json};

use super::completion::{Completion, NoAnswer};
use super::dialect::WireSchema;
use super::{Api, Endpoint};

/// The size limit on the provider state, such as reasoning, that is kept from one reply.
pub(super) const MAX_STATE: Size = Size::mib(1);

/// Everything that a request is built from. A guest has no other way to influence a request.
pub(super) struct WireRequest<'a> {
    pub(super) endpoint: &'a Endpoint,
    pub(super) prompt: &'a Prompt,
    pub(super) format: Format<'a>,
    pub(super) max_output_tokens: u32,
}

/// The output format that the server is asked to enforce.
#[derive(Clone, Copy)]
pub(super) enum Format<'a> {
    Text,
    Json,
    Schema(&'a WireSchema),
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

    pub(super) fn encode(self, request: &WireRequest<'_>) -> Value {
        match self {
            Self::OpenAiChat => openai_chat::encode(request),
            Self::OpenAiResponses => openai_responses::encode(request),
            Self::Anthropic => anthropic::encode(request),
        }
    }

    pub(super) fn decode(self, body: &Value) -> Completion {
        let said = match self {
            Self::OpenAiChat => openai_chat::parse_turn(body),
            Self::OpenAiResponses => openai_responses::parse_turn(body),
            Self::Anthropic => anthropic::parse_turn(body),
        };
        let has_words = said.as_ref().is_ok_and(|said| said.size() > 0);
        let mut usage = usage::read(self, &body["usage"]);
        usage.is_complete &= usage.output > 0 || !has_words;
        // The audit holds no content, so this is kept only if it looks like a name.
        let is_a_name =
            |name: &&str| name.len() <= 128 && name.chars().all(|it| it.is_ascii_graphic());
        Completion {
            said,
            usage,
            model: body["model"].as_str().filter(is_a_name).map(str::to_owned),
        }
    }
}

fn base64(picture: &Picture) -> String {
    BASE64_STANDARD.encode(&picture.jpeg)
}

fn data_url(picture: &Picture) -> String {
    format!("data:image/jpeg;base64,{}", base64(picture))
}

/// Groups the turns into messages. A picture shares a message with the user's text beside it, since some
/// servers refuse two user messages in a row.
fn messages(prompt: &Prompt) -> impl Iterator<Item = &[Turn]> {
    prompt.turns.chunk_by(|a, b| {
        matches!(
            (a, b),
            (Turn::Picture { .. }, Turn::Picture { .. } | Turn::User(_))
                | (Turn::User(_), Turn::Picture { .. })
        )
    })
}

/// A user's message with pictures, in the form that both of OpenAI's APIs have.
fn with_pictures(turns: &[Turn], text_type: &str, image: fn(String) -> Value) -> Value {
    let parts = turns.iter().flat_map(|turn| {
        let (text, picture) = match turn {
            Turn::Picture { caption, picture } => (&**caption, Some(image(data_url(picture)))),
            Turn::User(text) => (&**text, None),
            Turn::Model(_) | Turn::ToolResult { .. } => ("", None),
        };
        (!text.is_empty())
            .then(|| json!({"type": text_type, "text": text}))
            .into_iter()
            .chain(picture)
    });
    json!({"role": "user", "content": parts.collect::<Value>()})
}

fn list<'a>(value: &'a Value, field: &'static str) -> Result<&'a [Value], NoAnswer> {
    value.as_array().map(Vec::as_slice).ok_or(NoAnswer::Malformed(field))
}

fn text<'a>(value: &'a Value, field: &'static str) -> Result<&'a str, NoAnswer> {
    value.as_str().ok_or(NoAnswer::Malformed(field))
}

/// A tool call's arguments, which some servers send as JSON text and others as an object.
fn arguments(value: &Value, field: &'static str) -> Result<String, NoAnswer> {
    match value {
        Value::Object(_) => Ok(value.to_string()),
        _ => text(value, field).map(str::to_owned),
    }
}

/// Attaches the provider's raw form of this turn, read from `field`, to send back in the next request.
///
/// Providers require it only after tool calls, so oversized state on a final answer is just dropped.
fn with_state(
    mut turn: ModelTurn,
    whole: &Value,
    field: &'static str,
) -> Result<ModelTurn, NoAnswer> {
    turn.state = Some(ProviderState { owner: String::new(), turn: whole.to_string() });
    match turn.size_of_state() > MAX_STATE.bytes() {
        false => Ok(turn),
        true if turn.tool_calls.is_empty() => Ok(ModelTurn { state: None, ..turn }),
        true => Err(NoAnswer::TooMuchState(field)),
    }
}

fn providers_turn<T: serde::de::DeserializeOwned>(turn: &ModelTurn) -> Option<T> {
    serde_json::from_str(&turn.state.as_ref()?.turn).ok()
}
