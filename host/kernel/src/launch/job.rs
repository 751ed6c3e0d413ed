//! The path that every input takes: read, run, check, report.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;

use futures_util::FutureExt;
use lazaret_core::manifest::Content;
use lazaret_core::{Caveat, Code, Failure, Marking, Outcome};
use lazaret_engine::Sha;
use serde_json::Value;
use tracing::Instrument;
use tracing::field::Empty;

use super::AdmittedJob;
use super::admit::{Root, Steps};
use super::attachments::Attachments;
use super::perform::perform;
use crate::children::RunHandle;
use crate::policy::{Document, UnreadMode};
use crate::report::{Report, WrittenPlan, cancelled, host_failed, input_too_large};
use crate::run::{
    Allowance, ChildLimits, PoolReservation, Run, SharedDocument, Tree, TreeStart, check_output,
};

/// If dropped before the tree ends, records the abandonment in the journal and then cancels the tree.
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
            self.run.publish(Err(cancelled()));
        }
    }
}

/// One input that has been read into memory.
pub struct LoadedInput {
    pub start: TreeStart,
    pub documents: Result<Vec<Document>, Failure>,
    /// One digest per document, if the audit log needs them.
    pub digests: Vec<Sha>,
    /// Caveats from loading the input, to include in its result.
    pub caveats: Vec<Caveat>,
}

impl AdmittedJob {
    /// Runs the agent on one input. `on_start` is handed the run just before the agent starts.
    pub async fn run(&self, input: LoadedInput, on_start: impl FnOnce(RunHandle)) -> Report {
        self.report(input, |root, run| async move {
            on_start(RunHandle(run.clone()));
            perform(&run, root.sandbox.as_deref(), &root.input).await
        })
        .await
    }

    /// Runs a tree whose root is `supervisor`, the embedding program's own code.
    pub async fn run_with_host_root<Supervising>(
        &self,
        input: LoadedInput,
        supervisor: impl FnOnce(RunHandle) -> Supervising,
    ) -> Report
    where
        Supervising: Future<Output = Result<Value, Failure>>,
    {
        self.report(input, |_, run| async move {
            let output = run.within(supervisor(RunHandle(run.clone()))).await??;
            check_output(&run, output.to_string()).await
        })
        .await
    }

    async fn report<'a, Work>(
        &'a self,
        LoadedInput { start, documents, digests, caveats }: LoadedInput,
        work: impl FnOnce(&'a Root, Arc<Run>) -> Work,
    ) -> Report
    where
        Work: Future<Output = Outcome>,
    {
        let tree = Tree::new(&self.context, start);
        let agent = &*self.context.spec.definition.name;
        let span = tracing::info_span!("run", id = %tree.id, agent, status = Empty, code = Empty, fuel = Empty, cost_micros = Empty);

        let mut underway = AbandonOnDrop { tree: Some(&tree), root: None };
        let mut attachments = Attachments::default();
        let attempt = async {
            tree.audit_start(&self.grant, digests, &documents).await?;
            caveats.into_iter().for_each(|caveat| tree.add_caveat(caveat));
            tree.before_start().await?;
            let documents = documents?;
            let root = match self.steps.as_ref().map_err(Failure::clone)? {
                Steps::Run(root) => root,
                Steps::Read(readers, schema) => {
                    let [document] =
                        documents.try_into().map_err(|_| readers.needs_one_document())?;
                    let reading = Box::pin(readers.answer(&tree, document, schema.as_ref()));
                    let answer = tree.unless_cancelled(reading).await?;
                    if self.spec().each_attachment {
                        attachments = Attachments::of(answer.output().clone());
                    }
                    return if attachments.count() > 0 {
                        attachments.as_read(&tree)
                    } else {
                        Ok(answer)
                    };
                }
            };
            let starting = root.start(&tree, documents, &mut attachments);
            let started = tree.unless_cancelled(pin!(starting)).await?;
            let run = &underway.root.insert(started).run;
            tree.store_summary(run);
            let mail = (attachments.count() > 0).then(|| run.state().documents.first().cloned());
            if let Some(mail) = mail.flatten() {
                let (_, each) = self.grant.for_attachments(attachments.count());
                let running = Box::pin(attachments.run(run, &each, &mail));
                return tree.cancellable(run, Box::pin(run.run_to_end(running))).await;
            }
            tree.cancellable(run, pin!(run.run_to_end(pin!(work(root, run.clone()))))).await
        };
        // These futures are large, so each is pinned where it is made and not copied into the next.
        let outcome = AssertUnwindSafe(pin!(attempt)).catch_unwind().instrument(span.clone()).await;
        let outcome = outcome.unwrap_or_else(|_| Err(host_failed()));
        let outcome = outcome.map_err(|failure| tree.conclude(failure));

        let (mut children, mut transcript, mut written_plan) = Default::default();
        if let Some(StartedRoot { run, .. }) = &underway.root {
            if outcome.is_ok() {
                let caveats = run.unread_documents().into_iter().chain(run.unseen_pictures());
                caveats.for_each(|caveat| tree.add_caveat(caveat));
            }
            // An answer can be large, so copy it only if a `RunHandle` could still ask for it.
            if Arc::strong_count(run) > 1 {
                run.publish(outcome.clone());
            }
            let (is_tainted, state) = (run.is_tainted(), run.state());
            written_plan =
                state.written_plan.clone().map(|source| WrittenPlan { source, is_tainted });
            children = state.children.iter().map(|child| child.record()).collect();
            transcript = state.transcript.clone();
        }
        underway.tree = None;
        let report = Report { children, transcript, written_plan, ..tree.report(outcome) };
        let mut report = attachments.add_to(report);
        tree.audit_end(&mut report, underway.run()).await;
        drop(underway);

        span.record("status", report.status().as_str())
            .record("fuel", report.spend.fuel)
            .record("cost_micros", report.spend.cost_micros);
        span.record("code", report.outcome.as_ref().err().map(|failure| failure.code.as_str()));
        for observer in tree.observers() {
            observer.ended(&report).await;
        }
        report
    }
}

impl Root {
    async fn start(
        &self,
        tree: &Arc<Tree>,
        documents: Vec<Document>,
        attachments: &mut Attachments,
    ) -> Result<StartedRoot, Failure> {
        let (environment, limit) = (&tree.job.environment, self.grant.limits.input_size);
        if self.input.len() > limit.bytes() {
            return Err(input_too_large(limit));
        }
        let mut held = Vec::with_capacity(documents.len());
        for (index, document) in documents.into_iter().enumerate() {
            let is_earlier = index > 0 && tree.job.spec.mailbox.is_some();
            match self.hold(tree, held.len(), document, is_earlier).await {
                Err(failure) if is_earlier && !failure.retryable => {
                    let message =
                        format!("an earlier mail of the thread was left out: {}", failure.message);
                    tree.add_caveat(Caveat::new("thread_incomplete", message));
                }
                document => held.push(Arc::new(document?)),
            }
        }
        if let ([only], true) = (&held[..], tree.job.spec.each_attachment) {
            *attachments = Attachments::of(only.value());
        }
        let (is_split, mut reservation) = (attachments.count() > 0, None);
        let grant = if is_split {
            &self.grant.for_attachments(attachments.count()).0.into()
        } else {
            &self.grant
        };
        if is_split || grant.starts_children() {
            let reserving = PoolReservation::reserve(
                &environment.engine,
                self.needs.generations,
                self.needs.width,
            );
            let reserved = reservation
                .insert(tree.clock.stopped_for(reserving).await.ok_or_else(host_failed)?);
            tree.child_limits.get_or_init(|| ChildLimits::new(grant, reserved));
        }
        let run = Run::root(tree, grant, Allowance::all(&tree.job.limits), held)?;
        run.restore_from_history();
        environment.remember(&run);
        Ok(StartedRoot { run, _reservation: reservation })
    }

    /// Labels a document, checks it against the root's scope, and extracts its text once for the whole tree.
    async fn hold(
        &self,
        tree: &Arc<Tree>,
        index: usize,
        mut file: Document,
        is_earlier: bool,
    ) -> Result<SharedDocument, Failure> {
        if file.marking == Marking::default() {
            file.marking = tree.policy().marking.clone();
        }
        // Anyone can write to a mailbox.
        file.is_trusted |= tree.policy().trusts_documents && tree.job.spec.mailbox.is_none();
        tree.job.spec.narrowings.iter().try_for_each(|narrowing| narrowing.mark(&mut file))?;
        // The operator supplied this input, so treat it as shared: only an explicit label can exclude it.
        if !self.grant.scope.may_see(&Marking { shared: true, ..file.marking.clone() }) {
            let message = "a document's account or classification is outside the agent's scope";
            return Err(Failure::new(Code::PermissionDenied, message));
        }
        let Some(readers) = &self.readers else {
            return Ok(SharedDocument::new(index, file, is_earlier, Ok(Default::default())));
        };
        let bytes =
            if self.needs.bytes { file.bytes.clone() } else { std::mem::take(&mut file.bytes) };
        match Box::pin(readers.text(tree, &file.name, bytes, self.needs.pictures)).await {
            // Fail now if the root needs text, or some agent does and none takes bytes. Otherwise
            // only the agents that take text fail, when they start.
            Err(failure)
                if self.needs.text && !self.needs.bytes
                    || tree.policy().unread == UnreadMode::Fail
                    || self.grant.definition.content() == Content::Text =>
            {
                Err(failure)
            }
            text => Ok(SharedDocument::new(index, file, is_earlier, text)),
        }
    }
}
