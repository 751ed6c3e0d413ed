//! Writes a new lock.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use lazaret_backends::readable;
use lazaret_kernel::JobSpec;
use serde_json::json;

use super::{COMPONENTS, NAMED, SINGLE, UPGRADE, VERSION, WORDS, configured_tasks};
use crate::config::Lock;
use crate::review::record;
use crate::text_file::folder_of;
use crate::{Agent, Error, Runtime, Task};

const HEADING: &str = "\
# What was reviewed. A run refuses whatever departs from it.
# `lazaret lock` writes this file, and `lazaret check` tests it.
";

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

    for (name, server) in &config.servers {
        let unreadable =
            |error| config.policy.error(format_args!("[servers.{name}]: `files`: {error}"));
        server.file_digests().try_for_each(|(_, digest)| digest.map(drop).map_err(unreadable))?;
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

/// The path of `file` relative to the lock's folder.
fn relative_to(lock: &Path, file: &Path) -> Result<String, Error> {
    let folder =
        |path: &Path| folder_of(path).canonicalize().map_err(|error| Error::in_file(path, error));
    let (from, to) = (folder(lock)?, folder(file)?.join(file.file_name().unwrap_or_default()));
    to.to_str().ok_or_else(|| Error::in_file(file, "its path is not UTF-8"))?;
    Ok(record::path_from(&from, &to))
}
