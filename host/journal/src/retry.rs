//! Gives the input of a run that failed to a new run, at most once.

use lazaret_core::{Error, Status};
use lazaret_kernel::{Event, JobRow, Page, RunId};
use rusqlite::Connection;

use crate::append::write_page;
use crate::error::JournalError;
use crate::history::{AuditEntry, concluded, content, entries, text};
use crate::{Journal, rows};

/// All that a new run of the same input needs.
pub struct Retry {
    pub new_run: RunId,
    pub job: JobRow,
    /// The digests that the first run could be found by, such as that of an idempotency key.
    pub digests: Vec<[u8; 32]>,
}

impl Journal {
    /// Why the tree with this root cannot be retried, or `None` if it can.
    #[doc(hidden)]
    pub fn obstacle_to_retry(&self, tree: RunId) -> Result<Option<&'static str>, Error> {
        self.read(|database| obstacle(database, tree, &entries(database, tree)?))
    }

    /// Notes in the audit that `tree` is retried. A second call gives the same new run as the first.
    #[doc(hidden)]
    pub fn retry(&self, tree: RunId, by: Option<&str>) -> Result<Retry, Error> {
        self.change(|database| {
            let entries = entries(database, tree)?;
            let refused = |why: &str| JournalError::refusal(format_args!("the run cannot be retried: {why}"));
            obstacle(database, tree, &entries)?.map_or(Ok(()), |why| Err(refused(why)))?;
            let job = rows::only::<JobRow>(database, tree)?.ok_or_else(|| refused(NOT_KEPT))?;
            let digests = if job.mailbox.is_none() { digests_of(database, tree)? } else { Vec::new() };
            let earlier = entries.iter().find(|it| text(it, "event") == "retried");
            if let Some(new_run) = earlier.map(|it| text(it, "new_run").parse()).transpose()? {
                return Ok(Retry { new_run, job, digests });
            }
            if was_sent_again(database, tree, &digests)? {
                return Err(refused("its caller has sent the same input again since"));
            }
            let new_run = RunId::fresh();
            write_page(Page::new(Some(tree), false).audit(tree, &Event::Retried { new_run, by }), database)?;
            database.execute("UPDATE mails INDEXED BY open_mails SET run = ? WHERE run = ? AND progress NOT NULL", (new_run.bytes(), tree.bytes()))?;
            Ok(Retry { new_run, job, digests })
        })
    }
}

const NOT_KEPT: &str = "the journal does not have its input";

fn obstacle(
    database: &Connection,
    tree: RunId,
    entries: &[AuditEntry],
) -> Result<Option<&'static str>, JournalError> {
    if entries.iter().any(|it| text(it, "event") == "write_began") {
        return Ok(Some("it began a write, which a new run could repeat"));
    }
    if content(entries) != "recorded" {
        return Ok(Some(NOT_KEPT));
    }
    Ok(match concluded(database, tree)?.filter(|it| it.is_final) {
        None => Some("it has not ended"),
        Some(result) if result.line["status"] == Status::Answered.as_str() => {
            Some("it was answered")
        }
        Some(_) => None,
    })
}

fn digests_of(database: &Connection, tree: RunId) -> rusqlite::Result<Vec<[u8; 32]>> {
    let query =
        "SELECT sha256 FROM uses WHERE tree = ? AND sha256 NOT IN (SELECT sha256 FROM components)";
    database.prepare(query)?.query_map([tree.bytes()], |row| row.get(0))?.collect()
}

/// Whether a later run of the same caller and agent has all of these digests.
fn was_sent_again(
    database: &Connection,
    tree: RunId,
    digests: &[[u8; 32]],
) -> rusqlite::Result<bool> {
    let query = "SELECT tree FROM uses JOIN trees USING (tree) WHERE sha256 = ?1 AND tree > ?2 \
        AND (caller, agent) = (SELECT caller, agent FROM trees WHERE tree = ?2)";
    let (mut query, mut later) = (database.prepare(query)?, None::<Vec<[u8; 16]>>);
    for digest in digests {
        let users: Vec<_> =
            query.query_map((digest, tree.bytes()), |row| row.get(0))?.collect::<Result<_, _>>()?;
        later.get_or_insert_with(|| users.clone()).retain(|tree| users.contains(tree));
    }
    Ok(later.is_some_and(|trees| !trees.is_empty()))
}
