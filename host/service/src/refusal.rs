//! Errors for requests that produce no result. A failed run has a result, so it is not a refusal.

use std::fmt::Display;
use std::time::Duration;

use lazaret::front::Outage;

use crate::results::Cause;

#[derive(Debug, Clone)]
pub(crate) struct Refusal {
    pub(crate) kind: Kind,
    pub(crate) message: String,
    /// Set if the cause is temporary and the request can safely be sent again.
    pub(crate) retry_after: Option<Duration>,
}

macro_rules! kinds {
    ($($variant:ident = $code:literal, $status:literal;)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub(crate) enum Kind { $($variant,)* }

        impl Kind {
            pub(crate) fn code(self) -> &'static str {
                match self { $(Self::$variant => $code,)* }
            }

            pub(crate) fn http_status(self) -> u16 {
                match self { $(Self::$variant => $status,)* }
            }
        }
    };
}

kinds! {
    BadRequest = "bad_request", 400;
    Unauthorized = "unauthorized", 401;
    Forbidden = "forbidden", 403;
    ScopeExceeded = "scope_exceeded", 403;
    NotFound = "not_found", 404;
    MethodNotAllowed = "method_not_allowed", 405;
    TooSlow = "too_slow", 408;
    Conflict = "conflict", 409;
    TooLarge = "too_large", 413;
    InvalidInput = "invalid_input", 422;
    KeyReused = "key_reused", 422;
    Busy = "busy", 429;
    Unavailable = "unavailable", 503;
}

impl Kind {
    pub(crate) fn because(self, message: impl Display) -> Refusal {
        Refusal { kind: self, message: message.to_string(), retry_after: None }
    }

    /// A retryable refusal: the cause is temporary, and the request has had no effect.
    pub(crate) fn retryable_because(self, message: impl Display) -> Refusal {
        Refusal { retry_after: Some(Duration::ZERO), ..self.because(message) }
    }
}

impl Refusal {
    /// Logs `cause` and leaves it out of the response, since it can name internal files and servers.
    pub(crate) fn outage(what: &str, cause: impl Display) -> Self {
        tracing::error!(cause = format!("{cause:#}"), "{what} cannot be used");
        Kind::Unavailable.retryable_because(format_args!(
            "{what} cannot be used; the service's log has the cause"
        ))
    }

    pub(crate) fn during(Outage { target, retry_after }: Outage) -> Self {
        let refusal =
            Kind::Unavailable.because(format_args!("`{target}` is down; try again later"));
        Self { retry_after: Some(retry_after), ..refusal }
    }

    /// Marks the refusal as not retryable, because the run may have started anyway.
    pub(crate) fn unsafe_to_repeat(self) -> Self {
        Self { retry_after: None, ..self }
    }

    pub(crate) fn stopping() -> Self {
        Kind::Unavailable.retryable_because("the service is stopping")
    }

    /// The error is the same whether the run does not exist or belongs to another tenant.
    pub(crate) fn no_run() -> Self {
        Kind::NotFound.because(
            "there is no such run, or nothing was kept of it; one that was given an id or an Idempotency-Key is kept",
        )
    }
}

impl From<Refusal> for Cause {
    fn from(Refusal { kind, message, retry_after }: Refusal) -> Self {
        Self { code: kind.code(), message, retryable: retry_after.is_some() }
    }
}
