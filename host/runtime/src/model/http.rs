//! One HTTP exchange with a provider.

use std::fmt;

use lazaret_core::json;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Response, Url};
use serde_json::Value;

use super::conversation::{Completion, NoAnswer, Prompt};
use super::dialect::WireSchema;
use super::setback::Setback;
use super::{Api, api};
use crate::{Error, Size, http};

const MAX_REPLY: Size = Size::mib(4);

/// Where a model is served, and how to ask for it.
#[derive(Clone)]
#[must_use]
pub struct Endpoint {
    api: Api,
    pub(super) url: Url,
    pub(super) model: String,
    key: Key,
    max_tokens_field: &'static str,
}

#[derive(Clone)]
enum Key {
    None,
    Given(String),
    InEnvironment(String),
}

impl Endpoint {
    /// The model called `model` at `base_url`, such as `http://127.0.0.1:8080/v1`.
    pub fn new(api: Api, base_url: &str, model: &str) -> Result<Self, Error> {
        let mut url = http::parse_url(base_url).ok_or_else(|| {
            Error::new("`base_url` is not a URL; write one like http://127.0.0.1:8080/v1")
        })?;
        let base = match url
            .path()
            .trim_end_matches('/')
            .trim_end_matches(api.path())
            .trim_end_matches('/')
        {
            // Anthropic's own clients take the address without its version.
            "" if api == Api::Anthropic => "/v1",
            base => base,
        };
        url.set_path(&format!("{base}/{}", api.path()));
        // OpenAI's reasoning models refuse the old name, and Ollama silently ignores the new one.
        let is_openai = url
            .host_str()
            .is_some_and(|host| host.ends_with(".openai.com") || host.ends_with(".azure.com"));
        Ok(Self { api, url, model: model.to_owned(), key: Key::None, max_tokens_field: "" }
            .max_completion_tokens(is_openai))
    }

    pub(super) fn reviewed(&self) -> serde_json::Value {
        let key_env =
            if let Key::InEnvironment(variable) = &self.key { Some(variable) } else { None };
        let url = crate::review::without_secrets(self.url.as_str());
        serde_json::json!({"url": url, "model": self.model, "key_env": key_env})
    }

    /// Sets the API key.
    pub fn key(self, key: &str) -> Self {
        Self { key: Key::Given(key.to_owned()), ..self }
    }

    /// Takes the API key from an environment variable, when a job first needs this model.
    pub fn key_env(self, variable: &str) -> Self {
        Self { key: Key::InEnvironment(variable.to_owned()), ..self }
    }

    /// For Chat Completions: whether the cap on output is sent as `max_completion_tokens` or as
    /// `max_tokens`. By default it is the first for OpenAI's and Azure's hosts alone.
    pub fn max_completion_tokens(self, yes: bool) -> Self {
        Self { max_tokens_field: if yes { "max_completion_tokens" } else { "max_tokens" }, ..self }
    }

    pub(super) fn connect(&self) -> Result<Client, Error> {
        Ok(Client { endpoint: self.clone(), http: http::client(&self.url, self.headers()?)? })
    }

    fn headers(&self) -> Result<HeaderMap, Error> {
        let mut headers =
            HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        if self.api == Api::Anthropic {
            headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        }
        let key = match &self.key {
            Key::None => return Ok(headers),
            Key::Given(key) => key.clone(),
            Key::InEnvironment(variable) => http::secret_in(variable, "key_env")?,
        };
        let (name, scheme) = match self.api {
            Api::Anthropic => (HeaderName::from_static("x-api-key"), ""),
            Api::OpenAiChat | Api::OpenAiResponses => (AUTHORIZATION, "Bearer "),
        };
        headers.insert(name, http::secret(scheme, &key)?);
        Ok(headers)
    }
}

/// A URL can hold a password or a token too, so only its host is shown.
impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Endpoint");
        fields
            .field("api", &self.api)
            .field("host", &self.url.host_str())
            .field("model", &self.model)
            .finish_non_exhaustive()
    }
}

pub(super) struct Client {
    endpoint: Endpoint,
    http: reqwest::Client,
}

impl Client {
    pub(super) fn api(&self) -> Api {
        self.endpoint.api
    }

    pub(super) fn encode(
        &self,
        prompt: &Prompt,
        schema: Option<&WireSchema>,
        max_output_tokens: u32,
    ) -> String {
        let Endpoint { api, model, max_tokens_field, .. } = &self.endpoint;
        api.encode(&api::Request { model, prompt, schema, max_output_tokens, max_tokens_field })
            .to_string()
    }

    /// Asks for the list of models, which all three APIs keep in the same place.
    pub(super) async fn probe(&self) -> Result<&'static str, String> {
        let (Endpoint { url, api, model, .. }, mut list) =
            (&self.endpoint, self.endpoint.url.clone());
        list.set_path(&format!("{}models", url.path().trim_end_matches(api.path())));
        let mut response = self.http.get(list).send().await.map_err(|error| {
            format!(
                "its server cannot be reached ({}); start it, or correct `base_url`",
                http::root_cause(&error)
            )
        })?;
        let listed =
            http::body_within(&mut response, MAX_REPLY).await.ok().flatten().unwrap_or_default();
        let listed: Value = serde_json::from_slice(&listed).unwrap_or_default();
        let has_it =
            listed["data"].as_array().is_some_and(|all| all.iter().any(|it| it["id"] == **model));
        match response.status().as_u16() {
            401 | 403 => {
                Err("its server refuses the key; check the variable that `key_env` names"
                    .to_owned())
            }
            200 if has_it => Ok("its server lists it"),
            200 => Ok("its server answers, and does not list that `model`, which may be an alias"),
            status @ 300..=399 => {
                Err(format!("its server redirects ({status}); make `base_url` the final address"))
            }
            status @ (500 | 502..) => {
                Err(format!("its server fails with {status}; mend it, or correct `base_url`"))
            }
            _ => Ok(
                "its server answers, and has no list of models to check the key and the name against; if calls fail, look at the path in `base_url`",
            ),
        }
    }

    /// It has no timeout of its own: the run's deadline drops it.
    pub(super) async fn post(&self, body: String) -> Result<Completion, Setback> {
        let sent = self.http.post(self.endpoint.url.clone()).body(body).send().await;
        let mut response = sent.map_err(|error| match error.is_connect() {
            true => Setback::unreachable(&http::root_cause(&error)),
            false => Setback::broken_off(),
        })?;
        let body = read_json(&mut response).await;
        if !response.status().is_success() {
            return Err(Setback::of_status(
                response.status(),
                response.headers(),
                &body.ok().flatten().unwrap_or_default(),
            ));
        }
        let body = body?;
        // Gateways and the Responses API report some errors with a status of success.
        if let Some(error) =
            body.as_ref().and_then(|body| body.get("error")).filter(|error| !error.is_null())
        {
            return Err(Setback::within_success(error));
        }
        Ok(body.map_or(Completion { said: Err(NoAnswer::Malformed), usage: None }, |body| {
            self.endpoint.api.decode(&body)
        }))
    }
}

/// `None` if the body is not JSON.
async fn read_json(response: &mut Response) -> Result<Option<Value>, Setback> {
    let body = http::body_within(response, MAX_REPLY).await.map_err(|_| Setback::broken_off())?;
    let body = body.ok_or_else(|| Setback::oversized(MAX_REPLY))?;
    Ok(str::from_utf8(&body).ok().and_then(|text| json::parse(text).ok()))
}
