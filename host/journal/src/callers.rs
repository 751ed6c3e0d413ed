//! Journal queries that the service makes for its callers: a tree's status, and lookup by digest.

use lazaret_core::Error;
use lazaret_kernel::{Page, ResultRow, RunId};
use rusqlite::OptionalExtension;
use serde_json::Value;

use crate::append::write_page;
use crate::history::{concluded, content, entries};
use crate::{Journal, rows};

/// A run tree's owner and progress.
#[derive(Debug)]
pub struct TreeStatus {
    /// The root run's id.
    pub run: RunId,
    /// The root run's agent.
    pub agent: String,
    /// The name of the token that submitted the run.
    pub caller: Option<String>,
    /// Whether the journal holds the tree's content, and not only its audit entries.
    pub is_recorded: bool,
    /// The latest result line, or `None` while the tree is running.
    pub result: Option<Value>,
}

impl Journal {
    /// The status of the tree that `run` belongs to, or `None` if the journal has no such run.
    #[doc(hidden)]
    pub fn tree_status(&self, run: RunId) -> Result<Option<TreeStatus>, Error> {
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

    /// Writes the page `whole` if the journal does not have `tree`, and `ending` if it has that tree unfinished.
    #[doc(hidden)]
    pub fn add_result(&self, tree: RunId, whole: Page, ending: Option<Page>) -> Result<(), Error> {
        self.change(|database| {
            let query = "SELECT status FROM trees WHERE tree = ?";
            let status: Option<String> =
                database.query_row(query, [tree.bytes()], |row| row.get(0)).optional()?;
            let page = status.map_or(Some(whole), |status| {
                ending.filter(|_| status == lazaret_kernel::UNFINISHED)
            });
            page.map_or(Ok(()), |page| write_page(page, database))
        })
    }

    /// Finds the recorded tree whose `RunTicket` had this digest. Trees that ended with a retryable failure
    /// are skipped.
    #[doc(hidden)]
    pub fn find_by_digest(&self, digest: [u8; 32]) -> Result<Option<RunId>, Error> {
        self.read(|database| {
            let mut query =
                database.prepare_cached("SELECT tree FROM uses WHERE sha256 = ? ORDER BY tree")?;
            for tree in query.query_map([digest], |row| row.get(0).map(RunId::from_bytes))? {
                let tree = tree?;
                let result = rows::only::<ResultRow>(database, tree)?;
                if result.is_none_or(|it| it.line["error"]["retryable"] != true) {
                    return Ok(Some(tree));
                }
            }
            Ok(None)
        })
    }
}
