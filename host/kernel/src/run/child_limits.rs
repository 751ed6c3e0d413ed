//! Limits on a tree's children, and the reservation of sandbox pool slots for them.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};

use lazaret_core::family::RunTree;
use lazaret_core::{Code, Failure};
use lazaret_engine::Engine;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Run;
use crate::policy::Grant;

pub(crate) struct ChildLimits {
    pub(crate) family: Mutex<RunTree>,
    at_once: Arc<AtomicU64>,
    /// Owned by the root and the running sandboxes, so that a leftover `RunHandle` holds no pool slots.
    reservation: Weak<PoolReservation>,
}

/// Counts one child against its tree's concurrency limit, until it is dropped.
pub(crate) struct ChildSlot(Arc<AtomicU64>);

/// Pool capacity for one sandbox at each depth of the tree, reserved atomically before the root starts.
///
/// This prevents deadlock. A waiting parent keeps its slot, so a pool full of parents would have no room for
/// their children. With the reservation, the deepest run of a tree can always proceed.
pub(crate) struct PoolReservation {
    _reserved: OwnedSemaphorePermit,
    levels: Vec<Arc<Semaphore>>,
    width: u32,
}

/// The pool capacity that one sandbox holds while it exists.
pub(crate) struct PoolSlot {
    _permit: OwnedSemaphorePermit,
    _reservation: Option<Arc<PoolReservation>>,
}

impl ChildLimits {
    pub(crate) fn new(root: &Grant, reservation: &Arc<PoolReservation>) -> Self {
        let family = Mutex::new(RunTree::new(root.name(), &root.limits));
        Self { family, at_once: Arc::default(), reservation: Arc::downgrade(reservation) }
    }

    /// Takes `count` concurrency slots, or fails and takes none if that would exceed `limit`.
    pub(crate) fn take_slots(&self, count: usize, limit: u64) -> Result<Vec<ChildSlot>, Failure> {
        let fit = |taken: u64| Some(taken + count as u64).filter(|all| *all <= limit);
        self.at_once.fetch_update(Ordering::SeqCst, Ordering::SeqCst, fit).map_err(|_| {
            let message = format!(
                "more than {limit} children would run at once in the whole tree; \
                 raise `concurrent` under [limits], or in the parent's own"
            );
            Failure::new(Code::LimitExceeded, message)
        })?;
        Ok((0..count).map(|_| ChildSlot(self.at_once.clone())).collect())
    }

    pub(crate) fn slots_taken(&self) -> u64 {
        self.at_once.load(Ordering::SeqCst)
    }
}

impl Drop for ChildSlot {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::SeqCst);
    }
}

impl PoolReservation {
    /// `width` is the most slots that one of the tree's components takes.
    pub(crate) async fn reserve(engine: &Engine, levels: u32, width: u32) -> Option<Arc<Self>> {
        let _reserved = engine.room_for(levels * width).await?;
        let levels = (0..levels).map(|_| Arc::new(Semaphore::new(1))).collect();
        Some(Arc::new(Self { _reserved, levels, width }))
    }
}

impl Run {
    /// Waits for the capacity reserved for this run's depth or for the shared pool, whichever is free first.
    pub(crate) async fn room(&self, slots: u32) -> Option<PoolSlot> {
        let pool = self.tree().job.environment.engine.room_for(slots);
        let reservation = self
            .tree()
            .child_limits
            .get()
            .and_then(|child_limits| child_limits.reservation.upgrade());
        let fitting = reservation.as_ref().filter(|reservation| slots <= reservation.width);
        let permit =
            match fitting.and_then(|reservation| reservation.levels.get(self.depth() as usize)) {
                None => pool.await,
                Some(level) => tokio::select! {
                    biased;
                    permit = level.clone().acquire_owned() => permit.ok(),
                    permit = pool => permit,
                },
            };
        Some(PoolSlot { _permit: permit?, _reservation: reservation })
    }
}
