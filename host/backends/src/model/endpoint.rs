//! A model's HTTP endpoint: its URL, key, headers and request options.

use std::fmt;

use lazaret_core::Error;
use reqwest::Url;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Api;
use super::extra::Extra;
use crate::http;
use crate::http::FixedHeaders;
use crate::reviewed::without_secrets;

/// A model's HTTP endpoint, with its key and request options.
#[derive(Clone)]
#[must_use]
pub struct Endpoint {
    pub(super) api: Api,
    pub(super) url: Url,
    pub(super) model: String,
    pub(super) key: ApiKey,
    /// The header for the key. Defaults to the API's usual one.
    pub(super) key_header: Option<HeaderName>,
    pub(super) headers: FixedHeaders,
    pub(super) extra: Extra,
    pub(super) max_tokens_field: &'static str,
    pub(super) structured_output: StructuredOutput,
    pub(super) prompt_caching: bool,
    /// Gemini before version 3 refuses a request that has both tools and a JSON format.
    pub(super) takes_format_with_tools: bool,
    /// Set by `lazaret doctor --call`. Its prompt is our own, so errors are shown whole.
    pub(super) is_test_call: bool,
}

/// How the server is asked for JSON. The schema is in the instructions in any case.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum StructuredOutput {
    #[default]
    Schema,
    Json,
    Prompt,
}

#[derive(Clone)]
pub(super) enum ApiKey {
    None,
    Given(String),
    InEnvironment(String),
}

impl Endpoint {
    /// The model called `model` at `base_url`, such as `http://127.0.0.1:8080/v1`.
    pub fn new(api: Api, base_url: &str, model: &str) -> Result<Self, Error> {
        Ok(Self::at(api, parse_base_url(base_url)?, model))
    }

    pub(super) fn at(api: Api, mut url: Url, model: &str) -> Self {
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
        // OpenAI's reasoning models reject `max_tokens`, and Ollama silently ignores `max_completion_tokens`.
        let is_openai = url
            .host_str()
            .is_some_and(|host| host.ends_with(".openai.com") || host.ends_with(".azure.com"));
        let endpoint = Self {
            api,
            url,
            model: model.to_owned(),
            key: ApiKey::None,
            key_header: None,
            headers: FixedHeaders::default(),
            extra: Extra::default(),
            max_tokens_field: "",
            structured_output: StructuredOutput::default(),
            prompt_caching: true,
            takes_format_with_tools: true,
            is_test_call: false,
        };
        endpoint.max_completion_tokens(is_openai)
    }

    /// The endpoint as the lock file records it. Defaults are omitted, so that older locks still match.
    pub(super) fn reviewed(&self) -> Value {
        let key_env =
            if let ApiKey::InEnvironment(variable) = &self.key { Some(variable) } else { None };
        json!({
            "url": without_secrets(self.url.as_str()), "model": self.model,
            "key_env": key_env, "key_header": self.key_header.as_ref().map(HeaderName::as_str),
            "headers": self.headers.reviewed(), "extra": self.extra.reviewed(),
            "max_tokens_field": (self.api == Api::OpenAiChat).then_some(self.max_tokens_field),
            "structured_output": Some(self.structured_output).filter(|it| *it != Default::default()),
        })
    }

    /// Sets the API key.
    pub fn key(self, key: &str) -> Self {
        Self { key: ApiKey::Given(key.to_owned()), ..self }
    }

    /// Takes the API key from an environment variable, when a job first needs this model.
    pub fn key_env(self, variable: &str) -> Self {
        Self { key: ApiKey::InEnvironment(variable.to_owned()), ..self }
    }

    /// For Chat Completions: whether the cap on output is sent as `max_completion_tokens` or as
    /// `max_tokens`. By default it is the first for OpenAI's and Azure's hosts alone.
    pub fn max_completion_tokens(self, yes: bool) -> Self {
        Self { max_tokens_field: if yes { "max_completion_tokens" } else { "max_tokens" }, ..self }
    }

    /// Whether requests need explicit cache markers. Only Anthropic's do: other providers cache
    /// automatically.
    pub(super) fn marks_for_caching(&self) -> bool {
        self.api == Api::Anthropic && self.prompt_caching
    }

    pub(super) fn read_key(&self) -> Result<Option<String>, Error> {
        match &self.key {
            ApiKey::None => Ok(None),
            ApiKey::Given(key) => Ok(Some(key.trim().to_owned())),
            ApiKey::InEnvironment(variable) => http::secret_in(variable, "key_env").map(Some),
        }
    }

    pub(super) fn all_headers(&self, key: Option<&str>) -> Result<HeaderMap, Error> {
        let mut headers =
            HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        if self.api == Api::Anthropic {
            headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        }
        headers.extend(self.headers.as_map().clone());
        let (name, scheme) = match (&self.key_header, self.api) {
            (Some(name), _) => (name.clone(), ""),
            (None, Api::Anthropic) => (HeaderName::from_static("x-api-key"), ""),
            (None, Api::OpenAiChat | Api::OpenAiResponses) => (AUTHORIZATION, "Bearer "),
        };
        if let Some(key) = key {
            headers.insert(name, http::secret(scheme, key)?);
        }
        Ok(headers)
    }
}

pub(super) fn parse_base_url(text: &str) -> Result<Url, Error> {
    http::parse_url(text).ok_or_else(|| {
        Error::new("`base_url` is not a URL; write one like http://127.0.0.1:8080/v1")
    })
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
