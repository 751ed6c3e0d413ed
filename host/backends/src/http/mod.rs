//! What calls to models, tools and registries have in common.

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

/// Whether it names this machine.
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

/// Refuses what is not a variable's name, without repeating it: it may be a key.
pub(crate) fn check_key_env(variable: &str) -> Result<(), Error> {
    let is_fit = |character: char| character.is_ascii_alphanumeric() || character == '_';
    if variable.len() <= 48 && variable.chars().all(is_fit) {
        return Ok(());
    }
    Err(Error::new(
        "`key_env` is the name of an environment variable, such as MODEL_API_KEY, and never the key",
    ))
}

/// The secret in the variable that `setting` names. An empty one is a mistake, and never a way to go without.
pub fn secret_in(variable: &str, setting: &str) -> Result<String, Error> {
    let secret = std::env::var(variable).unwrap_or_default().trim().to_owned();
    if !secret.is_empty() {
        return Ok(secret);
    }
    // What is not written as a variable's name may be a secret that was pasted by mistake.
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

/// The outer errors name the URL.
pub fn root_cause(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(error.source(), |cause| cause.source());
    causes.last().map_or_else(|| "no cause given".to_owned(), |cause| excerpt(&cause.to_string()))
}
