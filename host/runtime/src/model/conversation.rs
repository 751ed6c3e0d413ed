//! A request and its answer, apart from any provider's spelling of them.

use lazaret_core::schema::OrderedJson;
use serde::{Deserialize, Serialize};

use super::Expected;

/// What a model is sent.
#[derive(Debug, Clone, Default)]
pub struct Prompt {
    pub(crate) instructions: String,
    pub(crate) turns: Vec<Turn>,
    pub(crate) tools: Vec<OfferedTool>,
    pub(crate) expected: Option<Expected>,
}

#[derive(Debug, Clone)]
pub(crate) enum Turn {
    User(String),
    Model(ModelTurn),
    ToolResult { call_id: String, content: String },
}

#[derive(Debug, Clone)]
pub(crate) struct OfferedTool {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) input_schema: OrderedJson,
}

/// A model's turn.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ModelTurn {
    pub(crate) text: String,
    pub(crate) tool_calls: Vec<ToolCall>,
    /// It is private to this module, so no import can hand it to a guest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) state: Option<ProviderState>,
}

/// A turn exactly as the provider gave it, kept when it holds more than text and tool calls. That
/// is reasoning or a signature, and the provider wants it back with the next request.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct ProviderState {
    /// The model that gave it. Any other would refuse it, or could read it out to the guest.
    pub(super) owner: String,
    /// JSON text, which takes far less memory than a parsed value.
    pub(super) turn: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ToolCall {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) arguments: String,
}

crate::tape::as_record!(ModelTurn);

/// In tokens.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Usage {
    /// All of the input, whether or not it was cached.
    pub(super) input: u64,
    /// The part of `input` that was read from the provider's cache.
    pub(super) cached: u64,
    /// The part of `input` that was written to it.
    pub(super) cache_writes: u64,
    /// Reasoning is included.
    pub(super) output: u64,
    /// If not, the true counts may be higher.
    pub(super) is_complete: bool,
}

/// Why an exchange that the provider may bill gave no answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum NoAnswer {
    Refused,
    Truncated,
    PromptTooLong,
    /// The field with this name gives an end that is not a known kind of success.
    Unfinished(&'static str),
    /// The field with this path is missing, or has an unknown shape.
    Malformed(&'static str),
    /// The field with this path holds more provider state than is kept.
    TooMuchState(&'static str),
}

/// What came back with a status of success.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Completion {
    pub(super) said: Result<ModelTurn, NoAnswer>,
    pub(super) usage: Usage,
}

impl Prompt {
    /// The system prompt, with the expected schema in it.
    pub fn instructions(&self) -> &str {
        &self.instructions
    }

    /// The text of each turn in order: the user's, the model's and the tools'.
    pub fn turns(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.turns.iter().map(|turn| match turn {
            Turn::User(text)
            | Turn::Model(ModelTurn { text, .. })
            | Turn::ToolResult { content: text, .. } => text.as_str(),
        })
    }

    /// The text of the turn that the model is to answer.
    pub fn last_turn(&self) -> &str {
        self.turns().next_back().unwrap_or_default()
    }

    /// The names of the tools on offer.
    pub fn tools(&self) -> impl Iterator<Item = &str> {
        self.tools.iter().map(|tool| tool.name.as_str())
    }

    pub(crate) fn instruct(&mut self, text: &str) {
        if !self.instructions.is_empty() {
            self.instructions.push_str("\n\n");
        }
        self.instructions.push_str(text);
    }

    /// Whether tools are on offer, and the model is not being asked to mend its answer.
    pub(super) fn invites_tool_calls(&self) -> bool {
        let is_repair = matches!(self.turns[..], [.., Turn::Model(_), Turn::User(_)]);
        !self.tools.is_empty() && !is_repair
    }

    /// The bytes of text that the model has to read.
    pub(super) fn size(&self) -> usize {
        let turns = self.turns.iter().map(|turn| match turn {
            Turn::User(text) => text.len(),
            Turn::Model(said) => said.size(),
            Turn::ToolResult { call_id, content } => call_id.len() + content.len(),
        });
        self.size_of_preamble() + turns.sum::<usize>()
    }

    /// The bytes of the instructions and the tools, which every input of a batch repeats.
    pub(super) fn size_of_preamble(&self) -> usize {
        let tools = self.tools.iter().map(|tool| {
            tool.name.len() + tool.description.len() + tool.input_schema.to_string().len()
        });
        self.instructions.len() + tools.sum::<usize>()
    }

    /// The bytes that provider state adds to [`size`](Self::size).
    pub(super) fn size_of_state(&self) -> usize {
        let state =
            |turn: &Turn| if let Turn::Model(said) = turn { said.size_of_state() } else { 0 };
        self.turns.iter().map(state).sum()
    }

    pub(super) fn drop_state_of_other_models(&mut self, owner: &str) {
        for turn in &mut self.turns {
            if let Turn::Model(said) = turn {
                said.state.take_if(|state| state.owner != owner);
            }
        }
    }
}

impl ModelTurn {
    /// The bytes that provider state adds to [`size`](Self::size).
    pub(crate) fn size_of_state(&self) -> usize {
        self.state.as_ref().map_or(0, |state| state.turn.len().saturating_sub(self.size()))
    }

    /// The bytes that a guest can read.
    pub(crate) fn size(&self) -> usize {
        let call_size = |call: &ToolCall| {
            size_of::<ToolCall>() + call.id.len() + call.name.len() + call.arguments.len()
        };
        self.text.len() + self.tool_calls.iter().map(call_size).sum::<usize>()
    }
}
