//! `lazaret check`: finds lock mismatches, missing signatures and unused grants, each with its line.

use std::collections::BTreeSet;
use std::path::PathBuf;

use lazaret_backends::are_pinned_by;
use lazaret_core::json;
use lazaret_kernel::JobSpec;

use super::lock::{COMPONENTS, Departure, WORDS, configured_tasks, departure};
use super::record;
use crate::config::Lock;
use crate::text_file::Toml;
use crate::{Agent, Error, Inspection, Runtime, Task, text_file};

/// One thing that `lazaret check` reports.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CheckFinding {
    /// Its kind.
    pub rule: Rule,
    /// The description, safe to print to a terminal.
    pub message: String,
    /// The file that the finding is in: the config or the lock.
    pub file: PathBuf,
    /// The line number, counted from 1.
    pub line: usize,
}

/// A kind of finding.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    /// There is no lock.
    NoLock,
    /// The config does not match the lock, so a run would be refused.
    Departure,
    /// An agent lacks the signature that it needs.
    UntrustedSigner,
    /// No agent can use a granted capability.
    UnusedGrant,
    /// The lock allows what the config no longer has.
    StaleLock,
}

/// Checks the config against its lock. Unless `is_offline`, also starts the servers of pinned tools to check
/// the pins, but only if everything else matches the lock.
pub async fn check(runtime: &Runtime, is_offline: bool) -> Result<Vec<CheckFinding>, Error> {
    let (config, lock) = (runtime.config(), Lock::read(runtime)?);
    let mut tasks = configured_tasks(runtime)?;
    let mut found = Vec::new();
    if let Some(lock) = &lock {
        let mut now = record::of(runtime)?;
        let mut departures = Vec::new();
        for (name, file) in lock.components() {
            match Agent::load(file).map(Task::new) {
                Ok(task) => {
                    now[COMPONENTS][name] = record::agent(runtime, &task)?;
                    tasks.push(task);
                }
                Err(error) => {
                    departures.push(departure(&[COMPONENTS, &name], None, &error.to_string()))
                }
            }
        }
        departures.extend(lock.departures(&now, &config.limits));
        departures.extend(misquoted_tools(runtime, lock));
        for name in config.tools.keys() {
            if departures.is_empty()
                && !is_offline
                && let Err(error) = runtime.pinned_words(name).await
            {
                found.push((
                    Rule::Departure,
                    departure(
                        &["tools", name],
                        Some("sha256"),
                        &format!("is not confirmed: {error}"),
                    ),
                ));
            }
        }
        found.extend(departures.into_iter().map(|it| (Rule::Departure, it)));
        found.extend(lock.leftovers(&now).into_iter().map(|it| (Rule::StaleLock, it)));
    } else {
        let message = "there is no lock; review the config, and then run `lazaret lock`".to_owned();
        found.push((Rule::NoLock, Departure { keys: Vec::new(), message }));
    }
    for Task { spec: JobSpec { definition, .. }, .. } in &tasks {
        if let Some(Err(refusal)) =
            definition.component().map(|it| config.signer_of(it, &definition.name))
        {
            let keys = vec!["agents".to_owned(), definition.name.to_string()];
            found.push((Rule::UntrustedSigner, Departure { keys, message: refusal.message }));
        }
    }
    found.extend(unused_grants(runtime, &tasks)?.into_iter().map(|it| (Rule::UnusedGrant, it)));
    found.sort_by_key(|(rule, _)| *rule);

    let written = config
        .policy
        .origin
        .as_ref()
        .map(|path| text_file::read(path).map(|text| (path, text)))
        .transpose()?;
    let located = |(rule, Departure { keys, message }): (Rule, Departure)| {
        let in_lock = rule == Rule::StaleLock || keys.first().is_some_and(|it| it == COMPONENTS);
        let config = written.as_ref().filter(|_| !in_lock).map(|(path, text)| (*path, text));
        let place = config.or(lock.as_ref().map(|lock| (&lock.path, &lock.text)));
        let keys =
            Vec::from_iter(keys.iter().map(|key| if key == "granted" { "allow" } else { key }));
        let line = place.map_or(1, |(_, text)| Toml { text, path: None }.line_of(&keys));
        let file = place.map(|(path, _)| path).or(runtime.config().lock_file.as_ref());
        CheckFinding { rule, message, file: file.cloned().unwrap_or_default(), line }
    };
    Ok(found.into_iter().map(located).collect())
}

/// Finds tools whose definition in the lock does not match their pin, which would mislead a reviewer.
fn misquoted_tools(runtime: &Runtime, lock: &Lock) -> Vec<Departure> {
    let is_misquoted = |name: &str, pin: &str| {
        let locked = &lock.tables["tools"][name];
        let words = locked[WORDS].as_str().and_then(|words| json::parse(words).ok());
        locked["sha256"] == pin && !words.is_some_and(|words| are_pinned_by(&words, pin))
    };
    let pins = runtime.config().tools.iter().filter_map(|(name, tool)| Some((name, tool.pin()?)));
    let misquoted = pins.filter(|(name, pin)| is_misquoted(name, pin));
    misquoted
        .map(|(name, _)| {
            departure(&["tools", name], Some(WORDS), "in the lock are not what `sha256` pins")
        })
        .collect()
}

fn unused_grants(runtime: &Runtime, tasks: &[Task]) -> Result<Vec<Departure>, Error> {
    // The built-in agents can use this one.
    let mut used = BTreeSet::from_iter("model:default".parse());
    let mut found = Vec::new();
    for task in tasks {
        let Inspection { agent, tree, .. } = runtime.inspect(task)?;
        // A supervisor with no list holds everything, only to pass it on.
        let is_granted_by_name =
            !task.spec.is_given_by_path && task.spec.definition.wants().is_some();
        for idle in tree.scope.difference(&tree.used).filter(|_| is_granted_by_name) {
            let message = format!("holds `{idle}`, which neither it nor a descendant can use");
            let mut finding = departure(&["agents", &agent], None, &message);
            finding.keys.push("allow".to_owned());
            found.push(finding);
        }
        used.extend(tree.used);
    }
    let idle = runtime.config().listed_in_file.difference(&used);
    found.extend(idle.map(|it| {
        departure(&["scope"], Some("allow"), &format!("has `{it}`, which no agent can use"))
    }));
    Ok(found)
}
