//! `Callee`: the settings and state that the pipeline needs for any model, tool or folder.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use lazaret_core::{Code, Kind, Size};

use super::outage::Slots;
use super::{BackendError, SharedBreaker};
use crate::policy::Approval;
use crate::report::{CallError, RecoverableError};
use crate::run::{NOT_FOUND, Run};

pub(crate) struct Callee {
    pub(super) kind: Kind,
    pub(super) name: String,
    pub(super) approval: Approval,
    pub(super) sends_data_out: bool,
    /// The circuit breaker, if any. Folders have none.
    pub(super) breaker: Option<Arc<SharedBreaker>>,
    pub(super) slots: Slots,
    /// The most by which a call's cost has exceeded its worst-case estimate. Later calls reserve this extra.
    pub(super) margin: AtomicU64,
    /// The most bytes that one tree may read from a folder, and write to it.
    pub(super) read_quota: Size,
    pub(super) write_quota: Size,
}

impl Callee {
    pub(super) fn new(kind: Kind, name: &str, approval: Approval) -> Self {
        Self {
            kind,
            name: name.to_owned(),
            approval,
            sends_data_out: false,
            breaker: None,
            slots: Slots::new(None),
            margin: 0.into(),
            read_quota: Size(0),
            write_quota: Size(0),
        }
    }

    /// Names the callee in messages, as in "the tool `refund`".
    pub(super) fn subject(&self) -> String {
        let noun = if self.kind == Kind::Files { "folder" } else { self.kind.prefix() };
        format!("the {noun} `{}`", self.name)
    }

    pub(super) fn failure_code(&self) -> Code {
        if self.kind == Kind::Model { Code::ModelFailed } else { Code::ToolFailed }
    }

    pub(super) fn failure_message(&self, cause: &str) -> String {
        let noun = if self.kind == Kind::Model { "answer" } else { "result" };
        format!("{} gave no {noun}: {cause}", self.subject())
    }

    /// Converts a backend error. Use it only for a call that is known to have changed nothing.
    pub(super) fn call_error(&self, run: &Run, error: BackendError) -> CallError {
        let (prefix, cause) = match error {
            BackendError::Fatal(failure) => return failure.into(),
            BackendError::OutsideFolder => {
                let subject = self.subject();
                let message = format!(
                    "the path leads outside {subject}, or to something that it may not use"
                );
                return run.deny(message).into();
            }
            BackendError::NotFound(cause) => (NOT_FOUND, cause),
            BackendError::Failed(cause)
            | BackendError::Reported(cause)
            | BackendError::ServiceFault(_, _, cause)
            | BackendError::Deferred(cause)
            | BackendError::Unconfirmed(cause)
            | BackendError::BadResult(cause) => ("", cause),
        };
        let mut error = RecoverableError::new(self.failure_code(), self.failure_message(&cause));
        error.words.insert_str(0, prefix);
        error.into()
    }
}
