//! One running tree's way into the journal.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use super::claim::Claim;
use super::page::Page;
use super::writer::{Commit, TreeQueueState};
use super::{CallId, Event, History, Recording, Writer};
use crate::tree::{Run, Tree};
use crate::{Caveat, Error, Failure, RunId, lock};

pub(crate) struct TreeJournal {
    tree: RunId,
    /// Without one, the sender's `loss` says why.
    writer: Option<Arc<Writer>>,
    sender: Arc<TreeQueueState>,
    pub(super) writes_in_doubt: Mutex<BTreeSet<CallId>>,
    pub(crate) recording: Option<Box<Recording>>,
}

/// What a page must outlive before its tree goes on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Durability {
    /// A kill, if the tree is recorded or the audit is required. Any other tree does not wait.
    Kill,
    PowerCut,
}

impl TreeJournal {
    pub(crate) fn new(tree: RunId, writer: &Result<Arc<Writer>, Error>) -> Self {
        let sender = Arc::<TreeQueueState>::default();
        let writer = writer
            .as_ref()
            .inspect_err(|error| _ = sender.loss.set((*error).clone()))
            .ok()
            .cloned();
        Self { tree, writer, sender, writes_in_doubt: Mutex::default(), recording: None }
    }

    /// The same trail, keeping content too. A resumed tree has a past.
    pub(crate) fn recorded(mut self, history: Option<Arc<History>>) -> Self {
        let Some(writer) = &self.writer else { return self };
        let fresh = || History::none(Claim::on(&writer.path, self.tree)?).map(Arc::new);
        match history.map_or_else(fresh, Ok) {
            Ok(history) => {
                _ = self.sender.claim.set(history.clone());
                self.recording = Some(Box::new(Recording::new(history)));
            }
            Err(error) => _ = self.sender.loss.set(error.about(&writer.path)),
        }
        self
    }

    pub(crate) fn page(&self) -> Page {
        Page::new(Some(self.tree), self.recording.is_some())
    }

    /// It is written soon, and after all that was added before.
    pub(crate) fn add(&self, page: Page) {
        if let Some(writer) = self.writer.as_ref().filter(|_| !page.is_empty()) {
            writer.add(page, &self.sender);
        }
    }

    pub(super) fn has_write_in_doubt(&self) -> bool {
        !lock(&self.writes_in_doubt).is_empty()
    }

    /// It is an error if any of the tree's pages has been dropped.
    pub(super) fn check(&self) -> Result<(), Error> {
        self.sender.loss.get().cloned().map_or(Ok(()), Err)
    }

    /// Whether a page that was added now would not be written at once.
    pub(super) fn is_failing(&self) -> bool {
        self.check().is_err() || self.writer.as_ref().is_some_and(|it| it.fault().is_some())
    }

    /// For a tree that has added its last page. A caller of the service sees this, so it names no file.
    pub(super) async fn caveat(&self) -> Option<Caveat> {
        let is_failing = match &self.writer {
            Some(writer) => writer.known_fault().await.is_some(),
            None => true,
        };
        let message = match self.check() {
            Err(_) => "the journal cannot be written, so the audit lacks all or part of this run",
            Ok(()) if is_failing => {
                "the journal cannot be written, so this run is audited only if that passes while Lazaret still runs"
            }
            Ok(()) => return None,
        };
        Some(Caveat::new("not_audited", message))
    }
}

impl Tree {
    /// Adds a page and waits for it, with the clock stopped. If this fails, the page stays queued.
    pub(super) async fn store(&self, page: Page, durability: Durability) -> Result<(), Error> {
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
        is_now_or_never: bool,
    ) -> Result<(), Error> {
        let Some(journal) = &self.journal else { return Ok(()) };
        let needs_the_disk = durability == Durability::PowerCut;
        if !needs_the_disk && journal.recording.is_none() && !self.runtime().config().requires_audit
        {
            journal.add(page);
            return Ok(());
        }
        let Some(writer) = &journal.writer else { return journal.check() };
        let commit =
            writer.commit(page, &journal.sender, Commit { needs_the_disk, is_now_or_never });
        Box::pin(self.clock.stopped_for(commit)).await
    }
}

impl Run {
    pub(crate) fn audit<'a>(&self, event: impl FnOnce() -> Event<'a>) {
        self.append(|page| page.audit(self.id, &event()));
    }

    /// For a call that was refused before it got a number.
    pub(crate) fn audit_refusal(&self, target: Option<&str>, failure: &Failure) {
        let (code, reason) = (&failure.code, &*failure.message);
        self.audit(|| Event::CallFailed { call: None, target, code, reason });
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

    /// What an earlier process recorded of this tree. It is empty unless the tree was resumed.
    pub(crate) fn history(&self) -> Option<&History> {
        self.recording().map(|recording| &*recording.history)
    }
}
