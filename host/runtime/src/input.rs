//! One unit of work: what gives one result.

use std::fmt;
use std::path::{Path, PathBuf};

use lazaret_core::outcome::{Code, Failure};
use lazaret_core::units::Size;

use crate::Document;
use crate::capped::read_file_within;

/// What one run is given to read.
pub struct Input {
    pub(crate) source: String,
    pub(crate) body: Body,
}

pub(crate) enum Body {
    Loaded(Result<Vec<Document>, Failure>),
    File(PathBuf),
}

impl Input {
    /// One document that is in memory. `name` is also the result's `source`.
    pub fn document(name: &str, bytes: impl Into<Vec<u8>>) -> Self {
        Self::documents(name, [(name.to_owned(), bytes.into())])
    }

    /// Any number of named documents for one run, or none.
    pub fn documents(source: &str, documents: impl IntoIterator<Item = (String, Vec<u8>)>) -> Self {
        let unlabelled = |(name, bytes): (String, _)| Document::new(&name, bytes);
        Self::labelled(source, documents.into_iter().map(unlabelled))
    }

    /// Like [`documents`](Self::documents), for documents that say whose they are.
    pub fn labelled(source: &str, documents: impl IntoIterator<Item = Document>) -> Self {
        Self { source: source.to_owned(), body: Body::Loaded(Ok(documents.into_iter().collect())) }
    }

    /// A file, read when its run starts. The agent is told its name, and not its folder.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        Self { source: path.to_string_lossy().into_owned(), body: Body::File(path) }
    }

    /// The `source` of its result.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// The file that this input will read, if any.
    pub fn path(&self) -> Option<&Path> {
        match &self.body {
            Body::File(path) => Some(path),
            _ => None,
        }
    }

    pub(crate) fn bytes_in_memory(&self) -> usize {
        match &self.body {
            Body::Loaded(Ok(documents)) => documents.iter().map(|it| it.bytes.len()).sum(),
            _ => 0,
        }
    }

    /// An input that still gets its line among the results.
    pub(crate) fn unreadable(path: &Path, cause: impl fmt::Display) -> Self {
        Self {
            source: path.to_string_lossy().into_owned(),
            body: Body::Loaded(Err(unreadable(cause))),
        }
    }
}

impl Body {
    /// This blocks.
    pub(crate) fn load(self, limit: Size) -> Result<Vec<Document>, Failure> {
        match self {
            Self::Loaded(documents) => documents,
            Self::File(path) => {
                let bytes = read_file_within(&path, limit)
                    .map_err(unreadable)?
                    .ok_or_else(|| too_large(limit))?;
                Ok(vec![Document::new(&file_name(&path), bytes)])
            }
        }
    }
}

pub(crate) fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub(crate) fn unreadable(cause: impl fmt::Display) -> Failure {
    Failure::new(Code::InvalidInput, format!("it cannot be read: {cause}"))
}

pub(crate) fn too_large(limit: Size) -> Failure {
    Failure::new(
        Code::LimitExceeded,
        format!("the file is larger than the limit of {limit}; raise `input_size` under [limits]"),
    )
}

impl fmt::Debug for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Input").field("source", &self.source).finish_non_exhaustive()
    }
}
