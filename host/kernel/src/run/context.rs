//! State shared across trees: the runtime's environment, and each job's context.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use futures_util::future::BoxFuture;
use lazaret_core::{Error, Failure, Limits, Outcome, lock};
use lazaret_engine::{Engine, Recent, Sha, blocking};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::{ClosedSchema, JobBudget, Observer, Run};
use crate::by_name::ByName;
use crate::policy::{Definition, JobSpec, OutputRules, Policy};
use crate::report::{RecoverableError, RunId, host_failed};
use crate::store::SharedQuotas;

const KEPT_SCHEMAS: usize = 64;
const LONGEST_KEPT_SCHEMA: usize = 1 << 10;
const LARGEST_KEPT_PATTERNS: usize = 256 << 10;

/// What all the runs of one runtime share.
pub struct Environment {
    pub policy: Policy,
    pub engine: Engine,
    /// If this is not set, quotas are counted in the journal.
    pub shared_quotas: OnceLock<Arc<dyn SharedQuotas>>,
    output_rules: ByName<OutputRules>,
    /// Small schemas that runs have given `reveal`, by their text. Each run of a plan gives the same ones.
    closed_schemas: Mutex<Recent<String, Arc<ClosedSchema>>>,
    /// The live runs that may start children, by id.
    parents: Mutex<HashMap<RunId, Weak<Run>>>,
}

/// The settings and state that all inputs of a job share.
pub(crate) struct JobContext {
    pub(crate) environment: Arc<Environment>,
    pub(crate) launcher: Arc<dyn Launcher>,
    pub(crate) observer: Option<Arc<dyn Observer>>,
    pub(crate) spec: JobSpec,
    /// The digest of the job's JSON input.
    pub(crate) input_sha256: Sha,
    pub(crate) budget: Arc<JobBudget>,
    pub(crate) signals: Arc<BatchSignals>,
    /// Whether the root's grant allows writes or actions on the host.
    pub(crate) may_write: bool,
    /// The operator's limits, after the caller's restrictions.
    pub(crate) limits: Limits,
}

/// Runs a child's code. It is a trait because that code can start children in turn.
pub(crate) trait Launcher: Send + Sync {
    /// `input` is awaited only once the child's agent has been admitted.
    fn launch<'a>(
        &'a self,
        run: &'a Arc<Run>,
        input: BoxFuture<'a, Result<String, Failure>>,
    ) -> BoxFuture<'a, Outcome>;
}

/// Signals from a job's runs to the batch that schedules them.
#[derive(Debug, Default)]
pub struct BatchSignals {
    /// Why the batch must stop: an outage or a storage failure that would fail every further input too.
    pub cause: OnceLock<String>,
    pub stopped: CancellationToken,
    pub input_wanted: Notify,
}

impl Environment {
    pub(crate) fn new(policy: Policy, engine: Engine) -> Self {
        Self {
            policy,
            engine,
            shared_quotas: OnceLock::new(),
            output_rules: ByName::default(),
            closed_schemas: Mutex::new(Recent::new(KEPT_SCHEMAS)),
            parents: Mutex::default(),
        }
    }

    /// The output rules of a configured or built-in agent. They are computed once, and cached by name.
    pub fn output_rules(&self, definition: &Definition) -> Result<Arc<OutputRules>, Error> {
        let (known, name) = (&self.output_rules, &definition.name);
        let new =
            || Ok(known.insert(name, OutputRules::new(definition, None, self.policy.closed)?));
        known.get(name).map_or_else(new, Ok)
    }

    /// Compiles a schema for `reveal`, off the guest's fiber, whose stack is too small for that.
    pub(crate) async fn closed_schema(
        &self,
        text: &String,
    ) -> Result<Arc<ClosedSchema>, RecoverableError> {
        if let Some(known) = lock(&self.closed_schemas).get(text) {
            return Ok(known);
        }
        let (copy, limits) = (text.clone(), self.policy.closed);
        let compiled = blocking(move || ClosedSchema::new(&copy, limits)).await;
        let compiled = Arc::new(compiled.map_err(|_| host_failed())??);
        if text.len() <= LONGEST_KEPT_SCHEMA
            && compiled.schema.bytes_of_patterns() <= LARGEST_KEPT_PATTERNS
        {
            lock(&self.closed_schemas).insert(text.clone(), compiled.clone());
        }
        Ok(compiled)
    }

    pub(crate) fn parent(&self, run: RunId) -> Option<Arc<Run>> {
        lock(&self.parents).get(&run).and_then(Weak::upgrade)
    }

    pub(crate) fn remember(&self, run: &Arc<Run>) {
        if run.grant.delegates() {
            lock(&self.parents).insert(run.id, Arc::downgrade(run));
        }
    }

    pub(crate) fn forget(&self, run: RunId) {
        lock(&self.parents).remove(&run);
    }
}

impl BatchSignals {
    pub(crate) fn stop(&self, cause: &str) {
        self.cause.get_or_init(|| cause.to_owned());
        self.stopped.cancel();
    }

    pub(crate) fn ask_for_an_input(&self) {
        self.input_wanted.notify_one();
    }
}
