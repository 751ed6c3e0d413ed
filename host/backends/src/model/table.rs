//! A `[models.NAME]` table of the config file.

use std::collections::BTreeMap;
use std::num::{NonZeroU16, NonZeroU32};

use lazaret_core::{Error, Size, Timeout, Usd};
use serde::Deserialize;

use super::endpoint::{StructuredOutput, parse_base_url};
use super::extra::Extra;
use super::preset::Provider;
use super::price::Price;
use super::{Api, Endpoint, Model, Reply, preset};
use crate::http;
use crate::http::FixedHeaders;
use crate::table_values::{as_json, refuse_keys};

/// A picture is at most 1,568 pixels wide and high. That is 3,136 tokens at Anthropic, and up to 5,907 at
/// OpenAI, except on one model.
const TOKENS_PER_IMAGE: u32 = 6_000;
const GPT_4O_MINI_TOKENS_PER_IMAGE: u32 = 48_169;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelTable {
    provider: Option<Provider>,
    api: Option<ApiName>,
    base_url: Option<String>,
    model: Option<String>,
    key_env: Option<String>,
    key_header: Option<String>,
    headers: Option<BTreeMap<String, String>>,
    extra: Option<toml::Value>,
    structured_output: Option<StructuredOutput>,
    prompt_caching: Option<bool>,
    max_tokens_field: Option<MaxTokensField>,
    max_output_tokens: Option<NonZeroU32>,
    max_input_size: Option<Size>,
    concurrent: Option<NonZeroU16>,
    images: Option<bool>,
    tokens_per_image: Option<NonZeroU32>,
    usd_per_million_input: Option<Usd>,
    usd_per_million_output: Option<Usd>,
    usd_per_million_cached_input: Option<Usd>,
    usd_per_million_cache_write: Option<Usd>,
    pub outage_timeout: Option<Timeout>,
    replies: Option<Vec<ScriptRule>>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum ApiName {
    OpenaiChat,
    OpenaiResponses,
    Anthropic,
    Scripted,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum MaxTokensField {
    MaxTokens,
    MaxCompletionTokens,
}

/// One of a scripted model's `replies`. Rules are stateless, so the order of a batch does not matter.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct ScriptRule {
    when: String,
    text: String,
    tool_calls: Vec<ScriptedCall>,
    refuse: bool,
    delay: Option<Timeout>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ScriptedCall {
    name: String,
    arguments: String,
}

impl ModelTable {
    pub fn into_model(mut self) -> Result<Model, Error> {
        let mut model = match self.api {
            Some(ApiName::OpenaiChat) => self.http(Some(Api::OpenAiChat)),
            Some(ApiName::OpenaiResponses) => self.http(Some(Api::OpenAiResponses)),
            Some(ApiName::Anthropic) => self.http(Some(Api::Anthropic)),
            Some(ApiName::Scripted) => self.scripted(),
            None => self.http(None),
        }?;
        if self.provider.is_some() {
            model.max_output_tokens = preset::MAX_OUTPUT_TOKENS;
        }
        // Ollama bills nothing, and answers one request at a time unless it is told otherwise.
        if self.provider == Some(Provider::Ollama) {
            (model.price, model.concurrent) = (Some(Price::default()), Some(NonZeroU16::MIN));
        }
        Ok(Model {
            tokens_per_image: self.tokens_per_image()?,
            price: self.price()?.or(model.price),
            max_output_tokens: self
                .max_output_tokens
                .map_or(model.max_output_tokens, NonZeroU32::get),
            max_input_size: self.max_input_size.unwrap_or(model.max_input_size),
            concurrent: self.concurrent.or(model.concurrent),
            ..model
        })
    }

    fn tokens_per_image(&self) -> Result<Option<u32>, Error> {
        if self.images != Some(true) {
            refuse_keys(
                [("tokens_per_image", self.tokens_per_image.is_some())],
                "use with `images = true`",
            )?;
            return Ok(None);
        }
        let is_costly = self.model.as_ref().is_some_and(|name| name.contains("gpt-4o-mini"));
        let usual = if is_costly { GPT_4O_MINI_TOKENS_PER_IMAGE } else { TOKENS_PER_IMAGE };
        Ok(Some(self.tokens_per_image.map_or(usual, NonZeroU32::get)))
    }

    fn price(&self) -> Result<Option<Price>, Error> {
        let (cached_input, cache_write) =
            (self.usd_per_million_cached_input, self.usd_per_million_cache_write);
        match (self.usd_per_million_input, self.usd_per_million_output) {
            (Some(input), Some(output)) => {
                Ok(Some(Price { input, output, cached_input, cache_write }))
            }
            (None, None) if cached_input.or(cache_write).is_none() => Ok(None),
            _ => Err(Error::new(
                "a price needs both `usd_per_million_input` and `usd_per_million_output`",
            )),
        }
    }

    fn http(&mut self, api: Option<Api>) -> Result<Model, Error> {
        if self.replies.is_some() {
            return Err(Error::new("`replies` is for `api = \"scripted\"` alone"));
        }
        let (mut endpoint, provider) = (self.address(api)?, self.provider);
        let key_env = self.key_env.as_deref().or(provider.and_then(Provider::key_env));
        if let Some(variable) = key_env {
            http::check_key_env(variable)?;
            endpoint = endpoint.key_env(variable);
        } else {
            refuse_keys([("key_header", self.key_header.is_some())], "use with `key_env`")?;
        }
        let key_header = (provider == Some(Provider::Azure)).then_some("api-key");
        let key_header = self.key_header.as_deref().or(key_header);
        endpoint.key_header = key_header.map(http::parse_key_header).transpose()?;
        endpoint.headers = FixedHeaders::new(self.headers.take(), endpoint.key_header.as_ref())?;
        if let Some(extra) = self.extra.take() {
            endpoint.extra = Extra::new(as_json(extra)?)?;
        }
        endpoint.structured_output = self.structured_output.unwrap_or_default();
        endpoint.prompt_caching = self.prompt_caching.unwrap_or(true);
        endpoint.takes_format_with_tools = provider != Some(Provider::Gemini);
        if endpoint.api != Api::Anthropic {
            refuse_keys([("prompt_caching", self.prompt_caching.is_some())], "Anthropic's API")?;
        } else if endpoint.structured_output == StructuredOutput::Json {
            return Err(Error::new(
                "Anthropic's API has no JSON mode; `structured_output` is \"schema\" or \"prompt\"",
            ));
        }
        let is_openai = matches!(provider, Some(Provider::OpenAi | Provider::Azure));
        let field =
            self.max_tokens_field.or(is_openai.then_some(MaxTokensField::MaxCompletionTokens));
        if let Some(field) = field {
            endpoint = endpoint.max_completion_tokens(field == MaxTokensField::MaxCompletionTokens);
        }
        Ok(Model::http(endpoint))
    }

    fn address(&self, api: Option<Api>) -> Result<Endpoint, Error> {
        let missing = |key: &str| Error::new(format_args!("missing key {key}"));
        let no_api = || missing("`api`; set that, or `provider`");
        let base_url = self.base_url.as_deref().or(self.provider.and_then(Provider::base_url));
        let mut url = parse_base_url(base_url.ok_or_else(|| match self.provider {
            Some(_) => missing("`base_url`, such as https://NAME.openai.azure.com"),
            None if api.is_none() => no_api(),
            None => missing("`base_url`"),
        })?)?;
        self.provider.iter().for_each(|provider| provider.complete(&mut url));
        let api = api.or(self.provider.map(|provider| provider.api(&url))).ok_or_else(no_api)?;
        Ok(Endpoint::at(api, url, self.model.as_ref().ok_or_else(|| missing("`model`"))?))
    }

    fn scripted(&mut self) -> Result<Model, Error> {
        if self.base_url.is_some() || self.key_env.is_some() || self.max_tokens_field.is_some() {
            return Err(Error::new(
                "a scripted model takes no `base_url`, `key_env` or `max_tokens_field`",
            ));
        }
        let keys = [
            ("provider", self.provider.is_some()),
            ("key_header", self.key_header.is_some()),
            ("headers", self.headers.is_some()),
            ("extra", self.extra.is_some()),
            ("structured_output", self.structured_output.is_some()),
            ("prompt_caching", self.prompt_caching.is_some()),
        ];
        refuse_keys(keys, "a model that is not scripted")?;
        let rules = self.replies.take().ok_or_else(|| Error::new("missing key `replies`"))?;
        Ok(Model::scripted(move |prompt| {
            rules
                .iter()
                .find(|rule| prompt.last_turn().contains(&rule.when))
                .map_or_else(Reply::unscripted, ScriptRule::reply)
        }))
    }
}

impl ScriptRule {
    fn reply(&self) -> Reply {
        let reply = if self.refuse { Reply::refusal() } else { Reply::text(&self.text) };
        let reply = self
            .tool_calls
            .iter()
            .fold(reply, |reply, call| reply.tool_call(&call.name, &call.arguments));
        reply.after(self.delay.map(|delay| delay.0).unwrap_or_default())
    }
}
