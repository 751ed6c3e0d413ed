//! JSON responses, including error responses for refusals.

use std::time::Duration;

use axum::extract::{FromRequestParts, Path, Query};
use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use lazaret::{Report, RunId};
use lazaret_core::json_line;
use lazaret_core::text::excerpt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use utoipa::ToSchema;

use crate::refusal::{Kind, Refusal};
use crate::results::Cause;

/// A JSON response. It is escaped like the command's results, since `curl` prints it to a terminal.
pub(super) struct Json<T>(pub(super) T);

/// A request that led to no result.
#[derive(Serialize, ToSchema)]
#[schema(as = Refusal)]
pub(super) struct Refused {
    error: Cause,
}

/// The one variable part of a route's path.
pub(super) struct Segment(pub(super) String);

impl Segment {
    pub(super) fn run_id(&self) -> Result<RunId, Refusal> {
        self.0.parse().map_err(|_| {
            Kind::NotFound.because(format_args!("`{}` is not a run's id", excerpt(&self.0)))
        })
    }
}

/// A request's query.
pub(super) struct Params<T>(pub(super) T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Params<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Refusal> {
        let query = Query::try_from_uri(&parts.uri).map(|Query(query)| Self(query));
        query.map_err(|error| {
            Kind::BadRequest.because(String::from_iter(error.body_text().chars().take(400)))
        })
    }
}

pub(super) fn json_text(value: &impl Serialize) -> String {
    let mut text = Vec::new();
    // Serialization cannot fail, since all map keys here are strings.
    _ = json_line::write(&mut text, value);
    String::from_utf8(text).unwrap_or_default()
}

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        ([(CONTENT_TYPE, "application/json")], json_text(&self.0)).into_response()
    }
}

pub(super) fn result_response(report: &Report) -> Response {
    let mut response = Json(report).into_response();
    response.headers_mut().extend(report.is_retryable().then(|| retry_after(Duration::ZERO)));
    response
}

/// The `Retry-After` header, in whole seconds and at least one.
fn retry_after(wait: Duration) -> (HeaderName, HeaderValue) {
    (RETRY_AFTER, (wait.as_secs() + 1).into())
}

impl From<Refusal> for Refused {
    fn from(refusal: Refusal) -> Self {
        Self { error: refusal.into() }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let (kind, wait) = (self.kind, self.retry_after.unwrap_or_default());
        let status = StatusCode::from_u16(kind.http_status()).unwrap_or(StatusCode::BAD_REQUEST);
        let mut response = (status, Json(Refused::from(self))).into_response();
        let header = match kind {
            Kind::Busy | Kind::Unavailable => Some(retry_after(wait)),
            Kind::Unauthorized => Some((WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
            _ => None,
        };
        response.headers_mut().extend(header);
        response.extensions_mut().insert(kind);
        response
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Segment {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Refusal> {
        let path = Path::from_request_parts(parts, state).await;
        path.map(|Path(text)| Self(text))
            .map_err(|_| Kind::NotFound.because("the path is not UTF-8"))
    }
}
