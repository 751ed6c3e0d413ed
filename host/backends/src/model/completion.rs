//! What a provider's reply came to.

use lazaret_kernel::ModelTurn;

/// In tokens.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Usage {
    /// All of the input, whether or not it was cached.
    pub(super) input: u64,
    /// The part of `input` that was read from the provider's cache.
    pub(super) cached: u64,
    /// The part of `input` that was written to it.
    pub(super) cache_writes: u64,
    /// Reasoning is included.
    pub(super) output: u64,
    /// If not, the true counts may be higher.
    pub(super) is_complete: bool,
}

/// Why an exchange that the provider may bill gave no answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum NoAnswer {
    Refused,
    Truncated,
    PromptTooLong,
    /// The field with this name gives an end that is not a known kind of success.
    Unfinished(&'static str),
    /// The field with this path is missing, or has an unknown shape.
    Malformed(&'static str),
    /// The field with this path holds more provider state than is kept.
    TooMuchState(&'static str),
}

/// What came back with a status of success.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Completion {
    pub(super) said: Result<ModelTurn, NoAnswer>,
    pub(super) usage: Usage,
}
