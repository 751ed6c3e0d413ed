//! The routes that start a run, and that follow one.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::State as With;
use axum::http::header::{CONTENT_TYPE, LOCATION};
use axum::http::{HeaderMap, StatusCode};
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Response, Sse};
use futures_util::stream;
use lazaret::Size;
use serde::Deserialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::access::Caller;
use super::errors::{Json, Params, Refused, Segment, json_text, result_response};
use super::options::{Options, idempotency_key, prefers_an_id};
use super::upload::{Form, document_name, parse_json, read_body, too_large};
use crate::refusal::{Kind, Refusal};
use crate::results::RunResult;
use crate::service::{Pending, Request, RunPage, RunQuery, State};
use crate::spec::no_input;
use crate::tenant::Capacity;
use crate::{Service, Upload};

/// Several documents, with JSON.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[allow(dead_code, reason = "it describes what `Form::parse` reads")]
struct RunForm {
    /// Any part that has a file name is a document too.
    #[schema(required = false)]
    document: Vec<Document>,
    /// The agent's input, as JSON.
    #[schema(required = false)]
    input: String,
    /// A JSON Schema that the output must fit.
    #[schema(required = false)]
    schema: String,
}

/// A file of any kind that Lazaret reads.
#[derive(Deserialize, ToSchema)]
#[schema(value_type = String, format = Binary)]
#[allow(dead_code, reason = "it describes a body")]
struct Document(Vec<u8>);

/// Run an agent
///
/// A run that fails is a result too. To hang up cancels the run, unless it has an id or a key.
#[utoipa::path(
    post,
    path = "/v1/agents/{agent}/runs",
    params(
        ("agent" = String, Path, example = "triage"),
        Options,
        ("Idempotency-Key" = Option<String>, Header, nullable = false, description = "A retry with the same key gets the first result, unless that was `retryable`."),
        ("Prefer" = Option<String>, Header, nullable = false, example = "respond-async", description = "`respond-async` asks for an id at once."),
    ),
    request_body(content((Document = "application/octet-stream"), (RunForm = "multipart/form-data"))),
    responses(
        (status = 200, description = "The result", body = RunResult),
        (status = 202, description = "It is accepted and stored", body = Pending, headers(("Location" = String))),
        (status = 400, description = "The query or the form is malformed", body = Refused),
        (status = 404, description = "This token has no such agent", body = Refused),
        (status = 408, description = "The body came too slowly", body = Refused),
        (status = 409, description = "The run cannot go on under the service's config", body = Refused),
        (status = 413, description = "The body is too large", body = Refused),
        (status = 422, description = "The input, the schema or the key cannot be used", body = Refused),
        (status = 429, description = "The queue is full", body = Refused, headers(("Retry-After" = u32))),
        (status = 503, description = "A model, a tool, the journal or NATS is down, or the service is stopping", body = Refused, headers(("Retry-After" = u32))),
    ),
)]
pub(super) async fn start(
    With(service): With<Arc<Service>>,
    Caller(tenant): Caller,
    Segment(agent): Segment,
    Params(options): Params<Options>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, Refusal> {
    let (limit, narrowing) = (tenant.agent(&agent)?.input_size(), options.narrowing()?);
    let (key, wants_id) = (idempotency_key(&headers)?, prefers_an_id(&headers));
    let input = options.input.map(|input| parse_json("`input`", input.as_bytes())).transpose()?;
    let input = input.map(|input| input.to_value());
    let content_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let form_type =
        content_type.filter(|it| it.to_ascii_lowercase().starts_with("multipart/form-data"));

    let (mut reservation, client_timeout) =
        (tenant.capacity.reservation()?, service.settings.serve.client_timeout.0);
    let allowance = form_type.map_or(0, |_| Capacity::FORM_ALLOWANCE as u64);
    let body = read_body(
        body,
        Size(limit.0.saturating_add(allowance)),
        client_timeout,
        Some(&mut reservation),
    )
    .await;
    let body =
        body.map_err(
            |refusal| if refusal.kind == Kind::TooLarge { too_large(limit) } else { refusal },
        )?;
    let form = match form_type {
        Some(content_type) => Form::parse(content_type, body).await?,
        None if body.is_empty() && input.is_some() => Form::default(),
        None => Form {
            documents: vec![(document_name(options.name.as_deref()), body)],
            ..Form::default()
        },
    };
    if form.documents.iter().map(|(_, bytes)| bytes.len()).sum::<usize>() > limit.bytes() {
        return Err(too_large(limit));
    }
    if input.is_some() && form.input.is_some() {
        return Err(Kind::InvalidInput.because("`input` is in both the query and the form"));
    }

    let (source, is_detached) =
        (form.documents.first().map(|(name, _)| name.clone()), wants_id || key.is_some());
    let request = Request {
        agent,
        upload: Upload { source: source.unwrap_or_default(), documents: form.documents },
        input: input.or(form.input).unwrap_or_else(no_input),
        output_schema: form.schema,
        model: options.model,
        narrowing,
        key,
        wants_id,
    };
    let live = service.start(&tenant, reservation, request)?;
    if wants_id {
        let run = live.accepted().await?;
        let location = [(LOCATION, format!("/v1/runs/{run}"))];
        return Ok(match run == live.id {
            true => {
                (StatusCode::ACCEPTED, location, Json(Pending::accepted(&live))).into_response()
            }
            false => (location, service.state(&tenant, run).await?).into_response(),
        });
    }
    let _on_hang_up = (!is_detached).then(|| live.cancellation.clone().drop_guard());
    Ok(result_response(&*service.result_of(&live).await?))
}

impl IntoResponse for State {
    fn into_response(self) -> Response {
        match self {
            Self::Pending(pending) => (StatusCode::ACCEPTED, Json(pending)).into_response(),
            Self::Ended(report) => result_response(&report),
        }
    }
}

/// List the runs that this token may see
#[utoipa::path(
    get,
    path = "/v1/runs",
    params(RunQuery),
    responses(
        (status = 200, description = "One page", body = RunPage),
        (status = 400, description = "The query is malformed", body = Refused),
        (status = 422, description = "A value in the query cannot be used", body = Refused),
    ),
)]
pub(super) async fn runs(
    With(service): With<Arc<Service>>,
    Caller(viewer): Caller,
    Params(query): Params<RunQuery>,
) -> Result<Json<RunPage>, Refusal> {
    service.runs(&viewer, &query).await.map(Json)
}

/// Get a run's result, or how far it has got
#[utoipa::path(
    get,
    path = "/v1/runs/{run}",
    params(("run" = String, Path, format = "uuid")),
    responses(
        (status = 200, description = "The result. One that is `suspended` changes after an answer.", body = RunResult),
        (status = 202, description = "It has none yet", body = Pending),
        (status = 409, description = "The run cannot go on under the service's config", body = Refused),
        (status = 404, description = "This token has no such run", body = Refused),
    ),
)]
pub(super) async fn state(
    With(service): With<Arc<Service>>,
    Caller(tenant): Caller,
    run: Segment,
) -> Result<State, Refusal> {
    let run = run.run_id()?;
    service.state(&*service.owner_for(&tenant, run).await?, run).await
}

/// Follow a run
///
/// A `progress` event has a `Pending`, at each change. The last event is a `result` or an `error`.
#[utoipa::path(
    get,
    path = "/v1/runs/{run}/events",
    params(("run" = String, Path, format = "uuid")),
    responses(
        (status = 200, description = "Server-sent events", content_type = "text/event-stream"),
        (status = 409, description = "The run cannot go on under the service's config", body = Refused),
        (status = 404, description = "This token has no such run", body = Refused),
    ),
)]
pub(super) async fn events(
    With(service): With<Arc<Service>>,
    Caller(tenant): Caller,
    run: Segment,
) -> Result<Response, Refusal> {
    let run = run.run_id()?;
    let tenant = service.owner_for(&tenant, run).await?;
    let first = service.state(&tenant, run).await?;
    let events = stream::unfold(Some((Ok(first), None)), move |next| {
        let (service, tenant) = (service.clone(), tenant.clone());
        async move {
            let (mut state, told): (Result<State, Refusal>, Option<Pending>) = next?;
            while matches!(&state, Ok(State::Pending(pending)) if Some(pending) == told.as_ref()) {
                state = service.next_state(&tenant, run).await;
            }
            let (name, data, next) = match state {
                Ok(State::Pending(it)) => {
                    ("progress", json_text(&it), Some((Ok(State::Pending(it.clone())), Some(it))))
                }
                Ok(State::Ended(report)) => ("result", json_text(&*report), None),
                Err(refusal) => ("error", json_text(&Refused::from(refusal)), None),
            };
            Some((Ok::<_, Infallible>(Event::default().event(name).data(data.trim_end())), next))
        }
    });
    Ok(Sse::new(events).keep_alive(KeepAlive::new()).into_response())
}

/// Get a run's tree
///
/// What each agent was granted, did and spent, as `lazaret show --json` has it, without content.
#[utoipa::path(
    get,
    path = "/v1/runs/{run}/tree",
    params(("run" = String, Path, format = "uuid")),
    responses(
        (status = 200, description = "The root, with its `children`", body = Object),
        (status = 404, description = "This token has no such run", body = Refused),
        (status = 409, description = "A worker has it, and it has not ended", body = Refused),
    ),
)]
pub(super) async fn tree(
    With(service): With<Arc<Service>>,
    Caller(tenant): Caller,
    run: Segment,
) -> Result<Json<Value>, Refusal> {
    let run = run.run_id()?;
    service.tree(&*service.owner_for(&tenant, run).await?, run).await.map(Json)
}

/// Cancel a run
///
/// It answers when the run has stopped. One that had ended keeps its result.
#[utoipa::path(
    post,
    path = "/v1/runs/{run}/cancel",
    params(("run" = String, Path, format = "uuid")),
    responses(
        (status = 200, description = "The result", body = RunResult),
        (status = 404, description = "This token has no such run", body = Refused),
        (status = 409, description = "Another process has it", body = Refused),
    ),
)]
pub(super) async fn cancel(
    With(service): With<Arc<Service>>,
    Caller(tenant): Caller,
    run: Segment,
) -> Result<State, Refusal> {
    let run = run.run_id()?;
    service.cancel(&service.managed_owner(&tenant, run).await?, run).await.map(State::Ended)
}
