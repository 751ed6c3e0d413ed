//! Signing in with a token, and signing out.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::header::SET_COOKIE;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use maud::html;

use super::access::{COOKIE_NAME, Door, Fields, Form};
use super::layout::{Page, refusal_page};
use super::sessions::LIFETIME;
use crate::Service;
use crate::http::access::tenant_with;
use crate::refusal::{Kind, Refusal};

/// What somebody who is not signed in gets, in place of the page that they asked for.
pub(super) fn asked_for(parts: &Parts) -> Response {
    let wanted = parts.uri.path_and_query().map_or("/console", |it| it.as_str());
    match parts.method {
        Method::POST => page(
            wanted,
            Some("Your session had ended, so nothing was done. Sign in, and do it again."),
        ),
        _ => page(wanted, None),
    }
}

fn page(wanted: &str, fault: Option<&str>) -> Response {
    let body = html! {
        form.card.sign-in method="post" action="/console/sign-in" {
            h1 { "Sign in" }
            @if let Some(fault) = fault { p.notice.bad role="alert" { (fault) } }
            input type="hidden" name="next" value=(wanted);
            label for="token" { "Your token" }
            input #token type="password" name="token" autocomplete="current-password" required autofocus;
            p.hint { "Whoever runs this desk can give you one." }
            button.primary { "Sign in" }
        }
    };
    let status = if fault.is_some() { StatusCode::UNAUTHORIZED } else { StatusCode::OK };
    (status, Page::new("Sign in", body).render(None)).into_response()
}

pub(super) async fn sign_in(
    State(service): State<Arc<Service>>,
    Extension(door): Extension<Arc<Door>>,
    request: Request,
) -> Response {
    let (parts, body) = request.into_parts();
    let signing_in = async {
        door.check_is_own_page(&parts.headers)?;
        let fields = Fields::read(&service, body).await?;
        // Only one of the console's own pages, so that a link cannot send a person on to another site.
        let is_own = |next: &&str| {
            next.starts_with("/console/")
                && !next.starts_with("/console/sign-")
                && next.chars().all(|it| it.is_ascii_graphic())
        };
        let next = fields.get("next").filter(is_own).unwrap_or("/console");
        let Some(tenant) = tenant_with(&service, fields.get("token")) else {
            let mut response = page(next, Some("That is not one of this desk's tokens."));
            response.extensions_mut().insert(Kind::Unauthorized);
            return Ok(response);
        };
        tracing::info!(token = tenant.name, "signed in");
        let cookie = door
            .sessions
            .open(tenant)
            .map_err(|error| Refusal::outage("the system's randomness", error))?;
        let is_https = door.origin.as_ref().is_some_and(|it| it.starts_with("https:"))
            || parts.headers.get("x-forwarded-proto").is_some_and(|it| it == "https");
        let secure = if is_https { "; Secure" } else { "" };
        // `Lax` lets a link in a chat message open the page. No GET changes anything.
        let cookie = format!(
            "{COOKIE_NAME}={cookie}; Path=/console; Max-Age={}; HttpOnly; SameSite=Lax{secure}",
            LIFETIME.as_secs()
        );
        Ok(([(SET_COOKIE, cookie)], Redirect::to(next)).into_response())
    };
    signing_in.await.unwrap_or_else(|refusal| refusal_page(None, refusal))
}

pub(super) async fn sign_out(
    Extension(door): Extension<Arc<Door>>,
    Form { visitor, .. }: Form,
) -> Response {
    visitor.cookie.iter().for_each(|cookie| door.sessions.close(cookie));
    (
        [(SET_COOKIE, format!("{COOKIE_NAME}=; Path=/console; Max-Age=0; HttpOnly"))],
        Redirect::to("/console"),
    )
        .into_response()
}
