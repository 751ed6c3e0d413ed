//! The service's overview: volume, spend, failures, quotas, mailboxes and models.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use lazaret::front::{QuotaFilter, QuotaUsage, unix_ms};
use lazaret::journal::Total;
use lazaret::{Status, lock};
use serde::Serialize;
use utoipa::ToSchema;

use super::{Service, nats_is_down};
use crate::refusal::Refusal;
use crate::tenant::{MailboxHealth, Tenant};

const DAYS: u64 = 14;
const DAY_MS: u64 = 86_400_000;

#[derive(Serialize, ToSchema)]
pub(crate) struct Overview {
    /// The last 14 days in UTC, oldest first. A run counts on the day that it started.
    pub(crate) days: Vec<Day>,
    /// The runs of those days that did not answer, by their error's code.
    pub(crate) failures: BTreeMap<String, u64>,
    /// The runs that wait for an approver or to be resumed, however old.
    pub(crate) suspended: u64,
    /// The runs with a write that has to be settled, however old.
    pub(crate) outcome_unknown: u64,
    /// As `lazaret quotas --json` has them, with at most 1,000 keys counted. They are shared by all
    /// tenants, so only a token with `reads` sees them.
    #[schema(value_type = Vec<Object>)]
    pub(crate) quotas: Vec<QuotaUsage>,
    pub(crate) mailboxes: BTreeMap<String, MailboxHealth>,
    /// Whether each model is up, as far as this process knows.
    pub(crate) models: BTreeMap<String, bool>,
    /// The read tools that are down.
    pub(crate) tools_down: Vec<String>,
}

#[derive(Clone, Copy, Default, Serialize, ToSchema)]
pub(crate) struct Day {
    pub(crate) start_unix_ms: u64,
    pub(crate) runs: u64,
    pub(crate) answered: u64,
    /// Those that ended with an error.
    pub(crate) failed: u64,
    pub(crate) cost_micros: u64,
}

impl Overview {
    /// Counting more keys than this would make the overview slower as the journal grows.
    pub(crate) const MAX_KEYS: u32 = 1_000;

    fn add(&mut self, Total { day_unix_ms, status, code, runs, cost_micros }: Total) {
        let Some(day) = self.days.iter_mut().find(|day| day.start_unix_ms == day_unix_ms) else {
            return;
        };
        day.runs += runs;
        day.cost_micros = day.cost_micros.saturating_add(cost_micros);
        match code {
            None if status == Status::Answered.as_str() => day.answered += runs,
            Some(code) if status != Status::Suspended.as_str() => {
                day.failed += runs;
                *self.failures.entry(code).or_default() += runs;
            }
            _ => {}
        }
    }
}

impl Service {
    /// The overview of the tenants that `viewer` may see.
    pub(crate) async fn overview(&self, viewer: &Tenant) -> Result<Overview, Refusal> {
        self.overview_of(&self.seen_by(viewer), !viewer.reads.is_empty()).await
    }

    pub(crate) async fn overview_of(
        &self,
        tenants: &[&Arc<Tenant>],
        with_quotas: bool,
    ) -> Result<Overview, Refusal> {
        let is_used = |capability: &str| {
            tenants.iter().flat_map(|it| it.agents.values()).any(|it| it.is_allowed(capability))
        };
        let down = Vec::from_iter(
            self.runtime().outages().into_iter().map(|it| it.target).filter(|it| is_used(it)),
        );
        let models =
            self.runtime().model_names().map(|name| (name.to_owned(), format!("model:{name}")));
        let first_day = (unix_ms(SystemTime::now()) / DAY_MS).saturating_sub(DAYS - 1);
        let mut overview = Overview {
            days: (first_day..first_day + DAYS)
                .map(|day| Day { start_unix_ms: day * DAY_MS, ..Day::default() })
                .collect(),
            failures: BTreeMap::new(),
            suspended: 0,
            outcome_unknown: 0,
            quotas: Vec::new(),
            mailboxes: tenants
                .iter()
                .filter_map(|it| Some((it.name.clone(), lock(it.mailbox.as_ref()?).clone())))
                .collect(),
            models: models
                .filter(|(_, it)| is_used(it))
                .map(|(name, it)| (name, !down.contains(&it)))
                .collect(),
            tools_down: down
                .iter()
                .filter_map(|it| it.strip_prefix("tool:"))
                .map(str::to_owned)
                .collect(),
        };
        let names = Vec::from_iter(tenants.iter().map(|it| it.name.clone()));
        let filter = QuotaFilter { most_keys: Some(Overview::MAX_KEYS), ..QuotaFilter::default() };
        let with_quotas = with_quotas && self.runtime().has_quotas();
        if let Some(link) = self.link.as_ref().filter(|_| with_quotas) {
            overview.quotas =
                async { link.quotas().await?.usage(&filter).await }.await.map_err(nats_is_down)?;
        }
        let counts_here = with_quotas && self.link.is_none();
        let mut overview = self
            .journal(move |journal| {
                for name in &names {
                    journal
                        .totals(name, first_day * DAY_MS)?
                        .into_iter()
                        .for_each(|total| overview.add(total));
                    overview.suspended += journal.count(name, Status::Suspended.as_str())?;
                    overview.outcome_unknown +=
                        journal.count(name, Status::OutcomeUnknown.as_str())?;
                }
                if counts_here {
                    overview.quotas = journal.quotas(&filter)?;
                }
                Ok(overview)
            })
            .await?;
        overview.quotas.retain(|quota| is_used(&format!("tool:{}", quota.tool)));
        Ok(overview)
    }
}
