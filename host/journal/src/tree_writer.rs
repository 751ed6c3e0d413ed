//! Implements the kernel's [`RowStore`] for one run tree, on top of the writer thread.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use lazaret_core::{Error, ErrorKind};
use lazaret_engine::Sha;
use lazaret_kernel::{Commit, History, Page, RowStore, RunId, StoredRows};

use crate::Writer;
use crate::claim::Claim;
use crate::writer::TreeQueueState;

/// A recorded tree's history, with the lock that lets only this process run it.
pub type Claimed = (Arc<History>, Arc<Claim>);

pub struct TreeWriter {
    writer: Result<Arc<Writer>, Error>,
    state: Arc<TreeQueueState>,
    history: Option<Arc<History>>,
}

impl TreeWriter {
    /// With `claimed` the tree is recorded. Without it, it is only audited.
    pub fn new(writer: Result<Arc<Writer>, Error>, claimed: Option<Claimed>) -> Self {
        let ((history, claim), state) = (claimed.unzip(), TreeQueueState::default());
        claim.into_iter().for_each(|claim| _ = state.claim.set(claim));
        Self { writer, state: Arc::new(state), history }
    }

    /// Creates the writer for a new recorded tree, and claims that tree. This blocks.
    pub fn claiming(writer: Arc<Writer>, tree: RunId) -> Result<Self, Error> {
        let claim = Claim::on(&writer.path, tree).map_err(|error| error.about(&writer.path))?;
        let mut seed = Sha::default();
        getrandom::fill(&mut seed.0).map_err(|error| ErrorKind::System.because(error))?;
        let history = History { tree: None, seed, rows: StoredRows::default() };
        Ok(Self::new(Ok(writer), Some((Arc::new(history), Arc::new(claim)))))
    }
}

impl RowStore for TreeWriter {
    fn history(&self) -> Option<Arc<History>> {
        self.history.clone()
    }

    fn add(&self, page: Page) {
        if let Ok(writer) = &self.writer {
            writer.add(page, &self.state);
        }
    }

    fn commit(&self, page: Page, commit: Commit) -> BoxFuture<'_, Result<(), Error>> {
        async move { self.writer.clone()?.commit(page, &self.state, commit).await }.boxed()
    }

    fn check(&self) -> Result<(), Error> {
        self.writer.as_ref().err().or(self.state.loss.get()).cloned().map_or(Ok(()), Err)
    }

    fn is_failing(&self) -> bool {
        self.check().is_err() || self.writer.as_ref().is_ok_and(|it| it.fault().is_some())
    }

    fn first_attempt(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            if let Ok(writer) = &self.writer {
                writer.first_attempt().await;
            }
        })
    }

    fn release(&self, has_ended: bool) {
        if let Some(claim) = self.state.claim.get() {
            has_ended.then(|| claim.retire());
            claim.release();
        }
    }
}
