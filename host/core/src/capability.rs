//! The names of what an agent may do.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::text::{NAME_RULE, excerpt, is_name, suggestion};

const FIXED: [&str; 10] = [
    "log",
    "clock",
    "random",
    "parts",
    "agent:delegate",
    "effect:read",
    "effect:write",
    "effect:host",
    "text:unseal",
    "wasi:inert",
];
const NAMED: [&str; 5] =
    ["model:NAME", "tool:NAME", "agent:NAME", "files:NAME:read", "files:NAME:write"];

/// One right, such as `log` or `model:default`. It is an exact string, with no wildcards.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Capability(String);

/// A string that names no capability.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("`{text}` is not a capability{help}")]
pub struct UnknownCapability {
    text: String,
    help: String,
}

impl Capability {
    /// The capability as it is written.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The `NAME` of `model:NAME`.
    pub fn model_name(&self) -> Option<&str> {
        self.0.strip_prefix("model:")
    }
}

impl FromStr for Capability {
    type Err = UnknownCapability;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let name = match text.splitn(4, ':').collect::<Vec<_>>().as_slice() {
            _ if FIXED.contains(&text) => return Ok(Self(text.to_owned())),
            ["model" | "tool" | "agent", name] | ["files", name, "read" | "write"] => Some(*name),
            _ => None,
        };
        let help = match name {
            Some(name) if is_name(name) => return Ok(Self(text.to_owned())),
            _ if text.contains('*') => ": there are no wildcards, so name each one".to_owned(),
            Some(_) => format!(": {NAME_RULE}"),
            None if text.starts_with("files:") => {
                "; write files:NAME:read or files:NAME:write".to_owned()
            }
            None => match suggestion(text, FIXED.into_iter().chain(NAMED)) {
                near if near.is_empty() => {
                    "; some that are: model:NAME, log, clock, random".to_owned()
                }
                near => near,
            },
        };
        Err(UnknownCapability { text: excerpt(text), help })
    }
}

impl TryFrom<String> for Capability {
    type Error = UnknownCapability;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl std::borrow::Borrow<str> for Capability {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(text: &str) -> String {
        text.parse::<Capability>().unwrap_err().to_string()
    }

    #[test]
    fn accepts_each_form() {
        for text in FIXED.into_iter().chain(NAMED) {
            assert_eq!(text.parse::<Capability>().unwrap().as_str(), text);
        }
    }

    #[test]
    fn says_what_to_write_instead() {
        assert_eq!(
            refusal("model:*"),
            "`model:*` is not a capability: there are no wildcards, so name each one"
        );
        assert_eq!(refusal("clcok"), "`clcok` is not a capability; did you mean `clock`?");
        assert_eq!(refusal("model"), "`model` is not a capability; did you mean `model:NAME`?");
        assert!(refusal("model:").ends_with(NAME_RULE));
        assert!(refusal("files:inbox:execute").contains("files:NAME:"));
    }
}
