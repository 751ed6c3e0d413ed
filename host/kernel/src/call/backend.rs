//! The traits that model, tool and folder backends implement, and the errors that they return.
//!
//! Each method that sends a request takes a [`Permit`], so callers cannot bypass the kernel's checks.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use lazaret_core::{Cost, Failure, Size};
use serde_json::{Map, Value};

use super::{ModelTurn, Permit, Prompt, Retry, Symptom};

/// The result of one request, and its cost.
pub type Sent<T> = (Result<T, BackendError>, Cost);

/// A backend's own connection. The kernel only carries it from `connect` to `send`.
pub type ToolSession = Arc<dyn std::any::Any + Send + Sync>;

pub trait ModelBackend: Send + Sync {
    /// Encodes a prompt, and sends nothing. This may block. A failure ends the run.
    fn prepare(self: Arc<Self>, prompt: Prompt) -> Result<Box<dyn ModelRequest>, Failure>;

    /// Whether a prompt may have pictures.
    fn takes_pictures(&self) -> bool;
}

/// An encoded prompt. `send` is called once for each attempt.
pub trait ModelRequest: Send + Sync {
    /// The most that one attempt can cost, in millionths of a dollar. The kernel reserves this.
    fn worst_case(&self) -> u64;

    fn send(&self, permit: Permit) -> BoxFuture<'_, Sent<ModelTurn>>;

    /// Converts an answer from the adapted schema that the provider was sent back to the original schema.
    fn restore(&self, answer: &str) -> Option<String>;
}

pub trait ToolBackend: Send + Sync {
    /// The arguments that the tool's schema has to declare.
    fn required_arguments(&self) -> Vec<&str> {
        Vec::new()
    }

    /// Refuses arguments that this backend cannot send. The agent sees the error text.
    fn check(&self, _arguments: &Map<String, Value>) -> Result<(), String> {
        Ok(())
    }

    /// Connects before a write is journaled, so that a failed connection does not leave the write's
    /// outcome unknown. Only the operator's log shows the error.
    fn connect(&self) -> BoxFuture<'_, Result<Option<ToolSession>, String>> {
        async { Ok(None) }.boxed()
    }

    /// A write gets the `session` that [`connect`](Self::connect) gave, and must not connect again.
    fn send(
        &self,
        permit: Permit,
        session: Option<ToolSession>,
        arguments: Map<String, Value>,
    ) -> BoxFuture<'_, Result<Value, BackendError>>;
}

/// Each method may block. It must [claim](Permit::claim_bytes) bytes before it moves them.
pub trait FolderBackend: Send + Sync {
    fn list(&self, permit: Permit, path: &str) -> Result<Vec<String>, BackendError>;
    fn read(&self, permit: Permit, path: &str) -> Result<Vec<u8>, BackendError>;
    fn write(&self, permit: Permit, path: &str, bytes: &[u8]) -> Result<(), BackendError>;
}

/// Why a backend call failed. Agents read the text, so it must come from the host, never from the server.
#[derive(Debug)]
pub enum BackendError {
    /// The request was not carried out.
    Failed(String),
    /// The tool ran and reported a failure. It may have done a part of its work first.
    Reported(String),
    /// The server is working, but does not have the requested item.
    NotFound(String),
    /// The service was unavailable or refused the request. The circuit breaker counts these failures.
    ServiceFault(Symptom, Retry, String),
    /// A write was not carried out, and the server asks for it again later.
    Deferred(String),
    /// The request may or may not have taken effect.
    Unconfirmed(String),
    /// The request took effect, but its result is unusable.
    BadResult(String),
    /// The path leads out of the folder.
    OutsideFolder,
    /// A limit was reached, and the run ends.
    Fatal(Failure),
}

impl BackendError {
    /// Classifies an HTTP status that is not a success.
    pub fn of_status(status: u16, cause: String) -> Self {
        match status {
            401 => Self::ServiceFault(Symptom::KeyDoubted, Retry::Never, cause),
            403 => Self::ServiceFault(Symptom::Refused, Retry::Never, cause),
            408 | 429 => Self::ServiceFault(Symptom::Unavailable, Retry::Never, cause),
            400..=499 => Self::Failed(cause),
            // A redirect or a gateway's error can come after the work was done.
            _ => Self::Unconfirmed(cause),
        }
    }

    pub fn unreachable(subject: &str) -> Self {
        Self::ServiceFault(
            Symptom::Unavailable,
            Retry::Never,
            format!("{subject} cannot be reached"),
        )
    }
}

pub fn result_too_large(limit: Size) -> String {
    format!("its result is larger than the `max_result_size` of {limit}")
}
