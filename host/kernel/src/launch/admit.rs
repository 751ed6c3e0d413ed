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
    /// A job whose agent is refused still exists, and each of its runs fails with this.
    pub(super) steps: Result<Steps, Failure>,
}

pub(crate) enum Steps {
    /// The `read` agent, whose answer is the document, with the operator's schema for it.
    Read(Readers, Option<Arc<OutputRules>>),
    Run(Root),
}

/// The agent at the top of each input's tree.
pub(crate) struct Root {
    pub(crate) grant: Arc<Grant>,
    pub(crate) sandbox: Option<Arc<Sandbox>>,
    pub(crate) input: String,
    /// A tree in which nothing needs a document's text has none.
    pub(crate) readers: Option<Readers>,
    pub(crate) needs: Needs,
}

/// What the agents of a tree need between them.
#[derive(Default)]
pub struct Needs {
    pub text: bool,
    /// Whether the host itself will look at a document's text.
    pub reading: bool,
    pub handles: bool,
    pub bytes: bool,
    pub model: bool,
    pub tools: bool,
    /// The most slots of the pool that one of them takes.
    pub width: u32,
    /// The most that can be one another's ancestors, the root included.
    pub generations: u32,
}

impl Kernel {
    /// `input` is what [`JobSpec::check`] gave. `connect` is shown the root once that is admitted. It has
    /// to put all that the tree can call in [`callees`](Self::callees).
    ///
    /// With `part_of`, the job shares that one's budget and signals, as a run that a batch resumes does.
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
                    // A document's handle opens to its text, unless all the agents work on bytes.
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

    /// It is `None` for `read`, and for a job that was refused.
    pub fn needs(&self) -> Option<&Needs> {
        if let Ok(Steps::Run(root)) = &self.steps { Some(&root.needs) } else { None }
    }

    /// The limits on each input.
    pub fn limits(&self) -> &Limits {
        if self.needs().is_some() { &self.grant.limits } else { &self.context.limits }
    }
}
