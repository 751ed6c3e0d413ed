//! `lazaret check`: finds departures from the lock, breaches of a policy and faults, each with its line.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use lazaret_backends::are_pinned_by;
use lazaret_core::{Escaped, json};

use super::lock::{COMPONENTS, Departure, OLD_LOCK, VERSION, WORDS, configured_tasks, departure};
use super::{PolicyRule, faults, record};
use crate::config::Lock;
use crate::text_file::{self, KeyPlaces};
use crate::{Agent, Config, Error, Inspection, Runtime, Task};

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
    /// The config breaches a company policy, so a run would be refused.
    Breach(PolicyRule),
    /// Something in the config would fail as soon as it was used.
    CannotRun,
    /// There is no lock.
    NoLock,
    /// The config does not match the lock, so a run would be refused.
    Departure,
    /// An agent lacks the signature that it needs.
    UntrustedSigner,
    /// No agent can use a granted capability.
    UnusedGrant,
    /// The lock has the digest of none of a server's code.
    UnpinnedServer,
    /// The lock allows what the config no longer has.
    StaleLock,
    /// The lock is of a version that does not cover everything.
    OldLock,
    /// The config breaches a policy, and an exception allows that for now.
    Excused,
}

/// Checks the config against its lock and the policies. `front_faults` are the errors that a service would find
/// in its own tables. Unless `is_offline`, also starts the servers of pinned tools to check the pins, but only
/// if everything else matches the lock.
pub async fn check(
    runtime: &Runtime,
    front_faults: Vec<Error>,
    is_offline: bool,
) -> Result<Vec<CheckFinding>, Error> {
    let (config, lock, mut tasks) =
        (runtime.config(), Lock::read(runtime)?, configured_tasks(runtime)?);
    let mut breaches = runtime.breaches()?.to_vec();
    let mut found = match &lock {
        Some(lock) => against_lock(runtime, lock, &mut tasks, is_offline).await?,
        None => vec![(
            Rule::NoLock,
            anywhere("there is no lock; review the config, and then run `lazaret lock`"),
        )],
    };

    let (mut faults, mut used) = (
        [front_faults, faults::of_models(runtime), faults::of_tools(runtime)].concat(),
        BTreeSet::new(),
    );
    for task in &tasks {
        let (definition, inspection) = (&task.spec.definition, runtime.inspect(task)?);
        if let Some(Err(refusal)) =
            definition.component().map(|it| config.signer_of(it, &definition.name))
        {
            let keys = vec!["agents".to_owned(), definition.name.to_string()];
            found.push((Rule::UntrustedSigner, Departure { keys, message: refusal.message }));
        }
        breaches.extend(runtime.breaches_of(task)?);
        faults.extend(faults::of_agent(runtime, task, &inspection));
        found.extend(idle_grants(task, &inspection).map(|it| (Rule::UnusedGrant, it)));
        used.extend(inspection.tree.used);
    }
    // The built-in agents can use this one.
    used.extend("model:default".parse());
    found.extend(config.listed_in_file.difference(&used).map(|it| {
        (
            Rule::UnusedGrant,
            departure(&["scope"], Some("allow"), &format!("has `{it}`, which no agent can use")),
        )
    }));
    found.extend(unpinned_servers(config).map(|it| (Rule::UnpinnedServer, it)));
    found.extend(breaches.into_iter().map(|breach| {
        let rule = breach.excused_until().map_or(Rule::Breach(breach.rule), |_| Rule::Excused);
        (rule, Departure { message: breach.message(), keys: breach.keys })
    }));

    let in_config = KeyPlaces::of(&config.text);
    let in_lock = lock.as_ref().map(|lock| (&lock.path, KeyPlaces::of(&lock.text)));
    let located = |(rule, Departure { keys, message }): (Rule, Departure)| {
        let is_in_lock = matches!(rule, Rule::StaleLock | Rule::OldLock)
            || keys.first().is_some_and(|it| it == COMPONENTS);
        let own =
            config.policy.origin.as_ref().filter(|_| !is_in_lock).map(|path| (path, &in_config));
        let place = own.or(in_lock.as_ref().map(|(path, places)| (*path, places)));
        let keys = Vec::from_iter(keys.iter().map(|key| key_in_config(key, is_in_lock)));
        let file =
            place.map(|(path, _)| path).or(config.lock_file.as_ref()).cloned().unwrap_or_default();
        CheckFinding {
            rule,
            message,
            file,
            line: place.map_or(1, |(_, places)| places.line_of(&keys)),
        }
    };
    let mut findings = Vec::from_iter(found.into_iter().map(located));
    let faults = BTreeSet::from_iter(faults.iter().map(|fault| runtime.without_config_path(fault)));
    let file = config.policy.origin.clone().unwrap_or_default();
    findings.extend(faults.into_iter().map(|message| cannot_run(&file, &in_config, message)));
    // A component is found twice if it is both an agent of the config and listed in the lock.
    let mut known = BTreeSet::new();
    findings.retain(|it| known.insert((it.line, it.message.clone())));
    findings.sort_by_key(|it| it.rule);
    Ok(findings)
}

impl CheckFinding {
    /// The finding for an error that kept the config in `file` from being checked at all.
    pub fn of_error(file: &Path, error: &str) -> Self {
        let text = text_file::read(file).unwrap_or_default();
        let prefix = format!("{}: ", Escaped(&file.to_string_lossy()));
        let message = error.strip_prefix(&prefix).unwrap_or(error);
        cannot_run(file, &KeyPlaces::of(&text), message.to_owned())
    }
}

fn unpinned_servers(config: &Config) -> impl Iterator<Item = Departure> {
    let programs = config.servers.iter().filter(|(_, server)| server.command_line().is_some());
    programs.filter(|(_, server)| server.file_digests().next().is_none()).map(|(name, _)| {
        let message =
            "has no pinned file, so a change to its code is not noticed; list its code in `files`";
        departure(&["servers", name], None, message)
    })
}

/// Also adds the lock's components to `tasks`.
async fn against_lock(
    runtime: &Runtime,
    lock: &Lock,
    tasks: &mut Vec<Task>,
    is_offline: bool,
) -> Result<Vec<(Rule, Departure)>, Error> {
    let (config, mut now, mut departures) =
        (runtime.config(), lock.covered(record::of(runtime)?), Vec::new());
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
    let asks_servers = departures.is_empty() && !is_offline;
    for name in config.tools.keys().filter(|_| asks_servers) {
        if let Err(error) = runtime.pinned_words(name).await {
            departures.push(departure(
                &["tools", name],
                Some("sha256"),
                &format!("is not confirmed: {error}"),
            ));
        }
    }
    let mut found = Vec::from_iter(departures.into_iter().map(|it| (Rule::Departure, it)));
    found.extend(lock.leftovers(&now).into_iter().map(|it| (Rule::StaleLock, it)));
    let old = || Departure { keys: vec!["lock_version".to_owned()], ..anywhere(OLD_LOCK) };
    found.extend((lock.version < VERSION).then(|| (Rule::OldLock, old())));
    Ok(found)
}

fn anywhere(message: &str) -> Departure {
    Departure { keys: Vec::new(), message: message.to_owned() }
}

fn key_in_config(key: &str, is_in_lock: bool) -> &str {
    if key == "granted" && !is_in_lock { "allow" } else { key }
}

/// An error in a config starts with its line, or with its table.
fn cannot_run(file: &Path, places: &KeyPlaces<'_>, mut message: String) -> CheckFinding {
    let file = file.to_owned();
    let table =
        message.strip_prefix('[').and_then(|rest| rest.split_once(']')).map(|(table, _)| table);
    let mut line =
        places.line_of(&Vec::from_iter(table.into_iter().flat_map(|it| it.splitn(2, '.'))));
    let place = message
        .strip_prefix(&format!("{}:", Escaped(&file.to_string_lossy())))
        .and_then(|it| it.split_once(' '));
    if let Some((stated, rest)) =
        place.and_then(|(at, rest)| Some((at.split(':').next()?.parse().ok()?, rest)))
    {
        (line, message) = (stated, rest.to_owned());
    }
    CheckFinding { rule: Rule::CannotRun, message: Escaped(&message).to_string(), file, line }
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

fn idle_grants(
    task: &Task,
    Inspection { agent, tree, .. }: &Inspection,
) -> impl Iterator<Item = Departure> {
    // A supervisor with no list holds everything, only to pass it on.
    let is_granted_by_name = !task.spec.is_given_by_path && task.spec.definition.wants().is_some();
    tree.scope.difference(&tree.used).filter(move |_| is_granted_by_name).map(move |idle| {
        let message = format!("holds `{idle}`, which neither it nor a descendant can use");
        let mut finding = departure(&["agents", agent], None, &message);
        finding.keys.push("allow".to_owned());
        finding
    })
}
