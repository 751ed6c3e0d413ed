//! The settings that a message can tell its reader to change.

use std::fmt;
use std::sync::OnceLock;

static NAMES: OnceLock<fn(Setting) -> &'static str> = OnceLock::new();

/// A setting named in an error message. Displays as its Rust API name, unless the program supplies
/// other names, such as command-line flags.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs, reason = "`Display` names each one")]
pub enum Setting {
    Fuel,
    Memory,
    Timeout,
    MaxCost,
    TotalCost,
    Jobs,
    Input,
    Schema,
    Allow,
    Record,
    Nats,
}

impl Setting {
    /// Sets the names for this whole process. Only the first call counts.
    pub fn use_names(names: fn(Self) -> &'static str) {
        _ = NAMES.set(names);
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            _ if let Some(name) = NAMES.get() => name(*self),
            Self::Fuel => "`Limits::fuel`",
            Self::Memory => "`Limits::memory`",
            Self::Timeout => "`Limits::timeout`",
            Self::MaxCost => "`Limits::cost`",
            Self::TotalCost => "`Task::total_cost`",
            Self::Jobs => "the number of runs at once",
            Self::Input => "`Task::input`",
            Self::Schema => "`Task::output_schema`",
            Self::Allow => "Config::allow",
            Self::Record => "`Task::record`",
            Self::Nats => "a connection to it",
        })
    }
}
