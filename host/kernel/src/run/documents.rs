//! Documents shared by the runs of a tree, with their extracted text and provenance.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use lazaret_core::manifest::Content;
use lazaret_core::sender::Mail;
use lazaret_core::{Caveat, Failure, Marking, Provenance, Taint};
use serde_json::{Value, json};

use super::{HeldPicture, Run};
use crate::policy::Document;

/// A document that is read once and then shared by every run that may see it.
pub(crate) struct SharedDocument {
    /// Its bytes are kept only if some agent of the tree takes bytes.
    pub(crate) file: Document,
    /// The reader's JSON. It is empty if nothing in the tree needs it.
    pub(crate) text: Result<Vec<u8>, Failure>,
    /// It is empty unless an agent of the tree has a model that takes pictures.
    pub(crate) pictures: Vec<Arc<HeldPicture>>,
    pub(crate) provenance: Provenance,
    /// Whether any run has been handed its text or its bytes.
    pub(crate) was_read: AtomicBool,
    /// Whether it is an earlier mail of the input's thread. It then says nothing of who the sender is.
    pub(crate) is_earlier: bool,
    mail: OnceLock<Option<Mail>>,
}

impl SharedDocument {
    /// The input's document at `index`.
    pub(crate) fn new(
        index: usize,
        file: Document,
        is_earlier: bool,
        read: Result<(Vec<u8>, Vec<HeldPicture>), Failure>,
    ) -> Self {
        let (text, pictures) =
            read.map_or_else(|failure| (Err(failure), Vec::new()), |it| (Ok(it.0), it.1));
        let taint = (!file.is_trusted).then(|| Taint::Document(index, file.name.clone()));
        let provenance = Provenance::new(taint, Some(file.marking.clone()));
        Self {
            file,
            text,
            pictures: pictures.into_iter().map(Arc::new).collect(),
            provenance,
            was_read: false.into(),
            is_earlier,
            mail: OnceLock::new(),
        }
    }

    /// One of this document's attachments, as a document of its own. It has the same labels and sender.
    pub(crate) fn attachment(&self, name: &str, entry: Result<&Value, Failure>) -> Self {
        let text = entry.map(Value::to_string);
        let is_its_own =
            |held: &&Arc<HeldPicture>| text.as_ref().is_ok_and(|it| it.contains(&*held.picture.id));
        Self {
            file: Document {
                marking: self.file.marking.clone(),
                ..Document::new(name, Vec::new())
            },
            pictures: self.pictures.iter().filter(is_its_own).cloned().collect(),
            text: text.map(String::into_bytes),
            provenance: self.provenance.clone(),
            was_read: false.into(),
            is_earlier: false,
            mail: self.mail().cloned().into(),
        }
    }

    /// A tool's result, in the form that the reader gives a JSON file.
    pub(crate) fn fetched(
        tool: &str,
        result: &str,
        marking: Marking,
        provenance: &Provenance,
    ) -> Self {
        let text = json!({"kind": "json", "text": result, "warnings": [], "attachments": []});
        let mut labelled = Provenance::new(None, Some(marking.clone()));
        labelled.absorb(provenance);
        let file = Document { marking, ..Document::new(&format!("{tool}.json"), result) };
        Self {
            file,
            text: Ok(text.to_string().into_bytes()),
            pictures: Vec::new(),
            provenance: labelled,
            was_read: false.into(),
            is_earlier: false,
            mail: OnceLock::new(),
        }
    }

    pub(crate) fn mark_read(&self) {
        self.was_read.store(true, Ordering::Relaxed);
    }

    /// The reader's JSON, if there is any.
    pub(crate) fn json(&self) -> Option<&str> {
        str::from_utf8(self.text.as_ref().ok()?).ok().filter(|json| !json.is_empty())
    }

    /// The reader's JSON, parsed. Null if there is none.
    pub(crate) fn value(&self) -> Value {
        self.json().and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }

    /// Its headers, if it is a mail that can speak for a sender.
    pub(crate) fn mail(&self) -> Option<&Mail> {
        self.mail
            .get_or_init(|| Mail::from_json(self.json().filter(|_| !self.is_earlier)?))
            .as_ref()
    }
}

impl Run {
    /// Marks a starting run's documents as read, unless the run receives only their handles.
    pub(crate) fn mark_documents_read(&self) {
        if self.grant.definition.content() != Content::Sealed {
            self.state().documents.iter().for_each(|held| held.mark_read());
        }
    }

    /// Returns a caveat if the root answered although some input document was read by no run.
    pub(crate) fn unread_documents(&self) -> Option<Caveat> {
        let state = self.state();
        let given =
            state.documents.iter().take(self.documents_given).filter(|held| !held.is_earlier);
        let all = given.clone().count();
        let message = match given.filter(|held| !held.was_read.load(Ordering::Relaxed)).count() {
            0 => return None,
            _ if all == 1 => "it answered, and no agent had read the document".to_owned(),
            unread => format!("it answered, and no agent had read {unread} of the {all} documents"),
        };
        Some(Caveat::new("documents_unread", message))
    }
}
