//! What the kernel needs of the code that reaches a model, a tool or a folder.
//!
//! Each method that sends anything takes a [`Permit`], so it cannot be called around the kernel.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use lazaret_core::{Cost, Failure, Size};
use serde_json::{Map, Value};

use super::{ModelTurn, Permit, Prompt, Retry, Symptom};

/// What came of one request, and what it cost.
pub type Sent<T> = (Result<T, BackendError>, Cost);

pub trait ModelBackend: Send + Sync {
    /// Encodes a prompt, and sends nothing. This may block. A failure ends the run.
    fn prepare(self: Arc<Self>, prompt: Prompt) -> Result<Box<dyn ModelRequest>, Failure>;
}

/// A prompt that is ready to be sent, once for each attempt.
pub trait ModelRequest: Send + Sync {
    /// The most that one attempt can cost, in millionths of a dollar. The kernel reserves this.
    fn worst_case(&self) -> u64;

    fn send(&self, permit: Permit) -> BoxFuture<'_, Sent<ModelTurn>>;

    /// Turns an answer to the schema that the provider was sent into one to the original schema.
    fn restore(&self, answer: &str) -> Option<String>;
}

pub trait ToolBackend: Send + Sync {
    /// The arguments that the tool's schema has to declare.
    fn required_arguments(&self) -> Vec<&str> {
        Vec::new()
    }

    /// Says why these arguments could not be sent, if so. The agent is told that.
    fn check(&self, _arguments: &Map<String, Value>) -> Result<(), String> {
        Ok(())
    }

    /// Connects before a write is entered in the journal, so that a failure leaves no doubt. The error
    /// goes to the operator's log alone.
    fn connect(&self) -> BoxFuture<'_, Result<(), String>> {
        async { Ok(()) }.boxed()
    }

    fn send(
        &self,
        permit: Permit,
        arguments: Map<String, Value>,
    ) -> BoxFuture<'_, Result<Value, BackendError>>;
}

/// Each method may block. It must [claim](Permit::claim_bytes) bytes before it moves them.
pub trait FolderBackend: Send + Sync {
    fn list(&self, permit: Permit, path: &str) -> Result<Vec<String>, BackendError>;
    fn read(&self, permit: Permit, path: &str) -> Result<Vec<u8>, BackendError>;
    fn write(&self, permit: Permit, path: &str, bytes: &[u8]) -> Result<(), BackendError>;
}

/// What went wrong behind a call. An agent reads the text, so it must be the host's own words.
#[derive(Debug)]
pub enum BackendError {
    /// It did not happen, or the other side says that it failed.
    Failed(String),
    /// The other side works, and does not have what was asked for.
    NotFound(String),
    /// It gave no result, and the fault lies with the other side and not with the call.
    TurnedAway(Symptom, Retry, String),
    /// It may or may not have happened.
    Unconfirmed(String),
    /// It happened, and what came back cannot be used.
    BadResult(String),
    /// The path leads out of the folder.
    OutsideFolder,
    /// A limit was reached, and the run ends.
    Fatal(Failure),
}

impl BackendError {
    /// For an HTTP status that is not a success.
    pub fn of_status(status: u16, cause: String) -> Self {
        match status {
            401 => Self::TurnedAway(Symptom::KeyDoubted, Retry::Never, cause),
            403 => Self::TurnedAway(Symptom::Refused, Retry::Never, cause),
            408 | 429 => Self::TurnedAway(Symptom::Unavailable, Retry::Never, cause),
            400..=499 => Self::Failed(cause),
            // A redirect or a gateway's error can come after the work was done.
            _ => Self::Unconfirmed(cause),
        }
    }

    pub fn unreachable(subject: &str) -> Self {
        Self::TurnedAway(Symptom::Unavailable, Retry::Never, format!("{subject} cannot be reached"))
    }
}

pub fn result_too_large(limit: Size) -> String {
    format!("its result is larger than the `max_result_size` of {limit}")
}
