//! The path that every input takes: read, run, check, report.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;

use futures_util::FutureExt;
use lazaret_core::manifest::Content;
use lazaret_core::outcome::{Code, Outcome};
use lazaret_core::scope::Marking;
use serde_json::Value;
use tracing::Instrument;
use tracing::field::Empty;

use crate::admission::Grant;
use crate::children::RunHandle;
use crate::document::Held;
use crate::failures::host_failed;
use crate::front::Order;
use crate::input::{Body, too_large};
use crate::journal::kept::Batch;
use crate::perform::{perform, to_the_end};
use crate::prepare::Needs;
use crate::reading::Readers;
use crate::sandbox::Sandbox;
use crate::sealed::{OutputRules, check_output};
use crate::tree::{Brood, Ladder, Node, Share, Terms, Total, Tree};
use crate::{Document, Failure, Input, Limits, Report, Runtime, Sha, Size, Task};

/// An admitted task, ready for any number of inputs. Cloning it is cheap.
#[derive(Clone)]
pub struct Job(Arc<Prepared>);

struct Prepared {
    terms: Arc<Terms>,
    task: Task,
    input_sha256: Sha,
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
struct Underway<'a> {
    tree: Option<&'a Tree>,
    root: Option<Started>,
}

/// A root that has started. Dropping it cancels whatever of its tree is still running.
struct Started {
    node: Arc<Node>,
    _ladder: Option<Arc<Ladder>>,
}

impl Underway<'_> {
    fn node(&self) -> Option<&Node> {
        self.root.as_ref().map(|root| &*root.node)
    }
}

impl Drop for Underway<'_> {
    fn drop(&mut self) {
        self.tree.iter().for_each(|tree| tree.abandon_trail(self.node()));
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        if Arc::strong_count(&self.node) > 1 || self.node.grant.delegates() {
            self.node.cancel();
            self.node.publish(Err(Failure::new(Code::Cancelled, "it was cancelled")));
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
        task.batch = task.batch.or_else(|| Batch::of(&task));
        let (_, limits) = runtime.config().narrowed(&task.narrowings);
        let terms = Arc::new(Terms {
            limits,
            narrowings: task.narrowings.clone(),
            runtime: runtime.clone(),
            agent: task.definition.name.clone(),
            total: Total::new(&task),
            batch: task.batch.map(|batch| batch.id),
            before_write: task.before_write.clone(),
            model: task.model.clone(),
        });
        Self(Arc::new(Prepared {
            terms,
            input_sha256: Sha::of_json(&task.input),
            task,
            grant,
            steps,
        }))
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
    pub async fn run_ordered(&self, input: Input, order: Arc<Order>) -> Report {
        self.run_under(input, Some(order), drop).await
    }

    pub(crate) async fn run_under(
        &self,
        input: Input,
        order: Option<Arc<Order>>,
        on_start: impl FnOnce(RunHandle),
    ) -> Report {
        self.report(input, order, |root, node| async move {
            on_start(RunHandle::new(node.clone()));
            perform(&node, root.sandbox.as_deref(), &root.input).await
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
        self.report(input, None, |_, node| async move {
            let output = node.within(lead(RunHandle::new(node.clone()))).await??;
            check_output(&node, output.to_string()).await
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

    /// Reads an input into memory, unless the job is refused anyway. This blocks.
    pub(crate) fn load(&self, Input { source, body }: Input) -> Input {
        let body =
            if self.0.steps.is_ok() { Body::Loaded(body.load(self.input_size())) } else { body };
        Input { source, body }
    }

    fn limits(&self) -> &Limits {
        &self.0.terms.limits
    }

    async fn report<'a, Work>(
        &'a self,
        input: Input,
        order: Option<Arc<Order>>,
        work: impl FnOnce(&'a Root, Arc<Node>) -> Work,
    ) -> Report
    where
        Work: Future<Output = Outcome>,
    {
        let Input { source, body } = input;
        let tree = Tree::new(&self.0.terms, &self.0.task, source, order);
        let agent = &*self.0.terms.agent;
        let span = tracing::info_span!("run", id = %tree.id, agent, status = Empty, code = Empty, fuel = Empty, cost_micros = Empty);

        let mut underway = Underway { tree: None, root: None };
        let attempt = async {
            let documents = self.documents(&tree, body).await;
            underway.tree = Some(&tree);
            let opening =
                tree.open_trail((&self.0.task, &self.0.grant), self.0.input_sha256, &documents);
            opening.await?;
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
            let node = &underway.root.insert(started).node;
            tree.overseen(node, pin!(to_the_end(node, pin!(work(root, node.clone()))))).await
        };
        // These futures are large, so each is pinned where it is made and not copied into the next.
        let outcome = AssertUnwindSafe(pin!(attempt)).catch_unwind().instrument(span.clone()).await;
        let outcome = outcome.unwrap_or_else(|_| Err(host_failed()));

        let (mut children, mut transcript) = Default::default();
        if let Some(Started { node, .. }) = &underway.root {
            // An answer can be large, so it is copied only if someone holds a handle to ask for it.
            if Arc::strong_count(node) > 1 {
                node.publish(outcome.clone());
            }
            let state = node.state();
            children = state.children.iter().map(|child| child.record()).collect();
            transcript = state.transcript.clone();
        }
        underway.tree = None;
        let mut report = Report { children, transcript, ..tree.report(outcome) };
        tree.close_trail(&mut report, underway.node()).await;
        drop(underway);

        span.record("status", report.status().as_str())
            .record("fuel", report.spend.fuel)
            .record("cost_micros", report.spend.cost_micros);
        span.record("code", report.outcome.as_ref().err().map(|failure| failure.code.as_str()));
        self.0.task.on_report.iter().for_each(|see| see(&report));
        report
    }

    async fn documents(&self, tree: &Tree, body: Body) -> Result<Vec<Document>, Failure> {
        self.0.steps.as_ref().map_err(Failure::clone)?;
        let limit = self.input_size();
        let documents = match body {
            Body::Loaded(documents) => documents,
            unread => tree
                .clock
                .stopped_for(tokio::task::spawn_blocking(move || unread.load(limit)))
                .await
                .map_err(|_| host_failed())?,
        }?;
        if documents.iter().map(|document| document.bytes.len()).sum::<usize>() > limit.bytes() {
            return Err(too_large(limit));
        }
        Ok(documents)
    }
}

impl Root {
    async fn start(&self, tree: &Arc<Tree>, documents: Vec<Document>) -> Result<Started, Failure> {
        let (runtime, limit) = (tree.runtime(), self.grant.limits.input_size);
        if self.input.len() > limit.bytes() {
            return Err(too_large(limit));
        }
        let mut held = Vec::with_capacity(documents.len());
        for (index, document) in documents.into_iter().enumerate() {
            held.push(Arc::new(self.hold(tree, index, document).await?));
        }
        let mut ladder = None;
        if self.grant.delegates() {
            let reserving =
                Ladder::reserve(runtime.engine(), self.needs.generations, self.needs.width);
            let reserved =
                ladder.insert(tree.clock.stopped_for(reserving).await.ok_or_else(host_failed)?);
            tree.brood.get_or_init(|| Brood::new(&self.grant, reserved));
        }
        let node = Node::root(tree, &self.grant, Share::all(&tree.terms.limits), held)?;
        node.take_up_past();
        runtime.remember(&node);
        Ok(Started { node, _ladder: ladder })
    }

    /// Reads a document, once for the whole tree.
    async fn hold(
        &self,
        tree: &Arc<Tree>,
        index: usize,
        mut file: Document,
    ) -> Result<Held, Failure> {
        if file.marking == Marking::default() {
            file.marking = tree.runtime().config().marking.clone();
        }
        file.is_trusted |= tree.runtime().config().trusts_documents;
        tree.terms.narrowings.iter().try_for_each(|narrowing| narrowing.mark(&mut file))?;
        // The operator hands the root its input, so only a label can put that out of its reach.
        if !self.grant.scope.may_see(&Marking { shared: true, ..file.marking.clone() }) {
            let message = "a document's account or classification is outside the agent's scope";
            return Err(Failure::new(Code::PermissionDenied, message));
        }
        let Some(readers) = &self.readers else {
            return Ok(Held::new(index, file, Ok(Vec::new())));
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
            text => Ok(Held::new(index, file, text)),
        }
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job")
            .field("agent", &self.0.terms.agent)
            .field("limits", self.limits())
            .finish_non_exhaustive()
    }
}
