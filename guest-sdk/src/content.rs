use crate::__private::bindings::exports::lazaret::agent::agent::Document as Handed;
use crate::failure::mistyped;
use crate::{Document, Failure};

/// The code of an agent that takes one document and was handed none, or several.
const NEEDS_ONE_DOCUMENT: &str = "needs_one_document";

/// A file exactly as it arrived.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct File {
    /// The file's name, without its folder.
    pub name: String,
    /// The file's content.
    pub bytes: Vec<u8>,
}

/// A document that the agent cannot read, and can [pass to a child](crate::children::Child::documents).
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Sealed {
    /// Its place among the run's documents, from 0.
    pub index: usize,
    pub(crate) handle: String,
}

impl Sealed {
    /// Its [handle](crate::sealed), which stands for a [`Document`].
    pub fn handle(&self) -> &str {
        &self.handle
    }
}

/// What an agent may take: a [`Document`], a [`File`], a [`Sealed`], or a `Vec` of one of them.
///
/// The type sets the manifest's `content`: `text`, `bytes` or `sealed`.
pub trait Content: Sized {
    #[doc(hidden)]
    const MODE: &str;
    #[doc(hidden)]
    const FAILURES: &[&str] = &[NEEDS_ONE_DOCUMENT];
    #[doc(hidden)]
    fn receive(documents: Vec<Handed>) -> Result<Self, Failure>;
}

impl Content for Vec<File> {
    const MODE: &str = "bytes";
    const FAILURES: &[&str] = &[];

    fn receive(documents: Vec<Handed>) -> Result<Self, Failure> {
        Ok(documents.into_iter().map(|Handed { name, bytes }| File { name, bytes }).collect())
    }
}

impl Content for Vec<Document> {
    const MODE: &str = "text";
    const FAILURES: &[&str] = &[];

    fn receive(documents: Vec<Handed>) -> Result<Self, Failure> {
        let parse = |Handed { name, bytes }| match serde_json::from_slice(&bytes) {
            Ok(document) => Ok(Document { file_name: name, ..document }),
            Err(_) => Err(Failure::new("guest_failed")),
        };
        documents.into_iter().map(parse).collect()
    }
}

impl Content for Vec<Sealed> {
    const MODE: &str = "sealed";
    const FAILURES: &[&str] = &[];

    fn receive(documents: Vec<Handed>) -> Result<Self, Failure> {
        let parse = |(index, Handed { bytes, .. })| {
            Ok(Sealed { index, handle: serde_json::from_slice(&bytes).map_err(mistyped)? })
        };
        documents.into_iter().enumerate().map(parse).collect()
    }
}

macro_rules! exactly_one {
    ($($content:ty),*) => {$(
        impl Content for $content {
            const MODE: &str = Vec::<Self>::MODE;

            fn receive(documents: Vec<Handed>) -> Result<Self, Failure> {
                only(Vec::receive(documents)?)
            }
        }
    )*};
}
exactly_one!(File, Document, Sealed);

fn only<T>(documents: Vec<T>) -> Result<T, Failure> {
    let [document] = documents.try_into().map_err(|_| Failure::new(NEEDS_ONE_DOCUMENT))?;
    Ok(document)
}
