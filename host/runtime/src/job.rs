//! The path that every input takes: read, run, check, report.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;

use futures_util::FutureExt;
use lazaret_core::manifest::Content;
use lazaret_core::outcome::{Caveat, Code, Outcome};
use lazaret_core::scope::Marking;
use serde_json::Value;
use tracing::Instrument;
use tracing::field::Empty;

use crate::admission::Grant;
use crate::children::RunHandle;
use crate::document::SharedDocument;
use crate::failures::host_failed;
use crate::front::RunTicket;
use crate::input::{Digests, InputBody, too_large};
use crate::journal::rows::BatchLimit;
use crate::outage::Availability;
use crate::owned;
use crate::perform::{perform, run_to_end};
use crate::prepare::Needs;
use crate::reading::Readers;
use crate::sandbox::Sandbox;
use crate::sealed::{OutputRules, check_output};
use crate::tree::{Allowance, ChildLimits, JobBudget, JobContext, PoolReservation, Run, Tree};
use crate::{Document, Failure, Input, Limits, Report, Runtime, Sha, Size, Task};

/// An admitted task, ready for any number of inputs. Cloning it is cheap.
#[derive(Clone)]
pub struct Job(Arc<Prepared>);

struct Prepared {
    job: Arc<JobContext>,
    task: Task,
    grant: Arc<Grant>,
    steps: Result<Steps, Failure>,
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

/// A tree that the journal knows of. Dropping it before its end says so there, and then cancels it.
struct AbandonOnDrop<'a> {
    tree: Option<&'a Tree>,
    root: Option<StartedRoot>,
}

/// A root that has started. Dropping it cancels whatever of its tree is still running.
struct StartedRoot {
    run: Arc<Run>,
    _reservation: Option<Arc<PoolReservation>>,
}

impl AbandonOnDrop<'_> {
    fn run(&self) -> Option<&Run> {
        self.root.as_ref().map(|root| &*root.run)
    }
}

impl Drop for AbandonOnDrop<'_> {
    fn drop(&mut self) {
        self.tree.iter().for_each(|tree| tree.audit_abandonment(self.run()));
    }
}

impl Drop for StartedRoot {
    fn drop(&mut self) {
        if Arc::strong_count(&self.run) > 1 || self.run.grant.delegates() {
            self.run.cancel();
            self.run.publish(Err(Failure::new(Code::Cancelled, "it was cancelled")));
        }
    }
}

impl Job {
    pub(crate) fn new(
        runtime: &Runtime,
        mut task: Task,
        grant: Arc<Grant>,
        steps: Result<Steps, Failure>,
    ) -> Self {
        task.batch = task.batch.or_else(|| BatchLimit::of(&task));
        let (_, limits) = runtime.config().narrowed(&task.narrowings);
        let job = Arc::new(JobContext {
            limits,
            narrowings: task.narrowings.clone(),
            runtime: runtime.clone(),
            agent: task.definition.name.clone(),
            input_sha256: Sha::of_json(&task.input),
            total: task
                .part_of
                .as_ref()
                .map_or_else(|| Arc::new(JobBudget::new(&task)), |it| it.total.clone()),
            signals: task.part_of.as_ref().map(|it| it.signals.clone()).unwrap_or_default(),
            may_write: grant.may_write(),
            batch: task.batch.map(|batch| batch.id),
            before_write: task.before_write.clone(),
            model: task.model.clone(),
        });
        Self(Arc::new(Prepared { job, task, grant, steps }))
    }

    /// Runs the agent on one input, in a fresh sandbox. Dropping the future cancels the run.
    pub async fn run(&self, input: Input) -> Report {
        self.run_with(input, drop).await
    }

    /// Like [`run`](Self::run), and hands `on_start` the run just before its agent starts. With that
    /// the caller can watch it, cancel it or give it children, then or later.
    ///
    /// It is not called for `read`, or for an input that fails before then.
    pub async fn run_with(&self, input: Input, on_start: impl FnOnce(RunHandle)) -> Report {
        self.run_under(input, None, on_start).await
    }

    /// Like [`run`](Self::run), with a front end's say in it.
    #[doc(hidden)]
    pub async fn run_with_ticket(&self, input: Input, ticket: Arc<RunTicket>) -> Report {
        self.run_under(input, Some(ticket), drop).await
    }

    pub(crate) async fn run_under(
        &self,
        input: Input,
        ticket: Option<Arc<RunTicket>>,
        on_start: impl FnOnce(RunHandle),
    ) -> Report {
        self.report(input, ticket, |root, run| async move {
            on_start(RunHandle::new(run.clone()));
            perform(&run, root.sandbox.as_deref(), &root.input).await
        })
        .await
    }

    pub(crate) async fn led_by<Led>(
        &self,
        input: Input,
        lead: impl FnOnce(RunHandle) -> Led,
    ) -> Report
    where
        Led: Future<Output = Result<Value, Failure>>,
    {
        self.report(input, None, |_, run| async move {
            let output = run.within(lead(RunHandle::new(run.clone()))).await??;
            check_output(&run, output.to_string()).await
        })
        .await
    }

    /// Whether its runs wait on a model, and so gain from more of them at once than there are cores.
    pub fn calls_a_model(&self) -> bool {
        matches!(&self.0.steps, Ok(Steps::Run(root)) if root.needs.model)
    }

    /// The most that one input can be.
    #[doc(hidden)]
    pub fn input_size(&self) -> Size {
        match &self.0.steps {
            Ok(Steps::Run(root)) => root.grant.limits.input_size,
            _ => self.limits().input_size,
        }
    }

    /// Whether its tree can change anything.
    #[doc(hidden)]
    pub fn may_write(&self) -> bool {
        self.0.job.may_write
    }

    /// Whether its agent could not be compiled within the limits, which a later try may manage.
    #[doc(hidden)]
    pub fn was_too_costly_to_compile(&self) -> bool {
        self.0.steps.as_ref().is_err_and(|refusal| refusal.code == Code::LimitExceeded)
    }

    /// Whether a front end should start a run of it now.
    #[doc(hidden)]
    pub fn availability(&self) -> Availability {
        self.0.job.runtime.breakers().availability(&self.0.grant.scope)
    }

    /// Reads an input into memory, unless the job is refused anyway. This blocks.
    pub(crate) fn load(&self, mut input: Input) -> Input {
        if self.0.steps.is_ok() {
            input.load(self.input_size());
        }
        input
    }

    pub(crate) fn job(&self) -> &Arc<JobContext> {
        &self.0.job
    }

    pub(crate) fn task(&self) -> &Task {
        &self.0.task
    }

    fn limits(&self) -> &Limits {
        &self.0.job.limits
    }

    async fn report<'a, Work>(
        &'a self,
        input: Input,
        ticket: Option<Arc<RunTicket>>,
        work: impl FnOnce(&'a Root, Arc<Run>) -> Work,
    ) -> Report
    where
        Work: Future<Output = Outcome>,
    {
        let tree = Tree::new(&self.0.job, &self.0.task, &input, ticket);
        let agent = &*self.0.job.agent;
        let span = tracing::info_span!("run", id = %tree.id, agent, status = Empty, code = Empty, fuel = Empty, cost_micros = Empty);

        let mut underway = AbandonOnDrop { tree: None, root: None };
        let attempt = async {
            let (documents, digests, caveats) = self.documents(&tree, input).await;
            underway.tree = Some(&tree);
            tree.audit_start((&self.0.task, &self.0.grant), digests, &documents).await?;
            caveats.into_iter().for_each(|caveat| tree.add_caveat(caveat));
            tree.take_turn().await?;
            let documents = documents?;
            let root = match self.0.steps.as_ref().map_err(Failure::clone)? {
                Steps::Run(root) => root,
                Steps::Read(readers, schema) => {
                    let [document] =
                        documents.try_into().map_err(|_| readers.needs_one_document())?;
                    let reading = Box::pin(readers.answer(&tree, document, schema.as_ref()));
                    return tree.unless_cancelled(reading).await;
                }
            };
            let started = tree.unless_cancelled(pin!(root.start(&tree, documents))).await?;
            let run = &underway.root.insert(started).run;
            tree.overseen(run, pin!(run_to_end(run, pin!(work(root, run.clone()))))).await
        };
        // These futures are large, so each is pinned where it is made and not copied into the next.
        let outcome = AssertUnwindSafe(pin!(attempt)).catch_unwind().instrument(span.clone()).await;
        let outcome = outcome.unwrap_or_else(|_| Err(host_failed()));
        let outcome = outcome.map_err(|failure| tree.conclude(failure));

        let (mut children, mut transcript) = Default::default();
        if let Some(StartedRoot { run, .. }) = &underway.root {
            if let Some(caveat) = outcome.is_ok().then(|| run.unread_documents()).flatten() {
                tree.add_caveat(caveat);
            }
            // An answer can be large, so it is copied only if someone holds a handle to ask for it.
            if Arc::strong_count(run) > 1 {
                run.publish(outcome.clone());
            }
            let state = run.state();
            children = state.children.iter().map(|child| child.record()).collect();
            transcript = state.transcript.clone();
        }
        underway.tree = None;
        let mut report = Report { children, transcript, ..tree.report(outcome) };
        tree.audit_end(&mut report, underway.run()).await;
        drop(underway);

        span.record("status", report.status().as_str())
            .record("fuel", report.spend.fuel)
            .record("cost_micros", report.spend.cost_micros);
        span.record("code", report.outcome.as_ref().err().map(|failure| failure.code.as_str()));
        self.0.task.on_report.iter().for_each(|see| see(&report));
        report
    }

    /// Also gives their digests, where anything needs those, and what there is to say of the input.
    async fn documents(
        &self,
        tree: &Tree,
        mut input: Input,
    ) -> (Result<Vec<Document>, Failure>, Vec<Sha>, Vec<Caveat>) {
        if !matches!(input.body, InputBody::Loaded(_)) {
            let job = self.clone();
            let loading = tree.clock.stopped_for(owned::blocking(move || job.load(input)));
            let Ok(loaded) = loading.await else {
                return (Err(host_failed()), Vec::new(), Vec::new());
            };
            input = loaded;
        }
        let steps = self.0.steps.as_ref().map_err(Failure::clone);
        let documents = steps.and_then(|_| input.take_documents(self.input_size()));
        let calls_out =
            matches!(&self.0.steps, Ok(Steps::Run(root)) if root.needs.model || root.needs.tools);
        let has_result_file = self.0.task.before_start.is_some();
        let needed = documents
            .as_ref()
            .ok()
            .filter(|_| calls_out || has_result_file || tree.journal.is_some());
        let digests = input.digests.or_else(|| needed.map(|documents| Digests::of(documents)));
        digests.iter().for_each(|digests| _ = tree.content_sha256.set(digests.content));
        let digests = digests.filter(|_| documents.is_ok()).unwrap_or_default();
        (documents, digests.documents, input.caveats)
    }
}

impl Root {
    async fn start(
        &self,
        tree: &Arc<Tree>,
        documents: Vec<Document>,
    ) -> Result<StartedRoot, Failure> {
        let (runtime, limit) = (tree.runtime(), self.grant.limits.input_size);
        if self.input.len() > limit.bytes() {
            return Err(too_large(limit));
        }
        let mut held = Vec::with_capacity(documents.len());
        for (index, document) in documents.into_iter().enumerate() {
            held.push(Arc::new(self.hold(tree, index, document).await?));
        }
        let mut reservation = None;
        if self.grant.delegates() {
            let reserving = PoolReservation::reserve(
                runtime.engine(),
                self.needs.generations,
                self.needs.width,
            );
            let reserved = reservation
                .insert(tree.clock.stopped_for(reserving).await.ok_or_else(host_failed)?);
            tree.child_limits.get_or_init(|| ChildLimits::new(&self.grant, reserved));
        }
        let run = Run::root(tree, &self.grant, Allowance::all(&tree.job.limits), held)?;
        run.restore_from_history();
        runtime.remember(&run);
        Ok(StartedRoot { run, _reservation: reservation })
    }

    /// Reads a document, once for the whole tree.
    async fn hold(
        &self,
        tree: &Arc<Tree>,
        index: usize,
        mut file: Document,
    ) -> Result<SharedDocument, Failure> {
        if file.marking == Marking::default() {
            file.marking = tree.runtime().config().marking.clone();
        }
        file.is_trusted |= tree.runtime().config().trusts_documents;
        tree.job.narrowings.iter().try_for_each(|narrowing| narrowing.mark(&mut file))?;
        // The operator hands the root its input, so only a label can put that out of its reach.
        if !self.grant.scope.may_see(&Marking { shared: true, ..file.marking.clone() }) {
            let message = "a document's account or classification is outside the agent's scope";
            return Err(Failure::new(Code::PermissionDenied, message));
        }
        let Some(readers) = &self.readers else {
            return Ok(SharedDocument::new(index, file, Ok(Vec::new())));
        };
        let bytes =
            if self.needs.bytes { file.bytes.clone() } else { std::mem::take(&mut file.bytes) };
        match Box::pin(readers.text(tree, &file.name, bytes)).await {
            // If some agent can do with the file itself, only those that take text fail.
            Err(failure)
                if self.needs.text && !self.needs.bytes
                    || self.grant.definition.content() == Content::Text =>
            {
                Err(failure)
            }
            text => Ok(SharedDocument::new(index, file, text)),
        }
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job")
            .field("agent", &self.0.job.agent)
            .field("limits", self.limits())
            .finish_non_exhaustive()
    }
}
