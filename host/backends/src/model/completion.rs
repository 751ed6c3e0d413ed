//! A decoded model reply: the answer or the reason there is none, and the token usage.

use lazaret_kernel::ModelTurn;

/// The token counts of one request.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Usage {
    /// All of the input, whether or not it was cached.
    pub(super) input: u64,
    /// The part of `input` that was read from the provider's cache.
    pub(super) cached: u64,
    /// The part of `input` that was written to the provider's cache.
    pub(super) cache_writes: u64,
    /// All of the output, reasoning included.
    pub(super) output: u64,
    /// If false, the true counts may be higher.
    pub(super) is_complete: bool,
}

/// Why an exchange that the provider may bill gave no answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum NoAnswer {
    Refused,
    Truncated,
    PromptTooLong,
    /// The named field holds a stop reason that is not a known kind of success.
    Unfinished(&'static str),
    /// The field with this path is missing, or has an unknown shape.
    Malformed(&'static str),
    /// The field with this path holds more provider state than is kept.
    TooMuchState(&'static str),
}

/// The decoded body of a successful HTTP response.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Completion {
    pub(super) said: Result<ModelTurn, NoAnswer>,
    pub(super) usage: Usage,
    /// The model that the reply says it is from.
    pub(super) model: Option<String>,
}
