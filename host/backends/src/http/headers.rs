//! The headers that an operator sets for a model, a tool or an MCP server.

use std::collections::BTreeMap;

use lazaret_core::{Error, excerpt};
use lazaret_engine::Sha;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;

/// Headers that carry API keys. They are refused, to keep keys out of the config file.
const FOR_KEYS: [&str; 4] = ["authorization", "api-key", "x-api-key", "x-goog-api-key"];

/// Headers that the operator may not set. A fixed `Idempotency-Key`, for example, would make a server treat
/// every write as a repeat of the first.
const SET_BY_LAZARET: [&str; 8] = [
    "accept-encoding",
    "connection",
    "content-encoding",
    "content-length",
    "host",
    "idempotency-key",
    "transfer-encoding",
    "upgrade",
];

/// A `headers` table. A value may be a secret, so no log, message or lock shows one.
#[derive(Debug, Clone, Default)]
pub(crate) struct FixedHeaders(HeaderMap);

impl FixedHeaders {
    pub(crate) fn new(
        table: Option<BTreeMap<String, String>>,
        key_header: Option<&HeaderName>,
    ) -> Result<Self, Error> {
        let mut headers = HeaderMap::new();
        for (name, value) in table.into_iter().flatten() {
            // A whole header line may have been pasted in place of a name, with its secret.
            let header: HeaderName = name.parse().map_err(|_| {
                Error::new(
                    "`headers` has a name that no header can have; write `X-Name = \"value\"`",
                )
            })?;
            let refuse =
                |why: &str| Error::new(format_args!("`headers`: `{}` {why}", excerpt(&name)));
            if FOR_KEYS.contains(&header.as_str()) || key_header == Some(&header) {
                return Err(refuse("holds a key; use `key_env` and `key_header` for that"));
            }
            if SET_BY_LAZARET.contains(&header.as_str()) {
                return Err(refuse("is Lazaret's to set"));
            }
            let mut value = HeaderValue::try_from(value.trim())
                .map_err(|_| refuse("has a control character in its value"))?;
            value.set_sensitive(true);
            if headers.try_insert(header, value).map_err(Error::new)?.is_some() {
                return Err(refuse("is there twice"));
            }
        }
        Ok(Self(headers))
    }

    pub(crate) fn as_map(&self) -> &HeaderMap {
        &self.0
    }

    /// The headers as the lock file records them, with each value replaced by its digest.
    pub(crate) fn reviewed(&self) -> Value {
        let digest = |value: &HeaderValue| format!("sha256:{}", Sha::of(&[value.as_bytes()]));
        self.0.iter().map(|(name, value)| (name.as_str(), digest(value))).collect()
    }
}

pub(crate) fn parse_key_header(name: &str) -> Result<HeaderName, Error> {
    name.parse().map_err(|_| Error::new("`key_header` is the name of a header, such as X-Api-Key"))
}
