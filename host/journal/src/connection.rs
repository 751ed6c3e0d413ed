//! The writer thread's SQLite connection. If opening fails, the next write tries again.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use lazaret_kernel::Page;
use rusqlite::{Connection, TransactionBehavior};

use crate::append::write_pages;
use crate::database;
use crate::error::JournalError;

/// A lock that lasts longer than this is reported as a failure, though the writer keeps retrying.
const SHORT_LOCK: Duration = Duration::from_secs(2);

pub(crate) struct WriterConnection {
    path: PathBuf,
    database: Option<Connection>,
    /// Why the file is damaged, and its stamp at the time. It is not reopened until the stamp changes.
    damage: Option<(String, Option<Stamp>)>,
}

/// A file's length and modification time.
type Stamp = (u64, SystemTime);

impl WriterConnection {
    pub(super) fn new(path: &Path) -> Self {
        Self { path: path.to_owned(), database: None, damage: None }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn is_open(&self) -> bool {
        self.database.is_some()
    }

    pub(super) fn open(&mut self) -> Result<&mut Connection, JournalError> {
        if let Some((cause, _)) = self.damage.as_ref().filter(|(_, stamp)| *stamp == self.stamp()) {
            return Err(JournalError::Damaged(cause.clone()));
        }
        let database = match self.database.take() {
            Some(database) => database,
            None => {
                let database = database::open(&self.path)?;
                database.busy_timeout(SHORT_LOCK)?;
                self.damage = None;
                database
            }
        };
        Ok(self.database.insert(database))
    }

    /// Writes all of the pages or none. With no pages, it only tests that the journal is writable.
    pub(super) fn write(
        &mut self,
        pages: &[&Page],
        needs_the_disk: bool,
    ) -> Result<(), JournalError> {
        let written = self.open().and_then(|database| commit(database, pages, needs_the_disk));
        if let Err(error) = &written
            && error.is_damage()
        {
            self.database = None;
            self.damage = Some((error.to_string(), self.stamp()));
        }
        written
    }

    fn stamp(&self) -> Option<Stamp> {
        let found = self.path.metadata().ok()?;
        Some((found.len(), found.modified().ok()?))
    }
}

fn commit(
    database: &mut Connection,
    pages: &[&Page],
    needs_the_disk: bool,
) -> Result<(), JournalError> {
    database.pragma_update(None, "synchronous", if needs_the_disk { "FULL" } else { "NORMAL" })?;
    let transaction = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
    match pages {
        [] => database::mark_as_ours(&transaction)?,
        _ => write_pages(pages, &transaction)?,
    }
    Ok(transaction.commit()?)
}
