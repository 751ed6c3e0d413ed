//! What an agent is told about the tools and children that it calls.

use lazaret_core::outcome::{Code, Failure};
use lazaret_core::schema::Rejection;
use serde::{Deserialize, Serialize};
use wasmtime::component::{ComponentType, Lower};

use crate::Schema;

const NO_ARGUMENTS: &str = r#"{"type":"object","properties":{},"additionalProperties":false}"#;

/// A tool or an agent, described for a model.
#[derive(ComponentType, Lower, Serialize, Deserialize)]
#[component(record)]
pub(crate) struct Offer {
    pub(crate) name: String,
    pub(crate) description: String,
    #[component(name = "input-schema")]
    pub(crate) input_schema: String,
}

crate::tape::as_record!(Offer);

/// A failure that the agent lives through.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct RecoverableError {
    /// For the operator, should the agent give up over it.
    pub(crate) failure: Failure,
    /// For the agent. Nothing in it comes from a tool, a file or another agent.
    pub(crate) words: String,
}

impl Offer {
    pub(crate) fn new(name: &str, description: &str, schema: Option<&Schema>) -> Self {
        let input_schema =
            schema.map_or_else(|| NO_ARGUMENTS.to_owned(), |it| it.as_ordered().to_string());
        Self { name: name.to_owned(), description: description.to_owned(), input_schema }
    }

    pub(crate) fn size(&self) -> usize {
        self.name.len() + self.description.len() + self.input_schema.len()
    }
}

impl RecoverableError {
    pub(crate) fn new(code: Code, message: impl Into<String>) -> Self {
        Failure::new(code, message).into()
    }

    /// The agent wrote the arguments, so it is told where in them the fault lies.
    pub(crate) fn of_arguments(rejection: Rejection, callee: &str) -> Self {
        let subject = format!("the input for `{callee}`");
        let detail = match &rejection {
            Rejection::Unfit { detail, .. } => Some(format!("{subject} was refused: {detail}")),
            Rejection::TooCostly | Rejection::OutOfTime => None,
        };
        let failure = rejection.into_failure(Code::InvalidInput, &subject);
        Self { words: detail.unwrap_or_else(|| failure.message.clone()), failure }
    }
}

impl From<Failure> for RecoverableError {
    fn from(failure: Failure) -> Self {
        Self { words: failure.message.clone(), failure }
    }
}
