//! The state that the HTTP and MCP servers share: tenants, the queue, and the runs in progress.

mod accept;
mod approvals;
mod listing;
mod live;
mod look_up;
mod mail;
mod observer;
mod origins;
mod overview;
mod recovery;
mod resume;
mod sweep;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::ensure;
use lazaret::journal::Journal;
use lazaret::{RunId, Runtime, lock};
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(crate) use self::accept::Request;
pub(crate) use self::approvals::{Case, Person, answer_to};
pub(crate) use self::listing::{RunPage, RunQuery};
pub(crate) use self::live::{LiveRun, Stage};
pub(crate) use self::look_up::{Pending, Phase, State};
pub(crate) use self::mail::{MailRun, RunMode};
pub(crate) use self::origins::{Origin, Origins};
pub(crate) use self::overview::{Day, Overview};
use self::sweep::Stuck;
use crate::metrics::{Gauges, Metrics};
use crate::nats::NatsClient;
use crate::refusal::{Kind, Refusal};
use crate::settings::{Front, Secrets, Settings, holders};
use crate::spec::JobCache;
use crate::tenant::{MailboxState, Tenant, TenantContext};

/// How long runs that are cancelled at shutdown get to report their results.
const CANCEL_GRACE: Duration = Duration::from_secs(5);

/// The arguments of [`Service::new`].
pub struct Setup {
    /// The runtime with the operator's scope, which each tenant narrows.
    pub runtime: Runtime,
    /// The server settings, from the same config as `runtime`.
    pub settings: Settings,
    /// The model for every slot, unless a request names another.
    pub model: Option<String>,
    /// Stored with each recorded run, so that `lazaret approve` and `lazaret resume` can continue it.
    pub note: Value,
    /// The queue, if workers do the work.
    pub link: Option<NatsClient>,
    /// Where its work comes from.
    pub front: Front,
}

/// Agents, served to tenants.
pub struct Service {
    pub(crate) settings: Settings,
    pub(crate) tenants: Vec<Arc<Tenant>>,
    pub(crate) metrics: Metrics,
    /// Cancelled when shutdown begins. No new run is accepted after that.
    pub(crate) draining: CancellationToken,
    front: Front,
    model: Option<String>,
    prepared: JobCache,
    link: Option<NatsClient>,
    live_runs: Mutex<HashMap<RunId, Arc<LiveRun>>>,
    tasks: TaskTracker,
    /// The recorded runs that a sweep failed to advance.
    stuck: Mutex<HashMap<RunId, Stuck>>,
    /// The damaged runs that the log has told of.
    unreadable: Mutex<HashSet<RunId>>,
    /// Requests with the same key are accepted one at a time.
    keys: Mutex<HashMap<[u8; 32], Arc<tokio::sync::Mutex<()>>>>,
}

impl Service {
    /// Checks the tokens, and prepares each agent that will run in this process.
    pub async fn new(setup: Setup) -> anyhow::Result<Arc<Self>> {
        let Setup { runtime, settings, model, note, link, front } = setup;
        runtime.check_policies()?;
        settings.check_mcp(&runtime)?;
        if let Some(link) = &link {
            link.share_quotas_of(&runtime).await?;
        }
        let (prepared, holders) =
            (JobCache::new(runtime, note), holders(&settings, &front, Secrets::Read)?);
        let tenant_context = TenantContext {
            prepared: &prepared,
            settings: &settings,
            model: model.as_deref(),
            has_workers: link.is_some(),
            all_shares: holders.iter().map(|holder| holder.token.weight()).sum(),
        };
        let mut tenants = Vec::new();
        for holder in holders {
            let table = match holder.is_mailbox {
                true => Some(format!("[mailboxes.{}]", holder.name)),
                false => settings
                    .tokens
                    .contains_key(&holder.name)
                    .then(|| format!("[tokens.{}]", holder.name)),
            };
            let tenant = Tenant::new(holder, &tenant_context).await;
            tenants.push(Arc::new(
                tenant.map_err(|error| table.into_iter().fold(error, anyhow::Error::context))?,
            ));
        }
        ensure!(
            tenants.iter().any(|tenant| !tenant.agents.is_empty()),
            "there is no agent to serve"
        );
        Ok(Arc::new(Self {
            settings,
            tenants,
            metrics: Metrics::new(),
            draining: CancellationToken::new(),
            front,
            model,
            prepared,
            link,
            live_runs: Mutex::default(),
            tasks: TaskTracker::new(),
            stuck: Mutex::default(),
            unreadable: Mutex::default(),
            keys: Mutex::default(),
        }))
    }

    /// Stops accepting runs and waits for those in progress, until `drain_timeout` or `force_stop`.
    /// Then stored runs are left to continue later, and the others are cancelled.
    pub(crate) async fn drain(&self, force_stop: impl Future) {
        self.draining.cancel();
        self.tasks.close();
        tokio::select! {
            () = self.tasks.wait() => return,
            () = tokio::time::sleep(self.settings.serve.drain_timeout.0) => {}
            _ = force_stop => {}
        }
        lock(&self.live_runs).values().for_each(|live| live.cut_short());
        _ = tokio::time::timeout(CANCEL_GRACE, self.tasks.wait()).await;
    }

    /// Cancels every run. Used when the only caller has disconnected.
    pub(crate) async fn cancel_all(&self) {
        lock(&self.live_runs).values().for_each(|live| live.cancellation.cancel());
        self.drain(tokio::time::sleep(CANCEL_GRACE)).await;
    }

    pub(crate) fn levels(&self) -> Gauges {
        let live_runs = lock(&self.live_runs);
        let running = live_runs
            .values()
            .filter(|live| matches!(live.stage(), Stage::Running | Stage::Sent))
            .count();
        Gauges {
            running,
            queued: live_runs.len() - running,
            sandboxes: self.runtime().live_sandboxes(),
            is_journal_failing: self.runtime().journal_fault().is_some(),
            outages: self.runtime().outages().len(),
            failing_mailboxes: self
                .tenants
                .iter()
                .filter_map(|it| it.mailbox.as_ref())
                .filter(|it| lock(it).state == MailboxState::Failing)
                .count(),
        }
    }

    /// Fails if the service is stopping or NATS is unreachable.
    pub(crate) fn check_health(&self) -> Result<(), Refusal> {
        match &self.link {
            _ if self.draining.is_cancelled() => Err(Refusal::stopping()),
            Some(link) if !link.is_connected() => {
                Err(Kind::Unavailable.retryable_because("NATS cannot be reached"))
            }
            _ => Ok(()),
        }
    }

    /// Fails if an audit is required and the journal cannot be written. The cause is already logged.
    pub(crate) fn check_audit(&self) -> Result<(), Refusal> {
        match self.runtime().requires_audit() && self.runtime().journal_fault().is_some() {
            true => Err(Kind::Unavailable
                .retryable_because("the journal cannot be written, and `require_audit` is set")),
            false => Ok(()),
        }
    }

    pub(crate) fn tenant(&self, name: &str) -> Option<&Arc<Tenant>> {
        self.tenants.iter().find(|tenant| tenant.name == name)
    }

    /// The config file's path, which tells this service from others that share its journal.
    pub(crate) fn config_path(&self) -> &Value {
        &self.prepared.note["config"]
    }

    pub(crate) fn runtime(&self) -> &Runtime {
        &self.prepared.runtime
    }

    pub(crate) async fn journal<T: Send + 'static>(
        &self,
        look: impl FnOnce(&Journal) -> Result<T, lazaret::Error> + Send + 'static,
    ) -> Result<T, Refusal> {
        let runtime = self.runtime().clone();
        let looking = tokio::task::spawn_blocking(move || look(&runtime.journal()?)).await;
        looking
            .map_err(|_| Refusal::stopping())?
            .map_err(|error| Refusal::outage("the journal", error))
    }
}

fn nats_is_down(error: anyhow::Error) -> Refusal {
    Refusal::outage("NATS", error)
}
