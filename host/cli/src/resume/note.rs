//! What a batch remembers about a result, beyond what its row says.

use lazaret::{Bookkeeping, Code, Failure, Report, Sha};
use serde::{Deserialize, Serialize};

/// Version 0.1.0 had no `retryable`. These are its words for the causes that may pass.
const PASSING_CAUSES: [&str; 7] = [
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
    pub(super) content: Content,
    #[serde(skip_serializing_if = "is_default")]
    pub(super) rerun: Rerun,
    /// The journal may offer its run for a resume.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) is_resumable: bool,
    /// Its run was about to start, and the journal may never have heard of it.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) is_starting: bool,
    /// An outage or a fault of storage stopped it.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) was_interrupted: bool,
    /// Its input has failed while others succeeded.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) has_failed_alone: bool,
}

/// What tells an input from another of the same name.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Content {
    /// Version 0.1.0 noted none, so its result stands for any input of that name.
    #[default]
    Unknown,
    Unreadable,
    Sha256(Sha),
}

/// When a resume runs an input again.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Rerun {
    /// It answered, or began a write, or its run has to be resumed.
    #[default]
    Never,
    /// With `--retry-failed`.
    OnRequest,
    /// Its failure says nothing about the input.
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
            Some(digest) => Content::Sha256(digest),
            None if rerun != Rerun::Never && failure.is_some_and(is_unread) => Content::Unreadable,
            None => Content::Unknown,
        };
        let has_failed_alone = had_failed_alone && rerun != Rerun::Never;
        Self { content, rerun, is_resumable, is_starting: false, was_interrupted, has_failed_alone }
    }

    /// For a result that has none, as those of version 0.1.0 have not.
    pub(super) fn guessed(failure: Option<&Failure>, has_written: bool) -> Self {
        let is_retryable =
            |it: &Failure| PASSING_CAUSES.iter().any(|cause| it.message.contains(cause));
        let failure = failure.map(|it| it.clone().retryable_if(is_retryable(it)));
        Self {
            rerun: Rerun::of(failure.as_ref(), has_written),
            is_resumable: failure.as_ref().is_some_and(is_open),
            was_interrupted: failure.is_some_and(|it| it.retryable),
            ..Self::default()
        }
    }
}

impl Content {
    pub(super) const LAST: Self = Self::Sha256(Sha([u8::MAX; 32]));

    pub(super) fn sha256(self) -> Option<Sha> {
        if let Self::Sha256(digest) = self { Some(digest) } else { None }
    }
}

impl Rerun {
    pub(super) fn of(failure: Option<&Failure>, has_written: bool) -> Self {
        match failure.filter(|it| !has_written && !is_open(it)) {
            None => Self::Never,
            Some(failure) if failure.retryable || is_unfunded(failure) => Self::Always,
            Some(_) => Self::OnRequest,
        }
    }
}

/// Whether the batch's total ran out before this input.
pub(super) fn is_unfunded(failure: &Failure) -> bool {
    matches!(failure.code, Code::BudgetExceeded | Code::ChildFailed)
        && failure.message.ends_with("--total-cost")
}

pub(super) fn is_open(failure: &Failure) -> bool {
    matches!(failure.code, Code::Suspended | Code::OutcomeUnknown)
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
