//! Requests to one OCI registry. Response sizes are capped, and credentials go only to the registry
//! and the token service that it names.
//!
//! The existing OCI client crates are not used because they read responses without a size limit.

use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use docker_credential::{CredentialRetrievalError, DockerCredential};
use lazaret::{Size, http};
use lazaret_core::text::excerpt;
use reqwest::header::{
    ACCEPT, CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, LOCATION, WWW_AUTHENTICATE,
};
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};
use serde_json::Value;

use super::reference::Reference;

const MAX_SMALL_BODY: Size = Size::kib(256);
const MAX_REDIRECTS: usize = 5;
const ACCEPTED: &str =
    "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, */*";

pub(super) struct Session<'a> {
    reference: &'a Reference,
    /// `pull`, or `pull,push`.
    actions: &'static str,
    auth: Option<Auth>,
}

enum Auth {
    Basic(String, String),
    Bearer(String),
}

/// A request's media type and bytes.
pub(super) type Content<'a> = (&'a str, &'a [u8]);

impl<'a> Session<'a> {
    pub(super) fn new(reference: &'a Reference, actions: &'static str) -> Self {
        Self { reference, actions, auth: None }
    }

    /// Downloads a body of at most `limit`. Follows redirects, since blobs are often served from
    /// another host.
    pub(super) async fn get(
        &mut self,
        mut url: Url,
        limit: Size,
        what: &str,
    ) -> anyhow::Result<Vec<u8>> {
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send(Method::GET, &url, None, limit).await?;
            if response.status().is_redirection() {
                url = location(&response)?;
                continue;
            }
            return body(successful(response).await?, limit)
                .await?
                .with_context(|| format!("{what} is larger than {limit}"));
        }
        bail!("the registry redirects more than {MAX_REDIRECTS} times")
    }

    pub(super) async fn upload(
        &mut self,
        method: Method,
        url: &Url,
        content: Content<'_>,
    ) -> anyhow::Result<Response> {
        successful(self.send(method, url, Some(content), Size(content.1.len() as u64)).await?).await
    }

    async fn send(
        &mut self,
        method: Method,
        url: &Url,
        content: Option<Content<'_>>,
        size: Size,
    ) -> anyhow::Result<Response> {
        let is_own = url.origin() == self.reference.origin.origin();
        let mut may_log_in = is_own;
        loop {
            let mut request = self.request(method.clone(), url, size)?.header(ACCEPT, ACCEPTED);
            if let Some((kind, bytes)) = content {
                request = request
                    .header(CONTENT_TYPE, kind)
                    .header(CONTENT_LENGTH, bytes.len())
                    .body(bytes.to_vec());
            }
            let response = sent(match self.auth.as_ref().filter(|_| is_own) {
                Some(Auth::Basic(user, password)) => request.basic_auth(user, Some(password)),
                Some(Auth::Bearer(token)) => request.bearer_auth(token),
                None => request,
            })
            .await?;
            if response.status() != StatusCode::UNAUTHORIZED || !std::mem::take(&mut may_log_in) {
                return Ok(response);
            }
            self.auth = self.log_in(&response).await?;
        }
    }

    /// Builds a request whose timeout is one minute, plus one second for each 100 kB.
    fn request(&self, method: Method, url: &Url, size: Size) -> anyhow::Result<RequestBuilder> {
        let is_local = http::is_loopback(url) && self.reference.origin.scheme() == "http";
        ensure!(
            url.scheme() == "https" || url.scheme() == "http" && is_local,
            "the registry points to an address that is not https"
        );
        let request = http::client(url, HeaderMap::new())?.request(method, url.clone());
        Ok(request.timeout(Duration::from_secs(60 + size.0 / 100_000)))
    }

    async fn log_in(&self, refusal: &Response) -> anyhow::Result<Option<Auth>> {
        let header = refusal.headers().get(WWW_AUTHENTICATE).and_then(|it| it.to_str().ok());
        let challenges =
            http_auth::parse_challenges(header.unwrap_or_default()).unwrap_or_default();
        let credential = credential(&self.reference.host);
        let Some(bearer) = challenges.iter().find(|it| it.scheme.eq_ignore_ascii_case("bearer"))
        else {
            let Some(DockerCredential::UsernamePassword(user, password)) = credential else {
                return Ok(None);
            };
            return Ok(Some(Auth::Basic(user, password)));
        };
        let parameter = |name: &str| {
            bearer
                .params
                .iter()
                .find(|(key, _)| key.eq_ignore_ascii_case(name))
                .map(|(_, it)| it.to_unescaped())
        };
        let mut realm = parameter("realm")
            .and_then(|it| Url::parse(&it).ok())
            .context("the registry names no place to log in")?;
        let mut asked = realm.clone();
        (asked
            .query_pairs_mut()
            .extend_pairs(parameter("service").map(|service| ("service", service))))
        .append_pair("scope", &format!("repository:{}:{}", self.reference.name, self.actions));
        let request = match credential {
            None => self.request(Method::GET, &asked, MAX_SMALL_BODY)?,
            Some(DockerCredential::UsernamePassword(user, password)) => {
                self.request(Method::GET, &asked, MAX_SMALL_BODY)?.basic_auth(user, Some(password))
            }
            Some(DockerCredential::IdentityToken(token)) => {
                let form = [
                    ("grant_type", "refresh_token"),
                    ("client_id", "lazaret"),
                    ("refresh_token", &token),
                ];
                asked.query_pairs_mut().extend_pairs(form);
                realm.set_query(None);
                let request = self.request(Method::POST, &realm, MAX_SMALL_BODY)?;
                request
                    .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
                    .body(asked.query().unwrap_or_default().to_owned())
            }
        };
        let granted = small_json(successful(sent(request).await?).await?).await;
        let token = granted["token"].as_str().or(granted["access_token"].as_str());
        Ok(Some(Auth::Bearer(token.context("the registry gave no token")?.to_owned())))
    }
}

/// The credential for `host` that `docker login`, `oras login` or `podman login` stored.
fn credential(host: &str) -> Option<DockerCredential> {
    use CredentialRetrievalError::{
        ConfigNotFound, ConfigReadError, HelperFailure, NoCredentialConfigured,
    };
    let host = if host == "docker.io" { "https://index.docker.io/v1/" } else { host };
    for find in [docker_credential::get_credential, docker_credential::get_podman_credential] {
        match find(host) {
            Ok(credential) => return Some(credential),
            // A credential helper also fails when it has no entry for this host, so that gets no warning.
            Err(
                ConfigNotFound | ConfigReadError | NoCredentialConfigured | HelperFailure { .. },
            ) => {}
            Err(error) => crate::diagnostics::say(format_args!(
                "warning: cannot read the stored credentials: {error}"
            )),
        }
    }
    None
}

pub(super) fn location(response: &Response) -> anyhow::Result<Url> {
    let header = response.headers().get(LOCATION).and_then(|it| it.to_str().ok());
    header
        .and_then(|it| response.url().join(it).ok())
        .context("the registry did not say where to go on")
}

async fn sent(request: RequestBuilder) -> anyhow::Result<Response> {
    request
        .send()
        .await
        .map_err(|error| anyhow!("cannot reach the registry: {}", http::root_cause(&error)))
}

async fn body(mut response: Response, limit: Size) -> anyhow::Result<Option<Vec<u8>>> {
    let read = http::body_within(&mut response, limit).await;
    read.map_err(|error| anyhow!("the transfer broke off: {}", http::root_cause(&error)))
}

async fn small_json(response: Response) -> Value {
    let bytes = body(response, MAX_SMALL_BODY).await.ok().flatten();
    serde_json::from_slice(&bytes.unwrap_or_default()).unwrap_or_default()
}

async fn successful(response: Response) -> anyhow::Result<Response> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let error_body = small_json(response).await;
    let error_body =
        error_body["errors"][0]["message"].as_str().map(|it| format!(" ({})", excerpt(it)));
    let remedy = match status {
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
            "; log in with `docker login` or `oras login`"
        }
        _ => "",
    };
    bail!("the registry answered {status}{}{remedy}", error_body.unwrap_or_default())
}
