//! A `[files.NAME]` table of the config file.

use std::path::{Path, PathBuf};

use lazaret_core::scope::Marking;
use lazaret_core::taint::{Provenance, Taint};
use serde::Deserialize;
use serde_json::{Value, json};

use super::OpenFolder;
use crate::approval::Approval;
use crate::{Config, Error, Size};

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Folder {
    path: PathBuf,
    /// As the config spells it, wherever that was read from.
    #[serde(skip)]
    written: PathBuf,
    read_quota: Option<Size>,
    write_quota: Option<Size>,
    account: Option<String>,
    classification: Option<String>,
    #[serde(default)]
    shared: bool,
    #[serde(default)]
    pub(crate) trusted: bool,
    #[serde(default)]
    pub(crate) approval: Approval,
}

impl Folder {
    pub(crate) fn relative_to(self, folder: &Path) -> Self {
        Self { path: folder.join(&self.path), written: self.path, ..self }
    }

    /// As a lock records it.
    pub(crate) fn reviewed(&self) -> Value {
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

    pub(crate) fn open(&self, name: &str, config: &Config) -> Result<OpenFolder, Error> {
        let unusable =
            |error| Error::in_file(&self.path, format_args!("cannot open it as a folder: {error}"));
        let path = self.path.canonicalize().map_err(unusable)?;
        // With any of these, an agent could read a key or grant itself more.
        let home = config.find_home().into_iter().flat_map(|home| [home.data, home.cache]);
        let guarded = home
            .map(|path| (path, "Lazaret's home"))
            .chain(config.origin.clone().map(|path| (path, "the config file")))
            .chain(config.lock_file.clone().map(|path| (path, "the lock file")))
            .chain(config.find_journal().into_iter().flatten().map(|path| (path, "the journal")));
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
        let marking = Marking { account, classification, shared };
        let taint = (!self.trusted).then(|| Taint::Folder(name.to_owned()));
        Ok(OpenFolder {
            name: name.to_owned(),
            dir: cap_std::fs::Dir::open_ambient_dir(&path, cap_std::ambient_authority())
                .map_err(unusable)?,
            provenance: Provenance::new(taint, Some(marking)),
            approval: self.approval,
            holds_trusted_files: config.folders.values().any(|it| it.trusted && overlaps(&it.path)),
            read_quota: self.read_quota.unwrap_or(Size::mib(64)),
            write_quota: self.write_quota.unwrap_or(Size::mib(16)),
        })
    }
}

/// Where a path is, with each link on the way to it both followed and not. It need not exist yet.
fn spellings(path: &Path) -> impl Iterator<Item = PathBuf> {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let resolved =
        |start: &Path| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?));
    let is_plain =
        |path: &PathBuf| path.components().all(|part| part != std::path::Component::ParentDir);
    path.ancestors().filter_map(resolved).filter(is_plain).collect::<Vec<_>>().into_iter()
}
