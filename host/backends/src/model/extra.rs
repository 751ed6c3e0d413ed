//! The fields that an operator adds to each request, with `extra`.

use lazaret_core::{Error, excerpt};
use serde_json::{Map, Value};

use crate::reviewed::readable;

/// The keys that `extra` may not set, grouped by reason, in the spellings of every server that we know.
const REFUSED: [(&str, &str); 9] = [
    (
        "model models fallbacks modalities audio",
        "could bring another model or another price; set `model`",
    ),
    (
        "messages input instructions system prompt previous_response_id conversation",
        "would replace or add to the agent's prompt",
    ),
    (
        "tools functions tool_choice function_call mcp_servers container plugins data_sources \
         web_search_options search_parameters enable_search",
        "would give the model tools that the scope does not check; declare tools under [tools]",
    ),
    (
        "n n_cmpl best_of candidate_count num_return_sequences use_beam_search prediction \
         context_management",
        "would be billed for more than the one answer that the budget reserves",
    ),
    (
        "max_tokens max_completion_tokens max_output_tokens max_new_tokens n_predict num_predict",
        "is the cap that the budget relies on; set `max_output_tokens` beside `extra`",
    ),
    ("stream stream_options background", "would keep the whole answer and its usage from arriving"),
    (
        "response_format output_format format json_schema",
        "is set from the agent's schema; choose its form with `structured_output`",
    ),
    ("cache_control", "would have the provider cache customers' documents; see `prompt_caching`"),
    ("truncation transforms truncate_prompt_tokens", "would let the server cut a document"),
];

/// Servers also read request settings from inside these keys, so their contents are checked too.
const CONTAINERS: &str = "extra_body google generation_config options text output_config";

#[derive(Debug, Clone, Default)]
pub(super) struct Extra(Map<String, Value>);

impl Extra {
    pub(super) fn new(fields: Value) -> Result<Self, Error> {
        let Value::Object(fields) = fields else {
            return Err(Error::new("`extra` is a table, such as { temperature = 0 }"));
        };
        check(&fields, "extra").map(|()| Self(fields))
    }

    pub(super) fn merge_into(&self, body: &mut Value) {
        self.0.iter().for_each(|(key, value)| merge(value, &mut body[key]));
    }

    /// The fields as the lock file records them: as JSON text, since the lock omits `false` values.
    pub(super) fn reviewed(&self) -> Option<String> {
        let text = || readable(&Value::from(self.0.clone()).to_string());
        (!self.0.is_empty()).then(text)
    }
}

fn check(fields: &Map<String, Value>, place: &str) -> Result<(), Error> {
    for (key, value) in fields {
        let place = format!("{place}.{}", excerpt(key));
        let refusal = REFUSED.iter().find(|(keys, _)| is_among(key, keys)).map(|(_, why)| *why);
        let why = match value {
            _ if is_among(key, "store") && *value != false => {
                Some("would have the provider keep customers' documents")
            }
            Value::Object(inner) if is_among(key, CONTAINERS) => {
                check(inner, &place).map(|()| None)?
            }
            _ if is_among(key, CONTAINERS) => Some("is not a table"),
            _ => refusal,
        };
        if let Some(why) = why {
            return Err(Error::new(format_args!("`{place}` is refused: it {why}")));
        }
    }
    Ok(())
}

/// Some servers ignore the case of a key, and Google's take `maxOutputTokens` too.
fn is_among(key: &str, keys: &str) -> bool {
    let plain = |key: &str| key.to_uppercase().to_lowercase().replace(['_', '-'], "");
    let key = plain(key);
    keys.split_whitespace().any(|known| plain(known) == key)
}

fn merge(from: &Value, into: &mut Value) {
    match from {
        Value::Object(members) if into.is_object() => {
            members.iter().for_each(|(key, member)| merge(member, &mut into[key]));
        }
        _ => into.clone_from(from),
    }
}
