//! The routes that list, show and answer the calls that wait for a person.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use lazaret::front::ApprovalVerdict;
use lazaret::journal::Asked;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use utoipa::{IntoParams, ToSchema};

use super::access::Caller;
use super::errors::{Json, Params, Refused, Segment};
use super::upload::json_body;
use crate::Service;
use crate::refusal::{Kind, Refusal};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Paging {
    /// List the calls of at most this many runs. The default is all of them.
    #[param(minimum = 1, maximum = 65535, value_type = Option<u16>)]
    limit: Option<std::num::NonZeroU16>,
    /// The `next` of the page before.
    #[param(format = "uuid", value_type = Option<String>)]
    after: Option<lazaret::RunId>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Approvals {
    approvals: Vec<Question>,
    /// If there are more, give this as `after`.
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<String>,
}

/// A call that waits for a person.
#[derive(Serialize, ToSchema)]
struct Question {
    call: String,
    /// The root of its tree.
    run: String,
    /// The token or the mailbox that started that.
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
    asked_unix_ms: u64,
    /// After this it can only be denied.
    expires_unix_ms: u64,
}

/// A question in full, whether or not it still waits.
#[derive(Serialize, ToSchema)]
pub(super) struct Details {
    #[serde(flatten)]
    question: Question,
    /// The text of each rule that asked.
    rules: Vec<String>,
    /// What became of it, or null while it waits.
    outcome: Option<String>,
    /// The documents, the sender and the calls so far. Null unless the token `reads` its tenant.
    evidence: Value,
    /// Where each argument came from. Null without `evidence`.
    origins: Value,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Answer {
    approve: bool,
    /// Why it is denied. The result has this, and the agent is not told it.
    reason: Option<String>,
    /// Approve these arguments in place of the agent's. If a check refuses them, the call waits again.
    #[schema(value_type = Option<Object>)]
    arguments: Option<Map<String, Value>>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Answered {
    /// The run that now goes on.
    pub(super) run: String,
}

impl Question {
    fn new(Asked { call, run, question, .. }: Asked, tenant: String) -> Self {
        Self {
            call: call.to_string(),
            run: run.to_string(),
            tenant,
            source: question.source,
            agent: question.agent,
            tool: question.tool,
            arguments: question.arguments,
            tainted_by: question.tainted_by,
            reasons: question.reasons,
            asked_unix_ms: question.asked_unix_ms.unwrap_or(run.unix_ms()),
            expires_unix_ms: question.expires_unix_ms,
        }
    }
}

/// List the calls that this token may approve
#[utoipa::path(
    get,
    path = "/v1/approvals",
    params(Paging),
    responses(
        (status = 200, description = "Oldest first", body = Approvals),
        (status = 400, description = "The query is malformed", body = Refused),
    ),
)]
pub(super) async fn approvals(
    State(service): State<Arc<Service>>,
    Caller(approver): Caller,
    Params(paging): Params<Paging>,
) -> Result<Json<Approvals>, Refusal> {
    let runs = paging.limit.map_or(usize::MAX, |it| it.get().into());
    let (all, has_more) = service.approvals(&approver, paging.after, runs).await?;
    let next = all.last().filter(|_| has_more).map(|(asked, _)| asked.run.to_string());
    Ok(Json(Approvals {
        approvals: all.into_iter().map(|(asked, tenant)| Question::new(asked, tenant)).collect(),
        next,
    }))
}

/// Get one call, with the mail and the lookups behind it
#[utoipa::path(
    get,
    path = "/v1/approvals/{call}",
    params(("call" = String, Path)),
    responses(
        (status = 200, description = "The question", body = Details),
        (status = 404, description = "This token may answer no such call", body = Refused),
    ),
)]
pub(super) async fn approval(
    State(service): State<Arc<Service>>,
    Caller(approver): Caller,
    Segment(call): Segment,
) -> Result<Json<Details>, Refusal> {
    let case = service.case(&approver, call.parse().ok(), true).await?;
    let (question, tenant) = (&case.asked.question, case.tenant().to_owned());
    let origins = case.origins();
    Ok(Json(Details {
        rules: question.rules.clone(),
        outcome: crate::service::answer_to(&case.asked),
        evidence: json!(case.evidence),
        origins: json!(origins),
        question: Question::new(case.asked, tenant),
    }))
}

/// Approve, deny or change a call
///
/// Its run then goes on, and the token that started that gets the result.
#[utoipa::path(
    post,
    path = "/v1/approvals/{call}",
    params(("call" = String, Path)),
    request_body = Answer,
    responses(
        (status = 202, description = "The answer is stored", body = Answered),
        (status = 404, description = "No such call waits for this token. If somebody has answered it, the message says who.", body = Refused),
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
    let verdict = match json_body(&service, body).await? {
        Some(Answer { approve: true, reason: None, arguments }) => arguments.map_or(ApprovalVerdict::Approve, ApprovalVerdict::Change),
        Some(Answer { approve: false, reason, arguments: None }) => ApprovalVerdict::Deny(reason),
        _ => return Err(Kind::InvalidInput.because(r#"send {"approve": true} or {"approve": false}; the first can have `arguments`, and the second a `reason`"#)),
    };
    let live = service.answer(&approver.into(), call.parse().ok(), verdict).await?;
    Ok((StatusCode::ACCEPTED, Json(Answered { run: live.id.to_string() })))
}
