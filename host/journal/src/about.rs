//! Reads what names a run in a list: its source, sender, subject and error.

use lazaret_core::Error;
use lazaret_kernel::RunId;
use rusqlite::{Connection, OptionalExtension};
use serde::Serialize;

use crate::Journal;

/// A run's input and error, as far as the journal keeps them. All of this is untrusted text.
#[doc(hidden)]
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct About {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sender: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_message: Option<String>,
}

impl Journal {
    /// What the journal keeps of the input and the error of the tree with this root.
    #[doc(hidden)]
    pub fn about(&self, tree: RunId) -> Result<About, Error> {
        self.read(|database| Ok(about(database, tree)?))
    }
}

pub(crate) fn about(database: &Connection, tree: RunId) -> rusqlite::Result<About> {
    let mut query = database
        .prepare_cached("SELECT source, sender, subject, error FROM summaries WHERE tree = ?")?;
    let (source, sender, subject, error_message) =
        query.query_row([tree.bytes()], |row| row.try_into()).optional()?.unwrap_or_default();
    Ok(About { source, sender, subject, error_message })
}
