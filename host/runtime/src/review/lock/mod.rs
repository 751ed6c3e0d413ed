//! `lazaret.lock`, the record of a reviewed config: reading it, and checking a config against it.

mod compare;
mod renew;
mod version_1;

use std::path::{Path, PathBuf};

use lazaret_core::limits::Level;
use lazaret_core::{Kind, excerpt, listed};
use serde::Deserialize;
use serde_json::{Map, Value, json};

pub(super) use self::compare::{
    Departure, departure, differs, is_same, keys, missing_from, opens_the_service,
};
use self::compare::{compare, members};
pub use self::renew::{Renewed, renew_lock};
pub(super) use self::version_1::{OLD_LOCK, as_version_1};
use super::record;
use crate::config::Lock;
use crate::text_file::Toml;
use crate::{Config, Error, ErrorKind, Limits, Runtime, Size, StatedLimits, Task, text_file};

pub(super) const VERSION: u64 = 2;
const MAX_SIZE: Size = Size::mib(64);

/// The sections that are one table, and those that have a table for each name.
pub(super) const SINGLE: [&str; 10] = [
    "scope",
    "limits",
    "fuel",
    "security",
    "documents",
    "journal",
    "serve",
    "console",
    "mcp",
    "nats",
];
pub(super) const NAMED: [&str; 9] =
    ["tokens", "signers", "models", "servers", "mailboxes", "tools", "files", "agents", COMPONENTS];
/// The `.wasm` files that may be run by their path.
pub(super) const COMPONENTS: &str = "components";
/// The key for a pinned tool's definition from its server. It is only for reviewers: the pin is what is
/// checked.
pub(super) const WORDS: &str = "pinned_words";

const UPGRADE: &str = "upgrade Lazaret";

impl Lock {
    /// Where the config's lock is, if it has one.
    pub(super) fn path_of(config: &Config) -> Option<&Path> {
        config.lock_file.as_deref().filter(|path| !text_file::is_absent(path))
    }

    /// The config's lock, if it has one.
    pub(super) fn read(runtime: &Runtime) -> Result<Option<Self>, Error> {
        Self::path_of(runtime.config()).map(Self::at).transpose()
    }

    pub(super) fn at(path: &Path) -> Result<Self, Error> {
        let text = text_file::read_text_within(path, MAX_SIZE)?.replace("\r\n", "\n");
        let fault = |cause: &dyn std::fmt::Display| Error::in_file(path, cause);
        if text.lines().any(|line| line.starts_with("<<<<<<< "))
            && text.parse::<toml::Table>().is_err()
        {
            return Err(fault(&"it has a merge conflict; run `lazaret lock`"));
        }
        let mut tables: Map<_, _> = Toml { text: &text, path: Some(path) }.parse()?;
        let version = match tables.remove("lock_version").as_ref().and_then(Value::as_u64) {
            Some(known @ 1..=VERSION) => known,
            Some(newer @ 1..) => {
                return Err(fault(&format_args!(
                    "it is of version {newer}, and this Lazaret reads up to version {VERSION}; {UPGRADE}"
                )));
            }
            _ => return Err(fault(&"it has no `lock_version`; run `lazaret lock`")),
        };
        if let Some(key) =
            tables.keys().find(|key| !SINGLE.iter().chain(&NAMED).any(|it| it == key))
        {
            return Err(fault(&format_args!("unknown key `{}`", excerpt(key))));
        }
        let tables = Value::from(tables);
        let limits = StatedLimits::deserialize(&tables["limits"])
            .map_err(|error| fault(&format_args!("[limits]: {}", excerpt(&error.to_string()))))?;
        let (path, limits) = (path.to_owned(), limits.replacing(Limits::default()));
        Ok(Self { path, version, limits, text, tables: as_of_version(version, tables) })
    }

    /// The part of a config's record that this lock covers.
    pub(super) fn covered(&self, record: Value) -> Value {
        as_of_version(self.version, record)
    }

    /// Like `read`, but fails if the config does not match the lock.
    pub(crate) fn enforce(runtime: &Runtime) -> Result<Option<Self>, Error> {
        let Some(lock) = Self::read(runtime)? else { return Ok(None) };
        let config = runtime.config();
        lock.refuse(lock.departures(&lock.covered(record::of(runtime)?), &config.limits))?;
        if lock.version < VERSION {
            tracing::warn!("{}", Error::in_file(&lock.path, OLD_LOCK));
            return Ok(Some(lock));
        }
        for (name, server) in &config.servers {
            let files = members(&lock.tables["servers"][name]["files"]);
            server.hold_to_files(
                files
                    .filter_map(|(file, it)| Some((file.clone(), it.as_str()?.parse().ok()?)))
                    .collect(),
            );
        }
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
                None if self.version < VERSION && section == "tokens" => {
                    found.extend(compare(&[section, name], &Value::Null, now))
                }
                None => found.push(departure(&[section, name], None, "is not in the lock")),
            }
        }
        for (name, _) in members(&self.tables["tokens"])
            .filter(|(name, _)| opens_the_service(name, &self.tables, now))
        {
            found.push(departure(
                &["tokens", name],
                None,
                "is gone, so its caller would get all of the scope",
            ));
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

impl Runtime {
    /// Fails if the config or the task does not match the lock.
    pub(super) fn check_against_lock(&self, task: &Task) -> Result<(), Error> {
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

fn as_of_version(version: u64, record: Value) -> Value {
    if version == 1 { as_version_1(record) } else { record }
}

pub(super) fn configured_tasks(runtime: &Runtime) -> Result<Vec<Task>, Error> {
    runtime.config().policy.agents.keys().map(|name| runtime.task(name)).collect()
}

fn of_lock(error: Error) -> Error {
    ErrorKind::Lock.because(error)
}
