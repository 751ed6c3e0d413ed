//! How a run ends.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;

/// Checked output, or a code from a fixed list with a message that the host wrote.
pub type Outcome = Result<Answer, Failure>;

/// Output that passed the schema check.
#[derive(Debug, Clone, PartialEq)]
pub struct Answer {
    pub(crate) output: Value,
    pub(crate) untrusted: Vec<String>,
    pub(crate) quotes: Vec<Quote>,
}

impl Answer {
    /// The value. It fits the schema, which does not make it true.
    pub fn output(&self) -> &Value {
        &self.output
    }

    /// JSON pointers to its text fields: those whose schema leaves room for an instruction.
    pub fn untrusted(&self) -> &[String] {
        &self.untrusted
    }

    /// Where each field that is marked `x-quote` was found.
    pub fn quotes(&self) -> &[Quote] {
        &self.quotes
    }

    /// Rebuilds an answer that was checked before it was stored.
    #[doc(hidden)]
    pub fn from_stored(output: Value, untrusted: Vec<String>) -> Self {
        Self { output, untrusted, quotes: Vec::new() }
    }

    /// For a value that the host built from other answers: only their text fields count as untrusted. Each
    /// part comes with its JSON pointer in the value.
    #[doc(hidden)]
    pub fn made_of<'a>(self, parts: impl Iterator<Item = (String, &'a Self)>) -> Self {
        let within = |(place, part): (String, &'a Self)| {
            part.untrusted.iter().map(move |pointer| format!("{place}{pointer}"))
        };
        Self { untrusted: parts.flat_map(within).collect(), ..self }
    }

    /// Takes the value.
    pub fn into_output(self) -> Value {
        self.output
    }
}

/// Where a quoted field's words were found.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Quote {
    /// A JSON pointer into the output.
    pub field: String,
    /// The document's place among the run's, from 0.
    pub document: usize,
    /// A JSON pointer to a string in what `read` gives for that document.
    pub part: String,
    /// The first character in that string, counted from 0.
    pub start: usize,
    /// The character after the last.
    pub end: usize,
}

/// Why there is no answer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{code}: {message}")]
#[non_exhaustive]
pub struct Failure {
    /// The cause, for programs.
    pub code: Code,
    /// The cause, for people. It holds nothing that the agent wrote while it ran.
    pub message: String,
    /// Whether the cause may pass, as a provider's outage, a rejected key or a full disk does. On a
    /// result it also means that no write began, so the input can safely be run again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub retryable: bool,
}

impl Failure {
    /// A failure with the host's own message.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), retryable: false }
    }

    /// The same failure, marked as retryable if `is_retryable` or if it already was.
    #[doc(hidden)]
    pub fn retryable_if(self, is_retryable: bool) -> Self {
        Self { retryable: self.retryable || is_retryable, ..self }
    }

    /// A retryable failure to store something, as on a full disk.
    #[doc(hidden)]
    pub fn of_storage(message: impl Into<String>) -> Self {
        Self::new(Code::HostFailed, message).retryable_if(true)
    }
}

/// A warning in a result. The host adds it, and no agent can remove it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Caveat {
    /// What it is about, for programs.
    pub code: Cow<'static, str>,
    /// What it is about, for people.
    pub message: String,
}

impl Caveat {
    /// A caveat with the host's own message.
    pub fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self { code: code.into(), message: message.into() }
    }

    /// For a run that failed after it began a write.
    #[doc(hidden)]
    pub fn write_sent() -> Self {
        Self::new(
            "write_sent",
            "a write was sent before it ended, and running it again may repeat that",
        )
    }
}

/// How a run ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Status {
    /// Its output passed the check.
    Answered,
    /// It reached a limit.
    Halted,
    /// It lacked authority.
    Blocked,
    /// It, its input or its model went wrong.
    Failed,
    /// It was told to stop.
    Cancelled,
    /// It is recorded and holds no sandbox, and can be resumed.
    Suspended,
    /// A write began, in it or in a descendant, and nobody knows whether it took effect.
    OutcomeUnknown,
}

impl Status {
    /// The name that results use.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Answered => "answered",
            Self::Halted => "halted",
            Self::Blocked => "blocked",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
            Self::Suspended => "suspended",
            Self::OutcomeUnknown => "outcome_unknown",
        }
    }
}

macro_rules! codes {
    ($($(#[$doc:meta])* $variant:ident = $name:literal, $status:ident;)*) => {
        /// The cause of a failure.
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
        #[serde(from = "String")]
        #[non_exhaustive]
        pub enum Code {
            $($(#[$doc])* $variant,)*
            /// A code from the agent's manifest, such as `unsupported`.
            Declared(String),
        }

        impl From<String> for Code {
            fn from(name: String) -> Self {
                match name.as_str() {
                    $($name => Self::$variant,)*
                    _ => Self::Declared(name),
                }
            }
        }

        impl Code {
            const HOST_NAMES: &[&str] = &[$($name),*];

            /// The name that results use.
            pub fn as_str(&self) -> &str {
                match self {
                    $(Self::$variant => $name,)*
                    Self::Declared(name) => name,
                }
            }

            /// The status of a run that ends with this code.
            pub fn status(&self) -> Status {
                match self {
                    $(Self::$variant => Status::$status,)*
                    Self::Declared(_) => Status::Failed,
                }
            }
        }
    };
}

codes! {
    /// The fuel ran out.
    OutOfFuel = "out_of_fuel", Halted;
    /// The sandbox asked for more memory than its limit.
    OutOfMemory = "out_of_memory", Halted;
    /// The time ran out.
    Deadline = "deadline", Halted;
    /// The money or the calls left cannot cover the next call.
    BudgetExceeded = "budget_exceeded", Halted;
    /// Something was too large, or there was too much of it.
    LimitExceeded = "limit_exceeded", Halted;
    /// The component imports something outside its scope. None of it was compiled or run.
    ImportDenied = "import_denied", Blocked;
    /// A call named something outside the scope.
    PermissionDenied = "permission_denied", Blocked;
    /// No key that the operator trusts for this agent has signed it. None of it was compiled or run.
    UntrustedSigner = "untrusted_signer", Blocked;
    /// The agent crashed.
    Trap = "trap", Failed;
    /// The input could not be read, or does not fit its schema.
    InvalidInput = "invalid_input", Failed;
    /// The output is not JSON that fits its schema.
    InvalidOutput = "invalid_output", Failed;
    /// The agent returned an error that its manifest does not declare.
    GuestFailed = "guest_failed", Failed;
    /// The model gave no usable answer.
    ModelFailed = "model_failed", Failed;
    /// A tool or a folder gave no usable result.
    ToolFailed = "tool_failed", Failed;
    /// A child that the run depends on gave no answer.
    ChildFailed = "child_failed", Failed;
    /// A new child's parent has finished or is not this runtime's, or a resumed run has changed.
    Conflict = "conflict", Failed;
    /// A guest that was replayed did not do what is on its tape.
    ReplayDiverged = "replay_diverged", Failed;
    /// The host itself went wrong. Other runs are unharmed.
    HostFailed = "host_failed", Failed;
    /// The run was told to stop.
    Cancelled = "cancelled", Cancelled;
    /// The run waits to be resumed, as a rule by a person's answer.
    Suspended = "suspended", Suspended;
    /// A write began and was never confirmed. Check its effect before running this again.
    OutcomeUnknown = "outcome_unknown", OutcomeUnknown;
}

impl Code {
    /// Whether only the host may use this name, so that no agent can pose as it.
    pub fn is_reserved(name: &str) -> bool {
        const ALSO: [&str; 4] = ["answered", "halted", "blocked", "failed"];
        Self::HOST_NAMES.contains(&name) || ALSO.contains(&name)
    }
}

macro_rules! shown_by_name {
    ($($named:ty),*) => {$(
        impl fmt::Display for $named {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl Serialize for $named {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.as_str())
            }
        }
    )*};
}
shown_by_name!(Status, Code);
