//! The format of a job in the queue.

use anyhow::{Context, ensure};
use lazaret::{RunId, Sha, Size};
use lazaret_core::text::excerpt;
use serde::{Deserialize, Serialize};

use crate::{Budget, Spec};

/// Format 2 adds documents that are in the job itself. A job with none is written as format 1.
const FORMAT: u64 = 2;

/// A job to submit, without its documents.
#[derive(Debug, Clone)]
pub struct Submission {
    /// The job's id. Submitting the same id again does not run the job twice.
    pub run: RunId,
    /// What to run.
    pub spec: Spec,
    /// The token that asked for it.
    pub caller: Option<String>,
    /// The budget that it shares with other jobs.
    pub budget: Option<Budget>,
    /// Whether the worker stores the run's tree with the result.
    pub keeps_tree: bool,
}

/// The stored format. An unknown key could be a restriction, so a job that has one is not run.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Job {
    format: u64,
    pub(super) run: RunId,
    pub(super) source: String,
    pub(super) documents: Vec<StoredDocument>,
    pub(super) spec: Spec,
    #[serde(default)]
    pub(super) caller: Option<String>,
    #[serde(default)]
    pub(super) budget: Option<Budget>,
    #[serde(default)]
    pub(super) keeps_tree: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct StoredDocument {
    pub(super) name: String,
    pub(super) sha256: String,
    /// The document in Base64, if it is not in the object store.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) base64: Option<String>,
}

/// The part of a malformed job that is needed to give its sender a result.
#[derive(Deserialize)]
pub(super) struct JobId {
    pub(super) run: RunId,
}

impl Job {
    /// Keeps the source small enough to fit in the job's record together with the result.
    const MAX_SOURCE: Size = Size::kib(16);
    const MAX_DOCUMENTS: usize = 256;

    pub(super) fn new(
        submission: Submission,
        source: String,
        documents: Vec<StoredDocument>,
    ) -> Self {
        let Submission { run, spec, caller, budget, keeps_tree } = submission;
        let format = if documents.iter().any(|it| it.base64.is_some()) { FORMAT } else { 1 };
        Self { format, run, source, documents, spec, caller, budget, keeps_tree }
    }

    pub(super) fn parse(bytes: &[u8]) -> anyhow::Result<Self> {
        let value: serde_json::Value = serde_json::from_slice(bytes).context("it is not JSON")?;
        let format = value["format"].as_u64().context("it has no `format`")?;
        ensure!(
            (1..=FORMAT).contains(&format),
            "it has format {format}, and this worker reads up to {FORMAT}"
        );
        let job = serde_json::from_slice::<Self>(bytes)
            .map_err(|error| anyhow::anyhow!(excerpt(&error.to_string())))?;
        let component = job.spec.component.iter().map(|it| &it.sha256);
        let mut digests = job.documents.iter().map(|it| &it.sha256).chain(component);
        ensure!(
            digests.all(|it| Sha::is_canonical(it)),
            "a `sha256` is not 64 hexadecimal digits in lower case"
        );
        ensure!(
            job.documents.len() <= Self::MAX_DOCUMENTS,
            "it has more than {} documents",
            Self::MAX_DOCUMENTS
        );
        ensure!(
            job.source.len() <= Self::MAX_SOURCE.bytes(),
            "its `source` is longer than {}",
            Self::MAX_SOURCE
        );
        let names = [&job.spec.agent].into_iter().chain(&job.caller);
        ensure!(names.into_iter().all(|name| name.len() <= 255), "a name is longer than 255 bytes");
        let is_key = |name: &str| {
            (1..=255).contains(&name.len())
                && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '-')
        };
        ensure!(
            job.budget.iter().all(|it| is_key(&it.record_name)),
            "its `purse` is not letters, digits and `-`"
        );
        Ok(job)
    }
}
