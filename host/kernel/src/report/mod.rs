//! The result of running an agent on one input, with the ids, records and errors that it uses.

mod errors;
mod ids;
mod json;
mod parts;
mod record;

use lazaret_core::{Caveat, Outcome, Spend, Status};
use lazaret_engine::Sha;

pub(crate) use self::errors::{
    CallError, RecoverableError, cancelled, tool_failed, unrecorded_write, written_without_result,
};
pub use self::errors::{declared_failure, host_failed, input_too_large, refused_output};
pub use self::ids::{CallId, RunId, unix_ms};
pub use self::record::{Denial, Record, Step, Verdict, Way, Winner};

/// The result of one input. It serialises as a line of `lazaret run --json`.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Report {
    /// Where the input came from.
    pub source: String,
    /// This run's id.
    pub run: RunId,
    /// The agent's name.
    pub agent: String,
    /// The checked output, or why there is none.
    pub outcome: Outcome,
    /// Warnings about the run, such as a denied call.
    pub caveats: Vec<Caveat>,
    /// What the run used, including its document readers and its children.
    pub spend: Spend,
    /// The records of the run's children, each with its own children.
    pub children: Vec<Record>,
    /// The agent's own steps. Empty unless transcripts are enabled.
    pub transcript: Vec<Step>,
    #[doc(hidden)]
    pub bookkeeping: Bookkeeping,
    /// The plan that the agent's model wrote, if it is a planner.
    #[doc(hidden)]
    pub written_plan: Option<WrittenPlan>,
    /// The other fields of a stored result, such as `children` and `quotes`. They stay JSON, since a newer
    /// worker may have written them.
    pub(crate) stored_fields: serde_json::Map<String, serde_json::Value>,
}

/// The last plan that a planner's model wrote.
#[derive(Debug, Clone, PartialEq)]
pub struct WrittenPlan {
    pub source: String,
    /// Whether the run had been tainted by the time that it ended.
    pub is_tainted: bool,
}

/// What a batch needs to know of a run, beyond its result line.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Bookkeeping {
    /// The digest of the input's content, which distinguishes inputs with the same name.
    pub content_sha256: Option<Sha>,
    /// Whether the run may still be resumed. If so, its input must not be run again from the start.
    pub is_resumable: bool,
    /// Whether an outage or a storage failure stopped the run.
    pub was_interrupted: bool,
    /// Whether the input had failed before while other inputs succeeded.
    pub had_failed_alone: bool,
    /// What failed attempts during an outage used. This is not included in [`Report::spend`].
    pub waived: Spend,
}

impl Report {
    /// Creates a report with no spend, caveats, children or transcript.
    #[doc(hidden)]
    pub fn new(source: &str, run: RunId, agent: &str, outcome: Outcome) -> Self {
        Self {
            source: source.to_owned(),
            run,
            agent: agent.to_owned(),
            outcome,
            caveats: Vec::new(),
            spend: Spend::default(),
            children: Vec::new(),
            transcript: Vec::new(),
            bookkeeping: Bookkeeping::default(),
            written_plan: None,
            stored_fields: serde_json::Map::new(),
        }
    }

    /// Whether it failed for a cause that may pass, and began no write.
    #[doc(hidden)]
    pub fn is_retryable(&self) -> bool {
        self.outcome.as_ref().is_err_and(|failure| failure.retryable)
    }

    /// The status that the outcome maps to.
    pub fn status(&self) -> Status {
        self.outcome.as_ref().map_or_else(|failure| failure.code.status(), |_| Status::Answered)
    }
}
