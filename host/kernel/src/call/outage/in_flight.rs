//! Reports each request's outcome to the breaker, including requests that a deadline cuts off.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::{Attempts, FailedAttempt};
use crate::run::Run;

/// A request that has been sent and not yet answered.
pub(super) struct InFlight<'a> {
    attempts: &'a Attempts<'a>,
    sent: Instant,
    successes: u64,
    is_over: bool,
}

impl<'a> InFlight<'a> {
    pub(super) fn new(attempts: &'a Attempts<'a>) -> Self {
        let mut breaker = attempts.shared.breaker();
        breaker.in_flight += 1;
        Self { attempts, sent: Instant::now(), successes: breaker.successes, is_over: false }
    }

    pub(super) fn end(&mut self, failed: Option<&FailedAttempt>) {
        self.is_over = true;
        let input = failed.filter(|_| self.attempts.is_evidence()).map(|_| self.attempts.input());
        self.attempts.shared.change(|breaker, now| {
            match failed {
                Some(failed) => breaker.fail(input, failed.symptom, &failed.message, now),
                None => _ = breaker.succeed(self.sent),
            }
            breaker.in_flight -= 1;
        });
    }
}

impl Drop for InFlight<'_> {
    /// A request cut off by the deadline counts as a failure if it waited at least half the
    /// operator's timeout and no other request succeeded meanwhile.
    fn drop(&mut self) {
        if self.is_over {
            return;
        }
        let Attempts { run, shared, .. } = self.attempts;
        let is_silent = run.is_out_of_time()
            && self.sent.elapsed() >= operators_timeout(run) / 2
            && shared.breaker().successes == self.successes;
        if is_silent {
            run.tree().note_unresponsive();
            self.end(Some(&self.attempts.timeout_failure()));
        } else {
            shared.change(|breaker, _| breaker.in_flight -= 1);
        }
    }
}

/// The input's timeout, ignoring one set by the caller. Otherwise a caller could choose a short
/// timeout to make a healthy service look down.
fn operators_timeout(run: &Arc<Run>) -> Duration {
    let tree = run.tree();
    // The service appends the caller's narrowing last.
    let callers = tree.job.spec.narrowings.last().filter(|_| tree.ticket.caller.is_some());
    match callers.and_then(|it| it.limits.timeout) {
        Some(_) => tree.policy().limits.timeout.0,
        None => run.lineage().last().map_or(run.until, |root| root.until),
    }
}
