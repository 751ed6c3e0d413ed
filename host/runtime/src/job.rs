//! The path that every input takes: read, run, check, report.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use lazaret_core::outcome::Outcome;
use tracing::Instrument;
use tracing::field::Empty;

use crate::funds::Total;
use crate::gate::Tray;
use crate::input::{Body, Document, too_large};
use crate::reading::Readers;
use crate::sandbox::{Handed, Sandbox, host_failed};
use crate::task::ReportHook;
use crate::tree::{Share, Tree};
use crate::{Failure, Input, Limits, Report, Schema, Size, Task};

/// An admitted task, ready for any number of inputs. Cloning it is cheap.
#[derive(Clone)]
pub struct Job(Arc<Prepared>);

struct Prepared {
    agent: String,
    limits: Limits,
    total: Arc<Total>,
    on_report: Option<ReportHook>,
    steps: Result<Steps, Failure>,
}

pub(crate) enum Steps {
    /// The `read` agent, whose answer is the document, with the operator's schema for it.
    Read(Readers, Option<Schema>),
    /// Any other. One that takes bytes needs no readers.
    Run { readers: Option<Readers>, agent: Sandbox, input: String },
}

impl Job {
    pub(crate) fn new(task: &Task, limits: Limits, steps: Result<Steps, Failure>) -> Self {
        let (agent, on_report) = (task.agent.name().to_owned(), task.on_report.clone());
        Self(Arc::new(Prepared { agent, limits, total: Total::new(task), on_report, steps }))
    }

    /// Runs the agent on one input, in a fresh sandbox. Dropping the future cancels the run.
    pub async fn run(&self, input: Input) -> Report {
        let Input { source, body } = input;
        let tree = Tree::new(&self.0.limits, self.0.total.clone());
        let agent = &self.0.agent;
        let span = tracing::info_span!("run", id = %tree.id, agent, status = Empty, code = Empty, fuel = Empty, cost_micros = Empty);

        let attempt = AssertUnwindSafe(self.outcome(&tree, body)).catch_unwind();
        let outcome = attempt.instrument(span.clone()).await.unwrap_or_else(|_| Err(host_failed()));
        let (spend, caveats) = tree.close();
        let report = Report { source, run: tree.id, agent: agent.clone(), outcome, caveats, spend };

        span.record("status", report.status().as_str())
            .record("fuel", spend.fuel)
            .record("cost_micros", spend.cost_micros);
        span.record("code", report.outcome.as_ref().err().map(|failure| failure.code.as_str()));
        self.0.on_report.iter().for_each(|see| see(&report));
        report
    }

    /// Whether its runs wait on a model, and so gain from more of them at once than there are cores.
    pub fn calls_a_model(&self) -> bool {
        matches!(&self.0.steps, Ok(Steps::Run { agent, .. }) if !agent.admitted.models.is_empty())
    }

    pub(crate) fn input_size(&self) -> Size {
        match &self.0.steps {
            Ok(Steps::Run { agent, .. }) => agent.limits.input_size,
            _ => self.0.limits.input_size,
        }
    }

    /// Reads an input into memory, unless the job is refused anyway. This blocks.
    pub(crate) fn load(&self, body: Body) -> Body {
        if self.0.steps.is_ok() { Body::Loaded(body.load(self.input_size())) } else { body }
    }

    async fn outcome(&self, tree: &Arc<Tree>, body: Body) -> Outcome {
        let (steps, limit) = (self.0.steps.as_ref().map_err(Failure::clone)?, self.input_size());
        let mut documents = match body {
            Body::Loaded(documents) => documents,
            unread => tree
                .off_the_clock(tokio::task::spawn_blocking(move || unread.load(limit)))
                .await
                .map_err(|_| host_failed())?,
        }?;
        if documents.iter().map(|document| document.bytes.len()).sum::<usize>() > limit.bytes() {
            return Err(too_large(limit));
        }

        let all = Share::all(&self.0.limits);
        match steps {
            Steps::Read(readers, schema) => {
                let [document] = documents.try_into().map_err(|_| readers.needs_one_document())?;
                readers.answer(tree, document, schema.as_ref()).await
            }
            Steps::Run { input, .. } if input.len() > limit.bytes() => Err(too_large(limit)),
            Steps::Run { readers, agent, input } => {
                if let Some(readers) = readers {
                    for document in &mut documents {
                        readers.replace_with_text(tree, document).await?;
                    }
                }
                let handed: Vec<Handed<'_>> = documents.iter().map(Document::handed).collect();
                agent.run(tree, all, input, &handed, &mut Tray::default()).await
            }
        }
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job")
            .field("agent", &self.0.agent)
            .field("limits", &self.0.limits)
            .finish_non_exhaustive()
    }
}
