//! One folder's rows in the journal, and the notes that a watcher keeps in them. These are a stored format.

use std::sync::Mutex;

use lazaret::journal::{Journal, LedgerError, MailLedger, TakenMail};
use lazaret::{Error, Sha, lock};
use lazaret_mail::Filing;
use serde::{Deserialize, Serialize};

use crate::service::RunMode;

pub(super) type Entry = TakenMail<Progress>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Progress {
    pub(super) uid_validity: u32,
    pub(super) uid: u32,
    pub(super) stage: Stage,
    /// How often it has been tried without success.
    #[serde(default)]
    pub(super) tries: u32,
    /// How many of those tries no outage was to blame for.
    #[serde(default)]
    pub(super) lone_failures: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Stage {
    /// The server did not hand it over. Its bytes are unknown, so the entry's digest is made from its UID.
    Unfetched,
    /// Its run is about to start, is under way, or waits.
    Running(RunMode),
    /// Its result has been given, and it is still to be flagged or moved.
    Filing { filing: Filing, then_waits: bool },
}

/// Each method blocks its thread for one short transaction.
pub(super) struct Ledger {
    journal: Mutex<Journal>,
    pub(super) folder: Sha,
}

impl Ledger {
    pub(super) fn new(journal: Journal, folder: Sha) -> Self {
        Self { journal: Mutex::new(journal), folder }
    }

    pub(super) fn journal<T>(
        &self,
        work: impl FnOnce(&Journal) -> Result<T, Error>,
    ) -> Result<T, Error> {
        tokio::task::block_in_place(|| work(&lock(&self.journal)))
    }

    pub(super) fn read<T>(
        &self,
        look: impl FnOnce(&MailLedger<'_>) -> Result<T, LedgerError>,
    ) -> Result<T, Error> {
        self.journal(|journal| journal.read_mails(self.folder, look))
    }

    pub(super) fn change<T>(
        &self,
        change: impl FnOnce(&MailLedger<'_>) -> Result<T, LedgerError>,
    ) -> Result<T, Error> {
        self.journal(|journal| journal.change_mails(self.folder, change))
    }
}
