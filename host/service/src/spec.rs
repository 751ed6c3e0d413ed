//! A description of a task that can be compared, stored and sent to workers.

use std::sync::Mutex;

use anyhow::Context;
use lazaret::front::Narrowing;
use lazaret::{Agent, Input, Job, Recent, Runtime, Schema, Task, lock};
use lazaret_core::schema::OrderedJson;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::digest;

/// The size of the job cache. Callers choose their specs, so there can be any number of distinct ones.
const MAX_PREPARED: usize = 256;

/// Jobs with their own component get a smaller cache, since each keeps its compiled code in memory.
const MAX_WITH_COMPONENTS: usize = 4;

/// A serializable [`Task`]. Queued jobs store it, so new fields need defaults and none can be renamed.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    /// A built-in or an agent of the config, unless there is a component.
    pub agent: String,
    /// A third party's agent that no config names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub component: Option<Component>,
    /// The agent's JSON input.
    #[serde(default = "no_input")]
    pub input: Value,
    /// The caller's own schema for the output.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_schema: Option<OrderedJson>,
    /// The model for every slot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// Restrictions that are applied in order, starting from the config of the process that runs the task.
    #[serde(default)]
    pub narrowings: Vec<Narrowing>,
    /// Whether the journal keeps its content.
    #[serde(default)]
    pub record: bool,
    /// The mailbox that its documents come from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mailbox: Option<String>,
    /// Whether the agent is run on each attachment of a mail.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub each_attachment: bool,
}

/// An agent's WebAssembly component, identified by its digest in the object store.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Component {
    /// The component's SHA-256, in hexadecimal.
    pub sha256: String,
    /// The text of its `.minisig`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signature: Option<String>,
}

/// One input's documents.
#[derive(Debug, Default)]
pub struct Upload {
    /// The `source` of its result.
    pub source: String,
    /// Each document's name and content.
    pub documents: Vec<(String, Vec<u8>)>,
}

/// A cache of prepared jobs for the most recently run specs.
pub(crate) struct JobCache {
    pub(crate) runtime: Runtime,
    /// Stored with each recorded run, so that `lazaret approve` and `lazaret resume` can continue it.
    pub(crate) note: Value,
    named: Jobs,
    with_components: Jobs,
}

type Jobs = Mutex<Recent<[u8; 32], Job>>;

pub(crate) fn no_input() -> Value {
    Value::Object(Default::default())
}

impl Spec {
    pub(crate) fn named(agent: &str, model: Option<String>, narrowings: Vec<Narrowing>) -> Self {
        let (agent, input) = (agent.to_owned(), no_input());
        Self {
            agent,
            component: None,
            input,
            output_schema: None,
            model,
            narrowings,
            record: false,
            mailbox: None,
            each_attachment: false,
        }
    }

    /// Builds the task. `code` is the bytes of the spec's component, if it has one.
    pub(crate) fn task(&self, runtime: &Runtime, code: Option<Vec<u8>>) -> anyhow::Result<Task> {
        let mut task = match &self.component {
            None => runtime.task(&self.agent)?,
            Some(Component { signature, .. }) => {
                let agent =
                    Agent::from_bytes(&self.agent, code.context("its component is missing")?)?;
                Task::new(signature.as_deref().into_iter().fold(agent, Agent::signed))
            }
        };
        if let Some(schema) = &self.output_schema {
            task = task.output_schema(
                Schema::from_ordered(schema.clone()).context("the schema is refused")?,
            );
        }
        task = self.model.as_deref().into_iter().fold(task, Task::model);
        task = self.mailbox.as_deref().into_iter().fold(task, Task::of_mailbox);
        task = if self.each_attachment { task.each_attachment() } else { task };
        Ok(self.narrowings.iter().cloned().fold(task.input(self.input.clone()), Task::within))
    }

    fn digest(&self) -> [u8; 32] {
        digest([serde_json::to_vec(self).unwrap_or_default().as_slice()])
    }
}

impl From<Upload> for Input {
    fn from(Upload { source, documents }: Upload) -> Self {
        Self::documents(&source, documents)
    }
}

impl JobCache {
    pub(crate) fn new(runtime: Runtime, note: Value) -> Self {
        let [named, with_components] =
            [MAX_PREPARED, MAX_WITH_COMPONENTS].map(|most| Mutex::new(Recent::new(most)));
        Self { runtime, note, named, with_components }
    }

    fn jobs_like(&self, spec: &Spec) -> &Jobs {
        if spec.component.is_some() { &self.with_components } else { &self.named }
    }

    pub(crate) fn known(&self, spec: &Spec) -> Option<Job> {
        let digest = spec.digest();
        lock(self.jobs_like(spec)).get(&digest)
    }

    pub(crate) async fn prepare(&self, spec: &Spec, task: Task) -> Result<Job, lazaret::Error> {
        let task = if spec.record { task.record().noting(self.note.clone()) } else { task };
        let job = self.runtime.prepare(task).await?;
        // Jobs with an input are not cached, since the input is the caller's content and may be large.
        if spec.input == no_input() && !job.was_too_costly_to_compile() {
            lock(self.jobs_like(spec)).insert(spec.digest(), job.clone());
        }
        Ok(job)
    }
}
