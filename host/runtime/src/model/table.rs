//! A `[models.NAME]` table of the config file.

use std::num::NonZeroU32;

use serde::Deserialize;

use super::{Api, Endpoint, Model, Reply};
use crate::{Error, Size, Timeout, Usd};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ModelTable {
    api: Kind,
    base_url: Option<String>,
    model: Option<String>,
    key_env: Option<String>,
    max_tokens_field: Option<MaxTokensField>,
    max_output_tokens: Option<NonZeroU32>,
    max_input_size: Option<Size>,
    usd_per_million_input: Option<Usd>,
    usd_per_million_output: Option<Usd>,
    pub(crate) outage_timeout: Option<Timeout>,
    replies: Option<Vec<Rule>>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Kind {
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

/// A script keeps no state, so its answers do not depend on the order of a batch.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct Rule {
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
    pub(crate) fn into_model(mut self) -> Result<Model, Error> {
        let mut model = match self.api {
            Kind::OpenaiChat => self.http(Api::OpenAiChat),
            Kind::OpenaiResponses => self.http(Api::OpenAiResponses),
            Kind::Anthropic => self.http(Api::Anthropic),
            Kind::Scripted => self.scripted(),
        }?;
        model.max_output_tokens =
            self.max_output_tokens.map_or(model.max_output_tokens, NonZeroU32::get);
        model.max_input_size = self.max_input_size.unwrap_or(model.max_input_size);
        match (self.usd_per_million_input, self.usd_per_million_output) {
            (Some(input), Some(output)) => Ok(model.price(input, output)),
            (None, None) => Ok(model),
            _ => Err(Error::new(
                "a price needs both `usd_per_million_input` and `usd_per_million_output`",
            )),
        }
    }

    fn http(&self, api: Api) -> Result<Model, Error> {
        if self.replies.is_some() {
            return Err(Error::new("`replies` is for `api = \"scripted\"` alone"));
        }
        let missing = |key: &str| Error::new(format_args!("missing key `{key}`"));
        let base_url = self.base_url.as_ref().ok_or_else(|| missing("base_url"))?;
        let mut endpoint =
            Endpoint::new(api, base_url, self.model.as_ref().ok_or_else(|| missing("model"))?)?;
        if let Some(variable) = &self.key_env {
            crate::http::check_key_env(variable)?;
            endpoint = endpoint.key_env(variable);
        }
        if let Some(field) = self.max_tokens_field {
            endpoint = endpoint.max_completion_tokens(field == MaxTokensField::MaxCompletionTokens);
        }
        Ok(Model::http(endpoint))
    }

    fn scripted(&mut self) -> Result<Model, Error> {
        if self.base_url.is_some() || self.key_env.is_some() || self.max_tokens_field.is_some() {
            return Err(Error::new(
                "a scripted model takes no `base_url`, `key_env` or `max_tokens_field`",
            ));
        }
        let rules = self.replies.take().ok_or_else(|| Error::new("missing key `replies`"))?;
        Ok(Model::scripted(move |prompt| {
            rules
                .iter()
                .find(|rule| prompt.last_turn().contains(&rule.when))
                .map_or_else(Reply::unscripted, Rule::reply)
        }))
    }
}

impl Rule {
    fn reply(&self) -> Reply {
        let reply = if self.refuse { Reply::refusal() } else { Reply::text(&self.text) };
        let reply = self
            .tool_calls
            .iter()
            .fold(reply, |reply, call| reply.tool_call(&call.name, &call.arguments));
        reply.after(self.delay.map(|delay| delay.0).unwrap_or_default())
    }
}
