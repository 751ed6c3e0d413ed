//! The routes that settle a run's write, and that retry a run.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use lazaret::journal::Finding;
use serde::Deserialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::access::Caller;
use super::approvals::Answered;
use super::errors::{Json, Refused, Segment};
use super::upload::json_body;
use crate::Service;
use crate::refusal::{Kind, Refusal};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Settlement {
    /// One of the run's `unconfirmed_writes`.
    call: String,
    /// If false, the write is made again.
    took_effect: bool,
    /// What the tool would have answered, if it took effect.
    result: Option<Value>,
}

/// Say whether an unconfirmed write took effect
///
/// A recorded run then goes on.
#[utoipa::path(
    post,
    path = "/v1/runs/{run}/settle",
    params(("run" = String, Path, format = "uuid")),
    request_body = Settlement,
    responses(
        (status = 202, description = "It is settled", body = Answered),
        (status = 404, description = "This token has no such run or write", body = Refused),
        (status = 408, description = "The body came too slowly", body = Refused),
        (status = 409, description = "The write does not wait to be settled", body = Refused),
        (status = 413, description = "The body is too large", body = Refused),
        (status = 422, description = "The body is not a settlement", body = Refused),
    ),
)]
pub(super) async fn settle(
    State(service): State<Arc<Service>>,
    Caller(tenant): Caller,
    run: Segment,
    body: Body,
) -> Result<(StatusCode, Json<Answered>), Refusal> {
    let (call, finding) = match json_body(&service, body).await? {
        Some(Settlement { call, took_effect: true, result }) => (call, Finding::Done(result)),
        Some(Settlement { call, took_effect: false, result: None }) => (call, Finding::NotDone),
        _ => {
            return Err(Kind::InvalidInput
                .because(r#"send {"call": "CALL", "took_effect": true}, or the same with false"#));
        }
    };
    let (run, call) = (run.run_id()?, call.parse().map_err(|error| Kind::NotFound.because(error))?);
    service.settle(&tenant.into(), run, call, finding).await?;
    Ok((StatusCode::ACCEPTED, Json(Answered { run: run.to_string() })))
}

/// Run a failed run's input again
///
/// The run must be recorded, and must have begun no write. Asking twice gives the same new run.
#[utoipa::path(
    post,
    path = "/v1/runs/{run}/retry",
    params(("run" = String, Path, format = "uuid")),
    responses(
        (status = 202, description = "The new run", body = Answered),
        (status = 404, description = "This token has no such run", body = Refused),
        (status = 409, description = "It cannot be retried", body = Refused),
        (status = 422, description = "Its input no longer suits the config", body = Refused),
        (status = 429, description = "The queue is full", body = Refused, headers(("Retry-After" = u32))),
    ),
)]
pub(super) async fn retry(
    State(service): State<Arc<Service>>,
    Caller(tenant): Caller,
    run: Segment,
) -> Result<(StatusCode, Json<Answered>), Refusal> {
    let run = service.retry(&tenant.into(), run.run_id()?).await?;
    Ok((StatusCode::ACCEPTED, Json(Answered { run: run.to_string() })))
}
