//! The fields of a provider's error that are safe to act on and to show.
//!
//! The error's message is not safe, since it can quote the prompt or the key.

use serde_json::Value;

const LONGEST_LABEL: usize = 96;

/// A parameter's path is cut after these segments, since an agent or a model chose the names below them.
const FREE_FORM: [&str; 4] = [".parameters", ".input", "schema", ".arguments"];

#[derive(Clone, Copy)]
pub(super) struct ErrorReply<'a>(pub(super) &'a Value);

impl<'a> ErrorReply<'a> {
    /// Gemini wraps its reply in a list, and Mistral has the error's fields at the top.
    pub(super) fn in_body(body: &'a Value) -> Self {
        let body = body.get(0).unwrap_or(body);
        Self(body.get("error").filter(|error| error.is_object()).unwrap_or(body))
    }

    /// Gateways and the Responses API report some errors with a status of success.
    pub(super) fn within_success(body: &'a Value) -> Option<Self> {
        [&body["error"], &body["choices"][0]["error"]]
            .into_iter()
            .find(|it| !it.is_null())
            .map(Self)
    }

    /// Normalises the HTTP status. Gemini and xAI reject a bad key with 400, which becomes 401.
    pub(super) fn normalized_status(self, status: u16) -> u16 {
        let message = self.0["message"].as_str().unwrap_or_default();
        let is_bad_key = self.0["details"][0]["reason"] == "API_KEY_INVALID"
            || self.0["status"] == "INVALID_ARGUMENT" && message == "Please pass a valid API key";
        let xai = self.0["error"].as_str().unwrap_or_default();
        let is_bad_key = is_bad_key || xai.starts_with("Incorrect API key provided");
        if status == 400 && is_bad_key { 401 } else { status }
    }

    /// The HTTP status that corresponds to the error's `code` or `type`.
    pub(super) fn status(self) -> Option<u16> {
        ["code", "type"].into_iter().find_map(|field| {
            Some(match self.label(field)?.as_str() {
                "invalid_prompt" | "invalid_request_error" => 400,
                policy if policy.contains("policy") => 400,
                "authentication_error" | "invalid_api_key" => 401,
                "rate_limit_exceeded" | "rate_limit_error" => 429,
                "server_error" | "api_error" => 500,
                "overloaded_error" => 529,
                number => number.parse().ok().filter(|status| (400..600).contains(status))?,
            })
        })
    }

    /// Formats the safe fields, such as ", type `invalid_request_error`, parameter `temperature`".
    pub(super) fn labels(self, status: Option<u16>, secrets: &[String]) -> String {
        let kind = self
            .label("type")
            .or_else(|| self.label("status"))
            .filter(|kind| kind.parse::<u16>().is_err());
        let code = self.label("code").filter(|code| code.parse().ok() != status.or(Some(0)));
        let parameter = self.label("param").map(|mut path| {
            let ends = FREE_FORM.iter().filter_map(|name| Some(path.find(name)? + name.len()));
            path.truncate(ends.min().unwrap_or(path.len()));
            path
        });
        let shown = |(name, label): (&str, Option<String>)| {
            let label =
                label.filter(|label| !secrets.iter().any(|secret| label.contains(secret)))?;
            Some(format!(", {name} `{label}`"))
        };
        [("type", kind), ("code", code), ("parameter", parameter)]
            .into_iter()
            .filter_map(shown)
            .collect()
    }

    /// A field, if it is a number or looks like an identifier.
    fn label(self, field: &str) -> Option<String> {
        let value = &self.0[field];
        let text = value.as_u64().map(|it| it.to_string()).or(value.as_str().map(str::to_owned))?;
        let is_plain = |it: char| it.is_ascii_alphanumeric() || "_-.[]".contains(it);
        // A longer number is not an error code, and could be customer data.
        let longest = if text.contains(char::is_alphabetic) { LONGEST_LABEL } else { 5 };
        ((1..=longest).contains(&text.len()) && text.chars().all(is_plain)).then_some(text)
    }
}
