//! Compares two agents, or two configs, to show whether the new one can do more.

mod agents;
mod configs;
mod direction;
mod words;

use serde::Serialize;

pub use self::agents::diff;
pub use self::configs::{Snapshot, diff_configs};

/// One difference.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Change {
    /// Whether the new one can do more because of it.
    pub is_wider: bool,
    /// The description, safe to print to a terminal. It starts with `more:`, `less:` or `also:`.
    pub message: String,
    /// The text that changed, with `[-removed-]` and `{+added+}` words. It has no control character but line
    /// breaks and tabs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub words: Option<String>,
}
