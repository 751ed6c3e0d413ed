//! A tenant's run, found by its id: in this process, with the workers, or in the journal.

use std::sync::Arc;
use std::time::Duration;

use lazaret::front::Progress;
use lazaret::journal::TreeStatus;
use lazaret::{Report, RunId, Status, lock};
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::live::End;
use super::resume::Resumption;
use super::sweep::Stuck;
use super::{LiveRun, Service, Stage, nats_is_down};
use crate::nats::{NatsClient, Record};
use crate::refusal::{Kind, Refusal};
use crate::results::{Used, audit_only};
use crate::tenant::Tenant;

/// How often progress is polled.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

pub(crate) enum State {
    Pending(Pending),
    Ended(Arc<Report>),
}

/// A run that has no result yet.
#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub(crate) struct Pending {
    #[schema(value_type = String, format = "uuid")]
    pub(crate) run: RunId,
    pub(crate) agent: String,
    pub(crate) status: Phase,
    /// So far, with each call in flight at its worst case.
    pub(crate) spend: Used,
    pub(crate) children_started: u64,
    pub(crate) children_ended: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Phase {
    Queued,
    Running,
}

impl Pending {
    pub(crate) fn accepted(live: &LiveRun) -> Self {
        Self::new(live.id, &live.agent, Phase::Queued, Progress::default())
    }

    fn new(run: RunId, agent: &str, status: Phase, progress: Progress) -> Self {
        let Progress { spend, children_started, children_ended } = progress;
        Self {
            run,
            agent: agent.to_owned(),
            status,
            spend: spend.into(),
            children_started,
            children_ended,
        }
    }
}

impl Service {
    fn live(&self, tenant: &Tenant, run: RunId) -> Option<Arc<LiveRun>> {
        lock(&self.live_runs).get(&run).filter(|live| live.tenant.name == tenant.name).cloned()
    }

    async fn with_workers(
        &self,
        tenant: &Tenant,
        run: RunId,
    ) -> Result<Option<(&NatsClient, Record)>, Refusal> {
        let Some(link) = &self.link else { return Ok(None) };
        let record = link.record(run).await.map_err(nats_is_down)?;
        Ok(record
            .filter(|record| record.caller.as_ref() == Some(&tenant.name))
            .map(|record| (link, record)))
    }

    pub(crate) async fn in_journal(
        &self,
        tenant: &Tenant,
        run: RunId,
    ) -> Result<TreeStatus, Refusal> {
        let tree_status = self.journal(move |journal| journal.tree_status(run)).await?;
        tree_status
            .filter(|it| it.run == run && it.caller.as_ref() == Some(&tenant.name))
            .ok_or_else(Refusal::no_run)
    }

    pub(crate) async fn state(&self, tenant: &Tenant, run: RunId) -> Result<State, Refusal> {
        if let Some(live) = self.live(tenant, run) {
            let pending = |phase| {
                let progress = live.ticket.get().map(|ticket| ticket.progress());
                Ok(State::Pending(Pending::new(
                    run,
                    &live.agent,
                    phase,
                    progress.unwrap_or_default(),
                )))
            };
            match live.stage() {
                Stage::Arriving | Stage::Queued => return pending(Phase::Queued),
                Stage::Running => return pending(Phase::Running),
                Stage::Over(End::Result(report)) => return Ok(State::Ended(report)),
                Stage::Sent | Stage::Over(_) => {}
            }
        }
        if let Some((link, record)) = self.with_workers(tenant, run).await? {
            return Ok(match link.outcome(&record).await.map_err(nats_is_down)? {
                Some(outcome) => State::Ended(Arc::new(outcome.report)),
                None => {
                    let phase =
                        if record.workers.is_empty() { Phase::Queued } else { Phase::Running };
                    State::Pending(Pending::new(run, &record.agent, phase, record.progress()))
                }
            });
        }
        match self.in_journal(tenant, run).await? {
            TreeStatus { is_recorded: false, .. } => Err(Refusal::no_run()),
            TreeStatus { result: Some(report), .. } => {
                let report = Report::from_stored(report)
                    .map_err(|error| Refusal::outage("the journal", error))?;
                Ok(State::Ended(Arc::new(report)))
            }
            _ if let Some(Stuck::Refused(why)) = lock(&self.stuck).get(&run) => Err(why.clone()),
            // Another process has it, such as `lazaret approve`.
            TreeStatus { agent, .. } => {
                Ok(State::Pending(Pending::new(run, &agent, Phase::Running, Progress::default())))
            }
        }
    }

    /// Returns the run's state after one polling interval, or as soon as the run ends.
    pub(crate) async fn next_state(&self, tenant: &Tenant, run: RunId) -> Result<State, Refusal> {
        match self.live(tenant, run) {
            Some(live) => match tokio::time::timeout(POLL_INTERVAL, live.end()).await {
                Ok(End::Result(report)) => return Ok(State::Ended(report)),
                Ok(End::Refused(refusal)) if !live.is_stored => return Err(refusal),
                _ => {}
            },
            None if self.draining.is_cancelled() => return Err(Refusal::stopping()),
            None => tokio::time::sleep(POLL_INTERVAL).await,
        }
        self.state(tenant, run).await
    }

    async fn result(&self, tenant: &Tenant, run: RunId) -> Result<Arc<Report>, Refusal> {
        let mut state = self.state(tenant, run).await?;
        loop {
            match state {
                State::Ended(report) => return Ok(report),
                State::Pending(_) => state = self.next_state(tenant, run).await?,
            }
        }
    }

    /// Waits for a request's result. For a repeated idempotency key, that is the earlier run's result.
    pub(crate) async fn result_of(&self, live: &LiveRun) -> Result<Arc<Report>, Refusal> {
        match live.end().await {
            End::Result(report) => Ok(report),
            End::Repeats(earlier) => self.result(&live.tenant, earlier).await,
            End::Refused(refusal) => Err(refusal),
        }
    }

    /// Cancels a run and returns its result. A run that has already ended keeps its result.
    pub(crate) async fn cancel(
        self: &Arc<Self>,
        tenant: &Arc<Tenant>,
        run: RunId,
    ) -> Result<Arc<Report>, Refusal> {
        if let Some(live) = self.live(tenant, run) {
            live.cancellation.cancel();
            return self.result_of(&live).await;
        }
        if let Some((link, _)) = self.with_workers(tenant, run).await? {
            link.cancel(run).await.map_err(nats_is_down)?;
            return self.result(tenant, run).await;
        }
        match self.state(tenant, run).await? {
            State::Ended(report) if report.status() != Status::Suspended => Ok(report),
            _ => {
                let tree_status = self.in_journal(tenant, run).await?;
                self.result_of(&*self.resume(tenant, &tree_status, Resumption::ToCancel)?).await
            }
        }
    }

    /// The audit of a run's tree.
    pub(crate) async fn tree(&self, tenant: &Tenant, run: RunId) -> Result<Value, Refusal> {
        if let Some((link, record)) = self.with_workers(tenant, run).await? {
            let outcome = link.outcome(&record).await.map_err(nats_is_down)?;
            let outcome = outcome.ok_or_else(|| {
                Kind::Conflict.because("a worker sends the tree when the run ends")
            })?;
            return outcome.tree.ok_or_else(Refusal::no_run);
        }
        self.in_journal(tenant, run).await?;
        self.journal(move |journal| journal.history(run).map(audit_only)).await
    }
}
