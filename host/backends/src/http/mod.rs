//! HTTP client set-up and secret handling, shared by calls to models, tools and registries.

mod headers;

use std::time::Duration;

use lazaret_core::{Error, Size, excerpt};
use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Client, Response, Url};

pub(crate) use self::headers::{FixedHeaders, parse_key_header};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) fn parse_url(text: &str) -> Option<Url> {
    Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

/// A URL's host, without its port and without the dot that can end a name.
pub fn host_of(url: &Url) -> String {
    url.host_str().unwrap_or_default().trim_end_matches('.').to_owned()
}

/// A host as a person typed it, with or without a port, in the form that [`host_of`] gives.
pub fn parse_host(text: &str) -> Option<String> {
    let text =
        Some(text.trim()).filter(|it| !it.contains(['/', '\\', '@', '?', '#', '*', ',', ' ']))?;
    let url =
        parse_url(&format!("http://{text}")).or_else(|| parse_url(&format!("http://[{text}]")));
    url.as_ref().map(host_of)
}

/// Whether `url` points to this machine.
pub fn is_loopback(url: &Url) -> bool {
    matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"))
}

/// A client for the host of `url`. It never repeats a request, and follows no redirect: that would
/// carry the key and the customer's text to a host that nobody chose.
pub fn client(url: &Url, headers: HeaderMap) -> Result<Client, Error> {
    let mut http = Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .connect_timeout(CONNECT_TIMEOUT)
        .user_agent(concat!("lazaret/", env!("CARGO_PKG_VERSION")))
        .default_headers(headers);
    if is_loopback(url) {
        http = http.no_proxy();
    }
    if url.scheme() == "http" {
        // Loading the system's roots is slow, and fails on a machine that has none.
        http = http.tls_certs_only([]);
    }
    http.build()
        .map_err(|error| Error::new(format_args!("cannot set up HTTP: {}", root_cause(&error))))
}

pub(crate) fn check_key_env(variable: &str) -> Result<(), Error> {
    is_variable(variable).then_some(()).ok_or_else(|| {
        Error::new("`key_env` is the name of an environment variable, such as MODEL_API_KEY, and never the key")
    })
}

/// Checks that `setting` looks like a variable's name. The error does not quote it, as it may be a secret.
pub fn check_variable(variable: &str, setting: &str) -> Result<(), Error> {
    is_variable(variable).then_some(()).ok_or_else(|| {
        Error::new(format_args!(
            "`{setting}` is the name of an environment variable, and never the secret itself"
        ))
    })
}

fn is_variable(name: &str) -> bool {
    name.len() <= 48 && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
}

/// Reads a secret from the environment variable that `setting` names. An unset or empty variable is an error.
pub fn secret_in(variable: &str, setting: &str) -> Result<String, Error> {
    let secret = std::env::var(variable).unwrap_or_default().trim().to_owned();
    if !secret.is_empty() {
        return Ok(secret);
    }
    // Quote the name only if it looks like one. Otherwise it may be a secret that was pasted by mistake.
    let is_a_name = variable.len() < 32 && !variable.contains(char::is_lowercase);
    let name = if is_a_name { excerpt(variable) } else { format!("in `{setting}`") };
    Err(Error::new(format_args!(
        "the environment variable {name} is not set, or is empty; set it to the secret"
    )))
}

/// A header's value that no log shows. `scheme` is `"Bearer "`, or empty.
pub(crate) fn secret(scheme: &str, key: &str) -> Result<HeaderValue, Error> {
    let mut value = HeaderValue::try_from(format!("{scheme}{}", key.trim()))
        .map_err(|_| Error::new("the API key holds a control character"))?;
    value.set_sensitive(true);
    Ok(value)
}

/// The body, or `None` as soon as it is larger than `limit`.
pub async fn body_within(response: &mut Response, limit: Size) -> reqwest::Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit.bytes() {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}

/// The innermost error's message. The outer errors include the URL, which may hold a secret.
pub fn root_cause(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(error.source(), |cause| cause.source());
    causes.last().map_or_else(|| "no cause given".to_owned(), |cause| excerpt(&cause.to_string()))
}
