//! One run's tie to the front end that asked for it.

use std::fmt;
use std::pin::pin;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use lazaret_core::spend_limit::SpendLimit;
use lazaret_core::{Code, Failure, Spend, lock};
use tokio_util::sync::CancellationToken;

use super::{Observer, Run, Tree};
use crate::report::{Record, RunId};

/// A run as its front end holds it, before it starts and after.
pub struct RunTicket {
    /// The id that the run gets.
    pub id: RunId,
    /// Who asked, for the audit.
    pub caller: Option<String>,
    /// What else a recorded run can be found by.
    pub digests: Vec<[u8; 32]>,
    /// What lost attempts at the same job had used. It counts against the limits.
    pub carried: Spend,
    /// Ends the run as `cancelled`, for good.
    pub cancellation: CancellationToken,
    /// It was let in during an outage to find out whether that is over, and does not wait for its end.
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
    /// With each call in flight at its worst case.
    pub spend: Spend,
    /// Its descendants so far.
    pub children_started: u64,
    /// Those of them that have ended.
    pub children_ended: u64,
}

impl RunTicket {
    /// A front end that answers to callers of its own gives an `observer`.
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
}

impl Tree {
    /// For work that has no effect, and so can be dropped.
    pub(crate) async fn unless_cancelled<T>(
        &self,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        tokio::select! {
            biased;
            () = self.ticket.cancellation.cancelled() => Err(Failure::new(Code::Cancelled, "it was cancelled")),
            done = work => done,
        }
    }

    /// Does the root's work. A cancellation stops the root, which still finishes its writes.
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
        f.debug_struct("Order").field("id", &self.id).finish_non_exhaustive()
    }
}
