//! A folder that agents can be given: its `[files.NAME]` config table, and the checks made on opening it.

mod directory;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use lazaret_core::{Error, Marking, Size};
use lazaret_kernel::{Approval, FolderRules, ReadyFolder};
use serde::Deserialize;
use serde_json::{Value, json};

use self::directory::Directory;

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Folder {
    path: PathBuf,
    /// The path as written in the config, before it is resolved against the config's folder.
    #[serde(skip)]
    written: PathBuf,
    read_quota: Option<Size>,
    write_quota: Option<Size>,
    account: Option<String>,
    classification: Option<String>,
    #[serde(default)]
    shared: bool,
    #[serde(default)]
    pub trusted: bool,
    #[serde(default)]
    pub approval: Approval,
}

impl Folder {
    pub fn relative_to(self, folder: &Path) -> Self {
        Self { path: folder.join(&self.path), written: self.path, ..self }
    }

    /// Its path as the config has it.
    pub fn written_path(&self) -> &Path {
        &self.written
    }

    /// Takes the path of `other`, and keeps its own rules.
    pub fn move_to(&mut self, other: Self) {
        self.path = other.path;
    }

    /// The folder as the lock file records it.
    pub fn reviewed(&self) -> Value {
        let Self {
            path: _,
            written,
            read_quota,
            write_quota,
            account,
            classification,
            shared,
            trusted,
            approval,
        } = self;
        let [read_quota, write_quota] =
            [read_quota, write_quota].map(|it| it.map(|size| size.to_string()));
        json!({
            "path": written.to_string_lossy(), "read_quota": read_quota, "write_quota": write_quota,
            "account": account, "classification": classification, "shared": shared,
            "trusted": trusted, "approval": approval,
        })
    }

    /// Opens the folder. Fails if it overlaps a `guarded` path, whose label goes in the error. This blocks.
    pub fn open(
        &self,
        name: &str,
        guarded: Vec<(PathBuf, &str)>,
        all: &BTreeMap<String, Self>,
    ) -> Result<ReadyFolder, Error> {
        let unusable =
            |error| Error::in_file(&self.path, format_args!("cannot open it as a folder: {error}"));
        let path = self.path.canonicalize().map_err(unusable)?;
        let overlaps = |other: &Path| {
            spellings(other).any(|other| other.starts_with(&path) || path.starts_with(&other))
        };
        for (other, what) in guarded {
            if overlaps(&other) {
                return Err(Error::in_file(
                    &self.path,
                    format_args!("it overlaps {what}; give agents a folder of their own"),
                ));
            }
        }
        let Self { account, classification, shared, .. } = self.clone();
        let rules = FolderRules {
            marking: Marking { account, classification, shared },
            is_trusted: self.trusted,
            approval: self.approval,
            holds_trusted_files: all.values().any(|it| it.trusted && overlaps(&it.path)),
            read_quota: self.read_quota.unwrap_or(Size::mib(64)),
            write_quota: self.write_quota.unwrap_or(Size::mib(16)),
        };
        let dir = cap_std::fs::Dir::open_ambient_dir(&path, cap_std::ambient_authority());
        Ok(ReadyFolder::new(name, rules, Box::new(Directory(dir.map_err(unusable)?))))
    }
}

/// Every form of a path, with each link along it either resolved or not. The path need not exist yet.
fn spellings(path: &Path) -> impl Iterator<Item = PathBuf> {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let resolved =
        |start: &Path| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?));
    let is_plain =
        |path: &PathBuf| path.components().all(|part| part != std::path::Component::ParentDir);
    path.ancestors().filter_map(resolved).filter(is_plain).collect::<Vec<_>>().into_iter()
}
