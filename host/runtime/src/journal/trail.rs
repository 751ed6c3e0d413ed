//! One running tree's way into the journal.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use super::claim::Claim;
use super::page::Page;
use super::writer::Loss;
use super::{CallId, Event, Past, Recording, Writer};
use crate::tree::Node;
use crate::{Error, RunId, lock};

pub(crate) struct Trail {
    tree: RunId,
    /// Without one, `loss` says why.
    writer: Option<Arc<Writer>>,
    loss: Loss,
    pub(super) writes_in_doubt: Mutex<BTreeSet<CallId>>,
    pub(crate) recording: Option<Box<Recording>>,
}

impl Trail {
    pub(crate) fn new(tree: RunId, writer: &Result<Arc<Writer>, Error>) -> Self {
        let loss = Loss::default();
        let writer =
            writer.as_ref().inspect_err(|error| _ = loss.set((*error).clone())).ok().cloned();
        Self { tree, writer, loss, writes_in_doubt: Mutex::default(), recording: None }
    }

    /// The same trail, keeping content too. A resumed tree has a past.
    pub(crate) fn recorded(mut self, past: Option<Arc<Past>>) -> Self {
        let Some(writer) = &self.writer else { return self };
        let fresh = || Past::none(Claim::on(&writer.path, self.tree)?).map(Arc::new);
        match past.map_or_else(fresh, Ok) {
            Ok(past) => self.recording = Some(Box::new(Recording::new(past))),
            Err(trouble) => _ = self.loss.set(trouble.about(&writer.path)),
        }
        self
    }

    pub(crate) fn page(&self) -> Page {
        Page::new(Some(self.tree), self.recording.is_some())
    }

    /// It is written soon, and after all that was added before.
    pub(crate) fn add(&self, page: Page) {
        if let Some(writer) = self.writer.as_ref().filter(|_| !page.is_empty()) {
            writer.add(page, &self.loss);
        }
    }

    /// Like [`add`](Self::add), but a recorded tree waits until a kill cannot lose it.
    pub(crate) async fn secure(&self, page: Page) -> Result<(), Error> {
        if self.recording.is_none() {
            self.add(page);
            return Ok(());
        }
        self.commit(page, false).await
    }

    /// Waits until not even a power cut can lose it.
    pub(crate) async fn sync(&self, page: Page) -> Result<(), Error> {
        self.commit(page, true).await
    }

    pub(super) fn has_write_in_doubt(&self) -> bool {
        !lock(&self.writes_in_doubt).is_empty()
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        self.loss.get().cloned().map_or(Ok(()), Err)
    }

    async fn commit(&self, page: Page, needs_the_disk: bool) -> Result<(), Error> {
        if let Some(writer) = &self.writer {
            writer.commit(page, &self.loss, needs_the_disk).await;
        }
        self.check()
    }
}

impl Node {
    pub(crate) fn audit<'a>(&self, event: impl FnOnce() -> Event<'a>) {
        self.jot(|page| page.audit(self.id, &event()));
    }

    /// Adds a page, if there is a journal.
    pub(crate) fn jot(&self, fill: impl FnOnce(Page) -> Page) {
        if let Some(trail) = &self.tree().trail {
            trail.add(fill(trail.page()));
        }
    }

    pub(crate) fn recording(&self) -> Option<&Recording> {
        self.tree().recording()
    }

    /// What an earlier process recorded of this tree. It is empty unless the tree was resumed.
    pub(crate) fn past(&self) -> Option<&Past> {
        self.recording().map(|recording| &*recording.past)
    }
}
