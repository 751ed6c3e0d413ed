//! `lazaret worker`: takes jobs from the queues while it has room, and keeps its claims alive.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_nats::HeaderMap;
use async_nats::jetstream::consumer::PullConsumer;
use async_nats::jetstream::{AckKind, Message};
use futures_util::{StreamExt, stream};
use lazaret::{Code, Failure, RunId, Runtime, Usd, lock};
use lazaret_core::text::Escaped;
use serde_json::Value;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::attempt::Handled;
use super::job::{Job, JobId};
use super::prepare::BEFORE_NEXT_ATTEMPT;
use super::queues::NEW_QUEUE;
use super::record::NEW_RECORD_HEADER;
use super::slots::Slots;
use super::{NatsClient, REQUEST_TIMEOUT, Record};
use crate::Settings;
use crate::spec::JobCache;

/// How long one request for jobs waits. It bounds how soon a worker notices that it should stop.
const FETCH_TIMEOUT: Duration = Duration::from_secs(1);

/// How often the tenants' queues are listed, in case the notice of a new one is lost.
const BETWEEN_LISTINGS: Duration = Duration::from_secs(5);

/// A process that runs jobs.
pub struct Worker {
    pub(super) link: NatsClient,
    pub(super) name: String,
    /// The model for jobs that do not name one.
    model: Option<String>,
    pub(super) prepared: JobCache,
    pub(super) most_attempts: usize,
    /// Jobs whose worker was lost run one at a time, so a job that crashes workers takes no other with it.
    pub(super) crash_retry_lock: tokio::sync::Mutex<()>,
    drain_timeout: Duration,
    /// The message sequence number of each job in progress.
    in_progress: Mutex<HashMap<RunId, u64>>,
}

impl Worker {
    /// Creates a worker. `runtime` limits every job, and `note` is stored with each recorded run.
    pub async fn new(
        link: NatsClient,
        runtime: Runtime,
        settings: &Settings,
        name: String,
        model: Option<String>,
        note: Value,
    ) -> anyhow::Result<Arc<Self>> {
        // Check the config now, since a bad one would fail every job that the worker took.
        for (agent, _) in runtime
            .agent_names()
            .into_iter()
            .filter(|&(name, is_builtin)| !is_builtin || name == "read")
        {
            let task = runtime.task(agent)?;
            if let Err(error) = runtime.dry_run(task.clone()).await {
                // A job can bring its own budget, which a priced model needs.
                runtime.dry_run(task.total_cost(Usd(1))).await.map_err(|_| error)?;
            }
        }
        link.warn_unless_writes_are_synced().await;
        link.share_quotas_of(&runtime).await?;
        Ok(Arc::new(Self {
            link,
            name,
            model,
            prepared: JobCache::new(runtime, note),
            most_attempts: settings.nats.attempts.get() as usize,
            crash_retry_lock: Default::default(),
            drain_timeout: settings.serve.drain_timeout.0,
            in_progress: Mutex::default(),
        }))
    }

    /// Takes jobs until the first `signal`, and then drains them. A second signal ends the drain.
    pub async fn work(self: Arc<Self>, at_once: usize, mut signal: impl AsyncFnMut()) {
        let (slots, tasks) = (Slots::new(at_once), TaskTracker::new());
        tracing::info!(worker = self.name, "ready");
        let (queue, abandon) = (self.link.0.queue.clone(), CancellationToken::new());
        let take_from = |queue, slots| {
            let taking = self.clone().take_jobs(queue, slots, tasks.clone());
            tasks.spawn(abandon.clone().run_until_cancelled_owned(taking));
        };
        take_from(queue, slots.clone());
        tokio::select! {
            () = signal() => {}
            () = self.find_queues(|queue| take_from(queue, slots.for_another_queue())) => {}
        }
        tracing::info!("draining");
        slots.close();
        tasks.close();
        tokio::select! {
            () = tasks.wait() => {}
            () = sleep(self.drain_timeout) => {}
            () = signal() => {}
        }
        abandon.cancel();
        // The last acks may still be in the client's buffer.
        if self.link.is_connected() {
            _ = timeout(REQUEST_TIMEOUT, self.link.0.client.flush()).await;
        }
        tracing::info!(abandoned = lock(&self.in_progress).len(), "stopped");
    }

    /// Calls `found` once for each tenant's queue, now or when it is made. Never returns.
    async fn find_queues(&self, found: impl Fn(PullConsumer)) {
        let notices = self.link.0.client.subscribe(self.link.subject(NEW_QUEUE)).await.ok();
        let mut notices = stream::iter(notices).flatten().chain(stream::pending());
        let mut seen = HashSet::new();
        loop {
            match timeout(REQUEST_TIMEOUT, self.link.new_queues(&mut seen)).await {
                Ok(Ok(queues)) => queues.into_iter().for_each(&found),
                Ok(Err(error)) => tracing::warn!(cause = %error, "the queues cannot be listed"),
                Err(_) => {}
            }
            _ = timeout(BETWEEN_LISTINGS, notices.next()).await;
        }
    }

    /// Fetches only as many jobs as can start now, since no other worker can take a delivered job.
    ///
    /// It holds no slot while it waits for jobs, so that an idle queue takes none from a busy one.
    async fn take_jobs(self: Arc<Self>, queue: PullConsumer, slots: Slots, tasks: TaskTracker) {
        while slots.take().await.is_some() {
            let fetch = async {
                let batch = queue.batch().max_messages(slots.free().max(1)).expires(FETCH_TIMEOUT);
                let mut messages = batch.messages().await?;
                while let Some(message) = messages.next().await {
                    tasks.spawn(self.clone().handle_in_slot(
                        message?,
                        slots.try_take(),
                        slots.clone(),
                    ));
                }
                Ok::<_, async_nats::Error>(())
            };
            if let Ok(Err(error)) = timeout(3 * FETCH_TIMEOUT, fetch).await {
                tracing::warn!(cause = %error, "jobs cannot be fetched");
                sleep(FETCH_TIMEOUT).await;
            }
        }
    }

    /// `slot` is `None` if another queue has taken the slot for which the job was fetched.
    async fn handle_in_slot(
        self: Arc<Self>,
        message: Message,
        mut slot: Option<OwnedSemaphorePermit>,
        slots: Slots,
    ) {
        if slot.is_none() {
            tokio::select! {
                taken = slots.take() => slot = taken,
                never = self.keep_alive(&message) => match never {},
            }
        }
        match slot {
            Some(_slot) => self.handle(message).await,
            None => _ = timeout(REQUEST_TIMEOUT, message.ack_with(AckKind::Nak(None))).await,
        }
    }

    async fn handle(&self, message: Message) {
        let Ok((sequence, delivered)) =
            message.info().map(|info| (info.stream_sequence, info.delivered))
        else {
            return;
        };
        let handled = match Job::parse(&message.payload) {
            Err(reason) => self
                .set_aside(&message, sequence, &format!("{reason:#}"))
                .await
                .map(|()| Handled::Done),
            Ok(mut job) => {
                job.spec.model = job.spec.model.take().or(self.model.clone());
                let run = job.run;
                match self.mark_in_progress(run, sequence) {
                    // After an outage, a job can be redelivered to the worker that is still running it.
                    Some(earlier) if earlier == sequence => return,
                    // Only the record says which of the two is the duplicate, so this one must not be acked.
                    Some(_) => Ok(Handled::HandedBack(BEFORE_NEXT_ATTEMPT)),
                    None => {
                        let header =
                            message.headers.as_ref().and_then(|it| it.get(NEW_RECORD_HEADER));
                        let new_record = header.and_then(|revision| revision.as_str().parse().ok());
                        let handled = tokio::select! {
                            done = self.process_job(job, sequence, delivered > 1, new_record) => done,
                            never = self.keep_alive(&message) => match never {},
                        };
                        lock(&self.in_progress).remove(&run);
                        handled
                    }
                }
            }
        };
        match handled {
            // If the ack is lost, the job is redelivered and found to have its result.
            Ok(Handled::Done) => _ = timeout(REQUEST_TIMEOUT, message.ack()).await,
            // If the nak is lost, the job is redelivered after `claim_timeout`.
            Ok(Handled::HandedBack(wait)) => {
                _ = timeout(REQUEST_TIMEOUT, message.ack_with(AckKind::Nak(Some(wait)))).await
            }
            Err(error) => tracing::error!(
                sequence,
                cause = format!("{error:#}"),
                "a job is left for another worker"
            ),
        }
    }

    fn mark_in_progress(&self, run: RunId, sequence: u64) -> Option<u64> {
        match lock(&self.in_progress).entry(run) {
            Entry::Occupied(earlier) => Some(*earlier.get()),
            Entry::Vacant(entry) => {
                entry.insert(sequence);
                None
            }
        }
    }

    async fn keep_alive(&self, message: &Message) -> Infallible {
        loop {
            sleep(self.link.claim_timeout() / 4).await;
            _ = message.ack_with(AckKind::Progress).await;
        }
    }

    /// Moves a malformed job to the `set_aside` stream. The reason can quote the job, so it is not logged.
    async fn set_aside(
        &self,
        message: &Message,
        sequence: u64,
        reason: &str,
    ) -> anyhow::Result<()> {
        let mut headers = HeaderMap::new();
        headers.insert("Lazaret-Reason", Escaped(reason).to_string().replace(['\r', '\n'], " "));
        let most = self.link.room_in_a_message();
        let payload = message.payload.slice(..message.payload.len().min(most));
        self.link.publish_to_stream(self.link.subject("set_aside"), headers, payload).await?;
        tracing::warn!(
            sequence,
            stream = format!("{}_set_aside", self.link.0.namespace),
            "a malformed job is set aside"
        );
        if let Ok(JobId { run }) = serde_json::from_slice(&message.payload) {
            let failure =
                Failure::new(Code::InvalidInput, format!("the job is malformed: {reason}"));
            let fail = |record: &mut Option<Record>| {
                let record = record.get_or_insert_with(|| Record::new(run, "", "", None));
                if record.is_waiting() {
                    record.fail(failure.clone());
                }
            };
            self.link.edit_record(run, fail).await?;
            self.link.notify_ended(run, Default::default()).await;
        }
        Ok(())
    }
}
