//! Model prompts, in a provider-independent form.

use lazaret_core::OrderedJson;

use super::Expected;
use crate::run::{ModelTurn, Picture, Turn};

/// What a model is sent.
#[derive(Debug, Clone, Default)]
pub struct Prompt {
    #[doc(hidden)]
    pub instructions: String,
    #[doc(hidden)]
    pub turns: Vec<Turn>,
    #[doc(hidden)]
    pub tools: Vec<OfferedTool>,
    #[doc(hidden)]
    pub expected: Option<Expected>,
    /// Whether any field of the answer can be a handle. A provider's strict mode must then allow one.
    #[doc(hidden)]
    pub answer_takes_handles: bool,
}

#[derive(Debug, Clone)]
pub struct OfferedTool {
    pub name: String,
    pub description: String,
    pub input_schema: OrderedJson,
    /// The arguments that the model could put a handle in now.
    pub handle_arguments: Vec<String>,
}

impl Prompt {
    /// The system prompt, with the expected schema in it.
    pub fn instructions(&self) -> &str {
        &self.instructions
    }

    /// The text of each turn in order: the user's, the model's and the tools'.
    pub fn turns(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.turns.iter().filter_map(|turn| match turn {
            Turn::Picture { .. } => None,
            Turn::User(text)
            | Turn::Model(ModelTurn { text, .. })
            | Turn::ToolResult { content: text, .. } => Some(text.as_str()),
        })
    }

    #[doc(hidden)]
    pub fn pictures(&self) -> impl Iterator<Item = &Picture> {
        self.turns.iter().filter_map(|turn| {
            if let Turn::Picture { picture, .. } = turn { Some(picture) } else { None }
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

    #[doc(hidden)]
    pub fn instruct(&mut self, text: &str) {
        if !self.instructions.is_empty() {
            self.instructions.push_str("\n\n");
        }
        self.instructions.push_str(text);
    }

    /// Whether tools are on offer, and the model is not being asked to correct its answer.
    #[doc(hidden)]
    pub fn invites_tool_calls(&self) -> bool {
        let is_repair = matches!(self.turns[..], [.., Turn::Model(_), Turn::User(_)]);
        !self.tools.is_empty() && !is_repair
    }

    /// The bytes of text that the model has to read.
    #[doc(hidden)]
    pub fn size(&self) -> usize {
        let turns = self.turns.iter().map(|turn| match turn {
            Turn::User(text) | Turn::Picture { caption: text, .. } => text.len(),
            Turn::Model(model_turn) => model_turn.size(),
            Turn::ToolResult { call_id, content } => call_id.len() + content.len(),
        });
        self.size_of_preamble() + turns.sum::<usize>()
    }

    /// The bytes of the instructions and the tools, which every input of a batch repeats.
    #[doc(hidden)]
    pub fn size_of_preamble(&self) -> usize {
        let tools = self.tools.iter().map(|tool| {
            tool.name.len() + tool.description.len() + tool.input_schema.to_string().len()
        });
        self.instructions.len() + tools.sum::<usize>()
    }

    /// The bytes that provider state adds to [`size`](Self::size).
    #[doc(hidden)]
    pub fn size_of_state(&self) -> usize {
        let state = |turn: &Turn| {
            if let Turn::Model(model_turn) = turn { model_turn.size_of_state() } else { 0 }
        };
        self.turns.iter().map(state).sum()
    }

    #[doc(hidden)]
    pub fn drop_state_of_other_models(&mut self, owner: &str) {
        for turn in &mut self.turns {
            if let Turn::Model(model_turn) = turn {
                model_turn.state.take_if(|state| state.owner != owner);
            }
        }
    }
}
