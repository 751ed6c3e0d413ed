//! Retries one model call or read, waits out outages, and decides whether a failure is only this input's.

use std::sync::Arc;
use std::time::Duration;

use lazaret_core::{Code, Cost, Failure, Timeout};
use lazaret_engine::Sha;
use tokio::time::{Instant, timeout, timeout_at};

use super::breaker::{NextStep, QueuePosition};
use super::in_flight::InFlight;
use super::{SharedBreaker, Symptom};
use crate::call::callee::Callee;
use crate::run::{Charge, Payee, Receipt, Run};

const MAX_ATTEMPTS: u32 = 4;
const FIRST_BACK_OFF: Duration = Duration::from_millis(500);

/// How long a call with no retries left waits to see whether other inputs' calls fail too.
const MAX_OUTAGE_WATCH: Duration = Duration::from_secs(10);

/// Added to a request's timeout, so that the run's deadline fires first unless the run's clock is stopped.
const PAST_THE_DEADLINE: Duration = Duration::from_millis(500);

/// Whether and when a request is sent again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Retry {
    Never,
    Soon,
    After(Duration),
}

/// A failed request that may be the service's fault.
pub(crate) struct FailedAttempt {
    pub(crate) symptom: Symptom,
    pub(crate) retry: Retry,
    /// Written by the host, never copied from the service.
    pub(crate) message: String,
}

/// A request's result and cost. Any reply other than a `FailedAttempt` shows that the service is up.
pub(crate) type Attempted<T> = (Result<T, FailedAttempt>, Cost);

/// The retry state of one call.
pub(crate) struct Attempts<'a> {
    pub(super) run: &'a Arc<Run>,
    pub(super) shared: Arc<SharedBreaker>,
    callee: &'a Callee,
    /// Receipts for the failed requests that have not been refunded because of an outage.
    failed_receipts: Vec<Receipt>,
    /// How many requests of any input had succeeded when this call first failed.
    successes_at_failure: Option<u64>,
    /// When the first of `failed_receipts` failed.
    failing_since: Option<Instant>,
    /// The time on the tree's clock when the call began.
    began: Duration,
}

/// How other inputs' calls fared after this call failed.
enum OtherInputs {
    Succeeded,
    /// So many failed that there is an outage.
    AreDown,
    /// None succeeded, and some failed.
    FailedToo,
    Unknown,
}

struct QueuedCall<'a>(&'a SharedBreaker, QueuePosition);

impl<'a> Attempts<'a> {
    pub(crate) fn new(run: &'a Arc<Run>, callee: &'a Callee, shared: &Arc<SharedBreaker>) -> Self {
        let (shared, began) = (shared.clone(), run.tree().clock.now());
        let (failed_receipts, successes_at_failure, failing_since) = Default::default();
        Self { run, shared, callee, failed_receipts, successes_at_failure, failing_since, began }
    }

    /// Sends the request, with retries. The agent can recover from the inner failure; the outer ends the run.
    pub(crate) async fn send<T, Sending: Future<Output = Attempted<T>>>(
        mut self,
        payee: impl Fn() -> Payee<'a>,
        send: impl Fn() -> Sending,
    ) -> Result<Result<T, Failure>, Failure> {
        loop {
            let is_probe = self.wait_to_send().await?;
            let slot = self.callee.slots.take(self.run).await;
            // An outage may have begun during the wait for the slot.
            if slot.is_some() && !is_probe && self.waive_if_down() {
                continue;
            }
            let charge = match Charge::open(self.run, payee()).await {
                Ok(charge) => charge,
                Err(limit)
                    if self.failed_receipts.is_empty() || limit.code != Code::BudgetExceeded =>
                {
                    return Err(limit);
                }
                // The failed requests have used the budget up.
                Err(limit) => {
                    drop(slot);
                    match self.others(Symptom::Unavailable).await {
                        OtherInputs::AreDown => continue,
                        _ => return Err(limit.retryable_if(true)),
                    }
                }
            };
            let mut in_flight = InFlight::new(&self);
            let (reply, cost) = match slot {
                _ if is_probe => {
                    self.run.tree().clock.stopped_for(self.in_time(send(), Duration::ZERO)).await
                }
                Some(_) => self.in_time(send(), PAST_THE_DEADLINE).await,
                None => send().await,
            };
            let receipt = charge.settle(cost);
            in_flight.end(reply.as_ref().err());
            drop((in_flight, slot));
            let failed = match reply {
                Ok(reply) => return Ok(Ok(reply)),
                Err(failed) => failed,
            };
            self.failed_receipts.push(receipt);
            self.successes_at_failure.get_or_insert(self.shared.breaker().successes);
            self.failing_since.get_or_insert_with(Instant::now);
            if failed.symptom == Symptom::KeyRejected {
                return Err(self.run.interrupt(self.failure(failed.message)));
            }
            if self.waive_if_down() {
                continue;
            }
            let message = match self.back_off(&failed) {
                Ok(wait) => {
                    self.pause(wait).await;
                    continue;
                }
                Err(message) => message,
            };
            // Prefer postponing: a final failure would lose an approval, or the work that follows a write.
            let (tree, recording) = (self.run.tree(), self.run.recording());
            let can_wait = recording.is_some_and(|it| it.was_resumed() || tree.has_begun_writing());
            match self.others(failed.symptom).await {
                OtherInputs::AreDown => {}
                OtherInputs::Succeeded => {
                    let is_retryable = failed.symptom == Symptom::Unavailable;
                    return Ok(Err(Failure::new(self.callee.failure_code(), message)
                        .retryable_if(is_retryable)));
                }
                OtherInputs::FailedToo if !tree.has_begun_writing() => {
                    return Err(self.postpone(message));
                }
                _ if can_wait => return Err(self.postpone(message)),
                _ => return Ok(Err(self.failure(message))),
            }
        }
    }

    /// Stops the tree with a retryable failure, when an outage is possible but too few inputs have
    /// failed to confirm it.
    fn postpone(&mut self, message: String) -> Failure {
        // Refund the failed requests, or each resume would use up more of the run's call budget.
        if self.run.recording().is_some() {
            self.run.waive(&self.shared.target, std::mem::take(&mut self.failed_receipts));
        }
        self.run.postpone(self.failure(message))
    }

    fn has_failed(&self) -> bool {
        self.successes_at_failure.is_some()
    }

    fn failure(&self, message: String) -> Failure {
        Failure::new(self.callee.failure_code(), message).retryable_if(true)
    }

    /// The digest that identifies this input to the breaker. A resubmitted mail has the same digest.
    pub(super) fn input(&self) -> Sha {
        let tree = self.run.tree();
        let content = tree.content_sha256.unwrap_or_default();
        Sha::of(&[&content.0, &tree.job.input_sha256.0, tree.source.as_bytes()])
    }

    /// Whether this failure counts towards an outage. It does not if the input keeps failing while
    /// others succeed.
    pub(super) fn is_evidence(&self) -> bool {
        let successes = self.shared.breaker().successes;
        !self.run.tree().has_failed_alone
            && self.successes_at_failure.is_none_or(|then| then == successes)
    }

    /// During an outage, refunds the calls, money and time that this call used, and returns true.
    fn waive_if_down(&mut self) -> bool {
        if self.shared.breaker().outage(Instant::now()).is_none() {
            return false;
        }
        self.failing_since = None;
        self.run.waive(&self.shared.target, std::mem::take(&mut self.failed_receipts));
        self.run.tree().clock.rewind_to(self.began);
        true
    }

    /// Waits until the breaker lets this call send. Returns whether the request is a probe.
    async fn wait_to_send(&mut self) -> Result<bool, Failure> {
        let (tree, shared) = (self.run.tree(), self.shared.clone());
        if self.waive_if_down() && tree.ticket.is_probe {
            if !self.has_failed() {
                return Ok(true);
            }
            // The probe failed. Report that to the caller at once, unless a write makes the run unrepeatable.
            if !tree.has_begun_writing() {
                return Err(self.give_up());
            }
        }
        let next_step = shared.breaker().next_step(None, !self.has_failed(), Instant::now());
        match next_step {
            NextStep::Send => Ok(false),
            NextStep::Probe => Ok(true),
            NextStep::GiveUp => Err(self.give_up()),
            NextStep::Wait(_) => tree.clock.stopped_for(self.wait_in_queue(&shared)).await,
        }
    }

    async fn wait_in_queue(&mut self, shared: &SharedBreaker) -> Result<bool, Failure> {
        let queued = QueuedCall(shared, shared.breaker().join_queue(self.has_failed()));
        if shared.breaker().lacks_a_new_input() {
            self.run.tree().job.signals.ask_for_an_input();
        }
        loop {
            let changed = shared.changed.notified();
            let next_step = shared.breaker().next_step(Some(queued.1), false, Instant::now());
            match next_step {
                NextStep::Send => return Ok(false),
                NextStep::Probe => return Ok(true),
                NextStep::GiveUp => return Err(self.give_up()),
                NextStep::Wait(until) => _ = timeout_at(until, changed).await,
            }
        }
    }

    fn give_up(&mut self) -> Failure {
        self.waive_if_down();
        let (mut breaker, now) = (self.shared.breaker(), Instant::now());
        let timeout = Timeout(breaker.timeout());
        let message = match breaker.outage(now) {
            Some(outage) if outage.is_rejection || now < outage.gives_up => outage.cause.clone(),
            Some(outage) => {
                format!("{}; that has lasted for its `outage_timeout` of {timeout}", outage.cause)
            }
            None => format!("`{}` was down", self.shared.target),
        };
        drop(breaker);
        self.run.interrupt(self.failure(message))
    }

    /// Times out a request after the run's remaining time plus `more`, even if the run's clock is stopped.
    /// The clock stops during a probe, and while another call of the same input waits for a slot.
    async fn in_time<T>(
        &self,
        sending: impl Future<Output = Attempted<T>>,
        more: Duration,
    ) -> Attempted<T> {
        let left = self.run.time_left();
        let sent = timeout(left.saturating_add(more), sending).await;
        sent.unwrap_or_else(|_| (Err(self.timeout_failure()), Cost::Unknown))
    }

    pub(super) fn timeout_failure(&self) -> FailedAttempt {
        let message = format!("`{}` did not answer before the deadline", self.shared.target);
        FailedAttempt { symptom: Symptom::Unavailable, retry: Retry::Never, message }
    }

    /// Returns the delay before the next attempt, or the final error message if there will be none.
    fn back_off(
        &self,
        FailedAttempt { retry, message, .. }: &FailedAttempt,
    ) -> Result<Duration, String> {
        let tries = self.failed_receipts.len() as u32;
        let wait = match *retry {
            Retry::Never => return Err(message.clone()),
            _ if tries >= MAX_ATTEMPTS => {
                return Err(format!("{message}; it was tried {tries} times"));
            }
            Retry::After(wait) => wait,
            // Jitter keeps a batch's inputs from coming back in step.
            Retry::Soon => {
                (FIRST_BACK_OFF * (1 << (tries - 1))).mul_f64(1.0 - fastrand::f64() / 4.0)
            }
        };
        match wait < self.run.time_left() {
            true => Ok(wait),
            false => Err(format!("{message}; waiting {wait:.1?} to retry would pass the deadline")),
        }
    }

    /// Sleeps before a retry. An outage ends the sleep early, so that the call queues with its clock stopped.
    async fn pause(&mut self, wait: Duration) {
        let (shared, until) = (self.shared.clone(), Instant::now() + wait);
        loop {
            let changed = shared.changed.notified();
            if self.waive_if_down() || timeout_at(until, changed).await.is_err() {
                return;
            }
        }
    }

    /// Briefly watches other inputs' calls, to tell an outage from this input's own failure. If
    /// none is in flight, asks the batch to start another input.
    ///
    /// Only a request sent after this call failed shows that the service is up: it may have gone
    /// down while earlier requests were in flight.
    async fn others(&mut self, symptom: Symptom) -> OtherInputs {
        let (shared, started, run) = (self.shared.clone(), Instant::now(), self.run);
        let shortest =
            Duration::from_millis(if symptom == Symptom::Unavailable { 1_000 } else { 250 });
        let (input, mut asked) = (self.input(), None);
        let watching = async {
            loop {
                let changed = shared.changed.notified();
                if self.waive_if_down() {
                    return OtherInputs::AreDown;
                }
                let (until, failing) = {
                    let breaker = shared.breaker();
                    if breaker.latest_success > self.failing_since.or(Some(started)) {
                        return OtherInputs::Succeeded;
                    }
                    let failing = breaker.failing_besides(input);
                    if breaker.in_flight == 0 && asked.is_none_or(|(_, then)| failing > then) {
                        run.tree().job.signals.ask_for_an_input();
                        asked = Some((Instant::now(), failing));
                    }
                    let quiet = asked.filter(|_| breaker.in_flight == 0);
                    (quiet.map_or(started + MAX_OUTAGE_WATCH, |(when, _)| when + shortest), failing)
                };
                if timeout_at(until, changed).await.is_err() {
                    return if failing > 0 { OtherInputs::FailedToo } else { OtherInputs::Unknown };
                }
            }
        };
        run.tree().clock.stopped_for(watching).await
    }
}

impl Drop for QueuedCall<'_> {
    fn drop(&mut self) {
        self.0.change(|breaker, _| breaker.leave_queue(self.1));
    }
}
