//! One run's tie to the front end that asked for it.

use std::fmt;
use std::pin::pin;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use futures_util::future::BoxFuture;
use lazaret_core::ledger::Call;
use lazaret_core::spend_limit::{Cost, SpendLimit};
use tokio_util::sync::CancellationToken;

use crate::children::Record;
use crate::tree::{Run, Tree};
use crate::{Code, Failure, RunId, Spend, lock};

/// The front end's say in a run. A step that it refuses is not taken.
pub trait Overseer: Send + Sync {
    /// The run is in the journal, and has done nothing yet. Its clock waits for this.
    fn take_turn(&self) -> BoxFuture<'_, ()>;

    /// A call is about to be made. It is counted in `ticket` already, at its `worst_case`.
    /// These come one at a time.
    fn before_call<'a>(
        &'a self,
        ticket: &'a RunTicket,
        worst_case: u64,
    ) -> BoxFuture<'a, Result<(), Failure>>;

    /// A write to `target` is about to begin.
    fn before_write<'a>(&'a self, target: &'a str) -> BoxFuture<'a, Result<(), Failure>>;
}

/// A run as its front end holds it, before it starts and after.
pub struct RunTicket {
    /// The id that the run gets.
    pub id: RunId,
    /// Who asked, for the audit.
    pub caller: Option<String>,
    /// What else a recorded run can be [found by](crate::journal::Journal::found_by).
    pub digests: Vec<[u8; 32]>,
    /// What lost attempts at the same job had used. It counts against the limits.
    pub carried: Spend,
    /// Ends the run as `cancelled`, for good.
    pub cancellation: CancellationToken,
    /// It was let in during an outage to find out whether that is over, and does not wait for its end.
    pub is_probe: bool,
    overseer: Arc<dyn Overseer>,
    spend_limit: Mutex<SpendLimit>,
    reserving: tokio::sync::Mutex<()>,
    tree: OnceLock<Weak<Tree>>,
    root: OnceLock<Weak<Run>>,
}

/// How far a run has got. It holds no content.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Progress {
    /// With each call in flight at its worst case.
    pub spend: Spend,
    /// Its descendants so far.
    pub children_started: u64,
    /// Those of them that have ended.
    pub children_ended: u64,
}

impl RunTicket {
    /// An order from nobody in particular.
    pub fn new(id: RunId, overseer: Arc<dyn Overseer>) -> Self {
        Self {
            id,
            caller: None,
            digests: Vec::new(),
            carried: Spend::default(),
            cancellation: CancellationToken::new(),
            is_probe: false,
            overseer,
            spend_limit: Mutex::default(),
            reserving: Default::default(),
            tree: OnceLock::new(),
            root: OnceLock::new(),
        }
    }

    /// What has been spent and reserved under this order alone.
    pub fn spend_limit(&self) -> SpendLimit {
        lock(&self.spend_limit).clone()
    }

    /// It is all zero unless the run is under way.
    pub fn progress(&self) -> Progress {
        let spend = self.tree.get().and_then(Weak::upgrade).map(|tree| tree.spend());
        let mut progress = Progress { spend: spend.unwrap_or_default(), ..Progress::default() };
        let root = self.root.get().and_then(Weak::upgrade);
        let mut pending = root.map(|root| root.record().children).unwrap_or_default();
        while let Some(Record { status, children, .. }) = pending.pop() {
            progress.children_started += 1;
            progress.children_ended += u64::from(status.is_some());
            pending.extend(children);
        }
        progress
    }

    /// Unless this passes, the call is not made. Either way it must be [settled](Self::settle).
    pub(crate) async fn reserve(
        &self,
        call: Call,
        worst_case: u64,
        is_held: &mut bool,
    ) -> Result<(), Failure> {
        if call == Call::Computation && worst_case == 0 {
            return Ok(());
        }
        let _alone = self.reserving.lock().await;
        lock(&self.spend_limit).hold(worst_case);
        *is_held = true;
        self.overseer.before_call(self, worst_case).await
    }

    pub(crate) fn settle(&self, worst_case: u64, cost: Cost) {
        lock(&self.spend_limit).settle(worst_case, cost);
    }

    pub(crate) fn attach(&self, tree: &Arc<Tree>) {
        _ = self.tree.set(Arc::downgrade(tree));
    }
}

impl Tree {
    pub(crate) async fn take_turn(&self) -> Result<(), Failure> {
        let Some(ticket) = &self.ticket else { return Ok(()) };
        self.unless_cancelled(async {
            self.clock.stopped_for(ticket.overseer.take_turn()).await;
            Ok(())
        })
        .await
    }

    /// For work that has no effect, and so can be dropped.
    pub(crate) async fn unless_cancelled<T>(
        &self,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let Some(ticket) = &self.ticket else { return work.await };
        tokio::select! {
            biased;
            () = ticket.cancellation.cancelled() => Err(Failure::new(Code::Cancelled, "it was cancelled")),
            done = work => done,
        }
    }

    /// Does the root's work. A cancellation stops the root, which sees its writes through.
    pub(crate) async fn overseen<T>(&self, root: &Arc<Run>, work: impl Future<Output = T>) -> T {
        let Some(ticket) = &self.ticket else { return work.await };
        _ = ticket.root.set(Arc::downgrade(root));
        let mut work = pin!(work);
        tokio::select! {
            biased;
            () = ticket.cancellation.cancelled() => root.cancel(),
            done = &mut work => return done,
        }
        work.await
    }

    pub(crate) fn was_cancelled_by_caller(&self, failure: &Failure) -> bool {
        let is_cancelled = |ticket: &Arc<RunTicket>| ticket.cancellation.is_cancelled();
        failure.code == Code::Cancelled && self.ticket.as_ref().is_some_and(is_cancelled)
    }

    pub(crate) async fn clear_write(&self, target: &str) -> Result<(), Failure> {
        let Some(ticket) = &self.ticket else { return Ok(()) };
        ticket.overseer.before_write(target).await
    }
}

impl fmt::Debug for RunTicket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Order").field("id", &self.id).finish_non_exhaustive()
    }
}
