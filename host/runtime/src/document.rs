//! A document, as the operator gives it and as a tree holds it.

use std::sync::OnceLock;

use lazaret_core::outcome::Failure;
use lazaret_core::scope::Marking;
use serde_json::{Value, json};

use crate::sandbox::host_failed;

/// A document with labels, which decide the children that may be handed it.
///
/// Without an account it is withheld from a child that is restricted to accounts, unless it is shared.
#[must_use]
pub struct Document {
    pub(crate) name: String,
    pub(crate) bytes: Vec<u8>,
    pub(crate) marking: Marking,
}

impl Document {
    /// A document with no labels.
    pub fn new(name: &str, bytes: impl Into<Vec<u8>>) -> Self {
        Self { name: name.to_owned(), bytes: bytes.into(), marking: Marking::default() }
    }

    /// Says whose it is.
    pub fn account(mut self, account: &str) -> Self {
        self.marking.account = Some(account.to_owned());
        self
    }

    /// Says which class of data it holds.
    pub fn classification(mut self, classification: &str) -> Self {
        self.marking.classification = Some(classification.to_owned());
        self
    }

    /// Says that it is for every account.
    pub fn shared(mut self) -> Self {
        self.marking.shared = true;
        self
    }
}

impl std::fmt::Debug for Document {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Document").field("name", &self.name).finish_non_exhaustive()
    }
}

/// A document that is read once and then shared by every run that may see it.
pub(crate) struct Held {
    /// Its bytes are kept only if some agent of the tree takes bytes.
    pub(crate) file: Document,
    /// The reader's JSON. It is empty if no agent of the tree takes text.
    pub(crate) text: Result<Vec<u8>, Failure>,
    handle: OnceLock<Option<String>>,
}

impl Held {
    pub(crate) fn new(file: Document, text: Result<Vec<u8>, Failure>) -> Self {
        Self { file, text, handle: OnceLock::new() }
    }

    /// A tool's result, in the form that the reader gives a JSON file.
    pub(crate) fn fetched(tool: &str, result: &str, marking: Marking) -> Self {
        let text = json!({"kind": "json", "text": result, "warnings": [], "attachments": []});
        let file = Document { marking, ..Document::new(&format!("{tool}.json"), result) };
        Self::new(file, Ok(text.to_string().into_bytes()))
    }

    /// What stands for it in a sealed agent.
    pub(crate) fn handle(&self) -> Result<Value, Failure> {
        let token = self.handle.get_or_init(|| {
            let mut random = [0; 16];
            getrandom::fill(&mut random).ok().map(|()| crate::hex(&random))
        });
        token.as_ref().map(|token| json!({"$sealed": token})).ok_or_else(host_failed)
    }

    pub(crate) fn answers_to(&self, handle: &Value) -> bool {
        self.handle.get().and_then(Option::as_deref).is_some_and(|token| handle["$sealed"] == token)
    }
}
