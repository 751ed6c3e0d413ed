use std::fmt;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::host;

/// Why an agent gave no answer. Only its code leaves the sandbox.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Failure {
    pub(crate) code: String,
    pub(crate) cause: Option<String>,
}

impl Failure {
    /// A failure with one of the codes listed in `#[agent(failures = [..])]`.
    ///
    /// The host reports any other code as `guest_failed`.
    pub fn new(code: &str) -> Self {
        Self { code: code.to_owned(), cause: None }
    }

    /// The code that the caller sees.
    pub fn code(&self) -> &str {
        &self.code
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.cause.as_ref().unwrap_or(&self.code))
    }
}

impl std::error::Error for Failure {}

macro_rules! told_by {
    ($($interface:ident),*) => {$(
        #[doc(hidden)]
        impl From<host::$interface::Failure> for Failure {
            fn from(told: host::$interface::Failure) -> Self {
                Self { code: told.code, cause: Some(told.message) }
            }
        }
    )*};
}
told_by!(model, tools, files, children, sealed, selection);

/// Checked JSON that does not make a `T` means that the agent has the wrong type for it.
pub(crate) fn decode<T: DeserializeOwned>(json: &str) -> Result<T, Failure> {
    serde_json::from_str(json).map_err(mistyped)
}

pub(crate) fn encode(value: &impl Serialize) -> Result<Value, Failure> {
    serde_json::to_value(value).map_err(mistyped)
}

pub(crate) fn mistyped(error: serde_json::Error) -> Failure {
    Failure { code: "guest_failed".to_owned(), cause: Some(error.to_string()) }
}
