//! A request and its answer, apart from any provider's spelling of them.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Expected;

/// What a model is sent.
#[derive(Debug, Clone, Default)]
pub struct Prompt {
    pub(crate) instructions: String,
    pub(crate) turns: Vec<Turn>,
    pub(crate) tools: Vec<Tool>,
    pub(crate) expected: Option<Expected>,
}

#[derive(Debug, Clone)]
pub(crate) enum Turn {
    User(String),
    Model(Said),
    ToolResult { call_id: String, content: String },
}

#[derive(Debug, Clone)]
pub(crate) struct Tool {
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) input_schema: Value,
}

/// A model's turn.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Said {
    pub(crate) text: String,
    pub(crate) tool_calls: Vec<ToolCall>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ToolCall {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) arguments: String,
}

crate::tape::as_record!(Said);

/// In tokens. Cached and reasoning tokens are included.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Usage {
    pub(super) input: u64,
    pub(super) output: u64,
}

/// Why an exchange that the provider may bill gave no answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum NoAnswer {
    Refused,
    Truncated,
    PromptTooLong,
    /// An end that is not a known kind of success is not taken for one.
    Unfinished,
    Malformed,
}

/// What came back with a status of success.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Completion {
    pub(super) said: Result<Said, NoAnswer>,
    pub(super) usage: Option<Usage>,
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
            | Turn::Model(Said { text, .. })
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
        let tools = self.tools.iter().map(|tool| {
            tool.name.len() + tool.description.len() + tool.input_schema.to_string().len()
        });
        self.instructions.len() + turns.chain(tools).sum::<usize>()
    }
}

impl Said {
    pub(crate) fn size(&self) -> usize {
        let call_size = |call: &ToolCall| {
            size_of::<ToolCall>() + call.id.len() + call.name.len() + call.arguments.len()
        };
        self.text.len() + self.tool_calls.iter().map(call_size).sum::<usize>()
    }
}
