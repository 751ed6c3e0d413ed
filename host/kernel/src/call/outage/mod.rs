//! Detects outages of models and read tools, and makes calls wait until the service recovers.
//!
//! `breaker` decides whether there is an outage and which call probes. `attempts` retries one call.

mod attempts;
mod breaker;
mod in_flight;
mod slots;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use lazaret_core::{Scope, Timeout, lock};
use tokio::sync::Notify;
use tokio::time::Instant;

pub use self::attempts::Retry;
pub(crate) use self::attempts::{Attempts, FailedAttempt};
use self::breaker::Breaker;
pub use self::breaker::Symptom;
pub(crate) use self::slots::Slots;

/// A runtime's circuit breakers, keyed by capability, such as `model:default`.
#[derive(Default)]
pub struct Breakers(Mutex<BTreeMap<String, Arc<SharedBreaker>>>);

/// A breaker behind a lock, with a notifier that wakes the calls waiting on it.
pub struct SharedBreaker {
    /// The capability, such as `model:default`.
    target: String,
    breaker: Mutex<Breaker>,
    changed: Notify,
}

/// A model or a read tool that is down.
#[derive(Debug, Clone)]
pub struct Outage {
    /// Its capability, such as `model:default`.
    pub target: String,
    /// How soon it is probed again.
    pub retry_after: Duration,
}

/// Whether a front end should start a new run.
#[derive(Debug, Clone)]
pub enum Availability {
    /// Everything that the run could call is up.
    Up,
    /// Something is down, and this run is to be the probe.
    Probe(Outage),
    /// Something is down, and no probe is due.
    Down(Outage),
}

impl Breakers {
    /// The breaker for a capability. During an outage, calls wait for up to `timeout`.
    pub fn of(&self, target: &str, timeout: Duration) -> Arc<SharedBreaker> {
        let (breaker, changed) = (Mutex::new(Breaker::new(timeout)), Notify::new());
        let new = SharedBreaker { target: target.to_owned(), breaker, changed };
        lock(&self.0).entry(target.to_owned()).or_insert(Arc::new(new)).clone()
    }

    pub fn outages(&self) -> Vec<Outage> {
        let down = |it: &Arc<SharedBreaker>| it.outage(false).map(|(outage, _)| outage);
        lock(&self.0).values().filter_map(down).collect()
    }

    /// Whether a new run with this scope should start. Each probe is handed to one caller only.
    pub fn availability(&self, scope: &Scope) -> Availability {
        let all = lock(&self.0);
        let reachable = all.values().filter(|it| scope.allows(&it.target));
        let mut found = Availability::Up;
        for (outage, is_probe) in reachable.filter_map(|it| it.outage(true)) {
            found = match found {
                _ if is_probe => return Availability::Probe(outage),
                Availability::Up => Availability::Down(outage),
                first => first,
            };
        }
        found
    }
}

impl SharedBreaker {
    fn breaker(&self) -> MutexGuard<'_, Breaker> {
        lock(&self.breaker)
    }

    /// Returns the current outage, and whether the caller has claimed the next probe.
    fn outage(&self, wants_to_probe: bool) -> Option<(Outage, bool)> {
        let (mut breaker, now) = (self.breaker(), Instant::now());
        let outage = breaker.outage(now)?;
        let is_probe = wants_to_probe && outage.take_new_run_probe(now);
        let retry_after = outage.next_new_run_probe.saturating_duration_since(now);
        Some((Outage { target: self.target.clone(), retry_after }, is_probe))
    }

    fn change(&self, change: impl FnOnce(&mut Breaker, Instant)) {
        let (mut breaker, now) = (self.breaker(), Instant::now());
        let before = breaker.outage(now).map(|outage| outage.number);
        change(&mut breaker, now);
        let (target, timeout) = (&self.target, Timeout(breaker.timeout()));
        let news = match breaker.outage(now) {
            Some(outage) if Some(outage.number) == before || outage.is_rejection => None,
            Some(outage) => Some(format!("{}; calls to it wait for up to {timeout}", outage.cause)),
            None => before.map(|_| format!("`{target}` answers again")),
        };
        drop(breaker);
        news.into_iter().for_each(|news| tracing::warn!("{news}"));
        self.changed.notify_waiters();
    }
}
