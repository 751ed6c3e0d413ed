//! A tool's `rules` and an agent's `checks`, as the config and the library state them.

use std::fmt;

use lazaret_core::Error;
use lazaret_core::rule::{self, Otherwise};
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::expression::{OnCall, on_output};

/// A condition, in CEL, that each call to a tool must meet.
///
/// It sees `args`, `results.TOOL`, `input` and `verified_sender`. A call is denied if the
/// condition is false, or cannot be evaluated.
#[derive(Debug, Clone, Deserialize)]
#[serde(from = "RuleTable")]
#[must_use]
pub struct Rule(#[doc(hidden)] pub rule::Rule);

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { require = \"args.amount > 0\" }")]
struct RuleTable {
    require: OnCall,
    #[serde(default)]
    otherwise: Otherwise,
    message: Option<String>,
}

/// A condition on an agent's `output`. In the config it is a string, or a table with a `message` too.
#[derive(Debug, Clone)]
pub struct Check(#[doc(hidden)] pub rule::Rule);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CheckTable {
    require: String,
    message: Option<String>,
}

impl Rule {
    /// Parses a condition, such as `args.amount > 0`.
    pub fn require(condition: &str) -> Result<Self, Error> {
        let require = OnCall::try_from(condition.to_owned()).map_err(Error::new)?;
        Ok(RuleTable { require, otherwise: Otherwise::Deny, message: None }.into())
    }

    /// Asks a person if the condition is false, instead of denying the call.
    pub fn or_ask(self) -> Self {
        Self(rule::Rule { otherwise: Otherwise::Ask, ..self.0 })
    }

    /// Sets what the agent, and any person who is asked, is told.
    pub fn message(self, message: &str) -> Self {
        Self(rule::Rule { message: Some(message.to_owned()), ..self.0 })
    }
}

impl From<RuleTable> for Rule {
    fn from(RuleTable { require, otherwise, message }: RuleTable) -> Self {
        Self(rule::Rule { require: require.0, otherwise, message })
    }
}

impl CheckTable {
    fn parse<E: de::Error>(self) -> Result<Check, E> {
        let require = on_output(self.require).map_err(E::custom)?;
        Ok(Check(rule::Rule { require, otherwise: Otherwise::Deny, message: self.message }))
    }
}

// An untagged enum would replace each form's own error with one that names no cause.
impl<'de> Deserialize<'de> for Check {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(CheckVisitor)
    }
}

struct CheckVisitor;

impl<'de> Visitor<'de> for CheckVisitor {
    type Value = Check;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a condition, or a table with `require` and `message`")
    }

    fn visit_str<E: de::Error>(self, require: &str) -> Result<Check, E> {
        CheckTable { require: require.to_owned(), message: None }.parse()
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Check, A::Error> {
        CheckTable::deserialize(MapAccessDeserializer::new(table))?.parse()
    }
}
