//! Divides a worker's slots between the queues that it takes jobs from.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// The slots that one queue's jobs can take. One is the queue's own, so that it can always start a job
/// however busy the others are. The rest go to whichever queue asks first.
#[derive(Clone)]
pub(super) struct Slots {
    own: Arc<Semaphore>,
    shared: Arc<Semaphore>,
}

impl Slots {
    pub(super) fn new(at_once: usize) -> Self {
        let [own, shared] =
            [1, at_once.saturating_sub(1)].map(|count| Arc::new(Semaphore::new(count)));
        Self { own, shared }
    }

    pub(super) fn for_another_queue(&self) -> Self {
        Self { own: Arc::new(Semaphore::new(1)), shared: self.shared.clone() }
    }

    pub(super) fn free(&self) -> usize {
        self.own.available_permits() + self.shared.available_permits()
    }

    pub(super) fn try_take(&self) -> Option<OwnedSemaphorePermit> {
        let take = |slots: &Arc<Semaphore>| slots.clone().try_acquire_owned().ok();
        take(&self.own).or_else(|| take(&self.shared))
    }

    /// Waits for a slot. Returns `None` once they are closed.
    pub(super) async fn take(&self) -> Option<OwnedSemaphorePermit> {
        let slot = tokio::select! {
            biased;
            slot = self.own.clone().acquire_owned() => slot,
            slot = self.shared.clone().acquire_owned() => slot,
        };
        slot.ok().filter(|_| !self.is_closed())
    }

    /// Closes them for every queue.
    pub(super) fn close(&self) {
        self.shared.close();
    }

    fn is_closed(&self) -> bool {
        self.shared.is_closed()
    }
}
