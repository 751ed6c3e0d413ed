//! What can be done in a folder. Each of these blocks.

use std::io::{Read as _, Write as _};
use std::path::Path;

use cap_std::fs::{Dir, OpenOptions};
use lazaret_core::capability::Effect;
use serde_json::{Value, json};

use super::{FolderError, Quota};
use crate::RunId;
use crate::tape::Wire;

pub(crate) trait Operation: Send + Sync + 'static {
    type Output: Wire + Send + Sync + 'static;
    const VERB: &str;
    const EFFECT: Effect = Effect::Read;

    fn apply(self, dir: &Dir, path: &str, quota: &Quota) -> Result<Self::Output, FolderError>;

    fn bytes_given(&self) -> &[u8] {
        &[]
    }

    /// What a person is asked to approve.
    fn arguments(&self, path: &str) -> Value {
        match str::from_utf8(self.bytes_given()) {
            Ok(text) => json!({"path": path, "text": text}),
            Err(_) => json!({"path": path, "hex": crate::hex(self.bytes_given())}),
        }
    }

    fn bytes_taken(_: &Self::Output) -> usize {
        0
    }
}

pub(crate) struct List;
pub(crate) struct Read;
pub(crate) struct Write(pub(crate) Vec<u8>);

impl Operation for List {
    type Output = Vec<String>;
    const VERB: &str = "list";

    fn apply(self, dir: &Dir, path: &str, quota: &Quota) -> Result<Vec<String>, FolderError> {
        let mut names = Vec::new();
        for entry in dir.read_dir(path)? {
            let entry = entry?;
            let slash = if entry.file_type()?.is_dir() { "/" } else { "" };
            let name = format!("{}{slash}", entry.file_name().to_string_lossy());
            quota.claim(name.len() as u64)?;
            names.push(name);
        }
        names.sort();
        Ok(names)
    }

    fn bytes_taken(names: &Vec<String>) -> usize {
        names.iter().map(String::len).sum()
    }
}

impl Operation for Read {
    type Output = Vec<u8>;
    const VERB: &str = "read";

    fn apply(self, dir: &Dir, path: &str, quota: &Quota) -> Result<Vec<u8>, FolderError> {
        // Opening a pipe would block for good.
        if !dir.metadata(path)?.is_file() {
            return Err(FolderError::NotAFile);
        }
        let file = dir.open(path)?;
        let length = file.metadata()?.len();
        quota.claim(length)?;
        let mut bytes = Vec::new();
        file.take(length).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn bytes_taken(bytes: &Vec<u8>) -> usize {
        bytes.len()
    }
}

impl Operation for Write {
    type Output = ();
    const VERB: &str = "write";
    const EFFECT: Effect = Effect::Write;

    /// The file is renamed into place, so an error leaves the old one whole.
    fn apply(self, dir: &Dir, path: &str, quota: &Quota) -> Result<(), FolderError> {
        let path = Some(Path::new(path)).filter(|_| !path.ends_with('/'));
        let (parent, name) = path
            .and_then(|path| path.parent().zip(path.file_name()))
            .ok_or(FolderError::NotAFile)?;
        quota.claim(self.0.len() as u64)?;
        let parent = Path::new(".").join(parent);
        dir.create_dir_all(&parent)?;
        let (dir, draft) = (dir.open_dir(parent)?, format!(".lazaret-{}", RunId::fresh()));
        let mut file = dir.open_with(&draft, OpenOptions::new().write(true).create_new(true))?;
        let kept = dir.symlink_metadata(name).ok().filter(|old| old.is_file());
        let placed = (kept.map_or(Ok(()), |old| file.set_permissions(old.permissions())))
            .and_then(|()| file.write_all(&self.0))
            .and_then(|()| file.sync_all())
            .and_then(|()| dir.rename(&draft, &dir, name));
        Ok(placed.inspect_err(|_| _ = dir.remove_file(&draft))?)
    }

    fn bytes_given(&self) -> &[u8] {
        &self.0
    }
}
