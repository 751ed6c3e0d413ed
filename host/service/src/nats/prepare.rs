//! Gets a job ready on a worker: checks for outages, and fetches its agent and documents.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use lazaret::front::Availability;
use lazaret::{Agent, Code, Failure, Size};

use super::Worker;
use super::job::{Job, StoredDocument};
use super::objects::{self, FetchError};

/// How long a requeued job waits. During an outage it waits until the next probe instead.
pub(super) const BEFORE_NEXT_ATTEMPT: Duration = Duration::from_secs(5);

/// Why a job could not run. `Failed` becomes the job's result. `Outage` leaves it for another attempt.
pub(super) enum AttemptError {
    Failed(Failure),
    Outage(anyhow::Error),
}

impl Worker {
    /// Returns whether the job will probe an outage, or `Err` with the delay if it cannot start yet.
    pub(super) async fn can_start(&self, job: &Job) -> Result<bool, Duration> {
        let runtime = &self.prepared.runtime;
        let is_journal_failing = runtime.journal_fault().is_some();
        if is_journal_failing && (job.spec.record || runtime.requires_audit()) {
            return Err(BEFORE_NEXT_ATTEMPT);
        }
        if !is_journal_failing && runtime.outages().is_empty() {
            return Ok(false);
        }
        // Let the job start, so that the preparation error becomes its result.
        let Ok(prepared) = self.prepare(job).await else { return Ok(false) };
        if is_journal_failing && prepared.may_write() {
            return Err(BEFORE_NEXT_ATTEMPT);
        }
        match prepared.availability() {
            Availability::Up => Ok(false),
            Availability::Probe(_) => Ok(true),
            Availability::Down(outage) => Err(outage.retry_after.max(Duration::from_secs(1))),
        }
    }

    pub(super) async fn prepare(
        &self,
        Job { spec, .. }: &Job,
    ) -> Result<lazaret::Job, AttemptError> {
        if let Some(prepared) = self.prepared.known(spec) {
            return Ok(prepared);
        }
        let code = match &spec.component {
            Some(it) => Some(self.component(&it.sha256).await?),
            None => None,
        };
        let refused = |code, cause: String| {
            AttemptError::Failed(Failure::new(
                code,
                format!("the worker `{}` cannot run it: {cause}", self.name),
            ))
        };
        let (runtime, ours) = (self.prepared.runtime.clone(), spec.clone());
        let vetting = tokio::task::spawn_blocking(move || {
            let task = ours.task(&runtime, code)?;
            runtime.check_task(&task).map(|()| task).map_err(anyhow::Error::from)
        });
        let task = vetting.await.map_err(|error| AttemptError::Outage(error.into()))?;
        let task = task.map_err(|error| refused(Code::InvalidInput, format!("{error:#}")))?;
        self.prepared
            .prepare(spec, task)
            .await
            .map_err(|error| refused(Code::PermissionDenied, error.to_string()))
    }

    /// One of a job's documents, which may be `left` bytes long at most.
    pub(super) async fn document(
        &self,
        StoredDocument { sha256, base64, .. }: &StoredDocument,
        left: Size,
        limit: Size,
    ) -> Result<Vec<u8>, AttemptError> {
        let found = match base64.as_ref().map(|text| BASE64_STANDARD.decode(text)) {
            None => self.link.get(sha256, left).await.map_err(AttemptError::Outage)?,
            Some(Ok(bytes)) if bytes.len() > left.bytes() => Err(FetchError::TooLarge),
            Some(Ok(bytes)) if objects::sha256(&bytes) == *sha256 => Ok(bytes),
            Some(_) => Err(FetchError::Changed),
        };
        found.map_err(|error| unusable("a document", error, limit))
    }

    async fn component(&self, sha256: &str) -> Result<Vec<u8>, AttemptError> {
        let found = self.link.get(sha256, Agent::MAX_SIZE).await.map_err(AttemptError::Outage)?;
        found.map_err(|error| unusable("its component", error, Agent::MAX_SIZE))
    }
}

fn unusable(what: &str, error: FetchError, limit: Size) -> AttemptError {
    let (code, cause) = match error {
        FetchError::Missing => {
            (Code::InvalidInput, "is not in the object store, or has expired".to_owned())
        }
        FetchError::Changed => {
            (Code::InvalidInput, "does not have the digest that it is stored under".to_owned())
        }
        FetchError::TooLarge => {
            (Code::LimitExceeded, format!("is larger than the worker's limit of {limit}"))
        }
    };
    AttemptError::Failed(Failure::new(code, format!("{what} {cause}")))
}
