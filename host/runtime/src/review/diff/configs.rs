//! Compares two configs, or their locks.

use std::path::Path;

use lazaret_core::{excerpt, listed};
use serde_json::Value;

use super::Change;
use super::direction::{self, Direction};
use super::words::changed_words;
use crate::config::Lock;
use crate::review::lock::{
    COMPONENTS, NAMED, SINGLE, VERSION, WORDS, as_version_1, departure, differs, is_same, keys,
    missing_from, opens_the_service,
};
use crate::review::record;
use crate::{Error, Runtime};

/// The keys whose values are prose or code.
const TEXTS: [&str; 6] =
    ["instructions", "description", "plan", "input_schema", "output_schema", WORDS];

/// All that a config grants, from the config itself or from its lock.
#[derive(Debug)]
pub struct Snapshot {
    tables: Value,
    /// `None` for a config.
    lock_version: Option<u64>,
}

impl Snapshot {
    /// No server is started.
    pub fn of_config(runtime: &Runtime) -> Result<Self, Error> {
        Ok(Self { tables: record::of(runtime)?, lock_version: None })
    }

    /// Reads no file but the lock.
    pub fn of_lock(path: &Path) -> Result<Self, Error> {
        let Lock { tables, version, .. } = Lock::at(path)?;
        Ok(Self { tables, lock_version: Some(version) })
    }

    fn is_old(&self) -> bool {
        self.lock_version.is_some_and(|version| version < VERSION)
    }
}

/// Lists the differences, starting with those that let the new one do more.
pub fn diff_configs(old: Snapshot, new: Snapshot) -> Vec<Change> {
    let has_two_locks = old.lock_version.and(new.lock_version).is_some();
    let mut found = Found { changes: Vec::new(), has_two_locks };
    // What the old lock does not cover cannot be shown to be unchanged, so it is listed as new.
    let is_a_downgrade = new.is_old() && !old.is_old();
    if is_a_downgrade {
        found.add(
            Direction::More,
            "the new lock is of version 1, which covers less".to_owned(),
            None,
        );
    } else if old.is_old() {
        found.add(
            Direction::Neither,
            "the old lock is of version 1, and says nothing of tokens and some other settings"
                .to_owned(),
            None,
        );
    }
    let (old, new) =
        (if is_a_downgrade { as_version_1(old.tables) } else { old.tables }, new.tables);

    SINGLE.into_iter().for_each(|section| found.values(&[section], &old[section], &new[section]));
    for section in NAMED.into_iter().filter(|it| *it != COMPONENTS || has_two_locks) {
        for name in keys(&old[section], &new[section]) {
            let (table, said) =
                ([section, name], |what| departure(&[section, name], None, what).message);
            match (old[section].get(name), new[section].get(name)) {
                (Some(old), Some(new)) => found.values(&table, old, new),
                (None, Some(added)) => {
                    let text = toml::to_string_pretty(added).unwrap_or_default();
                    found.add(
                        Direction::More,
                        said("is new"),
                        Some(changed_words("", text.trim_end())),
                    );
                }
                // With no signers left, any signature passes.
                _ if section == "signers" && new[section].is_null()
                    || section == "tokens" && opens_the_service(name, &old, &new) =>
                {
                    found.add(
                        Direction::More,
                        said("is gone, and so is the check that it made"),
                        None,
                    )
                }
                _ => found.add(Direction::Less, said("is gone"), None),
            }
        }
    }
    found.changes.sort_by_key(|(direction, _)| *direction);
    found.changes.into_iter().map(|(_, change)| change).collect()
}

struct Found {
    changes: Vec<(Direction, Change)>,
    /// Only a lock has components, and the words of pinned tools.
    has_two_locks: bool,
}

impl Found {
    fn add(&mut self, direction: Direction, what: String, words: Option<String>) {
        let label = match direction {
            Direction::More => "more",
            Direction::Less => "less",
            Direction::Neither => "also",
        };
        let (is_wider, message) = (direction == Direction::More, format!("{label}: {what}"));
        self.changes.push((direction, Change { is_wider, message, words }));
    }

    fn values(&mut self, path: &[&str], old: &Value, new: &Value) {
        let Some((&key, table)) = path.split_last() else { return };
        if is_same(old, new) || key == WORDS && !self.has_two_locks {
            return;
        }
        if old.is_object() || new.is_object() {
            return keys(old, new)
                .into_iter()
                .for_each(|key| self.values(&[path, &[key]].concat(), &old[key], &new[key]));
        }
        let lists = [("gains", missing_from(old, new)), ("loses", missing_from(new, old))];
        let lists = lists.into_iter().filter(|(_, items)| !items.is_empty());
        let lists = Vec::from_iter(lists.map(|(verb, items)| format!("{verb} {}", listed(items))));
        let (what, words) = if TEXTS.contains(&key) {
            (
                departure(table, Some(key), "has changed"),
                Some(changed_words(&text(old), &text(new))),
            )
        } else if !lists.is_empty() && old.is_array() && new.is_array() {
            (departure(table, Some(key), &lists.join(", and ")), None)
        } else {
            let is_long = [old, new].iter().any(|it| excerpt(&it.to_string()).len() > 80);
            (differs(table, key, old, new), is_long.then(|| changed_words(&text(old), &text(new))))
        };
        let admits_handles = direction::admits_handles(path, old, new);
        let why = if admits_handles { ", so the argument now takes handles" } else { "" };
        self.add(direction::of(path, old, new), what.message + why, words);
    }
}

fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => format!("{other:#}"),
    }
}
