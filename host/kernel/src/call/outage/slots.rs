//! Limits how many requests a model is sent at once.

use std::num::NonZeroU16;

use tokio::sync::{Semaphore, SemaphorePermit};

use crate::run::Run;

/// Requests get a slot in the order in which they asked for one.
pub(crate) struct Slots(Option<Semaphore>);

impl Slots {
    pub(crate) fn new(most: Option<NonZeroU16>) -> Self {
        Self(most.map(|most| Semaphore::new(most.get().into())))
    }

    /// Waits for a slot with the tree's clock stopped. Returns `None` if there is no limit.
    pub(crate) async fn take(&self, run: &Run) -> Option<SemaphorePermit<'_>> {
        let slots = self.0.as_ref()?;
        match slots.try_acquire() {
            Ok(slot) => Some(slot),
            Err(_) => run.tree().clock.stopped_for(slots.acquire()).await.ok(),
        }
    }
}
