//! One worker's attempt at one job. Each cost and write is stored in the job's record before it happens.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt};
use lazaret::front::{Decision, Observer, RunTicket, TreeView};
use lazaret::{Caveat, Code, Failure, Input, Report, RunId, Status, lock};
use tokio::time::timeout;

use super::job::Job;
use super::prepare::{AttemptError, BEFORE_NEXT_ATTEMPT};
use super::record::{Claim, ClaimRequest, EarlierAttempts, Outcome, Stored};
use super::store::Entry;
use super::{NatsClient, Record, Worker};
use crate::Upload;
use crate::budget::{self, Budget};
use crate::results::{audit_only, log_result};

/// A larger result goes in the object store.
const MAX_IN_RECORD: usize = 32 << 10;

/// How to acknowledge a job's message.
pub(super) enum Handled {
    /// The job has its result, or this message is a duplicate.
    Done,
    /// NATS should redeliver the message after this delay.
    HandedBack(Duration),
}

struct Attempt {
    link: NatsClient,
    run: RunId,
    id: RunId,
    budget: Option<Budget>,
    /// Whether the budget's record may have an entry for this attempt.
    has_drawn: AtomicBool,
    /// The job's record as this attempt last saw it, which saves reading it before each update.
    last_seen: Mutex<Entry>,
}

struct AttemptResult {
    outcome: Outcome,
    /// Whether a failure counts against the job's attempts. It does not if an outage caused it.
    is_alone: bool,
}

impl Worker {
    pub(super) async fn process_job(
        &self,
        job: Job,
        sequence: u64,
        was_delivered: bool,
        new_record: Option<u64>,
    ) -> anyhow::Result<Handled> {
        let (link, run, started) = (&self.link, job.run, Instant::now());
        let is_probe = match self.can_start(&job).await {
            Ok(is_probe) => is_probe,
            Err(wait) => return Ok(Handled::HandedBack(wait)),
        };
        let is_suspect =
            was_delivered && link.record(run).await?.is_none_or(|it| !it.workers.is_empty());
        let _alone = if is_suspect { Some(self.crash_retry_lock.lock().await) } else { None };
        let mut cancellations =
            link.0.client.subscribe(link.subject(&format!("cancelled.{run}"))).await?;
        let claim_request = ClaimRequest {
            attempt: RunId::fresh(),
            worker: &self.name,
            sequence,
            most_attempts: self.most_attempts,
            expired: link.has_outlived_its_record(run).then_some(was_delivered),
        };
        let expected = match new_record.filter(|_| !was_delivered && link.is_connected()) {
            Some(revision) => Some((Some(serde_json::to_vec(&Record::of(&job))?.into()), revision)),
            None => None,
        };
        let (claim, claimed) = link
            .edit_record_from(run, expected, |record| {
                record.get_or_insert_with(|| Record::of(&job)).claim(&claim_request)
            })
            .await?;
        let (id, budget) = (claim_request.attempt, job.budget.clone());
        let attempt = Arc::new(Attempt {
            link: link.clone(),
            run,
            id,
            budget,
            has_drawn: AtomicBool::new(false),
            last_seen: Mutex::new(claimed),
        });
        if let Some(budget) = job.budget.as_ref().filter(|_| was_delivered && claim != Claim::Copy)
        {
            link.write_off(budget, run).await;
        }
        let Claim::Granted(before) = claim else {
            tracing::info!(%run, "not run, since it has ended or is a copy");
            link.notify_ended(run, Bytes::new()).await;
            return Ok(Handled::Done);
        };

        // A retry needs a new run id, since this journal may have an earlier attempt under the job's id.
        let mut ticket = RunTicket::new(
            if before.is_first_attempt() { run } else { attempt.id },
            Some(attempt.clone()),
        );
        (ticket.caller, ticket.carried, ticket.is_probe) =
            (job.caller.clone(), before.spend, is_probe);
        let ticket = Arc::new(ticket);
        let watching = async {
            loop {
                _ = timeout(link.claim_timeout() / 2, cancellations.next()).await;
                if link.record(run).await.is_ok_and(|it| it.is_none_or(|it| attempt.must_stop(&it)))
                {
                    ticket.cancellation.cancel();
                }
            }
        };
        let ran = tokio::select! {
            ran = self.run(&job, &ticket, before) => ran,
            never = watching => never,
        };
        let concluded = self.conclude(&job, &attempt, ran, before).await;
        // Release the budget after storing the result, so it never shows less spend than the job's record.
        if let Some(budget) = &job.budget
            && attempt.has_drawn.load(Ordering::SeqCst)
        {
            budget::close(&link.budget_record(budget), &attempt.budget_key(), &ticket).await;
        }
        let Some(report) = concluded? else { return Ok(Handled::HandedBack(BEFORE_NEXT_ATTEMPT)) };
        log_result(&report, job.caller.as_deref(), started.elapsed());
        Ok(Handled::Done)
    }

    /// Stores and returns the job's result. Returns `None` if the job was requeued instead.
    async fn conclude(
        &self,
        job: &Job,
        attempt: &Attempt,
        ran: Result<AttemptResult, AttemptError>,
        before: EarlierAttempts,
    ) -> anyhow::Result<Option<Report>> {
        let run = job.run;
        let AttemptResult { mut outcome, is_alone } = match ran {
            Ok(ran) => ran,
            Err(AttemptError::Outage(error)) => return Err(error),
            Err(AttemptError::Failed(failure)) => {
                let mut report = Report::new(&job.source, run, &job.spec.agent, Err(failure));
                report.spend = before.spend;
                AttemptResult { outcome: Outcome { report, tree: None }, is_alone: true }
            }
        };
        let report = &mut outcome.report;
        let hand_back = |record: &mut Option<Record>| {
            let hand_back =
                |it: &mut Record| it.hand_back(attempt.id, report, is_alone, self.most_attempts);
            record.as_mut().is_some_and(hand_back)
        };
        if report.is_retryable() && self.link.edit_record(run, hand_back).await? {
            let cause = report.outcome.as_ref().err().map(|failure| &failure.message);
            tracing::warn!(%run, cause, "handed back, since it failed for a cause that may pass");
            return Ok(None);
        }
        // If earlier attempts used up the budget during an outage, a new job may well succeed.
        if let Err(failure) = &mut report.outcome
            && before.was_handed_back
            && !report.caveats.contains(&Caveat::write_sent())
        {
            failure.retryable |= failure.code == Code::BudgetExceeded;
        }
        report.run = run;
        report.caveats.extend(before.caveat(&self.name, attempt.id));
        if outcome.report.status() == Status::Suspended {
            outcome.report.caveats.push(Caveat::new(
                "on_worker",
                format!("it waits in the journal of `{}`", self.name),
            ));
        }
        attempt.store(&outcome).await.map(|()| Some(outcome.report))
    }

    async fn run(
        &self,
        job: &Job,
        ticket: &Arc<RunTicket>,
        before: EarlierAttempts,
    ) -> Result<AttemptResult, AttemptError> {
        let prepared = self.prepare(job).await?;
        let (limit, mut upload) =
            (prepared.input_size(), Upload { source: job.source.clone(), documents: Vec::new() });
        let mut left = limit;
        for document in &job.documents {
            let bytes = self.document(document, left, limit).await?;
            left.0 -= bytes.len() as u64;
            upload.documents.push((document.name.clone(), bytes));
        }
        let input = Input::from(upload).having_failed_alone(before.has_failed_alone);
        let report = prepared.run_with_ticket(input, ticket.clone()).await;
        // If an outage had ended and returns when this job is retried, the job is the likely cause.
        let is_alone =
            !report.bookkeeping.was_interrupted || before.was_handed_back && !ticket.is_probe;
        let (runtime, run) = (self.prepared.runtime.clone(), ticket.id);
        let tree = match job.keeps_tree {
            true => tokio::task::spawn_blocking(move || runtime.journal().ok()?.history(run).ok())
                .await
                .ok()
                .flatten(),
            false => None,
        };
        Ok(AttemptResult { outcome: Outcome { report, tree: tree.map(audit_only) }, is_alone })
    }
}

impl Attempt {
    fn budget_key(&self) -> String {
        format!("{}.{}", self.run, self.id)
    }

    fn must_stop(&self, record: &Record) -> bool {
        record.is_cancelled || !record.is_held_by(self.id)
    }

    /// Edits the job's record. If another process has changed it, the update fails and the record is read.
    async fn edit_record<T>(&self, edit: impl Fn(&mut Option<Record>) -> T) -> anyhow::Result<T> {
        // An update that is sent during an outage would be buffered, and could land after this has failed.
        let expected = self.link.is_connected().then(|| lock(&self.last_seen).clone());
        let (answer, entry) = self.link.edit_record_from(self.run, expected, edit).await?;
        *lock(&self.last_seen) = entry;
        Ok(answer)
    }

    /// Changes the record, unless the job was cancelled or another attempt has claimed it.
    async fn commit(&self, edit: impl Fn(&mut Record) + Sync) -> Result<(), Failure> {
        let edited =
            self.edit_record(|record| record.as_mut().filter(|it| !self.must_stop(it)).map(&edit));
        edited
            .await
            .map_err(budget::storage_failure)?
            .ok_or_else(|| Failure::new(Code::Cancelled, "it was cancelled"))
    }

    /// Stores the job's final result. Fails if another attempt has claimed the job.
    async fn store(&self, outcome: &Outcome) -> anyhow::Result<()> {
        let bytes = serde_json::to_vec(outcome)?;
        let is_small = bytes.len() <= MAX_IN_RECORD.min(self.link.room_in_a_message() / 2);
        // A small result is also in the notice, so that whoever waits need not read the record.
        let (stored, notice) = match is_small {
            true => (Stored::Here(Box::new(outcome.clone())), bytes.into()),
            false => (Stored::Object(self.link.put(&bytes).await?), Bytes::new()),
        };
        let is_ours = self.edit_record(|record| {
            record
                .as_mut()
                .is_some_and(|record| record.conclude(self.id, outcome.report.spend, &stored))
        });
        anyhow::ensure!(is_ours.await?, "the claim on the job {} was lost", self.run);
        self.link.notify_ended(self.run, notice).await;
        Ok(())
    }
}

impl Observer for Attempt {
    fn before_spend<'a>(&'a self, tree: TreeView<'a>, worst_case: u64) -> Decision<'a> {
        let ticket = tree.ticket();
        async move {
            if let Some(budget) = &self.budget {
                self.has_drawn.fetch_or(worst_case > 0, Ordering::SeqCst);
                // The draw below settles earlier calls at less than their worst case. Lower the job's
                // record first, so the shared budget never shows less spend than the record.
                if ticket.spend_limit().committed() > worst_case {
                    self.commit(|record| {
                        record.lower_cost(
                            ticket.progress().spend.cost_micros.saturating_sub(worst_case),
                        )
                    })
                    .await?;
                }
                budget
                    .draw(&self.link.budget_record(budget), &self.budget_key(), ticket, worst_case)
                    .await?;
            }
            self.commit(|record| record.note(ticket.progress())).await
        }
        .boxed()
    }

    fn before_write<'a>(&'a self, target: &'a str) -> Decision<'a> {
        self.commit(move |record| _ = record.writes.insert(target.to_owned())).boxed()
    }
}
