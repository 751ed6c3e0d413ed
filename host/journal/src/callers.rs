//! What a service asks of the journal on behalf of its callers.

use lazaret_core::Error;
use lazaret_kernel::RunId;
use rusqlite::OptionalExtension;
use serde_json::Value;

use crate::Journal;
use crate::history::{concluded, content, entries};

/// Whose a tree is, and how far it has got.
#[derive(Debug)]
pub struct TreeStatus {
    /// Its root.
    pub run: RunId,
    /// Its root's agent.
    pub agent: String,
    /// The token that it was accepted under.
    pub caller: Option<String>,
    /// Whether the journal has its content.
    pub is_recorded: bool,
    /// Its latest result line. It has none while it runs.
    pub result: Option<Value>,
}

impl Journal {
    /// Of the tree that a run belongs to, if the journal has that.
    #[doc(hidden)]
    pub fn standing(&self, run: RunId) -> Result<Option<TreeStatus>, Error> {
        self.read(|database| {
            let Some(run) = super::find_root(database, run)? else { return Ok(None) };
            let entries = entries(database, run)?;
            let text = |key| Some(entries.first()?.get(key)?.as_str()?.to_owned());
            Ok(Some(TreeStatus {
                run,
                agent: text("agent").unwrap_or_default(),
                caller: text("caller"),
                is_recorded: content(&entries) == "recorded",
                result: concluded(database, run)?.map(|it| it.line),
            }))
        })
    }

    /// The recorded tree whose order had this digest. One that ended
    /// with a retryable failure has given its digests up.
    #[doc(hidden)]
    pub fn found_by(&self, digest: [u8; 32]) -> Result<Option<RunId>, Error> {
        self.read(|database| {
            let query = "SELECT tree FROM uses WHERE sha256 = ? AND NOT EXISTS \
                 (SELECT 1 FROM content WHERE content.tree = uses.tree AND kind = 'result' \
                 AND value ->> '$.line.error.retryable') ORDER BY tree LIMIT 1";
            let tree = database.query_row(query, [digest], |row| row.get(0)).optional()?;
            Ok(tree.map(RunId::from_bytes))
        })
    }
}
