use std::fmt::Display;
use std::path::Path;

use lazaret_core::text::Escaped;

/// A fault in the set-up: a bad config, schema, agent or option. No work has started.
///
/// A fault in a run is never an `Error`. It is a [`Report`](crate::Report).
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    pub(crate) fn new(message: impl Display) -> Self {
        Self(message.to_string())
    }

    pub(crate) fn in_file(path: &Path, message: impl Display) -> Self {
        Self(format!("{}: {message}", Escaped(&path.to_string_lossy())))
    }
}
