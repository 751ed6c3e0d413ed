//! The children and calls that a run has in progress, and how it ends once they have.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use lazaret_core::{Caveat, Code, Failure, Outcome};

use super::{LiveState, Run};
use crate::report::host_failed;

/// Tracks one child or call in progress. The owning run cannot end until this is dropped.
pub(crate) struct WorkGuard {
    run: Arc<Run>,
    is_required: bool,
}

impl Run {
    /// Checks that the run can start a child or a call. Keep `state` locked until that work is registered.
    pub(crate) fn accepts_work(&self, state: &LiveState) -> Result<(), Failure> {
        if state.is_closed {
            return Err(Failure::new(Code::Conflict, format!("the run {} has finished", self.id)));
        }
        self.check(state)
    }

    /// Registers a child or a call. The run's answer waits for required work. Other work is cancelled when
    /// the run ends.
    pub(crate) fn begin_work(
        self: &Arc<Self>,
        state: &mut LiveState,
        is_required: bool,
    ) -> WorkGuard {
        state.work_count += 1;
        state.required_work_count += usize::from(is_required);
        WorkGuard { run: self.clone(), is_required }
    }

    /// Whether the run has sent a write, has one in progress, or has started a child that may write. The
    /// answer is the same after a resume, where a child that had failed is not run again.
    pub(crate) fn may_have_written(&self) -> bool {
        let state = self.state();
        state.has_sent_a_write
            || state.required_work_count > 0
            || state.children.iter().any(|child| child.grant.may_write())
    }

    /// Awaits `work`, and ends the run with its outcome. A panic is caught and becomes this run's failure.
    pub(crate) async fn run_to_end(
        self: &Arc<Self>,
        work: impl Future<Output = Outcome>,
    ) -> Outcome {
        let outcome = AssertUnwindSafe(work).catch_unwind().await;
        let outcome = outcome.unwrap_or_else(|_| Err(host_failed()));
        let outcome = outcome.map_err(|failure| match failure.code {
            Code::HostFailed if failure.retryable => self.interrupt(failure),
            _ => self.halt_if_behind(failure),
        });
        self.settle(outcome).await
    }

    /// Waits for the run's children and calls to end, closes its account, and returns the final outcome.
    async fn settle(&self, mut outcome: Outcome) -> Outcome {
        if outcome.is_ok() {
            let close = |state: &mut LiveState| {
                state.is_closed = state.required_work_count == 0;
                state.is_closed.then(|| self.check(state))
            };
            let waited = self.within(self.watch(close)).await;
            outcome = waited.flatten().and(outcome);
        }
        self.state().is_closed = true;
        self.token.cancel();
        let unconfirmed = self
            .watch(|state| (state.work_count == 0).then(|| state.unconfirmed_write.clone()))
            .await;
        self.account.close();
        match (unconfirmed, outcome) {
            (Some(failure), _) => Err(failure),
            // If the shared deadline has passed, report a timeout rather than the child's failure.
            (_, Err(failure)) if failure.code == Code::ChildFailed && self.is_out_of_time() => {
                Err(self.deadline_failure())
            }
            (_, outcome) => outcome.inspect(|_| self.report_overlooked_children()),
        }
    }

    fn report_overlooked_children(&self) {
        for child in &self.state().children {
            let state = child.state();
            if let Some(failure) = state.failure().filter(|_| !state.is_accounted_for) {
                let (parent, child, code) = (self.name(), child.name(), &failure.code);
                let message =
                    format!("`{parent}` answered without `{child}`, which gave no answer ({code})");
                self.tree().add_caveat(Caveat::new("child_unanswered", message));
            }
        }
    }

    /// Stores the outcome, frees the run's handles and wakes its waiters. Only the first outcome is kept.
    pub(crate) fn publish(&self, outcome: Outcome) {
        let mut state = self.state();
        state.is_closed = true;
        let has_answered = state.outcome.get_or_insert(outcome).is_ok();
        let takes_follow_ups = has_answered && state.conversation.is_some();
        let children = state.children.clone();
        drop(state);
        // A follow-up needs its handles, for as long as its parent can ask one.
        if !takes_follow_ups {
            self.forget_text();
        }
        children.iter().for_each(|child| child.forget_text());
        self.changed.notify_waiters();
        if self.grant.delegates() {
            self.tree().job.environment.forget(self.id);
        }
    }

    /// Returns the outcome if the run has ended, and marks it as seen by the parent.
    pub(crate) fn poll(&self) -> Option<Outcome> {
        self.state().take_outcome()
    }

    pub(crate) async fn join(&self) -> Outcome {
        self.watch(LiveState::take_outcome).await
    }

    /// Like [`join`](Self::join), but does not mark the outcome as seen, so a failure still gets a caveat.
    pub(crate) async fn ended(&self) -> Outcome {
        self.watch(|state| state.outcome.clone()).await
    }

    async fn watch<T>(&self, mut look: impl FnMut(&mut LiveState) -> Option<T>) -> T {
        loop {
            let changed = self.changed.notified();
            if let Some(found) = look(&mut self.state()) {
                return found;
            }
            changed.await;
        }
    }
}

impl LiveState {
    pub(crate) fn failure(&self) -> Option<&Failure> {
        self.outcome.as_ref()?.as_ref().err()
    }

    fn take_outcome(&mut self) -> Option<Outcome> {
        self.is_accounted_for |= self.outcome.is_some();
        self.outcome.clone()
    }
}

impl WorkGuard {
    /// Stops the owning run, if this work is required.
    pub(crate) fn fail(&self, cause: impl FnOnce() -> Failure) {
        if self.is_required {
            self.run.stop(cause());
        }
    }
}

impl Drop for WorkGuard {
    fn drop(&mut self) {
        let mut state = self.run.state();
        state.work_count -= 1;
        state.required_work_count -= usize::from(self.is_required);
        drop(state);
        self.run.changed.notify_waiters();
    }
}
