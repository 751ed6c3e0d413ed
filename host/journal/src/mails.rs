//! Remembers which mails a watcher has taken, and how far it has got with each.

use std::fs::File;

use lazaret_core::{Error, Status};
use lazaret_engine::Sha;
use lazaret_kernel::{RunId, UNFINISHED};
use rusqlite::{Connection, OptionalExtension, Row};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Journal;
use crate::claim::try_lock_file;
use crate::error::JournalError;

/// One watched folder's rows, within a transaction.
pub struct MailLedger<'a> {
    database: &'a Connection,
    folder: Sha,
}

/// A mail that a watcher has taken.
#[derive(Debug, Clone, PartialEq)]
pub struct TakenMail<Progress> {
    pub sha256: Sha,
    pub run: RunId,
    /// Whether its run has stopped and can go on, as when it waits for an approver.
    pub is_waiting: bool,
    /// The watcher's own notes, or `None` once it is done with the mail.
    pub progress: Option<Progress>,
}

/// Why a ledger could not be read or changed.
pub struct LedgerError(JournalError);

type Result<T, E = LedgerError> = std::result::Result<T, E>;

impl From<rusqlite::Error> for LedgerError {
    fn from(error: rusqlite::Error) -> Self {
        Self(error.into())
    }
}

impl From<serde_json::Error> for LedgerError {
    fn from(error: serde_json::Error) -> Self {
        Self(error.into())
    }
}

impl Journal {
    /// Makes this process the only watcher of `folder`, until the file is dropped. `None` if another is.
    #[doc(hidden)]
    pub fn lock_folder(&self, folder: Sha) -> Result<Option<File>, Error> {
        try_lock_file(&self.path, &format!("mail-{folder}"))
            .map_err(|error| JournalError::Io(error).about(&self.path))
    }

    /// Reads a folder's rows.
    #[doc(hidden)]
    pub fn read_mails<T>(
        &self,
        folder: Sha,
        look: impl FnOnce(&MailLedger<'_>) -> Result<T>,
    ) -> Result<T, Error> {
        self.read(|database| look(&MailLedger { database, folder }).map_err(|error| error.0))
    }

    /// Changes a folder's rows: all of them, or none. This does not wait for the disk. A write does, and
    /// that puts every earlier change on the disk too.
    #[doc(hidden)]
    pub fn change_mails<T>(
        &self,
        folder: Sha,
        change: impl FnOnce(&MailLedger<'_>) -> Result<T>,
    ) -> Result<T, Error> {
        let sync = |level| {
            self.database
                .pragma_update(None, "synchronous", level)
                .map_err(|error| JournalError::from(error).about(&self.path))
        };
        sync("NORMAL")?;
        let changed = self
            .change(|database| change(&MailLedger { database, folder }).map_err(|error| error.0));
        sync("FULL").and(changed)
    }

    /// What was last stored under `name`.
    #[doc(hidden)]
    pub fn cursor<T: DeserializeOwned>(&self, name: Sha) -> Result<Option<T>, Error> {
        self.read_mails(name, |ledger| ledger.cursor())
    }

    #[doc(hidden)]
    pub fn set_cursor(&self, name: Sha, cursor: &impl Serialize) -> Result<(), Error> {
        self.change_mails(name, |ledger| ledger.set_cursor(cursor))
    }
}

impl MailLedger<'_> {
    pub fn cursor<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        let mut query = self.database.prepare_cached("SELECT value FROM cursors WHERE name = ?")?;
        let value = query.query_row([self.folder.0], |row| row.get::<_, String>(0)).optional()?;
        Ok(value.as_deref().map(serde_json::from_str).transpose()?)
    }

    pub fn set_cursor(&self, cursor: &impl Serialize) -> Result<()> {
        let mut put =
            self.database.prepare_cached("INSERT OR REPLACE INTO cursors VALUES (?, ?)")?;
        Ok(put.execute((self.folder.0, serde_json::to_string(cursor)?)).map(drop)?)
    }

    pub fn add_old(&self, fingerprint: Sha) -> Result<()> {
        let mut put =
            self.database.prepare_cached("INSERT OR IGNORE INTO old_mails VALUES (?, ?)")?;
        Ok(put.execute((self.folder.0, fingerprint.0)).map(drop)?)
    }

    pub fn is_old(&self, fingerprint: Sha) -> Result<bool> {
        let mut query = self
            .database
            .prepare_cached("SELECT 1 FROM old_mails WHERE folder = ? AND sha256 = ?")?;
        Ok(query.exists((self.folder.0, fingerprint.0))?)
    }

    pub fn get<P: DeserializeOwned>(&self, sha256: Sha) -> Result<Option<TakenMail<P>>> {
        let query =
            "SELECT sha256, run, is_waiting, progress FROM mails WHERE folder = ? AND sha256 = ?";
        self.database
            .prepare_cached(query)?
            .query_and_then((self.folder.0, sha256.0), taken)?
            .next()
            .transpose()
    }

    pub fn put<P: Serialize>(&self, mail: &TakenMail<P>) -> Result<()> {
        let progress = mail.progress.as_ref().map(serde_json::to_string).transpose()?;
        let mut put =
            self.database.prepare_cached("INSERT OR REPLACE INTO mails VALUES (?, ?, ?, ?, ?)")?;
        Ok(put
            .execute((self.folder.0, mail.sha256.0, mail.run.bytes(), mail.is_waiting, progress))
            .map(drop)?)
    }

    /// The mails that the watcher is not done with, less those whose runs still wait.
    pub fn open<P: DeserializeOwned>(&self) -> Result<Vec<TakenMail<P>>> {
        let query = "SELECT sha256, run, is_waiting, progress FROM mails INDEXED BY open_mails \
            WHERE folder = ? AND progress NOT NULL \
            AND NOT (is_waiting AND EXISTS (SELECT 1 FROM trees WHERE tree = run AND status IN (?, ?, ?)))";
        let values = (
            self.folder.0,
            UNFINISHED,
            Status::Suspended.as_str(),
            Status::OutcomeUnknown.as_str(),
        );
        self.database.prepare_cached(query)?.query_and_then(values, taken)?.collect()
    }
}

fn taken<P: DeserializeOwned>(row: &Row<'_>) -> Result<TakenMail<P>> {
    let (sha256, run, is_waiting, progress): (_, _, _, Option<String>) = row.try_into()?;
    let progress = progress.as_deref().map(serde_json::from_str).transpose()?;
    Ok(TakenMail { sha256: Sha(sha256), run: RunId::from_bytes(run), is_waiting, progress })
}
