//! The path that every input takes: read, run, check, report.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use lazaret_core::outcome::Outcome;
use tokio::time::Instant;
use tracing::Instrument;
use tracing::field::Empty;

use crate::funds::{Total, Tree};
use crate::input::{Body, Document, too_large};
use crate::sandbox::{Handed, Sandbox, host_failed};
use crate::{Failure, Input, Limits, Report, reading};

/// An admitted task, ready for any number of inputs. Cloning it is cheap.
#[derive(Clone)]
pub struct Job(Arc<Prepared>);

struct Prepared {
    agent: String,
    limits: Limits,
    total: Arc<Total>,
    steps: Result<Steps, Failure>,
}

pub(crate) struct Steps {
    /// For an agent that takes text.
    pub(crate) reader: Option<Sandbox>,
    pub(crate) agent: Sandbox,
    pub(crate) input: String,
}

impl Job {
    pub(crate) fn new(
        agent: &str,
        limits: Limits,
        total: Arc<Total>,
        steps: Result<Steps, Failure>,
    ) -> Self {
        Self(Arc::new(Prepared { agent: agent.to_owned(), limits, total, steps }))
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
        report
    }

    /// Whether its runs wait on a model, and so gain from more of them at once than there are cores.
    pub fn calls_a_model(&self) -> bool {
        self.0.steps.as_ref().is_ok_and(|steps| !steps.agent.admitted.models.is_empty())
    }

    /// Reads an input into memory, unless the job is refused anyway. This blocks.
    pub(crate) fn load(&self, body: Body) -> Body {
        match &self.0.steps {
            Ok(steps) => Body::Loaded(body.load(steps.agent.limits.input_size)),
            Err(_) => body,
        }
    }

    async fn outcome(&self, tree: &Arc<Tree>, body: Body) -> Outcome {
        let Steps { reader, agent, input } = self.0.steps.as_ref().map_err(Failure::clone)?;
        let limit = agent.limits.input_size;
        let mut documents = match body {
            Body::Loaded(documents) => documents,
            unread => tokio::task::spawn_blocking(move || unread.load(limit))
                .await
                .map_err(|_| host_failed())?,
        }?;
        if documents.iter().map(|document| document.bytes.len()).sum::<usize>().max(input.len())
            > limit.bytes()
        {
            return Err(too_large(limit));
        }

        let started = Instant::now();
        if let Some(reader) = reader {
            for document in &mut documents {
                let read = reader.run(tree, started, "{}", &[document.handed()]).await?;
                reading::add_caveats(tree, &read);
                document.bytes = serde_json::to_vec(read.output()).map_err(|_| host_failed())?;
            }
        }
        let handed: Vec<Handed<'_>> = documents.iter().map(Document::handed).collect();
        let answer = agent.run(tree, started, input, &handed).await?;
        if agent.admitted.agent.is_reader() {
            reading::add_caveats(tree, &answer);
        }
        Ok(answer)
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
