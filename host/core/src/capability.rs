//! The names of what an agent may do.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::text::{NAME_RULE, excerpt, is_name, suggestion};

/// The right to start children at all.
pub const DELEGATE: &str = "agent:delegate";

/// The right to read the text behind a handle.
pub const UNSEAL: &str = "text:unseal";

/// The right to take handles apart, and to learn closed values from them.
pub const SELECT: &str = "text:select";

/// The right to import WASI stubs that give no access to the system.
pub const INERT_WASI: &str = "wasi:inert";

const FIXED: [&str; 11] = [
    "log",
    "clock",
    "random",
    "parts",
    DELEGATE,
    "effect:read",
    "effect:write",
    "effect:host",
    UNSEAL,
    SELECT,
    INERT_WASI,
];
const NAMED: [&str; 5] =
    ["model:NAME", "tool:NAME", "agent:NAME", "files:NAME:read", "files:NAME:write"];

/// One right, such as `log` or `model:default`. It is an exact string, with no wildcards.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Capability(String);

/// The kinds of thing that a capability can name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// `model:NAME`.
    Model,
    /// `tool:NAME`.
    Tool,
    /// `agent:NAME`.
    Agent,
    /// `files:NAME:read` and `files:NAME:write`.
    Files,
}

/// What a tool can do to the world.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Effect {
    /// Looks something up and changes nothing.
    Read,
    /// Changes data, or sends a message.
    Write,
    /// Acts on a machine, such as by running a command.
    Host,
}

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

    /// The kind and name that it refers to. For `tool:orders`, that is the tool `orders`.
    pub fn subject(&self) -> Option<(Kind, &str)> {
        let mut words = self.0.split(':').filter(|_| self.0 != DELEGATE);
        let (prefix, name) = (words.next()?, words.next()?);
        Kind::ALL.into_iter().find(|kind| kind.prefix() == prefix).map(|kind| (kind, name))
    }

    /// The name that it refers to, if it is of the `wanted` kind.
    pub fn name_of(&self, wanted: Kind) -> Option<&str> {
        self.subject().filter(|(kind, _)| *kind == wanted).map(|(_, name)| name)
    }

    /// The same capability for another model, tool, agent or folder. `None` if `name` is not valid there.
    pub fn renamed(&self, name: &str) -> Option<Self> {
        let (kind, _) = self.subject()?;
        let words = [kind.prefix(), name].into_iter().chain(self.0.split(':').skip(2));
        let renamed: Self = words.collect::<Vec<_>>().join(":").parse().ok()?;
        (renamed.subject() == Some((kind, name))).then_some(renamed)
    }
}

impl Kind {
    const ALL: [Self; 4] = [Self::Model, Self::Tool, Self::Agent, Self::Files];

    /// The word before the name.
    pub fn prefix(self) -> &'static str {
        match self {
            Self::Model => "model",
            Self::Tool => "tool",
            Self::Agent => "agent",
            Self::Files => "files",
        }
    }
}

impl Effect {
    /// The capability that a call with this effect needs, in addition to `tool:NAME`.
    pub fn capability(self) -> &'static str {
        match self {
            Self::Read => "effect:read",
            Self::Write => "effect:write",
            Self::Host => "effect:host",
        }
    }

    /// Whether a call may leave the world changed, so that repeating it is not safe.
    pub fn changes_things(self) -> bool {
        self != Self::Read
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
    fn a_new_name_cannot_change_the_kind_of_right() {
        let renamed = |text: &str, name| {
            text.parse::<Capability>().unwrap().renamed(name).map(|capability| capability.0)
        };
        assert_eq!(renamed("files:out:read", "reports").unwrap(), "files:reports:read");
        assert_eq!(renamed("agent:helper", "delegate"), None);
        assert_eq!(renamed("agent:delegate", "helper"), None);
        assert_eq!(renamed("files:out:read", "reports:write"), None);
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
