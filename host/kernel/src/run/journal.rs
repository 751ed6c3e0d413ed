//! Writes a running tree's audit entries and rows to the journal.

use std::collections::BTreeSet;
use std::sync::Mutex;

use lazaret_core::{Caveat, Code, Error, Failure};

use super::recording::Recording;
use super::{Run, Tree};
use crate::report::{CallId, RecoverableError, RunId};
use crate::store::{Commit, Event, History, Page, RowStore};

pub(crate) struct TreeJournal {
    tree: RunId,
    pub(super) store: Box<dyn RowStore>,
    pub(crate) writes_in_doubt: Mutex<BTreeSet<CallId>>,
    pub(crate) recording: Option<Box<Recording>>,
}

/// The kind of crash that a page must be able to survive before the tree continues.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Durability {
    /// The process being killed. The tree waits only if it is recorded or the audit is required.
    SurvivesKill,
    SurvivesPowerCut,
}

impl TreeJournal {
    pub(super) fn new(tree: RunId, store: Box<dyn RowStore>) -> Self {
        let recording = store.history().map(|history| Box::new(Recording::new(history)));
        Self { tree, store, writes_in_doubt: Mutex::default(), recording }
    }

    pub(crate) fn page(&self) -> Page {
        Page::new(Some(self.tree), self.recording.is_some())
    }

    /// Queues a page without waiting. Pages are written in order.
    pub(crate) fn add(&self, page: Page) {
        if !page.is_empty() {
            self.store.add(page);
        }
    }

    /// Returns a caveat if the audit may be incomplete. Call it after the tree's last page. The message names
    /// no file, since remote callers see it.
    pub(super) async fn caveat(&self) -> Option<Caveat> {
        self.store.first_attempt().await;
        let message = match self.store.check() {
            Err(_) => "the journal cannot be written, so the audit lacks all or part of this run",
            Ok(()) if self.store.is_failing() => {
                "the journal cannot be written, so this run is audited only if that passes while Lazaret still runs"
            }
            Ok(()) => return None,
        };
        Some(Caveat::new("not_audited", message))
    }
}

impl Tree {
    /// Writes a page and waits for it, with the tree's clock paused. On failure the page stays queued.
    pub(crate) async fn store(&self, page: Page, durability: Durability) -> Result<(), Error> {
        self.commit(page, durability, false).await
    }

    /// Like [`store`](Self::store), for the tree's first page. If this fails, nothing of the tree is
    /// ever written, so that nobody can resume a run whose caller was told that it did not start.
    pub(super) async fn store_start(
        &self,
        page: Page,
        durability: Durability,
    ) -> Result<(), Error> {
        self.commit(page, durability, true).await
    }

    async fn commit(
        &self,
        page: Page,
        durability: Durability,
        drop_on_failure: bool,
    ) -> Result<(), Error> {
        let Some(journal) = &self.journal else { return Ok(()) };
        let needs_the_disk = durability == Durability::SurvivesPowerCut;
        if !needs_the_disk && journal.recording.is_none() && !self.policy().requires_audit {
            journal.add(page);
            return Ok(());
        }
        let commit = journal.store.commit(page, Commit { needs_the_disk, drop_on_failure });
        self.clock.stopped_for(commit).await
    }
}

impl Run {
    pub(crate) fn audit<'a>(&self, event: impl FnOnce() -> Event<'a>) {
        self.append(|page| page.audit(self.id, &event()));
    }

    /// Audits a call that was refused before it got a call id.
    pub(crate) fn audit_refusal(&self, target: Option<&str>, failure: &Failure) {
        let (code, reason) = (&failure.code, &*failure.message);
        self.audit(|| Event::CallFailed { call: None, target, code, reason });
    }

    /// Denies a call that is outside the scope: audits it, adds a caveat, and lets the agent continue.
    pub(crate) fn deny(&self, message: String) -> RecoverableError {
        self.deny_with_remedy(message, "")
    }

    /// Like [`deny`](Self::deny), and appends `remedy` to the operator's message. The agent never sees it.
    pub(crate) fn deny_with_remedy(&self, message: String, remedy: &str) -> RecoverableError {
        self.deny_by_rule(message, None, remedy)
    }

    /// Like [`deny_with_remedy`](Self::deny_with_remedy), and names the operator's rule in the audit.
    pub(crate) fn deny_by_rule(
        &self,
        message: String,
        rule: Option<&str>,
        remedy: &str,
    ) -> RecoverableError {
        let caveat = format!("`{}` was denied a call: {message}{remedy}", self.name());
        self.tree().add_caveat(Caveat::new("call_denied", caveat));
        self.audit_denial(message, rule, remedy)
    }

    /// Like [`deny_by_rule`](Self::deny_by_rule), and leaves no caveat on the result.
    pub(crate) fn audit_denial(
        &self,
        message: String,
        rule: Option<&str>,
        remedy: &str,
    ) -> RecoverableError {
        self.audit(|| Event::Denied { reason: &message, rule });
        let in_full = format!("{message}{remedy}");
        RecoverableError { failure: Failure::new(Code::PermissionDenied, in_full), words: message }
    }

    /// Adds a page, if there is a journal.
    pub(crate) fn append(&self, fill: impl FnOnce(Page) -> Page) {
        if let Some(journal) = &self.tree().journal {
            journal.add(fill(journal.page()));
        }
    }

    pub(crate) fn recording(&self) -> Option<&Recording> {
        self.tree().recording()
    }

    /// What earlier processes stored for this tree: `None` unless it is recorded, and empty unless resumed.
    pub(crate) fn history(&self) -> Option<&History> {
        self.recording().map(|recording| &*recording.history)
    }
}
