//! The routes that say how the service is doing: the overview, health and metrics.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use serde::Serialize;
use utoipa::ToSchema;

use super::access::Caller;
use super::errors::Json;
use crate::Service;
use crate::metrics::Gauges;
use crate::refusal::Refusal;
use crate::service::Overview;
use crate::tenant::MailboxState;

type Labels = Vec<(&'static str, String)>;

#[derive(Serialize, ToSchema)]
pub(super) struct Health {
    /// `ok`, or `degraded` if there are problems.
    status: &'static str,
    /// `journal_failing`, `mailbox_failing`, or `outage` while a model or a read tool is down.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    problems: Vec<&'static str>,
}

/// Give volume, spend, failures, quotas and health, for the tenants that this token may see
#[utoipa::path(get, path = "/v1/overview", responses((status = 200, description = "What the console's overview shows", body = Overview)))]
pub(super) async fn overview(
    State(service): State<Arc<Service>>,
    Caller(viewer): Caller,
) -> Result<Json<Overview>, Refusal> {
    service.overview(&viewer).await.map(Json)
}

/// Say whether it can take runs
#[utoipa::path(get, path = "/healthz", security(()), responses((status = 200, description = "It can", body = Health)))]
pub(super) async fn health(State(service): State<Arc<Service>>) -> Result<Json<Health>, Refusal> {
    service.check_health()?;
    service.check_audit()?;
    let Gauges { is_journal_failing, outages, failing_mailboxes, .. } = service.levels();
    let problems = [
        (is_journal_failing, "journal_failing"),
        (outages > 0, "outage"),
        (failing_mailboxes > 0, "mailbox_failing"),
    ];
    let problems =
        Vec::from_iter(problems.into_iter().filter_map(|(is_so, name)| is_so.then_some(name)));
    Ok(Json(Health { status: if problems.is_empty() { "ok" } else { "degraded" }, problems }))
}

/// Give the metrics of the whole service, for Prometheus
#[utoipa::path(
    get,
    path = "/metrics",
    responses((status = 200, description = "OpenMetrics", body = String, content_type = "application/openmetrics-text")),
)]
pub(super) async fn metrics(State(service): State<Arc<Service>>, _: Caller) -> impl IntoResponse {
    let kind = [(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")];
    // The other metrics matter most just when the journal or NATS is down, so they do not wait for it.
    let is_readable = service.runtime().journal_fault().is_none() && service.check_health().is_ok();
    let all = Vec::from_iter(&service.tenants);
    let overview = if is_readable { service.overview_of(&all, true).await.ok() } else { None };
    (
        kind,
        service.metrics.text(service.levels(), &overview.as_ref().map(gauges).unwrap_or_default()),
    )
}

fn gauges(overview: &Overview) -> Registry {
    let mut registry = Registry::with_prefix("lazaret");
    let mut add = |name: &str, help: &str, values: Vec<(Labels, f64)>| {
        let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
        values.into_iter().for_each(|(labels, value)| _ = family.get_or_create(&labels).set(value));
        registry.register(name, help, family);
    };
    let waiting =
        [("suspended", overview.suspended), ("outcome_unknown", overview.outcome_unknown)];
    let waiting = waiting.map(|(status, runs)| (vec![("status", status.to_owned())], runs as f64));
    add("runs_waiting", "Runs that wait for a person, by status", waiting.into());

    let models = overview
        .models
        .iter()
        .map(|(name, is_up)| (vec![("model", name.clone())], f64::from(*is_up)));
    add("model_up", "0 while a model is down", models.collect());

    let mailboxes = || {
        overview.mailboxes.iter().map(|(name, health)| (vec![("mailbox", name.clone())], health))
    };
    let up = mailboxes().map(|(labels, it)| (labels, f64::from(it.state != MailboxState::Failing)));
    add("mailbox_up", "0 while a mailbox cannot be watched", up.collect());
    let checked =
        mailboxes().filter_map(|(labels, it)| Some((labels, it.checked_unix_ms? as f64 / 1e3)));
    add(
        "mailbox_checked_timestamp_seconds",
        "When its server last said whether there is new mail",
        checked.collect(),
    );
    add(
        "mailbox_backlog",
        "Mails that are known and not yet fetched",
        mailboxes().map(|(labels, it)| (labels, it.backlog as f64)).collect(),
    );

    // A quota with a count for each key has no one share.
    let quotas = overview.quotas.iter().filter(|it| it.per.is_none() && it.maximum > 0.0);
    let quotas = quotas.map(|it| {
        (vec![("tool", it.tool.clone()), ("quota", it.quota.clone())], it.used / it.maximum)
    });
    add(
        "quota_used_ratio",
        "The share of a quota that is used in its current period",
        quotas.collect(),
    );
    registry
}
