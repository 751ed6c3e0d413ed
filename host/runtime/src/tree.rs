//! What the runs for one input share: a ledger, a clock and the caveats.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use lazaret_core::ledger::{Ledger, Spend};
use lazaret_core::outcome::Caveat;
use tokio::time::Instant;

use crate::funds::Total;
use crate::{Limits, RunId};

pub(crate) struct Tree {
    pub(crate) id: RunId,
    pub(crate) ledger: Mutex<Ledger>,
    pub(crate) total: Arc<Total>,
    started: Mutex<Instant>,
    caveats: Mutex<Vec<Caveat>>,
}

/// How far into its input's fuel and time a run may go. What it leaves is there for the next.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Share {
    fuel_to_leave: u64,
    /// On the tree's clock.
    pub(crate) until: Duration,
}

/// Nothing that holds these locks can panic, so a poisoned one still guards a sound value.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Tree {
    pub(crate) fn new(limits: &Limits, total: Arc<Total>) -> Arc<Self> {
        let (ledger, started) =
            (Mutex::new(Ledger::new(limits.into())), Mutex::new(Instant::now()));
        Arc::new(Self { id: RunId::new(), ledger, total, started, caveats: Mutex::default() })
    }

    /// When the tree's clock will show this time.
    pub(crate) fn instant(&self, time: Duration) -> Instant {
        const FAR_OFF: Duration = Duration::from_secs(365 * 86_400);
        *lock(&self.started) + time.min(FAR_OFF)
    }

    /// Waits for something that is no fault of the input's, such as a reader being compiled.
    pub(crate) async fn off_the_clock<T>(&self, work: impl Future<Output = T>) -> T {
        let stopped = Instant::now();
        let done = work.await;
        *lock(&self.started) += stopped.elapsed();
        done
    }

    /// Adds a caveat, once for each code.
    pub(crate) fn add_caveat(&self, caveat: Caveat) {
        let mut caveats = lock(&self.caveats);
        if !caveats.iter().any(|known| known.code == caveat.code) {
            caveats.push(caveat);
        }
    }

    pub(crate) fn close(&self) -> (Spend, Vec<Caveat>) {
        (lock(&self.ledger).spend(Ledger::ROOT), std::mem::take(&mut lock(&self.caveats)))
    }
}

impl Share {
    pub(crate) fn all(limits: &Limits) -> Self {
        Self { fuel_to_leave: 0, until: limits.timeout.0 }
    }

    pub(crate) fn fuel(self, tree: &Tree) -> u64 {
        lock(&tree.ledger).fuel_left(Ledger::ROOT).saturating_sub(self.fuel_to_leave)
    }

    /// One `parts`th of what this share now has left, to be kept for someone else.
    pub(crate) fn portion(self, tree: &Tree, parts: u32) -> Portion {
        let time = tree.instant(self.until).saturating_duration_since(Instant::now());
        Portion { fuel: self.fuel(tree) / u64::from(parts), time: time / parts }
    }

    /// This share, less `count` portions.
    pub(crate) fn leaving(self, portion: Portion, count: u32) -> Self {
        Self {
            fuel_to_leave: self
                .fuel_to_leave
                .saturating_add(portion.fuel.saturating_mul(count.into())),
            until: self.until.saturating_sub(portion.time.saturating_mul(count)),
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Portion {
    fuel: u64,
    time: Duration,
}
