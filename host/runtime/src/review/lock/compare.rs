//! Compares one table of a lock with the same table of a config's record.

use std::collections::BTreeSet;

use lazaret_core::{Escaped, excerpt, json, listed};
use serde_json::Value;

use super::WORDS;

/// One mismatch between the config and the lock.
pub(in crate::review) struct Departure {
    /// The path of the mismatched key, outermost table first.
    pub(in crate::review) keys: Vec<String>,
    pub(in crate::review) message: String,
}

/// Whether a list may lose items without departing from the lock. A token with no `allow` gets everything.
fn may_shrink(key: &str, now: &Value) -> bool {
    ["granted", "approves", "reads", "people"].contains(&key) || key == "allow" && now.is_array()
}

/// TOML tells 50 from 50.0, and no setting does.
pub(in crate::review) fn is_same(locked: &Value, now: &Value) -> bool {
    locked == now || locked.is_number() && json::canonical(locked) == json::canonical(now)
}

/// Whether removing this token gives someone more. A service with no tokens serves any local process, and
/// `LAZARET_TOKEN` is narrowed only by a table that names it.
pub(in crate::review) fn opens_the_service(token: &str, old: &Value, new: &Value) -> bool {
    let is_the_usual = token == "default" || old["tokens"][token]["token_env"] == "LAZARET_TOKEN";
    new["tokens"].get(token).is_none() && (is_the_usual || new["tokens"].is_null())
}

pub(super) fn members(table: &Value) -> impl Iterator<Item = (&String, &Value)> {
    table.as_object().into_iter().flatten()
}

/// The keys that either table has.
pub(in crate::review) fn keys<'a>(old: &'a Value, new: &'a Value) -> BTreeSet<&'a str> {
    members(old).chain(members(new)).map(|(key, _)| key.as_str()).collect()
}

/// The strings of `other` that are not in `list`.
pub(in crate::review) fn missing_from<'a>(list: &'a Value, other: &'a Value) -> Vec<&'a str> {
    let strings = |it: &'a Value| {
        BTreeSet::from_iter(it.as_array().into_iter().flatten().filter_map(Value::as_str))
    };
    strings(other).difference(&strings(list)).copied().collect()
}

pub(super) fn compare(table: &[&str], locked: &Value, now: &Value) -> Vec<Departure> {
    let differing = keys(locked, now)
        .into_iter()
        .filter(|key| *key != WORDS && !is_same(&locked[key], &now[key]));
    let each = |key: &str| match (&locked[key], &now[key]) {
        (locked @ (Value::Object(_) | Value::Null), now @ Value::Object(_))
        | (locked @ Value::Object(_), now @ Value::Null) => {
            compare(&[table, &[key]].concat(), locked, now)
        }
        (locked, now) => match missing_from(locked, now).as_slice() {
            [] if may_shrink(key, now) => Vec::new(),
            [] => vec![differs(table, key, locked, now)],
            gained => {
                let message = format!("gains {}", excerpt(&listed(gained.iter().copied())));
                vec![departure(table, Some(key), &message)]
            }
        },
    };
    differing.flat_map(each).collect()
}

pub(in crate::review) fn differs(
    table: &[&str],
    key: &str,
    locked: &Value,
    now: &Value,
) -> Departure {
    let shown = |value: &Value| match value {
        Value::Null if *locked == true || *now == true => Some("false".to_owned()),
        Value::Null => Some("unset".to_owned()),
        value => Some(excerpt(&value.to_string()))
            .filter(|text| text.len() <= 80 && !text.contains("\\n")),
    };
    let message = match shown(now).zip(shown(locked)) {
        Some((now, locked)) => format!("is {now}, and was {locked}"),
        None => "has changed".to_owned(),
    };
    departure(table, Some(key), &message)
}

/// The message is escaped here, since it can quote a lock that anyone may have edited.
pub(in crate::review) fn departure(table: &[&str], key: Option<&str>, message: &str) -> Departure {
    let subject = key.map(|key| format!(" `{}`", excerpt(key))).unwrap_or_default();
    Departure {
        keys: table.iter().copied().chain(key).map(str::to_owned).collect(),
        message: Escaped(&format!("[{}]{subject} {message}", table.join("."))).to_string(),
    }
}
