//! The link between a run and the caller (the CLI or a server) that requested it.

use std::fmt;
use std::pin::pin;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use lazaret_core::spend_limit::SpendLimit;
use lazaret_core::{Code, Failure, Spend, lock};
use tokio_util::sync::CancellationToken;

use super::{Observer, Run, Tree};
use crate::report::{Record, RunId, cancelled};

/// The caller's side of a run, used to identify, watch and cancel it. It exists before the run starts.
pub struct RunTicket {
    /// The id that the run gets.
    pub id: RunId,
    /// Who asked, for the audit.
    pub caller: Option<String>,
    /// Extra digests by which a recorded run can be looked up, besides those of its documents.
    pub digests: Vec<[u8; 32]>,
    /// What earlier, lost attempts at the same job had used. It counts against the limits.
    pub carried: Spend,
    /// Ends the run as `cancelled`. It cannot be resumed afterwards.
    pub cancellation: CancellationToken,
    /// Whether the run was admitted during an outage to test for recovery. A probe does not wait it out.
    pub is_probe: bool,
    pub(super) observer: Option<Arc<dyn Observer>>,
    pub(super) spend_limit: Mutex<SpendLimit>,
    /// Held while the observers decide on a call, so that they get one at a time.
    pub(super) reserving: tokio::sync::Mutex<()>,
    pub(super) tree: OnceLock<Weak<Tree>>,
    root: OnceLock<Weak<Run>>,
}

/// How far a run has got. It holds no content.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Progress {
    /// The spend so far, counting each call in flight at its worst-case cost.
    pub spend: Spend,
    /// The number of descendants started so far.
    pub children_started: u64,
    /// The number of descendants that have ended.
    pub children_ended: u64,
}

impl RunTicket {
    /// A server passes an `observer` to enforce its own rules, such as a client's budget.
    pub fn new(id: RunId, observer: Option<Arc<dyn Observer>>) -> Self {
        Self {
            id,
            caller: None,
            digests: Vec::new(),
            carried: Spend::default(),
            cancellation: CancellationToken::new(),
            is_probe: false,
            observer,
            spend_limit: Mutex::default(),
            reserving: Default::default(),
            tree: OnceLock::new(),
            root: OnceLock::new(),
        }
    }

    /// What has been spent and reserved under this ticket alone.
    pub fn spend_limit(&self) -> SpendLimit {
        lock(&self.spend_limit).clone()
    }

    /// The run's progress. All zero unless the run is in progress.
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
}

impl Tree {
    /// Awaits `work`, but drops it if the caller cancels. Use only for work with no side effects.
    pub(crate) async fn unless_cancelled<T>(
        &self,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        tokio::select! {
            biased;
            () = self.ticket.cancellation.cancelled() => Err(cancelled()),
            done = work => done,
        }
    }

    /// Awaits the root's `work`. Cancellation stops the root, but still waits for its writes to finish.
    pub(crate) async fn cancellable<T>(&self, root: &Arc<Run>, work: impl Future<Output = T>) -> T {
        _ = self.ticket.root.set(Arc::downgrade(root));
        let mut work = pin!(work);
        tokio::select! {
            biased;
            () = self.ticket.cancellation.cancelled() => root.cancel(),
            done = &mut work => return done,
        }
        work.await
    }

    pub(super) fn was_cancelled_by_caller(&self, failure: &Failure) -> bool {
        failure.code == Code::Cancelled && self.ticket.cancellation.is_cancelled()
    }
}

impl fmt::Debug for RunTicket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunTicket").field("id", &self.id).finish_non_exhaustive()
    }
}
