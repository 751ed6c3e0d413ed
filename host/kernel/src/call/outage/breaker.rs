//! The circuit breaker's state machine for one model or read tool. Callers supply the time and do
//! the waiting.

use std::collections::BTreeSet;
use std::time::Duration;

use lazaret_engine::Sha;
use tokio::time::Instant;

/// An outage begins when this many different inputs fail with no success between them.
const INPUTS_FOR_AN_OUTAGE: usize = 3;

/// How many inputs must be refused before the API key is blamed. Providers also refuse content that
/// they object to, so this is higher than a batch's default concurrency.
const INPUTS_FOR_A_REJECTION: usize = 12;

const FIRST_PROBE_GAP: Duration = Duration::from_millis(500);
const LONGEST_PROBE_GAP: Duration = Duration::from_secs(8);

/// An outage is forgotten when no request has failed for this long and no call is waiting or in flight.
const STALE: Duration = Duration::from_secs(30);

/// What a failed request suggests about the service.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Symptom {
    /// The service is unreachable, overloaded or broken.
    Unavailable,
    /// The service refused the request, as with a 403. The cause may be the account or the input.
    Refused,
    /// A tool answered that the key is invalid. Agents choose part of a tool's URL, so one input
    /// could cause this.
    KeyDoubted,
    /// The service rejects the key, whatever the input.
    KeyRejected,
}

pub(super) struct Breaker {
    timeout: Duration,
    pub(super) in_flight: usize,
    pub(super) successes: u64,
    /// When the most recently sent of the successful requests was sent.
    pub(super) latest_success: Option<Instant>,
    /// The inputs that have failed since the last success.
    failing: BTreeSet<Sha>,
    refused: BTreeSet<Sha>,
    /// The error message of the latest refusal.
    refusal: String,
    is_key_doubted: bool,
    outage: Option<OutageState>,
    outages: u64,
    /// The queue of waiting calls. The first sends the next probe.
    held: BTreeSet<QueuePosition>,
    places: u64,
}

/// A position in the queue. Calls that have not failed yet sort first, so that a few inputs which
/// always fail cannot prolong an outage.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct QueuePosition {
    has_failed: bool,
    number: u64,
}

pub(super) struct OutageState {
    pub(super) number: u64,
    pub(super) cause: String,
    /// After this time, calls fail instead of waiting.
    pub(super) gives_up: Instant,
    pub(super) is_rejection: bool,
    /// When a queued call may next probe.
    next_probe: Instant,
    /// When a front end may next start a run as a probe. It is separate so that queued calls cannot
    /// starve it.
    pub(super) next_new_run_probe: Instant,
    gap: Duration,
    last_failure: Instant,
}

/// What a call that wants to send may do.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum NextStep {
    Send,
    Probe,
    /// Ask again at this time, or sooner if the breaker changes.
    Wait(Instant),
    GiveUp,
}

impl Breaker {
    pub(super) fn new(timeout: Duration) -> Self {
        Self {
            // Capped, because adding a huge duration to an `Instant` overflows.
            timeout: timeout.min(Duration::from_secs(365 * 86_400)),
            in_flight: 0,
            successes: 0,
            latest_success: None,
            failing: BTreeSet::new(),
            refused: BTreeSet::new(),
            refusal: String::new(),
            is_key_doubted: false,
            outage: None,
            outages: 0,
            held: BTreeSet::new(),
            places: 0,
        }
    }

    pub(super) fn timeout(&self) -> Duration {
        self.timeout
    }

    /// The outage, if there is one now.
    pub(super) fn outage(&mut self, now: Instant) -> Option<&mut OutageState> {
        let is_unused = self.in_flight == 0 && self.held.is_empty();
        if is_unused && self.outage.as_ref().is_some_and(|it| now >= it.last_failure + STALE) {
            self.reset();
        }
        // Refusals arrive faster than answers, so wait for the requests in flight before blaming the key.
        if self.suspects_the_key() && self.in_flight == 0 {
            let cause = std::mem::take(&mut self.refusal);
            self.reject(cause, now);
        }
        self.outage.as_mut()
    }

    /// Records a success. Returns whether it ended an outage.
    pub(super) fn succeed(&mut self, sent: Instant) -> bool {
        self.latest_success = self.latest_success.max(Some(sent));
        self.successes += 1;
        self.reset()
    }

    /// Records a failure. `input` is `None` if the failure should not count towards an outage.
    pub(super) fn fail(&mut self, input: Option<Sha>, symptom: Symptom, cause: &str, now: Instant) {
        match symptom {
            Symptom::KeyRejected => self.reject(cause.to_owned(), now),
            _ if self.outage.is_some() => {}
            Symptom::Refused | Symptom::KeyDoubted => {
                self.is_key_doubted = symptom == Symptom::KeyDoubted;
                self.refused.extend(input);
                cause.clone_into(&mut self.refusal);
            }
            Symptom::Unavailable => {
                self.failing.extend(input);
                if self.failing.len() >= INPUTS_FOR_AN_OUTAGE {
                    self.open(cause.to_owned(), now);
                }
            }
        }
        self.outage.iter_mut().for_each(|outage| outage.last_failure = now);
    }

    /// How many other inputs have failed since the last success.
    pub(super) fn failing_besides(&self, input: Sha) -> usize {
        self.failing.union(&self.refused).filter(|it| **it != input).count()
    }

    pub(super) fn join_queue(&mut self, has_failed: bool) -> QueuePosition {
        self.places += 1;
        let place = QueuePosition { has_failed, number: self.places };
        self.held.insert(place);
        place
    }

    pub(super) fn leave_queue(&mut self, place: QueuePosition) {
        self.held.remove(&place);
    }

    /// Whether every queued call has already failed, so that a new input is needed for a meaningful probe.
    pub(super) fn lacks_a_new_input(&self) -> bool {
        self.outage.is_some() && self.held.first().is_none_or(|first| first.has_failed)
    }

    /// Decides whether a call may send. `place` is `None` for a call that is not queued. Once the
    /// outage has timed out, the call gives up, unless `may_probe_late` is set and a probe is due.
    pub(super) fn next_step(
        &mut self,
        place: Option<QueuePosition>,
        may_probe_late: bool,
        now: Instant,
    ) -> NextStep {
        let is_next = self.held.first().copied() == place;
        let Some(outage) = self.outage(now) else {
            return if self.suspects_the_key() {
                NextStep::Wait(now + LONGEST_PROBE_GAP)
            } else {
                NextStep::Send
            };
        };
        let is_late = now >= outage.gives_up;
        match if is_late { may_probe_late } else { is_next } {
            true if outage.take_probe(now) => NextStep::Probe,
            _ if is_late => NextStep::GiveUp,
            true => NextStep::Wait(outage.next_probe.min(outage.gives_up)),
            false => NextStep::Wait(outage.gives_up),
        }
    }

    fn suspects_the_key(&self) -> bool {
        self.refused.len()
            >= if self.is_key_doubted { INPUTS_FOR_AN_OUTAGE } else { INPUTS_FOR_A_REJECTION }
    }

    fn reset(&mut self) -> bool {
        self.failing.clear();
        self.refused.clear();
        self.outage.take().is_some()
    }

    fn open(&mut self, cause: String, now: Instant) -> &mut OutageState {
        self.reset();
        self.outages += 1;
        self.outage.insert(OutageState {
            number: self.outages,
            cause,
            gives_up: now + self.timeout,
            is_rejection: false,
            next_probe: now + FIRST_PROBE_GAP,
            next_new_run_probe: now + FIRST_PROBE_GAP,
            gap: FIRST_PROBE_GAP,
            last_failure: now,
        })
    }

    fn reject(&mut self, cause: String, now: Instant) {
        if !self.outage.as_ref().is_some_and(|outage| outage.is_rejection) {
            let outage = self.open(cause, now);
            (outage.gives_up, outage.is_rejection) = (now, true);
        }
    }
}

impl OutageState {
    /// Claims the next probe if it is due. The one after is timed from now, even if this one hangs.
    fn take_probe(&mut self, now: Instant) -> bool {
        take_if_due(&mut self.next_probe, &mut self.gap, now)
    }

    pub(super) fn take_new_run_probe(&mut self, now: Instant) -> bool {
        take_if_due(&mut self.next_new_run_probe, &mut self.gap, now)
    }
}

fn take_if_due(next: &mut Instant, gap: &mut Duration, now: Instant) -> bool {
    let is_due = now >= *next;
    if is_due {
        *gap = (2 * *gap).min(LONGEST_PROBE_GAP);
        *next = now + *gap;
    }
    is_due
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    fn fail(
        breaker: &mut Breaker,
        inputs: impl IntoIterator<Item = u8>,
        symptom: Symptom,
        now: Instant,
    ) {
        inputs.into_iter().for_each(|it| breaker.fail(Some(Sha([it; 32])), symptom, "cause", now));
    }

    #[test]
    fn an_outage_takes_several_inputs_and_no_success_between_them() {
        let (breaker, now) = (&mut Breaker::new(MINUTE), Instant::now());
        fail(breaker, [1, 1, 1, 1, 2], Symptom::Unavailable, now);
        breaker.fail(None, Symptom::Unavailable, "cause", now);
        assert!(!breaker.succeed(now));
        fail(breaker, [3, 4], Symptom::Unavailable, now);
        assert_eq!(breaker.next_step(None, false, now), NextStep::Send);
        fail(breaker, [5], Symptom::Unavailable, now);
        assert_eq!(breaker.next_step(None, false, now), NextStep::Wait(now + FIRST_PROBE_GAP));
        assert!(breaker.succeed(now));
        assert_eq!(breaker.next_step(None, false, now), NextStep::Send);
    }

    #[test]
    fn probes_take_turns_under_ten_seconds_apart_until_the_timeout() {
        let (breaker, start) = (&mut Breaker::new(MINUTE), Instant::now());
        fail(breaker, 1..=3, Symptom::Unavailable, start);
        let mut places = [true, true, false].map(|has_failed| breaker.join_queue(has_failed));
        let mut probes = Vec::new();
        for now in (0..600).map(|tenths| start + Duration::from_millis(100 * tenths)) {
            for (call, place) in places.iter_mut().enumerate() {
                if breaker.next_step(Some(*place), false, now) == NextStep::Probe {
                    breaker.leave_queue(*place);
                    *place = breaker.join_queue(true);
                    probes.push((call, now));
                }
            }
        }
        assert_eq!(Vec::from_iter(probes.iter().map(|it| it.0)), [2, 0, 1, 2, 0, 1, 2, 0, 1, 2]);
        assert!(probes.windows(2).all(|pair| pair[1].1 - pair[0].1 < Duration::from_secs(10)));
        assert_eq!(breaker.next_step(Some(places[0]), false, start + MINUTE), NextStep::GiveUp);
        assert_eq!(breaker.next_step(None, true, start + 2 * MINUTE), NextStep::Probe);
        assert_eq!(breaker.next_step(None, true, start + 2 * MINUTE), NextStep::GiveUp);
    }

    #[test]
    fn refusals_blame_the_key_only_once_no_request_in_flight_can_clear_it() {
        for is_cleared in [true, false] {
            let (breaker, now) = (&mut Breaker::new(MINUTE), Instant::now());
            fail(breaker, 1..12, Symptom::Refused, now);
            assert_eq!(breaker.next_step(None, false, now), NextStep::Send);
            breaker.in_flight = 1;
            fail(breaker, [12], Symptom::Refused, now);
            assert!(matches!(breaker.next_step(None, false, now), NextStep::Wait(_)));
            breaker.in_flight = 0;
            if is_cleared {
                breaker.succeed(now);
            }
            assert_eq!(
                breaker.next_step(None, false, now),
                if is_cleared { NextStep::Send } else { NextStep::GiveUp }
            );
        }
    }

    #[test]
    fn a_rejected_key_is_given_up_on_at_once_and_forgotten_when_nobody_meets_it() {
        let (breaker, now) = (&mut Breaker::new(MINUTE), Instant::now());
        fail(breaker, [1], Symptom::KeyRejected, now);
        assert_eq!(breaker.next_step(None, true, now), NextStep::GiveUp);
        assert_eq!(breaker.next_step(None, true, now + STALE), NextStep::Send);
    }
}
