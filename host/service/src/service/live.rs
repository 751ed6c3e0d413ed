//! The state of a run while this process is handling it.

use std::collections::hash_map::Entry;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use lazaret::front::RunTicket;
use lazaret::{Report, RunId, Spend, lock};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::Service;
use crate::refusal::{Kind, Refusal};
use crate::results::log_result;
use crate::tenant::Tenant;

pub(crate) struct LiveRun {
    pub(crate) id: RunId,
    pub(crate) tenant: Arc<Tenant>,
    pub(crate) agent: String,
    pub(crate) cancellation: CancellationToken,
    /// Whether the run is stored, and so can continue after this process exits.
    pub(super) is_stored: bool,
    /// The run's spend before it was resumed.
    pub(super) spent_before: Spend,
    pub(super) stage: watch::Sender<Stage>,
    /// Stays empty if the run is on a worker.
    pub(super) ticket: OnceLock<Arc<RunTicket>>,
    abandonment: CancellationToken,
}

#[derive(Clone)]
pub(crate) enum Stage {
    /// Not accepted yet, so it can still be refused.
    Arriving,
    Queued,
    Running,
    /// Submitted to the workers' queue.
    Sent,
    Over(End),
}

#[derive(Clone)]
pub(crate) enum End {
    Result(Arc<Report>),
    /// The request's idempotency key belongs to this earlier run.
    Repeats(RunId),
    Refused(Refusal),
}

impl LiveRun {
    pub(super) fn new(id: RunId, tenant: &Arc<Tenant>, agent: &str, is_stored: bool) -> Self {
        Self {
            id,
            tenant: tenant.clone(),
            agent: agent.to_owned(),
            cancellation: CancellationToken::new(),
            is_stored,
            spent_before: Spend::default(),
            stage: watch::Sender::new(Stage::Arriving),
            ticket: OnceLock::new(),
            abandonment: CancellationToken::new(),
        }
    }

    pub(crate) fn stage(&self) -> Stage {
        self.stage.borrow().clone()
    }

    async fn reaches<T>(&self, found: impl Fn(&Stage) -> Option<T>) -> T {
        let mut stages = self.stage.subscribe();
        loop {
            if let Some(found) = found(&stages.borrow_and_update()) {
                return found;
            }
            // This cannot fail, since `self` owns the sender.
            _ = stages.changed().await;
        }
    }

    /// Waits until the run is accepted and, if needed, stored. Returns its id, or the earlier run's id
    /// if the request repeats an idempotency key.
    pub(crate) async fn accepted(&self) -> Result<RunId, Refusal> {
        self.reaches(|stage| match stage {
            Stage::Arriving => None,
            Stage::Over(End::Refused(refusal)) => Some(Err(refusal.clone())),
            Stage::Over(End::Repeats(earlier)) => Some(Ok(*earlier)),
            _ => Some(Ok(self.id)),
        })
        .await
    }

    pub(crate) async fn end(&self) -> End {
        self.reaches(|stage| if let Stage::Over(end) = stage { Some(end.clone()) } else { None })
            .await
    }

    pub(super) fn cut_short(&self) {
        if self.is_stored { self.abandonment.cancel() } else { self.cancellation.cancel() }
    }
}

impl Service {
    /// Spawns `work` on the tenant's threads, so that it continues even if the request is dropped.
    pub(super) fn launch<Work>(
        self: &Arc<Self>,
        live: LiveRun,
        work: impl FnOnce(Arc<Self>, Arc<LiveRun>) -> Work,
    ) -> Result<Arc<LiveRun>, Refusal>
    where
        Work: Future<Output = Result<End, Refusal>> + Send + 'static,
    {
        let (live, counted) = (Arc::new(live), self.tasks.token());
        match lock(&self.live_runs).entry(live.id) {
            _ if self.draining.is_cancelled() => return Err(Refusal::stopping()),
            Entry::Occupied(_) => {
                return Err(
                    Kind::Conflict.because("the run is under way; try again when it has stopped")
                );
            }
            Entry::Vacant(entry) => entry.insert(live.clone()),
        };
        let (service, ours, started) = (self.clone(), live.clone(), Instant::now());
        let work = Box::pin(work(self.clone(), live.clone()));
        live.tenant.capacity.executor().spawn(async move {
            let end = ours.abandonment.run_until_cancelled(work).await.unwrap_or_else(|| {
                Err(Kind::Unavailable.because(format_args!(
                    "the service is stopping; the run {} is kept, and will go on",
                    ours.id
                )))
            });
            if let Ok(End::Result(report)) = &end {
                service.metrics.count_result(report, ours.spent_before, started.elapsed());
                log_result(report, Some(&ours.tenant.name), started.elapsed());
            }
            lock(&service.live_runs).remove(&ours.id);
            ours.stage.send_replace(Stage::Over(end.unwrap_or_else(End::Refused)));
            drop(counted);
        });
        Ok(live)
    }
}
