//! A job's durable record: which attempt holds it, its spend, the writes it has begun, and its result.

use std::collections::BTreeSet;

use anyhow::{Context, ensure};
use lazaret::front::Progress;
use lazaret::{Caveat, Code, Failure, Report, RunId, Spend};
use lazaret_core::text::counted;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::job::Job;

const FORMAT: u64 = 1;

/// A job's message has this header if its record, at that revision, is just as `Record::of` makes it.
/// The worker can then claim the job without reading the record first.
pub(super) const NEW_RECORD_HEADER: &str = "Lazaret-New-Record";

/// The stored format.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    format: u64,
    pub(super) run: RunId,
    pub(crate) agent: String,
    source: String,
    pub(crate) caller: Option<String>,
    /// The stream sequence number of the job's message. A message with another number is a duplicate.
    sequence: Option<u64>,
    /// The worker of each attempt, except for attempts that requeued the job.
    pub(crate) workers: Vec<String>,
    /// The latest attempt. No other can change the record.
    holder: Option<RunId>,
    /// The spend of all attempts. Each call is added at its worst-case cost before it is made.
    pub(super) spend: Spend,
    children_started: u64,
    children_ended: u64,
    /// The target of each write, stored before the write begins.
    pub(super) writes: BTreeSet<String>,
    pub(super) is_cancelled: bool,
    pub(super) result: Option<Stored>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) handed_back: Option<HandedBack>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct HandedBack {
    /// The error message of the latest attempt. The host writes it, so it has no untrusted text.
    pub(super) cause: String,
    /// How many attempts failed without an outage to blame.
    lone_failures: usize,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Stored {
    Here(Box<Outcome>),
    /// The digest of an object.
    Object(String),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Outcome {
    #[serde(rename = "line", deserialize_with = "Report::from_stored")]
    pub(crate) report: Report,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) tree: Option<Value>,
}

/// A worker's request to claim a job.
pub(super) struct ClaimRequest<'a> {
    pub(super) attempt: RunId,
    pub(super) worker: &'a str,
    pub(super) sequence: u64,
    pub(super) most_attempts: usize,
    /// `Some` if the job is older than `retention`. The value says whether it was delivered before.
    pub(super) expired: Option<bool>,
}

/// A summary of a job's earlier attempts.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) struct EarlierAttempts {
    pub(super) spend: Spend,
    /// How many workers were lost while they ran it.
    pub(super) lost: usize,
    pub(super) was_handed_back: bool,
    pub(super) has_failed_alone: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum Claim {
    Granted(EarlierAttempts),
    /// The job has a result, either from earlier or because this claim failed it.
    Ended,
    /// The message is a duplicate of one that is still being handled.
    Copy,
}

impl Record {
    pub(super) fn of(job: &Job) -> Self {
        Self::new(job.run, &job.spec.agent, &job.source, job.caller.clone())
    }

    pub(super) fn new(run: RunId, agent: &str, source: &str, caller: Option<String>) -> Self {
        Self {
            format: FORMAT,
            run,
            agent: agent.to_owned(),
            source: source.to_owned(),
            caller,
            sequence: None,
            workers: Vec::new(),
            holder: None,
            spend: Spend::default(),
            children_started: 0,
            children_ended: 0,
            writes: BTreeSet::new(),
            is_cancelled: false,
            result: None,
            handed_back: None,
        }
    }

    pub(super) fn parse(bytes: &[u8]) -> anyhow::Result<Self> {
        let record: Self = serde_json::from_slice(bytes).context("a job's record is damaged")?;
        ensure!(record.format == FORMAT, "a job's record is from a newer version of Lazaret");
        Ok(record)
    }

    pub(crate) fn progress(&self) -> Progress {
        Progress {
            spend: self.spend,
            children_started: self.children_started,
            children_ended: self.children_ended,
        }
    }

    pub(super) fn note(&mut self, progress: Progress) {
        Progress {
            spend: self.spend,
            children_started: self.children_started,
            children_ended: self.children_ended,
        } = progress;
    }

    pub(super) fn lower_cost(&mut self, cost_micros: u64) {
        self.spend.cost_micros = self.spend.cost_micros.min(cost_micros);
    }

    pub(super) fn is_held_by(&self, attempt: RunId) -> bool {
        self.holder == Some(attempt) && self.result.is_none()
    }

    /// Stores an attempt's result if the attempt still holds the job. Returns whether it is the job's result.
    pub(super) fn conclude(&mut self, attempt: RunId, spend: Spend, result: &Stored) -> bool {
        if self.is_held_by(attempt) {
            (self.spend, self.result) = (spend, Some(result.clone()));
        }
        self.holder == Some(attempt)
    }

    /// Releases the job for another attempt, and returns whether it is now waiting. A job is not released
    /// once it has begun a write, was cancelled, or has failed `most_attempts` times outside an outage.
    pub(super) fn hand_back(
        &mut self,
        attempt: RunId,
        report: &Report,
        is_alone: bool,
        most_attempts: usize,
    ) -> bool {
        let lone_failures = self.lone_failures() + usize::from(is_alone);
        let is_safe = self.is_held_by(attempt) && self.writes.is_empty() && !self.is_cancelled;
        if let Some(failure) =
            report.outcome.as_ref().err().filter(|_| is_safe && lone_failures < most_attempts)
        {
            self.handed_back = Some(HandedBack { cause: failure.message.clone(), lone_failures });
            (self.holder, self.spend) = (None, report.spend);
            self.workers.pop();
        }
        self.is_waiting()
    }

    fn lone_failures(&self) -> usize {
        self.handed_back.as_ref().map_or(0, |it| it.lone_failures)
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.holder.is_none() && self.result.is_none()
    }

    /// Claims a delivered job for an attempt, unless it has ended, is a duplicate or must not run again.
    pub(super) fn claim(&mut self, claim_request: &ClaimRequest<'_>) -> Claim {
        if self.result.is_some() {
            return Claim::Ended;
        }
        if self.sequence.is_some_and(|sequence| sequence != claim_request.sequence) {
            return Claim::Copy;
        }
        if self.holder != Some(claim_request.attempt) {
            if let Some(failure) = self.reason_not_to_run(claim_request) {
                self.holder = None;
                self.fail(failure);
                return Claim::Ended;
            }
            (self.holder, self.sequence) =
                (Some(claim_request.attempt), Some(claim_request.sequence));
            self.workers.push(claim_request.worker.to_owned());
        }
        Claim::Granted(EarlierAttempts {
            spend: self.spend,
            lost: self.workers.len() - 1,
            was_handed_back: self.handed_back.is_some(),
            has_failed_alone: self.lone_failures() > 0,
        })
    }

    fn reason_not_to_run(&self, claim_request: &ClaimRequest<'_>) -> Option<Failure> {
        let listed = |names: &mut dyn Iterator<Item = &String>| {
            Vec::from_iter(names.map(|it| format!("`{it}`"))).join(", ")
        };
        let (code, message) = if !self.writes.is_empty() {
            let (worker, targets) =
                (listed(&mut self.workers.last().into_iter()), listed(&mut self.writes.iter()));
            let message = format!(
                "the worker {worker} was lost after it had begun to write to {targets}, so the job was not run again; \
                 find out what took effect, beginning with that worker's journal"
            );
            (Code::OutcomeUnknown, message)
        } else if self.is_cancelled {
            (Code::Cancelled, "it was cancelled".to_owned())
        } else if self.workers.len() >= claim_request.most_attempts {
            let (count, workers) = (self.workers.len(), listed(&mut self.workers.iter()));
            (
                Code::HostFailed,
                format!(
                    "{count} workers were lost while they ran it ({workers}), so it is not tried again"
                ),
            )
        } else if claim_request.expired? && self.handed_back.is_none() {
            return Some(expired_failure());
        } else {
            (
                Code::Deadline,
                "it waited for a worker for longer than `retention` under [nats]".to_owned(),
            )
        };
        Some(Failure::new(code, message))
    }

    /// Stores `failure` as the job's result, unless it already has one.
    pub(super) fn fail(&mut self, failure: Failure) {
        let mut report = Report::new(&self.source, self.run, &self.agent, Err(failure));
        report.spend = self.spend;
        self.result.get_or_insert_with(|| Stored::Here(Box::new(Outcome { report, tree: None })));
    }
}

pub(super) fn expired_failure() -> Failure {
    Failure::new(
        Code::OutcomeUnknown,
        "it is older than `retention` under [nats], and the record of what became of it is gone",
    )
}

impl EarlierAttempts {
    pub(super) fn is_first_attempt(self) -> bool {
        self.lost == 0 && !self.was_handed_back
    }

    pub(super) fn caveat(self, worker: &str, attempt: RunId) -> Option<Caveat> {
        let cause = match self.lost {
            _ if self.is_first_attempt() => return None,
            0 => "an attempt that failed for a passing cause".to_owned(),
            lost => counted(lost as u64, "lost worker"),
        };
        let message = format!(
            "it was run again after {cause}, whose calls are in its spend; `{worker}` has this attempt as the run {attempt}"
        );
        Some(Caveat::new("redelivered", message))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn claim_request(sequence: u64) -> ClaimRequest<'static> {
        ClaimRequest {
            attempt: RunId::fresh(),
            worker: "w",
            sequence,
            most_attempts: 2,
            expired: None,
        }
    }

    fn fresh() -> Record {
        Record::new(RunId::fresh(), "desk", "a.eml", None)
    }

    fn failed() -> Report {
        Report::new("a.eml", RunId::fresh(), "desk", Err(Failure::of_storage("the disk is full")))
    }

    fn code(record: &Record) -> Option<&str> {
        let Stored::Here(outcome) = record.result.as_ref()? else { return None };
        Some(outcome.report.outcome.as_ref().err()?.code.as_str())
    }

    #[test]
    fn a_redelivery_carries_the_spend_and_shuts_the_first_attempt_out() {
        let (mut record, first, second) = (fresh(), claim_request(7), claim_request(7));
        let granted = Claim::Granted(EarlierAttempts::default());
        assert_eq!([&record.claim(&first), &record.claim(&first)], [&granted; 2]);
        assert_eq!(record.claim(&claim_request(8)), Claim::Copy);
        record.spend.cost_micros = 40;
        let before = EarlierAttempts { spend: record.spend, lost: 1, ..EarlierAttempts::default() };
        assert_eq!(record.claim(&second), Claim::Granted(before));
        assert_eq!(
            (record.is_held_by(first.attempt), record.is_held_by(second.attempt)),
            (false, true)
        );

        assert_eq!(
            (record.claim(&claim_request(7)), code(&record)),
            (Claim::Ended, Some("host_failed"))
        );
        assert!(!record.is_held_by(second.attempt));
    }

    #[test]
    fn a_job_is_handed_back_through_any_outage_but_not_for_ever_if_it_fails_alone() {
        let mut record = fresh();
        let mut fail = |is_alone| {
            let claim_request = claim_request(1);
            assert!(matches!(
                record.claim(&claim_request),
                Claim::Granted(EarlierAttempts { lost: 0, .. })
            ));
            record.hand_back(claim_request.attempt, &failed(), is_alone, 2)
        };
        assert_eq!(
            [false, false, true, false, true].map(&mut fail),
            [true, true, true, true, false]
        );
    }

    #[test]
    fn a_job_that_began_a_write_is_not_handed_back() {
        let (mut record, claim_request) = (fresh(), claim_request(1));
        record.claim(&claim_request);
        record.writes.insert("tool:refund".to_owned());
        assert!(!record.hand_back(claim_request.attempt, &failed(), false, 2));
        assert!(record.is_held_by(claim_request.attempt));
    }

    #[test]
    fn a_job_that_may_have_written_is_never_run_again() {
        let mut record = fresh();
        record.claim(&claim_request(1));
        (record.writes, record.is_cancelled) = (["tool:refund".to_owned()].into(), true);
        assert_eq!(
            (record.claim(&claim_request(1)), code(&record)),
            (Claim::Ended, Some("outcome_unknown"))
        );

        for (was_delivered, expected) in [(true, "outcome_unknown"), (false, "deadline")] {
            let mut record = fresh();
            record.claim(&ClaimRequest { expired: Some(was_delivered), ..claim_request(1) });
            assert_eq!(code(&record), Some(expected));
        }
    }
}
