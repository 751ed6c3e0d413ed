//! `lazaret.lock`, the record of a reviewed config: reading it, renewing it and checking a config against it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use lazaret_backends::readable;
use lazaret_core::limits::Level;
use lazaret_core::{Escaped, Kind, excerpt, listed};
use lazaret_kernel::JobSpec;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::record;
use crate::config::Lock;
use crate::text_file::Toml;
use crate::{Agent, Error, ErrorKind, Limits, Runtime, Size, StatedLimits, Task, text_file};

const VERSION: u64 = 1;
const MAX_SIZE: Size = Size::mib(64);
const HEADING: &str = "\
# What was reviewed. A run refuses whatever departs from it.
# `lazaret lock` writes this file, and `lazaret check` tests it.
";

const SINGLE: [&str; 5] = ["scope", "limits", "security", "documents", "journal"];
const NAMED: [&str; 8] =
    ["signers", "models", "servers", "mailboxes", "tools", "files", "agents", COMPONENTS];
/// The `.wasm` files that may be run by their path.
pub(super) const COMPONENTS: &str = "components";
/// The key for a pinned tool's definition from its server. It is only for reviewers: the pin is what is
/// checked.
pub(super) const WORDS: &str = "pinned_words";
/// Lists that may lose items without violating the lock.
const MAY_SHRINK: [&str; 2] = ["allow", "granted"];

/// One mismatch between the config and the lock.
pub(super) struct Departure {
    /// The path of the mismatched key, outermost table first.
    pub(super) keys: Vec<String>,
    pub(super) message: String,
}

/// A lock that has not been written yet.
#[derive(Debug)]
pub struct Renewed {
    /// The path to write the lock to.
    pub path: PathBuf,
    /// The lock file's full text.
    pub text: String,
    /// The changes that the new lock accepts and the old one did not.
    pub accepted: Vec<String>,
}

/// Builds a new lock from the runtime's config, the `.wasm` `files` that may be run by path, and the old
/// lock's files that still exist. Starts the servers of pinned tools, to record their definitions.
pub async fn renew_lock(runtime: &Runtime, files: &[PathBuf]) -> Result<Renewed, Error> {
    let config = runtime.config();
    let path =
        config.lock_file.clone().ok_or_else(|| Error::new("there is no place for a lock"))?;
    let old = match Lock::read(runtime) {
        Err(error) if !error.to_string().ends_with(UPGRADE) => {
            tracing::warn!("{error}; it is written afresh");
            None
        }
        read => read?,
    };
    let mut components = BTreeMap::from_iter(old.iter().flat_map(Lock::components));
    components.retain(|_, file| file.exists());
    for file in files {
        components.insert(relative_to(&path, file)?, file.clone());
    }

    let mut tables = record::of(runtime)?;
    let mut tasks = configured_tasks(runtime)?;
    for (name, file) in components {
        let task = Task::new(Agent::load(file)?);
        tables[COMPONENTS][name] = record::agent(runtime, &task)?;
        tasks.push(task);
    }
    for Task { spec: JobSpec { definition, .. }, .. } in &tasks {
        let signer = definition.component().map(|agent| config.signer_of(agent, &definition.name));
        signer.transpose().map_err(Error::new)?;
    }
    for name in config.tools.keys() {
        if let Some(words) = runtime.pinned_words(name).await? {
            tables["tools"][name][WORDS] = readable(&format!("{words:#}")).into();
        }
    }

    let mut text = format!("{HEADING}\nlock_version = {VERSION}\n");
    for section in SINGLE.iter().chain(&NAMED).filter(|section| !tables[section].is_null()) {
        let table =
            toml::to_string_pretty(&json!({*section: tables[section]})).map_err(Error::new)?;
        text = format!("{text}\n{table}");
    }
    let accepted = old.iter().flat_map(|old| old.departures(&tables, &config.limits));
    Ok(Renewed { path, text, accepted: accepted.map(|it| it.message).collect() })
}

pub(super) fn configured_tasks(runtime: &Runtime) -> Result<Vec<Task>, Error> {
    runtime.config().policy.agents.keys().map(|name| runtime.task(name)).collect()
}

/// The path of `file` relative to the lock's folder, with `/` separators on every system.
fn relative_to(lock: &Path, file: &Path) -> Result<String, Error> {
    let folder = |path: &Path| {
        let parent = path.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new("."));
        parent.canonicalize().map_err(|error| Error::in_file(path, error))
    };
    let (from, to) = (folder(lock)?, folder(file)?.join(file.file_name().unwrap_or_default()));
    let shared = from.iter().zip(&to).take_while(|(own, other)| own == other).count();
    let names = from
        .iter()
        .skip(shared)
        .map(|_| Some(".."))
        .chain(to.iter().skip(shared).map(|it| it.to_str()));
    let names: Option<Vec<_>> = names.collect();
    names.map(|names| names.join("/")).ok_or_else(|| Error::in_file(file, "its path is not UTF-8"))
}

const UPGRADE: &str = "upgrade Lazaret";

impl Lock {
    /// The config's lock, if it has one.
    pub(super) fn read(runtime: &Runtime) -> Result<Option<Self>, Error> {
        let path = runtime.config().lock_file.as_deref();
        // Only "not found" means that there is no lock. Any other error must not turn the check off.
        let is_absent = |path: &&Path| {
            path.symlink_metadata().is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound)
        };
        let Some(path) = path.filter(|path| !is_absent(path)) else { return Ok(None) };
        let text = text_file::read_text_within(path, MAX_SIZE)?.replace("\r\n", "\n");
        let fault = |cause: &dyn std::fmt::Display| Error::in_file(path, cause);
        if text.lines().any(|line| line.starts_with("<<<<<<< "))
            && text.parse::<toml::Table>().is_err()
        {
            return Err(fault(&"it has a merge conflict; run `lazaret lock`"));
        }
        let mut tables: Map<_, _> = Toml { text: &text, path: Some(path) }.parse()?;
        match tables.remove("lock_version").as_ref().and_then(Value::as_u64) {
            Some(VERSION) => {}
            Some(newer @ 2..) => {
                return Err(fault(&format_args!(
                    "it is of version {newer}, and this Lazaret reads version {VERSION}; {UPGRADE}"
                )));
            }
            _ => return Err(fault(&"it has no `lock_version`; run `lazaret lock`")),
        }
        if let Some(key) =
            tables.keys().find(|key| !SINGLE.iter().chain(&NAMED).any(|it| it == key))
        {
            return Err(fault(&format_args!("unknown key `{}`", excerpt(key))));
        }
        let tables = Value::from(tables);
        let limits = StatedLimits::deserialize(&tables["limits"])
            .map_err(|error| fault(&format_args!("[limits]: {}", excerpt(&error.to_string()))))?;
        Ok(Some(Self {
            path: path.to_owned(),
            limits: limits.replacing(Limits::default()),
            text,
            tables,
        }))
    }

    /// Like `read`, but fails if the config does not match the lock.
    pub(crate) fn enforce(runtime: &Runtime) -> Result<Option<Self>, Error> {
        let Some(lock) = Self::read(runtime)? else { return Ok(None) };
        lock.refuse(lock.departures(&record::of(runtime)?, &runtime.config().limits))?;
        Ok(Some(lock))
    }

    /// Checks what a task adds to the config (a model override, or a component given by path) against the
    /// lock.
    pub(crate) fn admit(&self, runtime: &Runtime, task: &Task) -> Result<(), Error> {
        let mut found = Vec::new();
        let mut add = |message| found.push(Departure { keys: Vec::new(), message });
        for definition in task.descendants.iter().chain([&task.spec.definition]) {
            let is_locked = task.spec.is_given_by_path
                || runtime.config().policy.agents.contains_key(&*definition.name);
            let wanted = definition.wants().filter(|_| is_locked).unwrap_or_default();
            let mut models = wanted.iter().filter_map(|capability| capability.name_of(Kind::Model));
            if let Some(own) =
                models.find(|own| task.spec.model.as_deref().is_some_and(|it| it != *own))
            {
                add(format!("`{}` was reviewed with the model `{own}`", definition.name));
            }
        }
        if task.spec.is_given_by_path {
            let now = record::agent(runtime, task)?;
            let mut locked = members(&self.tables[COMPONENTS]);
            match locked.find(|(_, locked)| locked["sha256"] == now["sha256"]) {
                Some((name, locked)) => found.extend(compare(&[COMPONENTS, name], locked, &now)),
                None => add(format!(
                    "it has no component with the digest of `{}`; name the file to `lazaret lock`",
                    task.spec.definition.name
                )),
            }
        }
        self.refuse(found)
    }

    fn refuse(&self, departures: Vec<Departure>) -> Result<(), Error> {
        if departures.is_empty() {
            return Ok(());
        }
        let lines = departures.iter().take(20).map(|it| format!("\n  {}", it.message));
        Err(Error::in_file(
            &self.path,
            format_args!(
                "this run departs from the lock:{}\nreview that, and then run `lazaret lock`",
                String::from_iter(lines)
            ),
        ))
    }

    /// The locked components: each one's name in the lock, and its file.
    pub(super) fn components(&self) -> impl Iterator<Item = (String, PathBuf)> {
        members(&self.tables[COMPONENTS])
            .map(|(name, _)| (name.clone(), self.path.with_file_name(name)))
    }

    pub(super) fn departures(&self, now: &Value, limits: &Limits) -> Vec<Departure> {
        let mut found = Vec::new();
        for section in SINGLE.into_iter().filter(|section| *section != "limits") {
            found.extend(compare(&[section], &self.tables[section], &now[section]));
        }
        for ((key, locked), (_, now)) in self.limits.levels().into_iter().zip(limits.levels()) {
            if Level::is_raised(locked.as_ref(), now.as_ref()) {
                let [locked, now] = [locked, now].map(|it| json!(it.map(|level| level.shown)));
                found.push(differs(&["limits"], key, &locked, &now));
            }
        }
        for (section, (name, now)) in
            NAMED.into_iter().flat_map(|it| members(&now[it]).map(move |each| (it, each)))
        {
            match self.tables[section].get(name) {
                Some(locked) => found.extend(compare(&[section, name], locked, now)),
                None => found.push(departure(&[section, name], None, "is not in the lock")),
            }
        }
        found
    }

    /// The entries that are in the lock but no longer in the config.
    pub(super) fn leftovers(&self, now: &Value) -> Vec<Departure> {
        let locked = NAMED
            .into_iter()
            .flat_map(|it| members(&self.tables[it]).map(move |(name, _)| [it, name]));
        let gone = locked
            .filter(|[section, name]| *section != COMPONENTS && now[section].get(name).is_none());
        let mut found: Vec<_> =
            gone.map(|table| departure(&table, None, "is no longer in the config")).collect();
        if let lost @ [_, ..] =
            missing_from(&now["scope"]["allow"], &self.tables["scope"]["allow"]).as_slice()
        {
            let message = format!("no longer has {}", listed(lost.iter().copied()));
            found.push(departure(&["scope"], Some("allow"), &message));
        }
        found
    }
}

fn members(table: &Value) -> impl Iterator<Item = (&String, &Value)> {
    table.as_object().into_iter().flatten()
}

/// The strings of `other` that are not in `list`.
fn missing_from<'a>(list: &'a Value, other: &'a Value) -> Vec<&'a str> {
    let strings = |it: &'a Value| {
        BTreeSet::from_iter(it.as_array().into_iter().flatten().filter_map(Value::as_str))
    };
    strings(other).difference(&strings(list)).copied().collect()
}

fn compare(table: &[&str], locked: &Value, now: &Value) -> Vec<Departure> {
    let keys: BTreeSet<_> =
        members(locked).chain(members(now)).map(|(key, _)| key.as_str()).collect();
    let differing = keys.into_iter().filter(|key| *key != WORDS && locked[key] != now[key]);
    let each = |key: &str| match (&locked[key], &now[key]) {
        (locked @ Value::Object(_), now @ Value::Object(_)) => {
            compare(&[table, &[key]].concat(), locked, now)
        }
        (locked, now) => match missing_from(locked, now).as_slice() {
            [] if MAY_SHRINK.contains(&key) => Vec::new(),
            [] => vec![differs(table, key, locked, now)],
            gained => {
                let message = format!("gains {}", excerpt(&listed(gained.iter().copied())));
                vec![departure(table, Some(key), &message)]
            }
        },
    };
    differing.flat_map(each).collect()
}

fn differs(table: &[&str], key: &str, locked: &Value, now: &Value) -> Departure {
    let shown = |value: &Value| match value {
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
pub(super) fn departure(table: &[&str], key: Option<&str>, message: &str) -> Departure {
    let subject = key.map(|key| format!(" `{}`", excerpt(key))).unwrap_or_default();
    Departure {
        keys: table.iter().copied().chain(key).map(str::to_owned).collect(),
        message: Escaped(&format!("[{}]{subject} {message}", table.join("."))).to_string(),
    }
}

impl Runtime {
    /// Fails if the config or the task does not match the lock.
    #[doc(hidden)]
    pub fn check_against_lock(&self, task: &Task) -> Result<(), Error> {
        self.check_lock()?.iter().try_for_each(|lock| lock.admit(self, task)).map_err(of_lock)
    }

    /// Returns the config's lock, if it has one. Fails if the config does not match it.
    pub(crate) fn check_lock(&self) -> Result<&Option<Lock>, Error> {
        self.lock()
            .get_or_init(|| Lock::enforce(self).map_err(of_lock))
            .as_ref()
            .map_err(Error::clone)
    }
}

fn of_lock(error: Error) -> Error {
    ErrorKind::Lock.because(error)
}
