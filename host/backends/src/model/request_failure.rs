//! Classifies a failed model request: its message, its cost, and whether to retry.
//!
//! A provider's error text can quote the prompt or the key, so it is searched for known phrases but not
//! shown.

use std::time::{Duration, SystemTime};

use lazaret_core::{Cost, Setting, Size};
use lazaret_kernel::{Retry, Symptom};
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::completion::Usage;
use super::error_reply::ErrorReply;

pub(super) const PROMPT_TOO_LONG: &str =
    "the document is too long for its context window; nothing was cut";

const WRONG_FORMAT: &str = "its reply is not in the format of its `api`";

/// `lazaret doctor --call` omits the part after the semicolon from its own output.
const REFUSED: &str = "its server refused the request; `lazaret doctor --call` may show why";

const QUOTA_IS_SPENT: &str = "the account's quota or credit is spent; see the provider's billing";

/// How providers and local servers say that money has run out.
const SPENT_QUOTA: [&str; 5] = [
    "insufficient_quota",
    "enforced_spend_limit_reached",
    "billing_error",
    "billing_hard_limit",
    "credit balance is too low",
];

/// How providers and local servers say that a prompt is too long.
const TOO_LONG: [&str; 6] = [
    "context_length_exceeded",
    "exceed_context_size",
    "context length",
    "context window",
    "context size",
    "prompt is too long",
];

#[derive(Debug, PartialEq, Eq)]
pub(super) struct RequestFailure {
    pub(super) cause: String,
    /// The cost to charge if `usage` is incomplete.
    pub(super) cost: Cost,
    pub(super) usage: Usage,
    pub(super) retry: Retry,
    /// `None` if the server works, and the request is at fault.
    pub(super) symptom: Option<Symptom>,
}

impl RequestFailure {
    pub(super) fn unreachable(cause: &str) -> Self {
        Self {
            cause: format!("its server cannot be reached ({cause}); check `base_url`"),
            cost: Cost::Known(0),
            ..Self::connection_lost()
        }
    }

    pub(super) fn connection_lost() -> Self {
        Self {
            retry: Retry::Soon,
            symptom: Some(Symptom::Unavailable),
            ..Self::unusable("the connection broke before its answer was complete".to_owned())
        }
    }

    pub(super) fn oversized(limit: Size) -> Self {
        Self::unusable(format!("its reply is larger than the limit of {limit}"))
    }

    pub(super) fn not_json() -> Self {
        Self::unusable(format!("{WRONG_FORMAT}: it is not strict JSON"))
    }

    /// Appends the server's reply to the message. Only for `lazaret doctor --call`.
    pub(super) fn quoting(self, reply: &str) -> Self {
        let cause = self.cause.replace(REFUSED, REFUSED.split(';').next().unwrap_or_default());
        Self { cause: format!("{cause}; its server said: {reply}"), ..self }
    }

    pub(super) fn unusable(cause: String) -> Self {
        Self {
            cause,
            cost: Cost::Unknown,
            usage: Usage::default(),
            retry: Retry::Never,
            symptom: None,
        }
    }

    /// Classifies an error in an HTTP 200 body, by the HTTP status that its code corresponds to.
    pub(super) fn within_success(
        body: &Value,
        headers: &HeaderMap,
        error: ErrorReply<'_>,
        secrets: &[String],
    ) -> Self {
        let text = error.0.to_string().to_lowercase();
        let mut request_failure = match error.status() {
            Some(status) => Self::classify(status, headers, &text),
            None if mentions(&text, &SPENT_QUOTA) => Self::classify(402, headers, &text),
            None if mentions(&text, &TOO_LONG) => Self::classify(400, headers, &text),
            None => Self {
                symptom: Some(Symptom::Unavailable),
                ..Self::unusable("its server reported an error".to_owned())
            },
        };
        // The model may have begun to work, and that is billed.
        if ["usage", "choices", "output"].iter().any(|field| !body[field].is_null()) {
            request_failure.cost = Cost::Unknown;
        }
        request_failure.cause += &format!(" (HTTP 200{})", error.labels(None, secrets));
        request_failure
    }

    pub(super) fn of_status(
        status: u16,
        headers: &HeaderMap,
        error: ErrorReply<'_>,
        secrets: &[String],
    ) -> Self {
        let text = error.0.to_string().to_lowercase();
        let mut request_failure = Self::classify(error.normalized_status(status), headers, &text);
        request_failure.cause +=
            &format!(" (HTTP {status}{})", error.labels(Some(status), secrets));
        request_failure
    }

    fn classify(code: u16, headers: &HeaderMap, text: &str) -> Self {
        let says = |phrases: &[&str]| mentions(text, phrases);
        let is_spent = code == 402 || says(&SPENT_QUOTA);
        let (cause, is_retryable) = match code {
            _ if is_spent => (QUOTA_IS_SPENT, false),
            400 | 413 | 422 | 500 if code == 413 || says(&TOO_LONG) => (PROMPT_TOO_LONG, false),
            300..=399 => {
                ("its server redirects, and redirects are not followed; check `base_url`", false)
            }
            401 => ("its server did not accept the API key; check `key_env`", false),
            403 => (
                "its server denied access; the API key may lack the right to this model, or the provider may object to this input",
                false,
            ),
            404 => (
                "its server knows no such model or path; check `model`, `base_url` and `api`",
                false,
            ),
            429 => (
                &*format!(
                    "its server is limiting the rate of requests; lower {}, or set `concurrent`",
                    Setting::Jobs
                ),
                true,
            ),
            408 | 409 | 500.. => ("its server failed", true),
            _ if says(&["content_filter", "content_policy"]) => {
                ("the provider's content filter refused this input", false)
            }
            _ if says(&["budget_tokens"]) => {
                ("`max_output_tokens` has to be above the budget for thinking in `extra`", false)
            }
            _ if says(&["tools[", "tools.", "schema for function"]) => {
                ("its server refused a tool; check the tools' names and `input_schema`", false)
            }
            _ if says(&["max_tokens", "max_completion_tokens", "max_output_tokens"]) => (
                "its server refused the cap on output; check `max_output_tokens` and `max_tokens_field`",
                false,
            ),
            _ if says(&["schema", "response_format", "output_config"]) => (
                "its server refused structured output or this schema; see `structured_output`",
                false,
            ),
            _ => (REFUSED, false),
        };
        let retries = match header(headers, "x-should-retry") {
            Some("true") => !is_spent,
            Some("false") => false,
            _ => is_retryable,
        };
        let symptom = match code {
            401 => Some(Symptom::KeyRejected),
            // A "quota spent" phrase could be text from a mail that the server quoted back.
            _ if is_spent => Some(Symptom::Refused),
            300..=399 | 403 | 404 => Some(Symptom::Refused),
            _ => (is_retryable || retries).then_some(Symptom::Unavailable),
        };
        Self {
            symptom,
            usage: Usage::default(),
            cause: cause.to_owned(),
            // These statuses reject a request unprocessed. Any other server error may have been billed.
            cost: if code < 500 || matches!(code, 503 | 529) {
                Cost::Known(0)
            } else {
                Cost::Unknown
            },
            retry: if retries {
                asked_wait(headers).map_or(Retry::Soon, Retry::After)
            } else {
                Retry::Never
            },
        }
    }
}

pub(super) fn malformed(field: &str) -> String {
    format!("{WRONG_FORMAT}: `{field}` is missing, or has an unknown shape")
}

fn mentions(text: &str, phrases: &[&str]) -> bool {
    phrases.iter().any(|phrase| text.contains(phrase))
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    Some(headers.get(name)?.to_str().ok()?.trim())
}

fn asked_wait(headers: &HeaderMap) -> Option<Duration> {
    let number = |name, per_second: f64| {
        let count = header(headers, name)?.parse::<f64>().ok().filter(|count| *count >= 0.0)?;
        Some(Duration::try_from_secs_f64(count / per_second).unwrap_or(Duration::MAX))
    };
    let date = || {
        let then = httpdate::parse_http_date(header(headers, "retry-after")?).ok()?;
        Some(then.duration_since(SystemTime::now()).unwrap_or_default())
    };
    number("retry-after-ms", 1_000.0).or_else(|| number("retry-after", 1.0)).or_else(date)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn retry(status: u16, headers: &[(&'static str, &str)]) -> Retry {
        let headers = headers
            .iter()
            .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
            .collect();
        RequestFailure::classify(status, &headers, "").retry
    }

    #[test]
    fn the_wait_is_what_the_server_asks_for() {
        assert_eq!(retry(429, &[("retry-after", "7")]), Retry::After(Duration::from_secs(7)));
        assert_eq!(
            retry(429, &[("retry-after", "7"), ("retry-after-ms", "250")]),
            Retry::After(Duration::from_millis(250))
        );
        assert_eq!(
            retry(503, &[("retry-after", "Sun, 06 Nov 1994 08:49:37 GMT")]),
            Retry::After(Duration::ZERO)
        );
        assert_eq!(retry(503, &[("retry-after", "1e300")]), Retry::After(Duration::MAX));
        for nonsense in ["soon", "-1", "NaN"] {
            assert_eq!(retry(429, &[("retry-after", nonsense)]), Retry::Soon);
        }
    }

    #[test]
    fn only_a_passing_fault_is_retried() {
        assert_eq!([408, 409, 429, 500, 529].map(|status| retry(status, &[])), [Retry::Soon; 5]);
        assert_eq!(
            [307, 400, 401, 402, 404, 413].map(|status| retry(status, &[])),
            [Retry::Never; 6]
        );
        assert_eq!(retry(500, &[("x-should-retry", "false")]), Retry::Never);
        assert_eq!(retry(400, &[("x-should-retry", "true")]), Retry::Soon);
    }
}
