//! Stores the kernel's audit entries and rows in one SQLite file, and answers questions about them.
//!
//! Programs embed Lazaret through the `lazaret` crate. This one is not a stable API.

#![forbid(unsafe_code)]
#![allow(missing_docs, reason = "only Lazaret's own crates use it")]

mod about;
mod append;
mod audit;
mod callers;
mod claim;
mod connection;
mod database;
mod error;
mod history;
mod involvement;
mod listing;
mod mails;
mod packing;
mod quota_counts;
mod quotas;
mod recorded;
mod retention;
mod retry;
mod rows;
mod state;
mod totals;
mod tree_writer;
mod waiting;
mod writer;

use std::fmt;
use std::path::{Path, PathBuf};

use lazaret_core::Error;
use lazaret_kernel::RunId;
use rusqlite::{Connection, OptionalExtension, Transaction, TransactionBehavior};

pub use self::audit::{Head, Verified};
use self::error::JournalError;
pub use self::listing::{Filter, Summary};
pub use self::recorded::RecordedTree;
pub use self::tree_writer::{Claimed, TreeWriter};
pub use self::waiting::{Finding, Waiting};
pub use self::writer::Writer;

#[doc(hidden)]
pub use self::callers::TreeStatus;
#[doc(hidden)]
pub use self::state::RunState;
#[doc(hidden)]
pub use self::{
    about::About,
    involvement::Involvement,
    mails::{LedgerError, MailLedger, TakenMail},
    retry::Retry,
    totals::Total,
    waiting::{Asked, CallOutcome, Decision},
};

const DAY_MS: u64 = 86_400_000;

/// An open journal, for queries and maintenance. Its methods block.
pub struct Journal {
    path: PathBuf,
    database: Connection,
}

impl Journal {
    #[doc(hidden)]
    pub fn open(path: &Path) -> Result<Self, Error> {
        let database = database::open(path).map_err(|error| error.about(path))?;
        Ok(Self { path: path.to_owned(), database })
    }

    /// Runs `look` in a read transaction, so that it sees a consistent snapshot.
    pub(crate) fn read<T>(
        &self,
        look: impl FnOnce(&Connection) -> Result<T, JournalError>,
    ) -> Result<T, Error> {
        self.within(TransactionBehavior::Deferred, look)
    }

    /// Runs `change` in a write transaction: all of it reaches the disk, or none.
    fn change<T>(
        &self,
        change: impl FnOnce(&Connection) -> Result<T, JournalError>,
    ) -> Result<T, Error> {
        self.within(TransactionBehavior::Immediate, change)
    }

    fn within<T>(
        &self,
        behavior: TransactionBehavior,
        work: impl FnOnce(&Connection) -> Result<T, JournalError>,
    ) -> Result<T, Error> {
        let attempt = || {
            let transaction = Transaction::new_unchecked(&self.database, behavior)?;
            let done = work(&transaction)?;
            transaction.commit()?;
            Ok(done)
        };
        attempt().map_err(|error: JournalError| error.about(&self.path))
    }
}

/// The root of the tree that a run belongs to.
fn find_root(database: &Connection, run: RunId) -> Result<Option<RunId>, JournalError> {
    let query =
        "SELECT tree FROM trees WHERE tree = ?1 UNION ALL SELECT tree FROM children WHERE run = ?1";
    let tree = database.query_row(query, [run.bytes()], |row| row.get(0)).optional()?;
    Ok(tree.map(RunId::from_bytes))
}

fn root_of(database: &Connection, run: RunId) -> Result<RunId, JournalError> {
    find_root(database, run)?.ok_or_else(|| {
        JournalError::refusal(format_args!(
            "the journal has no run {run}; `lazaret runs` lists them"
        ))
    })
}

impl fmt::Debug for Journal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Journal").field(&self.path).finish()
    }
}
