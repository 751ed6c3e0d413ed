//! The console at `/console`: pages for the people who approve calls and look after runs.
//!
//! The pages are plain HTML with no script. They show what the API gives, under the same rights. A GET
//! changes nothing, and each POST comes from a [`Form`](access::Form) that has been checked for forgery.

mod access;
mod call;
mod decision;
mod evidence;
mod layout;
mod overview;
mod queue;
mod run;
mod runs;
mod sessions;
mod sign_in;
mod text;

use std::sync::Arc;

use axum::http::HeaderValue;
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_FRAME_OPTIONS};
use axum::response::{Redirect, Response};
use axum::routing::{get, post};
use axum::{Extension, Router, middleware};

use self::access::{Door, Visitor};
use crate::Service;
use crate::refusal::Kind;

const POLICY: &str = "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; \
    frame-ancestors 'none'; base-uri 'none'";

pub(super) fn router(service: &Service) -> anyhow::Result<Router<Arc<Service>>> {
    let file =
        |kind: &'static str, text: &'static str| get(async move || ([(CONTENT_TYPE, kind)], text));
    Ok(Router::new()
        .route("/console", get(queue::home))
        .route("/console/", get(async || Redirect::to("/console")))
        .route("/console/style.css", file("text/css; charset=utf-8", include_str!("style.css")))
        .route("/console/icon.svg", file("image/svg+xml", include_str!("icon.svg")))
        .route("/console/sign-in", get(async || Redirect::to("/console")).post(sign_in::sign_in))
        .route("/console/sign-out", post(sign_in::sign_out))
        .route("/console/approvals", get(queue::page))
        .route("/console/approvals/{call}", get(call::page).post(decision::decide))
        .route("/console/runs", get(runs::page))
        .route("/console/runs/{run}", get(run::page).post(run::act))
        .route("/console/overview", get(overview::page))
        .route(
            "/console/{*other}",
            get(async |visitor: Visitor| {
                visitor.refused(Kind::NotFound.because("there is no such page"))
            }),
        )
        .layer(Extension(Arc::new(Door::new(&service.settings.console)?)))
        .layer(middleware::map_response(with_policy)))
}

async fn with_policy(mut response: Response) -> Response {
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (REFERRER_POLICY, "same-origin"),
        (X_FRAME_OPTIONS, "DENY"),
    ];
    response
        .headers_mut()
        .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
