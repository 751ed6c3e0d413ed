//! Call errors (recoverable or fatal), and constructors for failures whose text the host writes.

use lazaret_core::manifest::Manifest;
use lazaret_core::{Code, Failure, Rejection, Size};
use serde::{Deserialize, Serialize};

/// Marks the error of a write that took effect. The journal has no flag for that, so the text is matched.
const WRITTEN_WITHOUT_RESULT: &str = "did what was asked, so do not repeat the call, but";

/// Why a call gave no result.
pub(crate) enum CallError {
    /// The error is returned to the agent, which keeps running.
    Recoverable(RecoverableError),
    /// The run ends.
    Fatal(Failure),
}

/// A call failure that is returned to the agent and does not end its run.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RecoverableError {
    /// What the operator sees if the agent fails because of this error.
    pub(crate) failure: Failure,
    /// The message that the agent sees. It holds no text from a tool, a file or another agent.
    pub(crate) words: String,
}

impl RecoverableError {
    /// What the operator is told.
    pub fn message(&self) -> &str {
        &self.failure.message
    }

    pub(crate) fn new(code: Code, message: impl Into<String>) -> Self {
        Failure::new(code, message).into()
    }

    /// Reports invalid arguments. The agent wrote them, so it may see the validator's details.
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

impl CallError {
    /// Whether the call was a write that took effect, and failed only to return a result.
    pub(crate) fn took_effect(&self) -> bool {
        matches!(self, Self::Recoverable(error) if error.failure.code == Code::ToolFailed && error.words.contains(WRITTEN_WITHOUT_RESULT))
    }

    pub(crate) fn failure(&self) -> Failure {
        match self {
            Self::Recoverable(RecoverableError { failure, .. }) | Self::Fatal(failure) => {
                failure.clone()
            }
        }
    }
}

impl From<RecoverableError> for CallError {
    fn from(error: RecoverableError) -> Self {
        Self::Recoverable(error)
    }
}

impl From<Failure> for CallError {
    fn from(failure: Failure) -> Self {
        Self::Fatal(failure)
    }
}

pub(crate) fn unrecorded_write(error: impl std::fmt::Display) -> Failure {
    Failure::of_storage(format!("a write could not be recorded, so it was not made: {error}"))
}

pub(crate) fn written_without_result(subject: &str, cause: &str) -> CallError {
    tool_failed(format!("{subject} {WRITTEN_WITHOUT_RESULT} {cause}"))
}

pub(crate) fn tool_failed(message: String) -> CallError {
    CallError::Recoverable(RecoverableError::new(Code::ToolFailed, message))
}

pub(crate) fn cancelled() -> Failure {
    Failure::new(Code::Cancelled, "it was cancelled")
}

pub fn host_failed() -> Failure {
    Failure::new(Code::HostFailed, "Lazaret itself failed on this input; please report it")
}

/// Converts a guest's error code to a failure. A code that its manifest does not declare is never echoed.
pub fn declared_failure(manifest: Option<&Manifest>, code: String) -> Failure {
    if !manifest.is_some_and(|manifest| manifest.failure_codes.contains(&code)) {
        return Failure::new(
            Code::GuestFailed,
            "the agent failed with an error that its manifest does not declare",
        );
    }
    let message = match code.as_str() {
        "empty" => "the file is empty, or has no text in it",
        "unsupported" => "this kind of file cannot be read",
        "corrupt" => "the file is damaged or cut short",
        "encrypted" => "the file is encrypted, or needs a password",
        "needs_ocr" => "the file is a scan or a picture, and its text cannot be read without OCR",
        "needs_one_document" => "the agent takes exactly one document",
        _ => "the agent failed with a code that its manifest declares",
    };
    Failure::new(Code::Declared(code), message)
}

pub fn refused_output(rejection: Rejection) -> Failure {
    rejection.into_failure(Code::InvalidOutput, "the output")
}

pub fn input_too_large(limit: Size) -> Failure {
    Failure::new(
        Code::LimitExceeded,
        format!("the file is larger than the limit of {limit}; raise `input_size` under [limits]"),
    )
}
