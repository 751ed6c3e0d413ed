//! `Input`: the documents for one run, in memory or still on disk, and their digests.

mod listed;
mod mbox;
mod splitting;
mod walk;

use std::fmt;
use std::path::{Path, PathBuf};

use lazaret_engine::{read_file_within, read_within};
use lazaret_kernel::input_too_large;

use self::listed::Listed;
use crate::{Caveat, Code, Document, Failure, Hashing, RunId, Sha, Size};

pub use self::splitting::Splitting;

type NamedBytes = (String, Vec<u8>);

/// What one run is given to read.
pub struct Input {
    pub(crate) source: String,
    pub(crate) body: InputBody,
    /// Caveats from finding or splitting the input, to be included in its result.
    pub(crate) caveats: Vec<Caveat>,
    /// Set if a batch computed the digests before the run started.
    pub(crate) digests: Option<Digests>,
    /// The input failed earlier while others succeeded, so its failures do not indicate an outage.
    pub(crate) has_failed_alone: bool,
    /// The recorded run that a batch resumes in place of starting a new one.
    pub(crate) resumes: Option<RunId>,
}

pub(crate) enum InputBody {
    Loaded(Result<Vec<Document>, Failure>),
    /// A file given to `Input::file`.
    File(PathBuf),
    /// A file that a walk found and did not split. The `Listed` is set if it was found inside a folder.
    Found(PathBuf, Option<Listed>),
}

#[derive(Clone, Default)]
pub(crate) struct Digests {
    /// One digest per document, as recorded in the audit.
    pub(crate) documents: Vec<Sha>,
    /// Distinguishes inputs with the same name. Trailing white space is ignored, because the last message of
    /// an mbox gains some when another is appended.
    pub(crate) content: Sha,
}

impl Input {
    pub(crate) fn new(source: String, body: InputBody) -> Self {
        let caveats = Vec::new();
        Self { source, body, caveats, digests: None, has_failed_alone: false, resumes: None }
    }

    /// One document that is in memory. `name` is also the result's `source`.
    pub fn document(name: &str, bytes: impl Into<Vec<u8>>) -> Self {
        Self::documents(name, [(name.to_owned(), bytes.into())])
    }

    /// Any number of named documents for one run, or none.
    pub fn documents(source: &str, documents: impl IntoIterator<Item = (String, Vec<u8>)>) -> Self {
        let unlabelled = |(name, bytes): (String, _)| Document::new(&name, bytes);
        Self::labelled(source, documents.into_iter().map(unlabelled))
    }

    /// Like [`documents`](Self::documents), for documents labelled with an account or a classification.
    pub fn labelled(source: &str, documents: impl IntoIterator<Item = Document>) -> Self {
        Self::new(source.to_owned(), InputBody::Loaded(Ok(documents.into_iter().collect())))
    }

    /// A file, read when its run starts. The agent is told its name, and not its folder.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        Self::new(path.to_string_lossy().into_owned(), InputBody::File(path))
    }

    /// The `source` of its result.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// The file that this input will read, if any.
    pub fn path(&self) -> Option<&Path> {
        match &self.body {
            InputBody::File(path) | InputBody::Found(path, _) => Some(path),
            InputBody::Loaded(_) => None,
        }
    }

    /// An input that cannot be read, and still gets its line among the results.
    #[doc(hidden)]
    pub fn unreadable(path: &Path, cause: impl fmt::Display) -> Self {
        Self::new(path.to_string_lossy().into_owned(), InputBody::Loaded(Err(unreadable(cause))))
    }

    /// Adds caveats for its result.
    #[doc(hidden)]
    pub fn with_caveats(mut self, caveats: Vec<Caveat>) -> Self {
        self.caveats.extend(caveats);
        self
    }

    /// Reads it, and gives the digest of its content, or `None` if it cannot be read. This blocks.
    #[doc(hidden)]
    pub fn content_sha256(&mut self, limit: Size) -> Option<Sha> {
        self.load(limit);
        let InputBody::Loaded(Ok(documents)) = &self.body else { return None };
        Some(self.digests.get_or_insert_with(|| Digests::of(documents)).content)
    }

    /// Marks the input as having failed earlier while other inputs succeeded.
    #[doc(hidden)]
    pub fn having_failed_alone(self, has_failed_alone: bool) -> Self {
        Self { has_failed_alone, ..self }
    }

    /// An input that makes a batch resume the recorded `run`. `content` is the original input's digest.
    #[doc(hidden)]
    pub fn resuming(source: &str, run: RunId, content: Option<Sha>) -> Self {
        let digests = content.map(|content| Digests { content, documents: Vec::new() });
        Self { digests, resumes: Some(run), ..Self::documents(source, []) }
    }

    /// Its documents, each with its name, and the caveats for its result. This blocks.
    #[doc(hidden)]
    pub fn into_documents(
        mut self,
        limit: Size,
    ) -> (Result<Vec<NamedBytes>, Failure>, Vec<Caveat>) {
        let named = |all: Vec<Document>| all.into_iter().map(|it| (it.name, it.bytes)).collect();
        (self.take_documents(limit).map(named), self.caveats)
    }

    /// Takes the documents out of the input. This blocks if they still have to be read from disk.
    pub(crate) fn take_documents(&mut self, limit: Size) -> Result<Vec<Document>, Failure> {
        let body = std::mem::replace(&mut self.body, InputBody::Loaded(Ok(Vec::new())));
        let documents = body.read(limit, &mut self.caveats)?;
        match total_bytes(&documents) > limit.bytes() {
            true => Err(input_too_large(limit)),
            false => Ok(documents),
        }
    }

    /// Reads it into memory. This blocks.
    pub(crate) fn load(&mut self, limit: Size) {
        self.body = InputBody::Loaded(self.take_documents(limit));
    }

    pub(crate) fn bytes_in_memory(&self) -> usize {
        if let InputBody::Loaded(Ok(documents)) = &self.body { total_bytes(documents) } else { 0 }
    }
}

impl InputBody {
    fn read(self, limit: Size, caveats: &mut Vec<Caveat>) -> Result<Vec<Document>, Failure> {
        let was_found = matches!(self, Self::Found(..));
        let (read, path) = match self {
            Self::Loaded(documents) => return documents,
            Self::File(path) | Self::Found(path, None) => (read_file_within(&path, limit), path),
            Self::Found(path, Some(listed)) => {
                let opened = listed.open_file();
                (opened.and_then(|(file, length)| read_within(file, length, limit)), path)
            }
        };
        let bytes = read.map_err(unreadable)?.ok_or_else(|| input_too_large(limit))?;
        caveats.extend(was_found.then(|| mbox::unsplit_caveat(&bytes)).flatten());
        Ok(vec![Document::new(&file_name(&path), bytes)])
    }
}

impl Digests {
    /// Each document is hashed once for both of its digests.
    pub(crate) fn of(documents: &[Document]) -> Self {
        let both = |Document { bytes, .. }: &Document| {
            let (text, blank) = bytes.split_at(bytes.trim_ascii_end().len());
            let mut hashing = Hashing::default();
            hashing.add(text);
            let trimmed = hashing.clone().finish();
            hashing.add(blank);
            (hashing.finish(), trimmed)
        };
        let (documents, trimmed): (_, Vec<_>) = documents.iter().map(both).unzip();
        let content = trimmed.into_iter().reduce(|all, next| Sha::of(&[&all.0, &next.0]));
        Self { documents, content: content.unwrap_or_else(|| Sha::of(&[])) }
    }
}

fn total_bytes(documents: &[Document]) -> usize {
    documents.iter().map(|document| document.bytes.len()).sum()
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn unreadable(cause: impl fmt::Display) -> Failure {
    Failure::new(Code::InvalidInput, format!("it cannot be read: {cause}"))
}

impl fmt::Debug for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Input").field("source", &self.source).finish_non_exhaustive()
    }
}
