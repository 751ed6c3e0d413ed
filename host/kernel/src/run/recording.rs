//! Suspending a recorded tree at a point where it can be resumed, and detecting a resume that diverges.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use lazaret_core::{Code, Failure};
use tokio::sync::{OwnedRwLockReadGuard, RwLock, watch};

use super::Run;
use crate::policy::ChildKey;
use crate::report::CallId;
use crate::store::History;

/// How long to wait before suspending, so that concurrent calls can request their approvals too.
const SUSPEND_DELAY: Duration = Duration::from_millis(50);

/// The longest that a suspension waits for calls that are already approved.
const APPROVED_CALLS_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct Recording {
    pub(crate) history: Arc<History>,
    /// Each call in progress holds a read lock, so taking the write lock waits for all of them to end.
    calls: Arc<RwLock<()>>,
    approved_calls: watch::Sender<BTreeSet<CallId>>,
    halt: OnceLock<Failure>,
    is_interrupted: AtomicBool,
    /// Whether the journal has the tree's start, and so could offer it for a resume.
    is_stored: AtomicBool,
    charges: AtomicU64,
    readers: AtomicU64,
}

impl Recording {
    pub(super) fn new(history: Arc<History>) -> Self {
        Self {
            calls: Arc::default(),
            approved_calls: watch::Sender::new(history.rows.approved_calls().collect()),
            halt: OnceLock::new(),
            is_interrupted: AtomicBool::new(false),
            is_stored: AtomicBool::new(history.tree.is_some()),
            charges: history.rows.charges.into(),
            readers: 0.into(),
            history,
        }
    }

    pub(crate) fn was_resumed(&self) -> bool {
        self.history.tree.is_some()
    }

    pub(super) fn is_stored(&self) -> bool {
        self.is_stored.load(Ordering::SeqCst)
    }

    pub(super) fn set_stored(&self) {
        self.is_stored.store(true, Ordering::SeqCst);
    }

    /// Why the whole tree was stopped, to be resumed later.
    pub(crate) fn halt(&self) -> Option<&Failure> {
        self.halt.get()
    }

    /// Marks the tree as interrupted, so that the cancellations that follow are not recorded as final.
    pub(crate) fn interrupt(&self) {
        self.is_interrupted.store(true, Ordering::SeqCst);
    }

    /// Whether `failure` is a run's permanent outcome. If not, a resume continues the run.
    pub(crate) fn is_final(&self, failure: &Failure) -> bool {
        let is_interrupted = self.is_interrupted.load(Ordering::SeqCst);
        match failure.code {
            Code::OutcomeUnknown | Code::Suspended => false,
            Code::Cancelled | Code::ChildFailed => !is_interrupted,
            _ if failure.retryable && is_interrupted => false,
            _ => self.halt() != Some(failure),
        }
    }

    pub(crate) fn next_reader(&self) -> u64 {
        self.readers.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub(super) fn next_charge(&self) -> u64 {
        self.charges.fetch_add(1, Ordering::Relaxed)
    }

    pub(crate) async fn admit_call(&self) -> Result<OwnedRwLockReadGuard<()>, Failure> {
        let under_way = self.calls.clone().read_owned().await;
        self.halt().cloned().map_or(Ok(under_way), Err)
    }

    pub(crate) fn finish_approved_call(&self, call: CallId) {
        self.approved_calls.send_if_modified(|approved_calls| approved_calls.remove(&call));
    }
}

impl Run {
    /// Suspends the tree once no call is in progress, so that none is paid for twice or left unconfirmed.
    pub(crate) async fn suspend(self: &Arc<Self>, message: String) -> Failure {
        let failure = Failure::new(Code::Suspended, message);
        let Some(recording) = self.recording() else { return failure };
        tokio::time::sleep(SUSPEND_DELAY).await;
        let mut approved_calls = recording.approved_calls.subscribe();
        _ = tokio::time::timeout(APPROVED_CALLS_TIMEOUT, async {
            approved_calls.wait_for(BTreeSet::is_empty).await.is_ok()
        })
        .await;
        // The tree's clock is paused, so this timeout is the only bound on a call that hangs.
        let timeout = self.policy().limits.timeout.0;
        let _at_rest = tokio::time::timeout(timeout, recording.calls.write()).await;
        self.halt_tree(failure)
    }

    /// Stops a resumed tree whose behaviour differs from its recording, since it might repeat a write.
    pub(crate) fn diverge(self: &Arc<Self>, how: &str) -> Failure {
        self.halt_diverged(Failure::new(Code::Conflict, format!("it {how}")))
    }

    /// Halts the tree if a resumed run fails before the point that it had reached. Its config, code or scope
    /// must have changed.
    pub(crate) fn halt_if_behind(self: &Arc<Self>, failure: Failure) -> Failure {
        let Some(history) = self.history().filter(|_| self.check_running().is_ok()) else {
            return failure;
        };
        let state = self.state();
        let had_got_further = history.rows.exchanges.contains_key(&(self.id, state.exchanges))
            || history
                .rows
                .children
                .contains_key(&(self.id, ChildKey::InTurn(state.sequential_children)));
        drop(state);
        match self.recorded_end().map_or(had_got_further, |end| end.failure.is_none()) {
            true => self.halt_diverged(failure),
            false => failure,
        }
    }

    fn halt_diverged(self: &Arc<Self>, Failure { code, message, .. }: Failure) -> Failure {
        let message = format!(
            "`{}` cannot go on: {message}; put its config, code and scope back, and resume it again",
            self.name()
        );
        self.halt_tree(Failure::new(code, message))
    }

    /// Stops the whole tree, which may be resumed later if it is recorded. Only the first cause is kept.
    pub(crate) fn halt_tree(self: &Arc<Self>, mut cause: Failure) -> Failure {
        if let Some(recording) = self.recording() {
            recording.interrupt();
            cause = recording.halt.get_or_init(|| cause).clone();
        }
        self.lineage().last().into_iter().for_each(|root| root.stop(cause.clone()));
        cause
    }
}
