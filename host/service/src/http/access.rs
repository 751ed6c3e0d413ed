//! Authenticates callers. Without tokens, it refuses requests that another site's web page could send.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{FromRequestParts, MatchedPath, Request, State};
use axum::http::header::{AUTHORIZATION, CACHE_CONTROL, HOST, ORIGIN, X_CONTENT_TYPE_OPTIONS};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use lazaret::Sha;

use crate::Service;
use crate::refusal::{Kind, Refusal};
use crate::settings::Credential;
use crate::tenant::Tenant;

/// The tenant whose token came with the request.
pub(super) struct Caller(pub(super) Arc<Tenant>);

fn has_tokens(service: &Service) -> bool {
    tenant_with(service, None).is_none()
}

/// Compares digests instead of tokens, so timing reveals nothing about a token.
pub(super) fn tenant_with(service: &Service, token: Option<&str>) -> Option<Arc<Tenant>> {
    let sent = token.map(|token| Credential::Token(Sha::of(&[token.trim().as_bytes()]).0));
    service
        .tenants
        .iter()
        .find(|it| it.credential == Credential::Unneeded || Some(it.credential) == sent)
        .cloned()
}

impl FromRequestParts<Arc<Service>> for Caller {
    type Rejection = Refusal;

    async fn from_request_parts(
        parts: &mut Parts,
        service: &Arc<Service>,
    ) -> Result<Self, Refusal> {
        let header =
            parts.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let token = header
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map(|(_, token)| token);
        tenant_with(service, token).map(Self).ok_or_else(|| match token {
            None => Kind::Unauthorized.because("send a token, as `Authorization: Bearer TOKEN`"),
            Some(_) => Kind::Unauthorized.because("the token is not one of this service's"),
        })
    }
}

/// Middleware for every route: refuses non-local requests if there are no tokens, counts refusals,
/// and sets security headers.
pub(super) async fn guard(
    State(service): State<Arc<Service>>,
    request: Request,
    next: Next,
) -> Response {
    let route = request.extensions().get::<MatchedPath>().cloned();
    let admitted = if has_tokens(&service) { Ok(()) } else { check_is_local(request.headers()) };
    let mut response = match admitted {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    if let Some(kind) = response.extensions().get::<Kind>() {
        service.metrics.count_refusal(kind.code());
        tracing::info!(
            route = route.as_ref().map(MatchedPath::as_str),
            code = kind.code(),
            "refused"
        );
    }
    let headers = response.headers_mut();
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

/// Checks `Host` and `Origin`, since any web page can reach loopback, directly or by DNS rebinding.
fn check_is_local(headers: &HeaderMap) -> Result<(), Refusal> {
    let host = headers.get(HOST).and_then(|host| host.to_str().ok()?.parse::<Authority>().ok());
    let is_loopback = |host: &Authority| {
        let address = host.host().trim_matches(['[', ']']).parse::<IpAddr>();
        host.host().eq_ignore_ascii_case("localhost")
            || address.is_ok_and(|it| it.to_canonical().is_loopback())
    };
    let Some(host) = host.filter(is_loopback) else {
        return Err(Kind::Forbidden
            .because("without a token, `Host` must be localhost or a loopback address"));
    };
    let own = format!("http://{host}");
    match headers
        .get_all(ORIGIN)
        .iter()
        .all(|origin| origin.as_bytes().eq_ignore_ascii_case(own.as_bytes()))
    {
        true => Ok(()),
        false => {
            Err(Kind::Forbidden
                .because("without a token, a request from another `Origin` is refused"))
        }
    }
}
