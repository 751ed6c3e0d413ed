//! Lists the runs that a token may see, and finds the tenant that one of them belongs to.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use lazaret::journal::{Filter, Summary};
use lazaret::{RunId, lock};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Service, nats_is_down};
use crate::refusal::{Kind, Refusal};
use crate::tenant::Tenant;

const USUAL_LIMIT: u16 = 50;
const MAX_LIMIT: u16 = 500;

/// An empty value is the same as none, as a form sends it.
#[derive(Debug, Clone, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct RunQuery {
    /// Only the runs of this token or mailbox.
    pub(crate) tenant: Option<String>,
    /// Only this agent's.
    pub(crate) agent: Option<String>,
    /// Only those with this status, or `unfinished`.
    pub(crate) status: Option<String>,
    /// Only those that failed with this code.
    pub(crate) code: Option<String>,
    /// A run's id, or whole words of its source, sender, subject or error.
    pub(crate) search: Option<String>,
    /// Only those that started then or later: a date in UTC, or a time such as `2026-03-01T09:00:00Z`.
    pub(crate) since: Option<String>,
    /// Only those that started before then.
    pub(crate) until: Option<String>,
    /// The `next` of the page before.
    pub(crate) before: Option<String>,
    /// The most runs to list. The default is 50.
    #[param(minimum = 1, maximum = 500)]
    pub(crate) limit: Option<u16>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct RunPage {
    /// Newest first, each as `lazaret runs --json` has it.
    #[schema(value_type = Vec<Object>)]
    pub(crate) runs: Vec<Summary>,
    /// If there are more, give this as `before`.
    #[schema(value_type = Option<String>)]
    pub(crate) next: Option<RunId>,
}

fn given(value: &Option<String>) -> Option<String> {
    value.as_deref().map(str::trim).filter(|it| !it.is_empty()).map(str::to_owned)
}

fn moment(key: &str, value: &Option<String>) -> Result<Option<SystemTime>, Refusal> {
    let parse = |text: String| {
        let time = text.parse().or_else(|_| jiff::tz::Offset::UTC.to_timestamp(text.parse()?));
        let time: jiff::Timestamp = time.map_err(|_| {
            Kind::InvalidInput.because(format_args!(
                "`{key}` is a date such as 2026-03-01, or a time such as 2026-03-01T09:00:00Z"
            ))
        })?;
        Ok(SystemTime::UNIX_EPOCH
            + Duration::from_millis(time.as_millisecond().try_into().unwrap_or(0)))
    };
    given(value).map(parse).transpose()
}

impl Service {
    /// The tenants whose runs `viewer` may see.
    pub(crate) fn seen_by(&self, viewer: &Tenant) -> Vec<&Arc<Tenant>> {
        self.tenants.iter().filter(|tenant| viewer.sees(&tenant.name)).collect()
    }

    pub(crate) async fn runs(&self, viewer: &Tenant, query: &RunQuery) -> Result<RunPage, Refusal> {
        let limit =
            Some(query.limit.unwrap_or(USUAL_LIMIT)).filter(|it| (1..=MAX_LIMIT).contains(it));
        let limit = limit.ok_or_else(|| {
            Kind::InvalidInput.because(format_args!("`limit` is from 1 to {MAX_LIMIT}"))
        })?;
        let mut filter = Filter::default();
        [filter.agent, filter.status, filter.code, filter.search] =
            [&query.agent, &query.status, &query.code, &query.search].map(given);
        (filter.since, filter.until) =
            (moment("since", &query.since)?, moment("until", &query.until)?);
        let before = given(&query.before).map(|id| id.parse()).transpose();
        filter.before = before.map_err(|_| Kind::InvalidInput.because("`before` is a run's id"))?;
        filter.limit = Some(u32::from(limit) + 1);
        let names = self.seen_by(viewer).into_iter().map(|tenant| tenant.name.clone());
        let names =
            Vec::from_iter(names.filter(|name| given(&query.tenant).is_none_or(|it| it == *name)));
        self.journal(move |journal| {
            let mut runs = Vec::new();
            // Each tenant has an index of its own runs, and all share the index of words.
            let at_once = if filter.search.is_some() { usize::MAX } else { 1 };
            for names in names.chunks(at_once) {
                filter.callers = Some(names.to_vec());
                runs.extend(journal.runs(&filter)?);
            }
            runs.sort_by_key(|it| Reverse(it.run));
            let has_more = runs.len() > limit.into();
            runs.truncate(limit.into());
            Ok(RunPage { next: runs.last().filter(|_| has_more).map(|it| it.run), runs })
        })
        .await
    }

    /// The tenant under which `viewer` can look `run` up. That is `viewer` itself unless the run is another's
    /// that it may see, so a run that it may not see is simply not found.
    pub(crate) async fn owner_for(
        &self,
        viewer: &Arc<Tenant>,
        run: RunId,
    ) -> Result<Arc<Tenant>, Refusal> {
        if viewer.reads.is_empty() {
            return Ok(viewer.clone());
        }
        let mut name = lock(&self.live_runs).get(&run).map(|live| live.tenant.name.clone());
        if name.is_none() {
            name = self
                .journal(move |journal| journal.tree_status(run))
                .await?
                .and_then(|it| it.caller);
        }
        if let Some(link) = self.link.as_ref().filter(|_| name.is_none()) {
            name = link.record(run).await.map_err(nats_is_down)?.and_then(|it| it.caller);
        }
        Ok(name
            .filter(|name| viewer.sees(name))
            .and_then(|name| self.tenant(&name))
            .unwrap_or(viewer)
            .clone())
    }

    /// Like [`owner_for`](Self::owner_for), for a request that cancels or retries the run.
    pub(crate) async fn managed_owner(
        &self,
        viewer: &Arc<Tenant>,
        run: RunId,
    ) -> Result<Arc<Tenant>, Refusal> {
        let owner = self.owner_for(viewer, run).await?;
        match viewer.manages(&owner.name) {
            true => Ok(owner),
            false => Err(Kind::Forbidden.because(
                "to change another tenant's run, a token needs it in both `reads` and `approves`",
            )),
        }
    }
}
