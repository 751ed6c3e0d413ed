//! The error type for problems found before a run starts.

use std::fmt::Display;
use std::path::Path;

use crate::text::Escaped;

/// A set-up error: a bad config, schema, agent or option. No work has started.
///
/// A run that fails returns a `Report`, never an `Error`.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// What an [`Error`] is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The config or an option is wrong, or a model, tool or folder that it names cannot be used.
    Config,
    /// A file cannot be read.
    File,
    /// A component is damaged, is not an agent, or does not compile.
    Agent,
    /// The task's input does not fit its agent, or the task lacks an output schema.
    Input,
    /// The config or the task differs from the lock file, or the lock file cannot be used.
    Lock,
    /// The journal cannot be opened, read or written.
    Journal,
    /// The journal has no such run or call, or its state does not allow the request.
    Run,
    /// The machine lacks memory, threads or address space.
    System,
}

impl Error {
    /// The category of the error.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// An error of the kind `Config`.
    #[doc(hidden)]
    pub fn new(message: impl Display) -> Self {
        ErrorKind::Config.because(message)
    }

    /// Like [`new`](Self::new), with the file's path in front.
    #[doc(hidden)]
    pub fn in_file(path: &Path, message: impl Display) -> Self {
        Self::new(format_args!("{}: {message}", Escaped(&path.to_string_lossy())))
    }
}

impl ErrorKind {
    /// An error of this kind.
    #[doc(hidden)]
    pub fn because(self, message: impl Display) -> Error {
        Error { kind: self, message: message.to_string() }
    }
}
