//! The details of a result that a resume needs and that its row does not hold.

use lazaret::{Bookkeeping, Code, Failure, Report, Sha};
use serde::{Deserialize, Serialize};

/// Version 0.1.0 had no `retryable` field. These parts of its messages identify temporary failures.
const RETRYABLE_MESSAGES: [&str; 7] = [
    "its server cannot be reached",
    "connection broke",
    "did not accept the API key",
    "limiting the rate",
    "its server failed",
    "quota or credit is spent",
    "could not be recorded",
];

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Note {
    #[serde(skip_serializing_if = "is_default")]
    pub(super) content: InputContent,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) rerun: Rerun,
    /// The run may be resumable from the journal.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) is_resumable: bool,
    /// The run was about to start, and may not be in the journal.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) is_starting: bool,
    /// An outage or a storage error stopped the run.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) was_interrupted: bool,
    /// Its input has failed while others succeeded.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) has_failed_alone: bool,
    /// The source of each of its rows ends in the name of an attachment.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) is_by_attachment: bool,
    /// How many rows it has, if that is more than one.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) rows: usize,
    /// It has several rows and called no tool, so it can be run again if some of them are lost.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) is_repeatable: bool,
}

/// Identifies an input's content, to tell apart inputs with the same name.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum InputContent {
    /// No digest was recorded, as in version 0.1.0. The result matches any input of that name.
    #[default]
    Unknown,
    Unreadable,
    Sha256(Sha),
}

/// When a resume runs an input again.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Rerun {
    /// The run answered, began a write, or has to be resumed instead.
    #[default]
    Never,
    /// With `--retry-failed`.
    OnRequest,
    /// The failure was not caused by the input: it was temporary, or `--total-cost` ran out.
    Always,
}

impl Note {
    pub(super) fn of(result: &Report) -> Self {
        let Bookkeeping { content_sha256, is_resumable, was_interrupted, had_failed_alone, .. } =
            result.bookkeeping;
        let failure = result.outcome.as_ref().err();
        let has_written = result.caveats.iter().any(|caveat| caveat.code == "write_sent");
        let rerun = if is_resumable { Rerun::Never } else { Rerun::of(failure, has_written) };
        let is_unread = |it: &Failure| matches!(it.code, Code::InvalidInput | Code::LimitExceeded);
        let content = match content_sha256 {
            Some(digest) => InputContent::Sha256(digest),
            None if rerun != Rerun::Never && failure.is_some_and(is_unread) => {
                InputContent::Unreadable
            }
            None => InputContent::Unknown,
        };
        let has_failed_alone = had_failed_alone && rerun != Rerun::Never;
        Self { content, rerun, is_resumable, was_interrupted, has_failed_alone, ..Self::default() }
    }

    /// The note for `result`, once it has been written as this many rows.
    pub(super) fn written_as(self, result: &Report, rows: usize) -> Self {
        let is_repeatable = rows > 1 && result.spend.tool_calls == 0;
        Self {
            is_by_attachment: result.is_by_attachment(),
            rows: if rows > 1 { rows } else { 0 },
            is_repeatable,
            ..self
        }
    }

    /// Infers a note for a result that has none, such as one from version 0.1.0.
    pub(super) fn guessed(failure: Option<&Failure>, has_written: bool) -> Self {
        let is_retryable =
            |it: &Failure| RETRYABLE_MESSAGES.iter().any(|cause| it.message.contains(cause));
        let failure = failure.map(|it| it.clone().retryable_if(is_retryable(it)));
        Self {
            rerun: Rerun::of(failure.as_ref(), has_written),
            is_resumable: failure.as_ref().is_some_and(is_open),
            was_interrupted: failure.is_some_and(|it| it.retryable),
            ..Self::default()
        }
    }
}

impl InputContent {
    pub(super) const LAST: Self = Self::Sha256(Sha([u8::MAX; 32]));

    pub(super) fn sha256(self) -> Option<Sha> {
        if let Self::Sha256(digest) = self { Some(digest) } else { None }
    }
}

impl Rerun {
    pub(super) fn of(failure: Option<&Failure>, has_written: bool) -> Self {
        match failure.filter(|it| !has_written && !is_open(it)) {
            None => Self::Never,
            Some(failure) if failure.retryable || is_over_total_cost(failure) => Self::Always,
            Some(_) => Self::OnRequest,
        }
    }
}

/// Whether the input failed because the batch's `--total-cost` ran out.
pub(super) fn is_over_total_cost(failure: &Failure) -> bool {
    matches!(failure.code, Code::BudgetExceeded | Code::ChildFailed)
        && failure.message.ends_with("--total-cost")
}

pub(super) fn is_open(failure: &Failure) -> bool {
    matches!(failure.code, Code::Suspended | Code::OutcomeUnknown)
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
