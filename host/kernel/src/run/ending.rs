//! Turns the root's outcome into the tree's report: decides if it can be retried, and adds final caveats.

use std::sync::Arc;

use lazaret_core::{Caveat, Code, Failure, Outcome, Spend, lock};

use super::{Run, Tree};
use crate::report::{Bookkeeping, Report};

#[derive(Default)]
pub(super) struct StopCauses {
    /// The outage or storage failure that stopped the whole tree.
    interruption: Option<Failure>,
    /// A failure that stopped the whole tree, and that may be an outage or specific to this input.
    postponement: Option<Failure>,
    /// Whether a deadline passed while a model was not responding to any run.
    was_unresponsive: bool,
    /// How many requests reported no cost, and so are counted at their worst case.
    unknown_costs: usize,
    waived: Spend,
}

impl Run {
    /// Stops the whole tree for a temporary cause, such as an outage. Agents cannot handle the error, since
    /// an answer produced without the failed call would become the permanent result.
    pub(crate) fn interrupt(self: &Arc<Self>, cause: Failure) -> Failure {
        lock(&self.tree().ending).interruption.get_or_insert_with(|| cause.clone());
        self.halt_tree(cause)
    }

    /// Like [`interrupt`](Self::interrupt), but the rest of the batch continues.
    pub(crate) fn postpone(self: &Arc<Self>, cause: Failure) -> Failure {
        lock(&self.tree().ending).postponement.get_or_insert_with(|| cause.clone());
        self.halt_tree(cause)
    }
}

impl Tree {
    pub(crate) fn note_unresponsive(&self) {
        lock(&self.ending).was_unresponsive = true;
    }

    pub(super) fn note_unknown_cost(&self) {
        lock(&self.ending).unknown_costs += 1;
    }

    pub(crate) fn note_waived(&self, spend: Spend, unknown_costs: usize) {
        let mut ending = lock(&self.ending);
        ending.waived += spend;
        ending.unknown_costs = ending.unknown_costs.saturating_sub(unknown_costs);
    }

    /// Decides the tree's final failure. It stays `retryable` only if the tree is safe to run again.
    pub(crate) fn conclude(&self, failure: Failure) -> Failure {
        if matches!(failure.code, Code::OutcomeUnknown | Code::Suspended)
            || self.was_cancelled_by_caller(&failure)
        {
            return failure;
        }
        let ending = lock(&self.ending);
        let is_of_storage = failure.retryable && failure.code == Code::HostFailed;
        let interruption = ending.interruption.clone().or(is_of_storage.then(|| failure.clone()));
        let timed_out =
            ending.was_unresponsive && matches!(failure.code, Code::Deadline | Code::ChildFailed);
        let postponement =
            ending.postponement.clone().or(timed_out.then(|| failure.clone().retryable_if(true)));
        drop(ending);
        if let Some(Failure { message, .. }) = &interruption {
            self.job.signals.stop(message);
        }
        let mut failure = match interruption.or(postponement) {
            Some(Failure { message, .. }) if self.must_be_resumed() => {
                let message = format!("{message}; {}", self.id.how_to_resume());
                return Failure::new(Code::Suspended, message);
            }
            other => other.unwrap_or(failure),
        };
        failure.retryable &= !self.has_begun_writing();
        failure
    }

    /// Builds the report from the tree's current state, without the children.
    pub(crate) fn report(&self, outcome: Outcome) -> Report {
        let mut caveats = lock(&self.caveats).clone();
        let ending = lock(&self.ending);
        let (waived, was_interrupted) = (ending.waived, ending.interruption.is_some());
        // A resumed tree may already have this caveat among its stored rows.
        if ending.unknown_costs > 0 && caveats.iter().all(|it| it.code != "cost_unknown") {
            let message = "a model call reported no usage, so it is counted at its worst case";
            caveats.push(Caveat::new("cost_unknown", message));
        }
        drop(ending);
        let failure = outcome.as_ref().err();
        let is_open =
            failure.is_some_and(|it| matches!(it.code, Code::OutcomeUnknown | Code::Suspended));
        if failure.is_some() && !is_open && self.has_begun_writing() {
            caveats.push(Caveat::write_sent());
        }
        if failure.is_none_or(|it| it.code != Code::Suspended) {
            caveats.extend(lock(&self.write_attempts).caveats());
        }
        let bookkeeping = Bookkeeping {
            content_sha256: self.content_sha256,
            is_resumable: is_open && self.recording().is_some(),
            was_interrupted,
            had_failed_alone: self.has_failed_alone,
            waived,
        };
        let report = Report::new(&self.source, self.id, &self.job.spec.definition.name, outcome);
        let report = report.with_withheld_calls(&lock(&self.withheld_calls));
        Report { caveats, spend: self.spend(), bookkeeping, ..report }
    }
}
