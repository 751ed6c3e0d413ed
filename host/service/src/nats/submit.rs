//! The sender's side: queue a job, wait for its result, or cancel it.

use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use async_nats::header::NATS_MESSAGE_ID;
use async_nats::{HeaderMap, Subscriber};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures_util::StreamExt;
use lazaret::{Code, Failure, Report, RunId, Size};
use lazaret_core::text::Escaped;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::job::{Job, StoredDocument};
use super::objects::sha256;
use super::record::{NEW_RECORD_HEADER, Outcome, Stored, expired_failure};
use super::store::Entry;
use super::{NatsClient, REQUEST_TIMEOUT, Record, Submission, with_retries};
use crate::{Spec, Upload};

/// How often the record is polled, in case a notification is lost.
const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// The bytes of a message that are reserved for the job's source and its documents' names and digests.
const ROOM_FOR_NAMES: usize = 128 << 10;

/// Documents that come to more bytes than this go through the object store.
const MOST_IN_A_JOB: usize = 64 << 10;

/// A job whose result this process waits for.
pub struct Awaited {
    run: RunId,
    notices: Subscriber,
    /// Whether the job had no result when `notices` began, so that its record need not be read at once.
    was_waiting: bool,
}

impl NatsClient {
    /// Refuses a job whose input and schema do not fit in a message.
    pub fn check_size(&self, spec: &Spec) -> anyhow::Result<()> {
        let most = self.0.client.max_payload();
        let most = most - ROOM_FOR_NAMES.min(most / 2);
        let size = serde_json::to_vec(spec)?.len();
        ensure!(
            size <= most,
            "the input and the schema come to more than the {} that fit in a job",
            Size(most as u64)
        );
        Ok(())
    }

    /// Queues a job, unless a worker already holds it or it has a result.
    pub async fn submit(&self, submission: Submission, upload: Upload) -> anyhow::Result<Awaited> {
        let (job, payload) = self.job_with_documents(submission, upload).await?;
        let (subject, awaited) =
            (self.queue_of(job.caller.as_deref()).await?, self.awaiting(job.run).await?);
        let new = || {
            let mut record = Record::of(&job);
            if self.has_outlived_its_record(job.run) {
                record.fail(expired_failure());
            }
            record
        };
        let create = |record: &mut Option<Record>| record.get_or_insert_with(new).is_waiting();
        let (is_waiting, (stored, revision)) =
            self.edit_record_from(job.run, Some(Entry::default()), create).await?;
        if !is_waiting {
            return Ok(awaited);
        }
        let mut headers = HeaderMap::new();
        if stored == Some(serde_json::to_vec(&Record::of(&job))?.into()) {
            headers.insert(NEW_RECORD_HEADER, revision.to_string());
        }
        headers.insert(NATS_MESSAGE_ID, job.run.to_string());
        self.publish_to_stream(subject, headers, payload).await?;
        Ok(Awaited { was_waiting: true, ..awaited })
    }

    /// Publishes a message, and waits until its stream has stored it.
    pub(super) async fn publish_to_stream(
        &self,
        subject: String,
        headers: HeaderMap,
        payload: Bytes,
    ) -> anyhow::Result<()> {
        with_retries(REQUEST_TIMEOUT, || async {
            self.0
                .jetstream
                .publish_with_headers(subject.clone(), headers.clone(), payload.clone())
                .await?
                .await?;
            Ok(())
        })
        .await
    }

    /// Returns the job, and its JSON.
    ///
    /// Small documents go in the job itself, since the object store takes several requests for each.
    async fn job_with_documents(
        &self,
        submission: Submission,
        upload: Upload,
    ) -> anyhow::Result<(Job, Bytes)> {
        let size: usize = upload.documents.iter().map(|(_, bytes)| bytes.len()).sum();
        if size <= MOST_IN_A_JOB && !self.may_have_old_workers() {
            let documents = upload.documents.iter().map(|(name, bytes)| StoredDocument {
                name: name.clone(),
                sha256: sha256(bytes),
                base64: Some(BASE64_STANDARD.encode(bytes)),
            });
            let job = Job::new(submission.clone(), upload.source.clone(), documents.collect());
            let payload = Bytes::from(serde_json::to_vec(&job)?);
            if payload.len() <= self.room_in_a_message() {
                return Ok((job, payload));
            }
        }
        let mut documents = Vec::new();
        for (name, bytes) in upload.documents {
            documents.push(StoredDocument { name, sha256: self.put(&bytes).await?, base64: None });
        }
        let job = Job::new(submission, upload.source, documents);
        let payload = Bytes::from(serde_json::to_vec(&job)?);
        Ok((job, payload))
    }

    /// Starts to listen for the end of a job.
    pub async fn awaiting(&self, run: RunId) -> anyhow::Result<Awaited> {
        let notices = self.0.client.subscribe(self.subject(&format!("ended.{run}"))).await?;
        Ok(Awaited { run, notices, was_waiting: false })
    }

    /// Whether a job was submitted and its record has not expired.
    pub async fn has(&self, run: RunId) -> anyhow::Result<bool> {
        Ok(self.record(run).await?.is_some())
    }

    /// Waits for a job's result, through any outage. On `cancellation` it cancels the job first.
    pub async fn result(
        &self,
        Awaited { run, mut notices, mut was_waiting }: Awaited,
        cancellation: &CancellationToken,
    ) -> anyhow::Result<Report> {
        let (started, mut has_cancelled) = (Instant::now(), false);
        loop {
            if std::mem::replace(&mut was_waiting, true) {
                tokio::select! {
                    notice = timeout(POLL_INTERVAL, notices.next()) => {
                        if let Ok(Some(notice)) = notice
                            && let Ok(Outcome { report, .. }) = serde_json::from_slice(&notice.payload)
                            && report.run == run
                        {
                            return Ok(report);
                        }
                    }
                    () = cancellation.cancelled(), if !has_cancelled => {}
                }
            }
            if cancellation.is_cancelled() && !has_cancelled {
                self.cancel(run).await?;
                has_cancelled = true;
            }
            match self.record(run).await {
                Ok(None) => bail!(
                    "the record of the job {run} is gone; it may have outlived `retention` under [nats]"
                ),
                Ok(Some(record)) => match self.outcome(&record).await? {
                    Some(outcome) => return Ok(outcome.report),
                    None if let Some(handed_back) = &record.handed_back => {
                        self.warn_of_a_hand_back(&handed_back.cause)
                    }
                    None if record.is_waiting() && started.elapsed() > POLL_INTERVAL => {
                        self.warn_if_nobody_works().await
                    }
                    None => {}
                },
                Err(error) if self.is_connected() => return Err(error),
                Err(_) => {}
            }
        }
    }

    pub(crate) async fn outcome(&self, record: &Record) -> anyhow::Result<Option<Outcome>> {
        match &record.result {
            None => Ok(None),
            Some(Stored::Here(outcome)) => Ok(Some((**outcome).clone())),
            Some(Stored::Object(name)) => {
                let bytes = self.get(name, Size::mib(1024)).await?.ok();
                Ok(Some(serde_json::from_slice(
                    &bytes.context("the result's object is gone or damaged")?,
                )?))
            }
        }
    }

    /// Cancels a job. A waiting job ends at once, and a running job's worker is told to stop it.
    pub(crate) async fn cancel(&self, run: RunId) -> anyhow::Result<()> {
        self.edit_record(run, |record| {
            let Some(record) = record.as_mut().filter(|record| record.result.is_none()) else {
                return;
            };
            record.is_cancelled = true;
            if record.is_waiting() {
                record.fail(Failure::new(Code::Cancelled, "it was cancelled"));
            }
        })
        .await?;
        self.publish_notice(&format!("cancelled.{run}"), Bytes::new()).await;
        Ok(())
    }

    pub(super) async fn notify_ended(&self, run: RunId, small_result: Bytes) {
        self.publish_notice(&format!("ended.{run}"), small_result).await;
    }

    /// Subscribers also poll, so a notice may safely be lost.
    pub(super) async fn publish_notice(&self, subject: &str, payload: Bytes) {
        _ = timeout(REQUEST_TIMEOUT, self.0.client.publish(self.subject(subject), payload)).await;
    }

    fn warn_of_a_hand_back(&self, cause: &str) {
        if !self.0.has_warned_of_a_hand_back.swap(true, Ordering::Relaxed) {
            tracing::warn!("a job waits for another attempt on a worker, since {}", Escaped(cause));
        }
    }

    async fn warn_if_nobody_works(&self) {
        if !self.0.has_warned_of_no_workers.swap(true, Ordering::Relaxed)
            && self
                .0
                .queue
                .get_info()
                .await
                .is_ok_and(|info| info.num_waiting == 0 && info.num_ack_pending == 0)
        {
            tracing::warn!(
                "no worker is taking jobs, so they wait; start one with `lazaret worker`"
            );
        }
    }
}
