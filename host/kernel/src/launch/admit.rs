//! Admits a job: every check that can be made before its first input is read.

use std::sync::Arc;

use lazaret_core::{Error, Failure, Limits};
use lazaret_engine::Sha;

use super::Kernel;
use super::reading::Readers;
use crate::policy::{Grant, JobSpec, OutputRules, by_operator};
use crate::run::{BatchSignals, JobBudget, JobContext, Observer};
use crate::sandbox::Sandbox;

/// A job that has been admitted, and is ready for any number of inputs.
pub struct AdmittedJob {
    pub(super) context: Arc<JobContext>,
    pub(super) grant: Arc<Grant>,
    /// If the agent was refused, the job still exists and each of its runs fails with this error.
    pub(super) steps: Result<Steps, Failure>,
}

pub(crate) enum Steps {
    /// The `read` agent, which outputs the parsed document, and the operator's output schema if there is one.
    Read(Readers, Option<Arc<OutputRules>>),
    Run(Root),
}

/// The agent at the top of each input's tree.
pub(crate) struct Root {
    pub(crate) grant: Arc<Grant>,
    pub(crate) sandbox: Option<Arc<Sandbox>>,
    pub(crate) input: String,
    /// `None` if no agent in the tree needs a document's text.
    pub(crate) readers: Option<Readers>,
    pub(crate) needs: Needs,
}

/// The combined needs of all the agents that a tree can run.
#[derive(Default)]
pub struct Needs {
    pub text: bool,
    /// Whether the host itself will look at a document's text.
    pub reading: bool,
    pub handles: bool,
    pub bytes: bool,
    pub model: bool,
    /// Whether an agent that reads documents has a model that takes pictures.
    pub pictures: bool,
    pub tools: bool,
    /// The most instance pool slots that any one agent takes.
    pub width: u32,
    /// The greatest possible depth of the tree, counting the root.
    pub generations: u32,
}

impl Kernel {
    /// Admits a job. `input` comes from [`JobSpec::check`]. `connect` is called with the admitted
    /// root, and must add everything that the tree can call to [`callees`](Self::callees).
    ///
    /// With `part_of`, the new job shares that job's budget and signals, as when a batch resumes a run.
    pub async fn admit_job<Connecting: Future<Output = Result<Needs, Error>>>(
        self: &Arc<Self>,
        (mut spec, input): (JobSpec, String),
        observer: Option<Arc<dyn Observer>>,
        part_of: Option<&AdmittedJob>,
        connect: impl FnOnce(Arc<Grant>, Option<Arc<Sandbox>>) -> Connecting,
    ) -> Result<AdmittedJob, Error> {
        let policy = &self.environment.policy;
        let (_, limits) = policy.narrowed(&spec.narrowings);
        let (grant, steps) = if spec.definition.is_reader() {
            let with_schema = spec.output_schema.as_ref().map(|_| spec.root_grant(policy));
            let rules = with_schema.transpose()?.map(|grant| grant.output);
            let readers = Readers::new(self, &limits).await?;
            (readers.grant(), Ok(Steps::Read(readers, rules)))
        } else {
            let grant = Arc::new(spec.root_grant(policy)?);
            let steps = match self.admit(&grant, by_operator).await? {
                Err(refusal) => Err(refusal),
                Ok(sandbox) => {
                    let needs = connect(grant.clone(), sandbox.clone()).await?;
                    // Unsealing a document's handle needs its text, so handles need readers unless
                    // an agent takes bytes.
                    let readers = match needs.text || needs.reading || needs.handles && !needs.bytes
                    {
                        true => Some(Readers::new(self, &limits).await?),
                        false => None,
                    };
                    Ok(Steps::Run(Root { grant: grant.clone(), sandbox, input, readers, needs }))
                }
            };
            (grant, steps)
        };
        spec.batch = spec.batch.or_else(|| spec.new_batch());
        let shared = part_of.map(|job| &job.context);
        let context = Arc::new(JobContext {
            environment: self.environment.clone(),
            launcher: self.clone(),
            observer,
            input_sha256: Sha::of_json(&spec.input),
            budget: shared.map_or_else(|| Arc::new(JobBudget::new(&spec)), |it| it.budget.clone()),
            signals: shared.map(|it| it.signals.clone()).unwrap_or_default(),
            may_write: grant.may_write(),
            limits,
            spec,
        });
        Ok(AdmittedJob { context, grant, steps })
    }
}

impl AdmittedJob {
    pub fn spec(&self) -> &JobSpec {
        &self.context.spec
    }

    pub fn grant(&self) -> &Grant {
        &self.grant
    }

    pub fn signals(&self) -> &Arc<BatchSignals> {
        &self.context.signals
    }

    /// Why each of its runs fails, if its agent was refused.
    pub fn refusal(&self) -> Option<&Failure> {
        self.steps.as_ref().err()
    }

    /// Returns `None` for the `read` agent, and for a job that was refused.
    pub fn needs(&self) -> Option<&Needs> {
        if let Ok(Steps::Run(root)) = &self.steps { Some(&root.needs) } else { None }
    }

    /// The limits on each input.
    pub fn limits(&self) -> &Limits {
        if self.needs().is_some() { &self.grant.limits } else { &self.context.limits }
    }
}
