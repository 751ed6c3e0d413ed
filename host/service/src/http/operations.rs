//! The routes for agents, approvals, health and metrics.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use lazaret::{Schema, Size};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::access::Caller;
use super::errors::{Json, Refused, Segment};
use super::upload::parse_json;
use super::upload::read_body;
use crate::Service;
use crate::metrics::Gauges;
use crate::refusal::{Kind, Refusal};

#[derive(Serialize, ToSchema)]
pub(super) struct Agents {
    agents: Vec<Agent>,
}

#[derive(Serialize, ToSchema)]
struct Agent {
    name: String,
    description: String,
    /// A JSON Schema, or null if it takes any input.
    input_schema: Value,
    /// A JSON Schema, or null if it has none of its own.
    output_schema: Value,
    /// Whether each request has to give a `schema`.
    needs_schema: bool,
    /// Whether a run can be `suspended`. All of its runs are then recorded.
    may_wait_for_approval: bool,
    /// The most that a request's documents can come to.
    max_input_bytes: u64,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Approvals {
    approvals: Vec<Question>,
}

/// A call that waits for a person.
#[derive(Serialize, ToSchema)]
struct Question {
    call: String,
    /// The root of its tree.
    run: String,
    /// The token that started that.
    tenant: String,
    /// This is untrusted text.
    source: String,
    agent: String,
    tool: String,
    /// Exactly what the tool will get. This is untrusted text.
    arguments: Value,
    tainted_by: Option<String>,
    /// The rules that the call does not meet, and where any sealed text in it came from.
    reasons: Vec<String>,
    /// After this it can only be denied.
    expires_unix_ms: u64,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Answer {
    approve: bool,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Answered {
    /// The run that now goes on.
    run: String,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Health {
    /// `ok`, or `degraded` if there are problems.
    status: &'static str,
    /// `journal_failing`, or `outage` while a model or a read tool is down.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    problems: Vec<&'static str>,
}

/// List the agents that this token may run
#[utoipa::path(get, path = "/v1/agents", responses((status = 200, description = "By name", body = Agents)))]
pub(super) async fn agents(Caller(tenant): Caller) -> Json<Agents> {
    let json = |schema: Option<&Schema>| schema.map(Schema::as_json).cloned().unwrap_or_default();
    let agents = tenant.agents.iter().map(|(name, outline)| Agent {
        name: name.clone(),
        description: outline.description().to_owned(),
        input_schema: json(outline.input_schema()),
        output_schema: json(outline.output_schema()),
        needs_schema: outline.needs_schema(),
        may_wait_for_approval: outline.may_ask,
        max_input_bytes: outline.input_size().0,
    });
    Json(Agents { agents: agents.collect() })
}

/// List the calls that this token may approve
#[utoipa::path(get, path = "/v1/approvals", responses((status = 200, description = "Oldest first", body = Approvals)))]
pub(super) async fn approvals(
    State(service): State<Arc<Service>>,
    Caller(approver): Caller,
) -> Result<Json<Approvals>, Refusal> {
    let approvals =
        service.approvals(&approver).await?.into_iter().map(|(waiting, tree_status)| Question {
            call: waiting.call.to_string(),
            run: waiting.run.to_string(),
            tenant: tree_status.caller.unwrap_or_default(),
            source: waiting.source,
            agent: waiting.agent,
            tool: waiting.tool,
            arguments: waiting.arguments,
            tainted_by: waiting.tainted_by,
            reasons: waiting.reasons,
            expires_unix_ms: waiting.expires_unix_ms,
        });
    Ok(Json(Approvals { approvals: approvals.collect() }))
}

/// Approve or deny a call
///
/// Its run then goes on, and the token that started that gets the result.
#[utoipa::path(
    post,
    path = "/v1/approvals/{call}",
    params(("call" = String, Path)),
    request_body = Answer,
    responses(
        (status = 202, description = "The answer is stored", body = Answered),
        (status = 404, description = "No such call waits for this token", body = Refused),
        (status = 408, description = "The body came too slowly", body = Refused),
        (status = 409, description = "The question has expired, or its run is under way", body = Refused),
        (status = 413, description = "The body is too large", body = Refused),
        (status = 422, description = "The body is not an answer", body = Refused),
    ),
)]
pub(super) async fn answer(
    State(service): State<Arc<Service>>,
    Caller(approver): Caller,
    Segment(call): Segment,
    body: Body,
) -> Result<(StatusCode, Json<Answered>), Refusal> {
    let body = read_body(body, Size::kib(4), service.settings.serve.client_timeout.0, None).await?;
    let answer = Some(parse_json("the body", &body)?.to_value())
        .filter(Value::is_object)
        .map(Answer::deserialize);
    let Some(Ok(Answer { approve })) = answer else {
        return Err(Kind::InvalidInput.because(r#"send {"approve": true} or {"approve": false}"#));
    };
    let run = service.answer(&approver, call.parse().ok(), approve).await?;
    Ok((StatusCode::ACCEPTED, Json(Answered { run: run.to_string() })))
}

/// Say whether it can take runs
#[utoipa::path(get, path = "/healthz", security(()), responses((status = 200, description = "It can", body = Health)))]
pub(super) async fn health(State(service): State<Arc<Service>>) -> Result<Json<Health>, Refusal> {
    service.check_health()?;
    service.check_audit()?;
    let Gauges { is_journal_failing, outages, .. } = service.levels();
    let problems =
        [is_journal_failing.then_some("journal_failing"), (outages > 0).then_some("outage")];
    let problems = Vec::from_iter(problems.into_iter().flatten());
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
    (kind, service.metrics.text(service.levels()))
}
