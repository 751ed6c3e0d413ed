//! Says whether one changed setting allows more or less. Whatever is not known to allow less counts as more.

use lazaret_core::limits::Level;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::StatedLimits;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Direction {
    More,
    Less,
    /// It changes what an agent does, and not what it may do.
    Neither,
}

/// `path` is that of a value in a lock. A value that is not set is null.
pub(super) fn of(path: &[&str], old: &Value, new: &Value) -> Direction {
    match path {
        // The operator chooses the keys of other inner tables, such as `env`, so their names mean nothing.
        [_, _, table, _, ..] if !["limits", "bounds", "manifest"].contains(table) => {
            Direction::More
        }
        [
            ..,
            "instructions" | "description" | "plan" | "plan_sha256" | "version" | "pinned_words",
        ]
        | ["agents" | "components", _, "sha256"] => Direction::Neither,
        _ if allows_less(path, old, new) && !admits_handles(path, old, new) => Direction::Less,
        _ => Direction::More,
    }
}

/// Whether a new bound makes its argument take handles, which a sealed agent could not pass before.
pub(super) fn admits_handles(path: &[&str], old: &Value, new: &Value) -> bool {
    match path {
        [.., "bounds", _, "from"] => old.is_null(),
        [.., "bounds", _, "is"] => new == "verified_sender",
        _ => false,
    }
}

fn allows_less(path: &[&str], old: &Value, new: &Value) -> bool {
    let is_within =
        |inner: &Value, outer: &Value| items(inner).iter().all(|it| items(outer).contains(it));
    // The values differ, so equal floats are two large numbers whose order is not known.
    let numbers = old.as_f64().zip(new.as_f64());
    match path {
        [.., "limits", key] => limit(key, old)
            .zip(limit(key, new))
            .is_some_and(|(old, new)| !Level::is_raised(old.as_ref(), new.as_ref())),
        [.., "approval"] => {
            let rank = |value: &Value| {
                ["never", "when_tainted", "always"].iter().position(|it| value == it)
            };
            rank(new) > rank(old)
        }
        // Without these lists, nothing is allowed.
        ["scope", "allow" | "classifications"]
        | [
            ..,
            "granted" | "approves" | "reads" | "people" | "folders" | "text" | "imports"
            | "capabilities" | "failure_codes" | "sealed_arguments" | "contact_forms" | "pass_env",
        ] => is_within(new, old),
        // Without these, everything is.
        [.., "allow" | "accounts" | "classifications" | "agents" | "one_of" | "from"] => {
            new.is_array() && (old.is_null() || is_within(new, old))
        }
        [.., "rules" | "quotas" | "checks"] => is_within(old, new),
        [.., "maximum" | "total" | "total_cost_usd"] if old.is_null() => true,
        [
            ..,
            "maximum" | "total" | "total_cost_usd" | "string_bits" | "value_bits" | "revealed_bits"
            | "steps" | "max_output_tokens" | "thread_limit",
        ] => numbers.is_some_and(|(old, new)| new < old),
        [.., "minimum"] => {
            new.as_f64().is_some_and(|new| old.as_f64().map_or(new >= 0.0, |old| new > old))
        }
        [.., "is"] => old.is_null(),
        [.., "otherwise"] => old == "ask",
        [
            ..,
            "trusted" | "unseal" | "shared" | "pinned" | "verified_sender" | "unverified_senders"
            | "images",
        ] => new.is_null(),
        [
            ..,
            "require_signatures" | "require_audit" | "require_tls" | "sealed" | "draft"
            | "sends_data_out",
        ] => new == true,
        _ => false,
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map(Vec::as_slice).unwrap_or_default()
}

/// `None` if the value cannot be read, and `Some(None)` if there is no limit.
fn limit(key: &str, value: &Value) -> Option<Option<Level>> {
    let stated = StatedLimits::deserialize(json!({key: value})).ok()?;
    Some(stated.levels().into_iter().find_map(|(_, level)| level))
}
