//! The files of an MCP server's program, whose digests a lock records.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use lazaret_core::{Error, Size, excerpt};
use lazaret_engine::{Sha, text_file};

const MAX_SIZE: Size = Size::mib(256);

/// An argument with one of these extensions is code, and not data that the server may change.
const SCRIPTS: [&str; 11] =
    ["py", "js", "mjs", "cjs", "ts", "sh", "bash", "rb", "pl", "php", "jar"];

#[derive(Clone)]
pub(super) struct PinnedFiles {
    /// Each file by its name in the config.
    paths: BTreeMap<String, PathBuf>,
    is_listed: bool,
    locked: Arc<OnceLock<BTreeMap<String, Sha>>>,
}

impl PinnedFiles {
    /// Without `listed`, these are the scripts on the command line, and a command that starts with `./`.
    pub(super) fn new(
        listed: Option<Vec<String>>,
        command: &str,
        args: &[String],
        folder: &Path,
    ) -> Self {
        let is_code = |word: &&str| {
            let is_script =
                SCRIPTS.iter().any(|it| Path::new(word).extension() == Some(it.as_ref()));
            (is_script || *word == command && word.starts_with("./")) && folder.join(word).is_file()
        };
        let words = [command].into_iter().chain(args.iter().map(String::as_str));
        let is_listed = listed.is_some();
        let names = listed.unwrap_or_else(|| words.filter(is_code).map(str::to_owned).collect());
        let paths = names.into_iter().map(|name| (name.clone(), folder.join(name))).collect();
        Self { paths, is_listed, locked: Arc::default() }
    }

    pub(super) fn listed_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.paths.values().filter(|_| self.is_listed)
    }

    pub(super) fn digests(&self) -> impl Iterator<Item = (&String, Result<Sha, Error>)> {
        let digest = |path| text_file::read_bytes(path, MAX_SIZE).map(|bytes| Sha::of(&[&bytes]));
        self.paths.iter().map(move |(name, path)| (name, digest(path)))
    }

    pub(super) fn hold_to(&self, locked: BTreeMap<String, Sha>) {
        self.locked.get_or_init(|| locked);
    }

    /// A service can start its server again long after the lock was checked.
    pub(super) fn check(&self) -> Result<(), String> {
        let Some(locked) = self.locked.get() else { return Ok(()) };
        match self.digests().find(|(name, now)| now.as_ref().ok() != locked.get(*name)) {
            Some((name, _)) => {
                Err(format!("`{}` is not the file that the lock records", excerpt(name)))
            }
            None => Ok(()),
        }
    }
}
