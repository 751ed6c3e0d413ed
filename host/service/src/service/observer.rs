//! Hooks for runs in this process: they wait for a run slot, and charge the tenant's budget.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use lazaret::front::{Decision, Observer, Outage, RunTicket, TreeView};
use lazaret::{RunId, lock};
use tokio::sync::{OwnedSemaphorePermit, watch};

use super::{LiveRun, Service, Stage};
use crate::budget::{self, Budget};
use crate::nats::NatsClient;
use crate::tenant::Tenant;

struct TenantObserver {
    tenant: Arc<Tenant>,
    /// Set if there are workers. The budget is then stored in NATS and shared with them.
    link: Option<NatsClient>,
    stage: watch::Sender<Stage>,
    run_slot: Mutex<Option<OwnedSemaphorePermit>>,
    budget: Option<Budget>,
    attempt: String,
    has_drawn: AtomicBool,
}

impl Service {
    /// Calls `work` with the run's ticket, and then releases the run's slot and unspent budget.
    ///
    /// A run that probes an outage is not reported as accepted until the outage is over.
    pub(super) async fn with_ticket<T>(
        &self,
        live: &LiveRun,
        digests: Vec<[u8; 32]>,
        probes: Option<&Outage>,
        work: impl FnOnce(Arc<RunTicket>) -> BoxFuture<'static, T>,
    ) -> T {
        let stage =
            if probes.is_some() { watch::Sender::new(Stage::Arriving) } else { live.stage.clone() };
        let observer = Arc::new(TenantObserver {
            tenant: live.tenant.clone(),
            link: self.link.clone(),
            stage,
            run_slot: Mutex::default(),
            budget: live.tenant.budget(),
            attempt: format!("{}.{}", live.id, RunId::fresh()),
            has_drawn: AtomicBool::new(false),
        });
        let mut ticket = RunTicket::new(live.id, Some(observer.clone()));
        (ticket.caller, ticket.digests) = (Some(live.tenant.name.clone()), digests);
        (ticket.cancellation, ticket.is_probe) = (live.cancellation.clone(), probes.is_some());
        let ticket = live.ticket.get_or_init(|| Arc::new(ticket));

        observer.write_off_lost_attempts(live).await;
        let done = tokio::select! {
            biased;
            done = work(ticket.clone()) => done,
            never = self.accept_after(probes, live, &observer.stage) => match never {},
        };
        lock(&observer.run_slot).take();
        match (&observer.tenant.budget_record, observer.link.as_ref().zip(observer.budget.as_ref()))
        {
            _ if !observer.has_drawn.load(Ordering::SeqCst) => {}
            (Some(file), _) => budget::close(file, &observer.attempt, ticket).await,
            (None, Some((link, budget))) => {
                budget::close(&link.budget_record(budget), &observer.attempt, ticket).await
            }
            (None, None) => {}
        }
        done
    }

    async fn accept_after(
        &self,
        outage: Option<&Outage>,
        live: &LiveRun,
        stage: &watch::Sender<Stage>,
    ) -> Infallible {
        if let Some(Outage { target, .. }) = outage {
            let is_down = || self.runtime().outages().iter().any(|it| it.target == *target);
            while is_down() || !matches!(*stage.borrow(), Stage::Running) {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            live.stage.send_replace(Stage::Running);
        }
        std::future::pending().await
    }
}

impl TenantObserver {
    /// Only a budget in NATS needs this. `BudgetFile::open` does the same for a budget in a file.
    async fn write_off_lost_attempts(&self, live: &LiveRun) {
        if let Some((link, budget)) = self.link.as_ref().zip(self.budget.as_ref()) {
            link.write_off(budget, live.id).await;
        }
    }
}

impl Observer for TenantObserver {
    fn before_start(&self) -> Decision<'_> {
        async {
            self.stage.send_replace(Stage::Queued);
            let run_slot = self.tenant.capacity.run_slots.clone().acquire_owned().await;
            *lock(&self.run_slot) = run_slot.ok();
            self.stage.send_replace(Stage::Running);
            Ok(())
        }
        .boxed()
    }

    fn before_spend<'a>(&'a self, tree: TreeView<'a>, worst_case: u64) -> Decision<'a> {
        let ticket = tree.ticket();
        async move {
            let Some(budget) = &self.budget else { return Ok(()) };
            self.has_drawn.fetch_or(worst_case > 0, Ordering::SeqCst);
            match (&self.tenant.budget_record, &self.link) {
                (Some(file), _) => budget.draw(file, &self.attempt, ticket, worst_case).await,
                (None, Some(link)) => {
                    budget
                        .draw(&link.budget_record(budget), &self.attempt, ticket, worst_case)
                        .await
                }
                (None, None) => {
                    Err(budget::storage_failure(anyhow::anyhow!("the budget has no record")))
                }
            }
        }
        .boxed()
    }
}
