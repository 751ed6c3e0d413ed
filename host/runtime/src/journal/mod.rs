//! The journal: one SQLite file that says what every run was allowed, did and cost.
//!
//! The audit holds no content, and is on by default. A [recorded](crate::Task::record) run also keeps
//! what it takes to [replay](crate::Runtime::replay) it and to [resume](crate::Runtime::resume) it.
//!
//! ```
//! use lazaret::{Agent, Config, Input, Runtime, Task};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! let runtime = Runtime::new(Config::default().journal(folder.path().join("journal.sqlite")))?;
//! let job = runtime.prepare(Task::new(Agent::builtin("triage")?).record()).await?;
//! let report = job.run(Input::document("ana.eml", "Subject: Refund\n\nOrder 55107.")).await;
//!
//! assert_eq!(runtime.journal()?.history(report.run)?["status"], "answered");
//! assert_eq!(runtime.replay(report.run, None).await?.difference, None);
//! # Ok(()) }
//! ```

mod audit;
mod callers;
mod charge;
mod claim;
mod database;
mod earlier;
mod event;
mod history;
mod lifecycle;
mod listing;
mod page;
mod record;
mod recording;
mod retention;
pub(crate) mod rows;
mod state;
mod store;
mod tree_journal;
mod waiting;
mod writer;

use std::fmt;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, OptionalExtension, Transaction, TransactionBehavior};

pub use self::audit::{Head, Verified};
#[doc(hidden)]
pub use self::callers::TreeStatus;
pub(crate) use self::charge::{Charge, Payee, Receipt};
pub(crate) use self::database::JournalError;
pub(crate) use self::earlier::{History, StoredRows};
pub(crate) use self::event::{ApprovalAnswer, Event, StartedEvent};
pub(crate) use self::history::{concluded, recorded_root_of};
pub use self::listing::{Filter, Summary};
pub use self::record::CallId;
pub(crate) use self::record::CallRecord;
pub(crate) use self::recording::Recording;
#[doc(hidden)]
pub use self::state::RunState;
pub(crate) use self::tree_journal::TreeJournal;
pub use self::waiting::{Finding, Waiting};
pub(crate) use self::writer::Writer;
pub use crate::replay::{Difference, Engines, Replay};
use crate::{Error, RunId};

/// The journal, open for looking back and for upkeep. Its methods block.
pub struct Journal {
    path: PathBuf,
    database: Connection,
}

impl Journal {
    pub(crate) fn open(path: &Path) -> Result<Self, Error> {
        let database = database::open(path).map_err(|error| error.about(path))?;
        Ok(Self { path: path.to_owned(), database })
    }

    /// `look` sees the journal as it was at one moment.
    pub(crate) fn read<T>(
        &self,
        look: impl FnOnce(&Connection) -> Result<T, JournalError>,
    ) -> Result<T, Error> {
        self.within(TransactionBehavior::Deferred, look)
    }

    /// All of `change` is on the disk afterwards, or none of it.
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
