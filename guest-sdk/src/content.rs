use crate::__private::bindings::exports::lazaret::agent::agent::Document as Handed;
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

/// What an agent may read: a [`Document`], a [`File`], or a `Vec` of either.
///
/// The type sets the manifest's `content`: `text` for documents, `bytes` for files.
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

impl Content for File {
    const MODE: &str = Vec::<Self>::MODE;

    fn receive(documents: Vec<Handed>) -> Result<Self, Failure> {
        only(Vec::receive(documents)?)
    }
}

impl Content for Document {
    const MODE: &str = Vec::<Self>::MODE;

    fn receive(documents: Vec<Handed>) -> Result<Self, Failure> {
        only(Vec::receive(documents)?)
    }
}

fn only<T>(documents: Vec<T>) -> Result<T, Failure> {
    let [document] = documents.try_into().map_err(|_| Failure::new(NEEDS_ONE_DOCUMENT))?;
    Ok(document)
}
