//! Why a plan failed. It leaves the sandbox as JSON, in place of an error code.

use monty_types::{ExcType, MontyException};
use serde::Serialize;

/// The most characters of an exception's message that are passed on.
const LONGEST_TEXT: usize = 1_000;

#[derive(Default, Serialize)]
pub(crate) struct Fault {
    /// The type of the exception.
    pub(crate) kind: &'static str,
    /// The code of the host's failure, if that is what the plan did not catch.
    pub(crate) code: Option<String>,
    /// The traceback, with the innermost line last.
    pub(crate) lines: Vec<u32>,
    pub(crate) text: String,
    /// The name that nothing defines, if that was the cause.
    pub(crate) name: Option<String>,
}

impl Fault {
    pub(crate) fn new(kind: ExcType, line: u32, text: String) -> Self {
        Self { kind: kind.into(), lines: vec![line], text, ..Self::default() }
    }

    pub(crate) fn of_host(code: String) -> Self {
        Self { code: Some(code), ..Self::default() }
    }

    /// The code and the line that a planner is told.
    pub(crate) fn summary(&self) -> (&str, u32) {
        (self.code.as_deref().unwrap_or(self.kind), self.lines.last().copied().unwrap_or(0))
    }
}

impl From<MontyException> for Fault {
    fn from(exception: MontyException) -> Self {
        let mut lines = Vec::from_iter(exception.traceback().iter().map(|it| it.start.line));
        lines.dedup();
        Self {
            kind: exception.exc_type().into(),
            lines,
            text: exception.message().unwrap_or_default().chars().take(LONGEST_TEXT).collect(),
            ..Self::default()
        }
    }
}
