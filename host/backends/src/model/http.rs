//! The HTTP client for a model provider: sends one request and decodes the reply.

use lazaret_core::{Error, OrderedJson, Size, json};
use lazaret_kernel::Prompt;
use percent_encoding::percent_decode_str;
use reqwest::Response;
use serde_json::Value;

use super::api::{Format, WireRequest};
use super::completion::{Completion, NoAnswer};
use super::dialect::WireSchema;
use super::endpoint::StructuredOutput;
use super::error_reply::ErrorReply;
use super::request_failure::{RequestFailure, malformed};
use super::{Api, Endpoint};
use crate::http;
use crate::model::api::usage;

const MAX_REPLY: Size = Size::mib(4);

/// The most characters of a server's reply that `lazaret doctor --call` shows.
const MAX_SHOWN: usize = 8_000;

/// Shorter header and query values are taken for settings, not secrets. Redacting them would garble messages.
const SHORTEST_SECRET: usize = 8;

pub(super) struct Client {
    pub(super) endpoint: Endpoint,
    http: reqwest::Client,
    /// Secrets that a server could quote back, which are kept out of every message.
    secrets: Vec<String>,
}

impl Client {
    pub(super) fn new(endpoint: &Endpoint) -> Result<Self, Error> {
        let (key, url) = (endpoint.read_key()?, &endpoint.url);
        let http = http::client(url, endpoint.all_headers(key.as_deref())?)?;
        let in_headers = endpoint.headers.as_map().values().filter_map(|it| it.to_str().ok());
        let others = (in_headers.flat_map(str::split_whitespace).map(Into::into))
            .chain(url.query_pairs().map(|(_, value)| value))
            .chain(url.password().map(|it| percent_decode_str(it).decode_utf8_lossy()))
            .filter(|value| value.len() >= SHORTEST_SECRET);
        let secrets = key.into_iter().filter(|key| !key.is_empty()).chain(others.map(Into::into));
        Ok(Self { endpoint: endpoint.clone(), http, secrets: secrets.collect() })
    }

    /// Returns the request body, and the rewritten schema if the body includes one.
    pub(super) fn encode(
        &self,
        prompt: &Prompt,
        max_output_tokens: u32,
    ) -> (String, Option<WireSchema>) {
        let endpoint = &self.endpoint;
        // Local chat servers turn the output format into a grammar, which would rule out tool calls.
        let may_constrain = endpoint.api != Api::OpenAiChat
            || !prompt.invites_tool_calls()
            || endpoint.is_test_call && prompt.turns.len() > 1;
        let may_constrain =
            may_constrain && (endpoint.takes_format_with_tools || prompt.tools.is_empty());
        let expected = prompt.expected.as_ref().filter(|_| may_constrain);
        let schema = (expected.and_then(|expected| expected.schemas().first())).map(|schema| {
            WireSchema::new(&schema.as_ordered().0, endpoint.api, prompt.answer_takes_handles)
        });
        let format = match (endpoint.structured_output, &schema) {
            (StructuredOutput::Schema, Some(schema)) => Format::Schema(schema),
            // In this mode a server writes nothing but objects.
            (StructuredOutput::Json, Some(schema)) if !schema.is_wrapped => Format::Json,
            _ => Format::Text,
        };
        let mut body =
            endpoint.api.encode(&WireRequest { endpoint, prompt, format, max_output_tokens });
        endpoint.extra.merge_into(&mut body);
        let is_sent = matches!(format, Format::Schema(_));
        (OrderedJson(body).to_string(), schema.filter(|_| is_sent))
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
        // Gemini lists its models with a prefix.
        let is_it = |it: &Value| it["id"] == **model || it["id"] == format!("models/{model}");
        let has_it = listed["data"].as_array().is_some_and(|all| all.iter().any(is_it));
        match ErrorReply::in_body(&listed).normalized_status(response.status().as_u16()) {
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

    /// Sends one request. There is no timeout here: the run's deadline drops the future.
    pub(super) async fn post(&self, body: String) -> Result<Completion, RequestFailure> {
        let sent = self.http.post(self.endpoint.url.clone()).body(body).send().await;
        let mut response = sent.map_err(|error| match error.is_connect() {
            true => RequestFailure::unreachable(&http::root_cause(&error)),
            false => RequestFailure::connection_lost(),
        })?;
        let bytes = match http::body_within(&mut response, MAX_REPLY).await {
            Ok(Some(bytes)) => bytes,
            _ if !response.status().is_success() => Vec::new(),
            Ok(None) => return Err(RequestFailure::oversized(MAX_REPLY)),
            Err(_) => return Err(RequestFailure::connection_lost()),
        };
        match self.decode(&response, &bytes) {
            decoded if !self.endpoint.is_test_call => decoded,
            Ok(Completion { said: Err(NoAnswer::Malformed(field)), usage, .. }) => {
                let request_failure = RequestFailure::unusable(malformed(field));
                Err(RequestFailure { usage, ..request_failure }.quoting(&self.shown(&bytes)))
            }
            decoded => {
                decoded.map_err(|request_failure| request_failure.quoting(&self.shown(&bytes)))
            }
        }
    }

    fn decode(&self, response: &Response, bytes: &[u8]) -> Result<Completion, RequestFailure> {
        let body = str::from_utf8(bytes).ok().and_then(|text| json::parse(text).ok());
        let (status, headers) = (response.status(), response.headers());
        if !status.is_success() {
            let body = body.unwrap_or_default();
            let error = ErrorReply::in_body(&body);
            return Err(RequestFailure::of_status(status.as_u16(), headers, error, &self.secrets));
        }
        let body = body.ok_or_else(RequestFailure::not_json)?;
        match ErrorReply::within_success(&body) {
            Some(error) => Err(RequestFailure {
                usage: usage::read(self.endpoint.api, &body["usage"]),
                ..RequestFailure::within_success(&body, headers, error, &self.secrets)
            }),
            None => Ok(self.endpoint.api.decode(&body)),
        }
    }

    /// Redacts and truncates a reply for display. JSON is re-serialised first, since escapes could hide a
    /// key.
    fn shown(&self, reply: &[u8]) -> String {
        let text = serde_json::from_slice::<Value>(reply)
            .map_or_else(|_| String::from_utf8_lossy(reply).into_owned(), |json| json.to_string());
        let text = self.secrets.iter().fold(text, |text, secret| text.replace(secret, "[secret]"));
        match text.char_indices().nth(MAX_SHOWN) {
            Some((end, _)) => format!("{}…", &text[..end]),
            None => text,
        }
    }
}
