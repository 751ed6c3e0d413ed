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
    listed: Vec<PathBuf>,
    locked: Arc<OnceLock<BTreeMap<String, Sha>>>,
}

impl PinnedFiles {
    /// The `listed` files, and the code that the command line names.
    pub(super) fn new(listed: Vec<String>, command: &str, args: &[String], folder: &Path) -> Self {
        let is_script =
            |word: &&str| SCRIPTS.iter().any(|it| Path::new(word).extension() == Some(it.as_ref()));
        let words = [command].into_iter().chain(args.iter().map(String::as_str));
        let own_command = Some(command).filter(|_| is_in_project(command, folder));
        let named = words.filter(is_script).chain(own_command).map(str::to_owned);
        let found = named.chain(python_module(args)).filter(|name| folder.join(name).is_file());
        let paths = found.chain(listed.clone()).map(|name| (name.clone(), folder.join(name)));
        Self {
            paths: paths.collect(),
            listed: listed.iter().map(|name| folder.join(name)).collect(),
            locked: Arc::default(),
        }
    }

    pub(super) fn listed_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.listed.iter()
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

/// A hidden folder, such as `.venv`, is left out because its programs differ from one machine to the next.
fn is_in_project(command: &str, folder: &Path) -> bool {
    let inside = || {
        let (file, folder) =
            (folder.join(command).canonicalize().ok()?, folder.canonicalize().ok()?);
        Some(!file.strip_prefix(folder).ok()?.as_os_str().as_encoded_bytes().starts_with(b"."))
    };
    command.contains('/') && inside() == Some(true)
}

/// The files that `-m MODULE` can start.
fn python_module(args: &[String]) -> impl Iterator<Item = String> {
    let module = args.iter().skip_while(|it| *it != "-m").nth(1).map(|it| it.replace('.', "/"));
    module
        .into_iter()
        .flat_map(|it| [".py", "/__init__.py", "/__main__.py"].map(|end| it.clone() + end))
}
