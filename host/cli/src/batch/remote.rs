//! `lazaret run --nats`: a batch whose inputs are sent to workers.

use std::io;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use lazaret::front::Outline;
use lazaret::{Input, Report, RunId, Runtime, Size, Task, Usd};
use lazaret_service::nats::{Awaited, NatsClient, Submission};
use lazaret_service::{Budget, Component, Settings, Spec, Upload};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::runner::{Results, Runner};
use crate::args::RunArgs;
use crate::resume::{Pending, Sidecar};

const AT_ONCE: usize = 64;

/// How many results may wait behind a slow one, for each input in progress.
const WAITING: usize = 16;

/// How long an interrupted batch waits for its jobs to be cancelled.
const CANCEL_WAIT: Duration = Duration::from_secs(3);

pub(crate) struct Remote {
    link: NatsClient,
    spec: Spec,
    outline: Outline,
    budget: Option<Budget>,
    sidecar: Option<Arc<Sidecar>>,
    cancellation: CancellationToken,
}

type Sending = JoinHandle<anyhow::Result<Report>>;

pub(crate) struct RemoteResults {
    remote: Arc<Remote>,
    started: mpsc::Receiver<Sending>,
    current: Option<Sending>,
    feeder: Option<std::thread::JoinHandle<()>>,
}

impl Remote {
    /// Checks the task and connects to NATS. This compiles nothing and needs no model API key.
    pub(crate) async fn new(
        runtime: &Runtime,
        task: &Task,
        args: &RunArgs,
        urls: &str,
        settings: &Settings,
    ) -> anyhow::Result<Self> {
        runtime.check_task(task)?;
        runtime.check_policies_and_lock(task)?;
        let (outline, link) = (runtime.outline(task)?, NatsClient::connect(urls, settings).await?);
        let mut component = None;
        if let Some(agent) = task.component_by_path() {
            let signature = agent.signature_text().map(str::to_owned);
            component = Some(Component { sha256: link.put(agent.bytes()).await?, signature });
        }
        let mut narrowing = runtime.as_narrowing();
        narrowing.limits.cost_usd =
            narrowing.limits.cost_usd.into_iter().chain(args.total_cost).min();
        let (input, schema) = task.choices();
        let spec = Spec {
            agent: outline.name().to_owned(),
            component,
            input: input.clone(),
            output_schema: schema.map(|schema| schema.as_ordered().clone()),
            model: args.grants.model.clone(),
            narrowings: vec![narrowing],
            record: args.record,
            mailbox: None,
            each_attachment: args.each_attachment,
        };
        link.check_size(&spec)?;
        let budget = args.total_cost.map(|limit| budget(RunId::fresh(), limit));
        Ok(Self {
            link,
            spec,
            outline,
            budget,
            sidecar: None,
            cancellation: CancellationToken::new(),
        })
    }

    /// Reads the input and records it in the sidecar, which blocks. The returned future submits the job
    /// and waits for its result.
    fn send(
        self: Arc<Self>,
        mut input: Input,
        sent: Option<RunId>,
    ) -> impl Future<Output = anyhow::Result<Report>> {
        let (run, source) = (sent.unwrap_or_else(RunId::fresh), input.source().to_owned());
        let content_sha256 =
            self.sidecar.as_ref().and_then(|_| input.content_sha256(self.input_size()));
        let noted = (self.sidecar.as_ref().zip(content_sha256)).map(|(sidecar, content)| {
            sidecar.note_sent(&source, run, content, self.outline.may_write())
        });
        let (documents, caveats) = input.into_documents(self.input_size());
        async move {
            noted.transpose()?;
            let mut report = match documents {
                Ok(documents) => {
                    let awaited = self.submit(run, Upload { source, documents }).await?;
                    self.link.result(awaited, &self.cancellation).await?
                }
                // The job was already submitted, and its file has since become unreadable.
                Err(_) if sent.is_some() && self.link.has(run).await? => {
                    self.link.result(self.link.awaiting(run).await?, &self.cancellation).await?
                }
                Err(failure) => Report::new(&source, run, &self.spec.agent, Err(failure)),
            };
            report.caveats.extend(caveats);
            report.bookkeeping.content_sha256 = content_sha256;
            Ok(report)
        }
    }

    async fn submit(&self, run: RunId, upload: Upload) -> anyhow::Result<Awaited> {
        let (spec, budget) = (self.spec.clone(), self.budget.clone());
        self.link
            .submit(Submission { run, spec, caller: None, budget, keeps_tree: false }, upload)
            .await
    }
}

fn budget(batch: RunId, limit_usd: Usd) -> Budget {
    Budget {
        record_name: format!("batch-{batch}"),
        limit_usd,
        period: String::new(),
        setting: "--total-cost".to_owned(),
    }
}

impl Runner for Remote {
    type Results = RemoteResults;

    fn input_size(&self) -> Size {
        self.outline.input_size()
    }

    async fn keep_notes(&mut self, sidecar: &Arc<Sidecar>) -> anyhow::Result<()> {
        let batch = sidecar.mark_remote()?;
        // The sidecar's total is what was spent locally, before the batch moved to workers.
        let left = |total: &Budget| Usd(total.limit_usd.0.saturating_sub(sidecar.spent().0));
        self.budget = self.budget.as_ref().map(|total| budget(batch, left(total)));
        self.sidecar = Some(sidecar.clone());
        Ok(())
    }

    fn start(
        self,
        inputs: impl Iterator<Item = Pending> + Send + 'static,
        args: &RunArgs,
    ) -> RemoteResults {
        let at_once = args.jobs.map_or(AT_ONCE, NonZeroUsize::get).min(u16::MAX.into());
        let ((sender, started), remote) = (mpsc::channel(at_once * WAITING), Arc::new(self));
        let (ours, executor, room) =
            (remote.clone(), Handle::current(), Arc::new(Semaphore::new(at_once)));
        // Listing and reading files blocks.
        let feeder = std::thread::spawn(move || {
            for (input, sent) in inputs {
                let ready = async {
                    Some((sender.reserve().await.ok()?, room.clone().acquire_owned().await.ok()?))
                };
                let Some((place, permit)) =
                    executor.block_on(ready).filter(|_| !sender.is_closed())
                else {
                    return;
                };
                let sending = ours.clone().send(input, sent);
                place.send(executor.spawn(async move {
                    let _in_progress = permit;
                    sending.await
                }));
            }
        });
        RemoteResults { remote, started, current: None, feeder: Some(feeder) }
    }
}

impl Results for RemoteResults {
    async fn next(&mut self) -> io::Result<Option<Report>> {
        if self.current.is_none() {
            self.current = self.started.recv().await;
        }
        let Some(sending) = &mut self.current else {
            let fed = self.feeder.take().map(std::thread::JoinHandle::join).transpose();
            return fed
                .map(|_| None)
                .map_err(|_| io::Error::other("not all inputs could be listed"));
        };
        let sent = sending.await;
        self.current = None;
        sent?.map(Some).map_err(|error| io::Error::other(format!("{error:#}")))
    }

    /// Always `None`: during an outage the workers requeue their jobs, and the batch waits.
    fn stopped_by(&self) -> Option<String> {
        None
    }

    /// Cancels the jobs, unless there is a result file. In that case they continue, and a resume
    /// collects them.
    async fn abandon(mut self) {
        self.started.close();
        if self.remote.sidecar.is_none() {
            self.remote.cancellation.cancel();
            let all =
                std::iter::from_fn(|| self.current.take().or_else(|| self.started.try_recv().ok()));
            _ = tokio::time::timeout(CANCEL_WAIT, futures_util::future::join_all(all)).await;
        }
    }
}
