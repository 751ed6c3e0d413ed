//! The turns of a conversation with a model, and what a follow-up takes over from the run that it follows.

use lazaret_core::lock;
use serde::{Deserialize, Serialize};

use super::{Picture, Run, RunStart};

#[derive(Debug, Clone)]
pub enum Turn {
    User(String),
    Picture { caption: String, picture: Picture },
    Model(ModelTurn),
    ToolResult { call_id: String, content: String },
}

/// One reply from a model.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModelTurn {
    pub text: String,
    pub tool_calls: Vec<ToolCall>,
    /// Only a backend reads this. No import hands it to a guest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<ProviderState>,
}

/// A reply exactly as the provider sent it. It is kept when it contains reasoning or a signature,
/// which the provider needs back in the next request.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProviderState {
    /// The model that produced it. Another model would refuse it, or could reveal it to the guest.
    pub owner: String,
    /// JSON text, which takes far less memory than a parsed value.
    pub turn: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    pub arguments: String,
}

impl ModelTurn {
    /// The bytes that provider state adds to [`size`](Self::size).
    pub fn size_of_state(&self) -> usize {
        self.state.as_ref().map_or(0, |state| state.turn.len().saturating_sub(self.size()))
    }

    /// The bytes that a guest can read.
    pub fn size(&self) -> usize {
        let call_size = |call: &ToolCall| {
            size_of::<ToolCall>() + call.id.len() + call.name.len() + call.arguments.len()
        };
        self.text.len() + self.tool_calls.iter().map(call_size).sum::<usize>()
    }
}

impl Run {
    /// What a new child of this run starts with, before it is given documents or handles.
    pub(crate) fn start_of_child(&self) -> RunStart {
        let revealed = self.state().revealed.for_a_child();
        RunStart { provenance: self.taint(), revealed, ..RunStart::default() }
    }

    /// The same for a follow-up to `earlier`, if that has answered and has a conversation.
    pub(crate) fn start_of_follow_up(&self, earlier: &Self) -> Option<RunStart> {
        let mut start = self.start_of_child();
        let state = earlier.state();
        state.outcome.as_ref()?.as_ref().ok()?;
        start.conversation = Some(state.conversation.clone()?);
        start.documents = state.documents.iter().take(earlier.documents_given).cloned().collect();
        start.revealed.add(state.revealed.own());
        let parents = std::mem::replace(&mut start.provenance, state.provenance.clone());
        start.provenance.absorb(&parents);
        drop(state);
        start.handles.extend(&lock(&earlier.handles));
        Some(start)
    }

    /// Frees its handles and its conversation.
    pub(super) fn forget_text(&self) {
        self.state().conversation = None;
        self.drop_handles();
    }
}
