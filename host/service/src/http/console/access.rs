//! Says who a visitor is, and refuses a form that another site could have sent.

use std::collections::HashMap;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::HeaderMap;
use axum::http::header::{COOKIE, HOST, ORIGIN};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use lazaret::{Sha, Size, hex};
use lazaret_core::text::excerpt;

use super::layout::refusal_page;
use super::sessions::{Sessions, random};
use super::sign_in;
use crate::http::access::tenant_with;
use crate::http::upload::read_body;
use crate::refusal::{Kind, Refusal};
use crate::service::Person;
use crate::settings::{Console, Proxy};
use crate::{Service, digest};

pub(super) const COOKIE_NAME: &str = "lazaret_session";
const PROXY_SECRET: &str = "x-lazaret-proxy-secret";
const MAX_FORM: Size = Size::mib(1);

/// What the console needs to let people in.
pub(super) struct Door {
    pub(super) sessions: Sessions,
    /// The `url` under `[console]`.
    pub(super) origin: Option<String>,
    proxy: Option<Proxy>,
    /// The secret from which each visitor's `guard` is derived.
    key: [u8; 32],
}

/// Somebody who is signed in. Anybody else gets the page to sign in on.
pub(super) struct Visitor {
    pub(super) service: Arc<Service>,
    pub(super) person: Person,
    /// The session's cookie, if the visitor signed in with a token.
    pub(super) cookie: Option<String>,
    /// The CSRF token, which each form must send back. No other site can know it.
    pub(super) guard: String,
}

/// A form that a visitor sent from one of the console's own pages.
pub(super) struct Form {
    pub(super) visitor: Visitor,
    pub(super) fields: Fields,
}

#[derive(Default)]
pub(super) struct Fields(HashMap<String, String>);

impl Door {
    pub(super) fn new(settings: &Console) -> anyhow::Result<Self> {
        let key = random()
            .map_err(|error| anyhow::anyhow!("the system gives no random numbers: {error}"))?;
        Ok(Self {
            sessions: Sessions::default(),
            origin: settings.origin()?,
            proxy: settings.proxy()?,
            key,
        })
    }

    /// The person that the proxy names. Its header counts only together with its secret.
    fn by_proxy(&self, service: &Service, headers: &HeaderMap) -> Result<Option<Person>, Refusal> {
        let Some((proxy, secret)) = self.proxy.as_ref().zip(headers.get(PROXY_SECRET)) else {
            return Ok(None);
        };
        if Sha::of(&[secret.as_bytes()]) != proxy.secret {
            return Err(
                Kind::Forbidden.because("the proxy's secret is not the one in `proxy_secret_env`")
            );
        }
        // A second header could be the visitor's own, which the proxy failed to remove.
        let named = Vec::from_iter(headers.get_all(&proxy.user_header));
        let name = if let [only] = named[..] { only.to_str().ok() } else { None };
        let name = name.ok_or_else(|| {
            Kind::Forbidden.because(format_args!(
                "the proxy must send exactly one `{}` header",
                proxy.user_header
            ))
        })?;
        let name = name.trim().to_lowercase();
        match service.tenants.iter().find(|tenant| tenant.people.contains(&name)) {
            Some(tenant) => Ok(Some(Person { tenant: tenant.clone(), name })),
            None => Err(Kind::Forbidden.because(format_args!(
                "`{}` is not among the `people` of any token",
                excerpt(&name)
            ))),
        }
    }

    /// Browsers say where a request comes from, in one header or the other.
    pub(super) fn check_is_own_page(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        let is_own = match (text("sec-fetch-site"), text(ORIGIN.as_str())) {
            (Some(site), _) => site == "same-origin" || site == "none",
            (None, Some(origin)) => {
                self.origin.as_deref() == Some(origin)
                    || origin
                        .split_once("://")
                        .is_some_and(|(_, host)| Some(host) == text(HOST.as_str()))
            }
            (None, None) => true,
        };
        is_own.then_some(()).ok_or_else(|| {
            Kind::Forbidden.because("the form was sent from another site, so nothing was done")
        })
    }
}

pub(super) fn door(parts: &Parts) -> Result<Arc<Door>, Refusal> {
    parts.extensions.get().cloned().ok_or_else(Refusal::stopping)
}

fn cookies(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    let all = headers
        .get_all(COOKIE)
        .iter()
        .filter_map(|value| value.to_str().ok())
        .flat_map(|value| value.split(';'));
    all.filter_map(|pair| pair.trim().strip_prefix(COOKIE_NAME)?.strip_prefix('='))
}

impl FromRequestParts<Arc<Service>> for Visitor {
    type Rejection = Response;

    async fn from_request_parts(
        parts: &mut Parts,
        service: &Arc<Service>,
    ) -> Result<Self, Response> {
        let door = door(parts).map_err(IntoResponse::into_response)?;
        let by_proxy = door
            .by_proxy(service, &parts.headers)
            .map_err(|refusal| refusal_page(None, refusal))?;
        let by_session = || {
            cookies(&parts.headers).find_map(|cookie| {
                Some((door.sessions.tenant_of(cookie)?.into(), Some(cookie.to_owned())))
            })
        };
        let unasked = || tenant_with(service, None).map(|tenant| (tenant.into(), None));
        let (person, cookie): (Person, _) = by_proxy
            .map(|person| (person, None))
            .or_else(by_session)
            .or_else(unasked)
            .ok_or_else(|| sign_in::asked_for(parts))?;
        let guard = hex(&digest([
            &door.key[..],
            person.name.as_bytes(),
            cookie.as_deref().unwrap_or_default().as_bytes(),
        ]));
        Ok(Self { service: service.clone(), person, cookie, guard })
    }
}

impl Fields {
    pub(super) async fn read(service: &Service, body: Body) -> Result<Self, Refusal> {
        let body = read_body(body, MAX_FORM, service.settings.serve.client_timeout.0, None).await?;
        // Browsers send each line break as two characters.
        Ok(Self(
            form_urlencoded::parse(&body)
                .map(|(name, value)| (name.into_owned(), value.replace("\r\n", "\n")))
                .collect(),
        ))
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }
}

impl FromRequest<Arc<Service>> for Form {
    type Rejection = Response;

    async fn from_request(request: Request, service: &Arc<Service>) -> Result<Self, Response> {
        let (mut parts, body) = request.into_parts();
        let visitor = Visitor::from_request_parts(&mut parts, service).await?;
        let checking = async {
            door(&parts)?.check_is_own_page(&parts.headers)?;
            let fields = Fields::read(service, body).await?;
            let digest_of = |guard: &str| Sha::of(&[guard.as_bytes()]);
            match fields.get("guard").map(digest_of) == Some(digest_of(&visitor.guard)) {
                true => Ok(fields),
                false => Err(Kind::Forbidden
                    .because("the form is out of date, so nothing was done; load its page again")),
            }
        };
        match checking.await {
            Ok(fields) => Ok(Self { visitor, fields }),
            Err(refusal) => Err(visitor.refused(refusal)),
        }
    }
}
