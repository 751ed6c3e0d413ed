//! An exception: permission for one version of one agent to breach one rule, until a stated day.

use jiff::civil::Date;
use jiff::tz::Offset;
use lazaret_core::Capability;
use lazaret_kernel::Definition;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use super::PolicyRule;
use super::rule::Excusable;
use crate::Sha;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Exception {
    rule: Excusable,
    agent: String,
    #[serde(deserialize_with = "digest")]
    sha256: Sha,
    /// The one tool, folder or model that it is for. The digest does not cover the agent's grants, so without
    /// this an exception would excuse whatever the agent is given later.
    capability: Option<Capability>,
    #[serde(deserialize_with = "reason")]
    pub(crate) reason: String,
    #[serde(deserialize_with = "day")]
    pub(crate) last_day: Date,
}

impl Exception {
    /// Whether it is for this breach, by any version of the agent.
    pub(crate) fn is_about(&self, rule: PolicyRule, agent: &str, capability: Option<&str>) -> bool {
        self.rule.rule() == rule
            && self.agent == agent
            && self.capability.as_ref().map(Capability::as_str) == capability
    }

    pub(super) fn lacks_capability(&self) -> bool {
        let needs_one = [PolicyRule::UnguardedWrite, PolicyRule::Classifications];
        needs_one.contains(&self.rule.rule()) && self.capability.is_none()
    }

    pub(crate) fn pins(&self, agent: &Definition) -> bool {
        agent.digest() == Some(self.sha256)
    }
}

/// The date in UTC, which no time zone setting can change.
pub(crate) fn today() -> Date {
    Offset::UTC.to_datetime(jiff::Timestamp::now()).date()
}

fn digest<'de, D: Deserializer<'de>>(field: D) -> Result<Sha, D::Error> {
    Sha::as_typed(&String::deserialize(field)?).map_err(D::Error::custom)
}

fn reason<'de, D: Deserializer<'de>>(field: D) -> Result<String, D::Error> {
    let reason = Some(String::deserialize(field)?).filter(|it| !it.trim().is_empty());
    reason.ok_or_else(|| D::Error::custom("an exception has to state its `reason`"))
}

fn day<'de, D: Deserializer<'de>>(field: D) -> Result<Date, D::Error> {
    let text = match toml::Value::deserialize(field)? {
        toml::Value::String(text) => text,
        other => other.to_string(),
    };
    text.trim().parse().map_err(|_| D::Error::custom("`last_day` is a date, such as 2027-03-31"))
}
