//! The kernel's [`FolderBackend`], for a directory that no path or link can lead out of.

use std::io::{self, Read as _, Write as _};
use std::path::Path;

use cap_std::fs::{Dir, OpenOptions};
use lazaret_engine::unless_unsyncable;
use lazaret_kernel::{BackendError, FolderBackend, Permit, RunId};

pub(super) struct Directory(pub(super) Dir);

impl FolderBackend for Directory {
    fn list(&self, permit: Permit, path: &str) -> Result<Vec<String>, BackendError> {
        let mut names = Vec::new();
        for entry in self.0.read_dir(path).map_err(failed)? {
            let entry = entry.map_err(failed)?;
            let slash = if entry.file_type().map_err(failed)?.is_dir() { "/" } else { "" };
            let name = format!("{}{slash}", entry.file_name().to_string_lossy());
            permit.claim_bytes(name.len() as u64)?;
            names.push(name);
        }
        names.sort();
        Ok(names)
    }

    fn read(&self, permit: Permit, path: &str) -> Result<Vec<u8>, BackendError> {
        // Opening a named pipe would block forever.
        if !self.0.metadata(path).map_err(failed)?.is_file() {
            return Err(not_a_file());
        }
        let file = self.0.open(path).map_err(failed)?;
        let (length, mut bytes) = (file.metadata().map_err(failed)?.len(), Vec::new());
        permit.claim_bytes(length)?;
        file.take(length).read_to_end(&mut bytes).map(|_| bytes).map_err(failed)
    }

    fn write(&self, permit: Permit, path: &str, bytes: &[u8]) -> Result<(), BackendError> {
        let path = Some(Path::new(path)).filter(|_| !path.ends_with('/'));
        let (parent, name) =
            path.and_then(|path| path.parent().zip(path.file_name())).ok_or_else(not_a_file)?;
        permit.claim_bytes(bytes.len() as u64)?;
        let parent = Path::new(".").join(parent);
        let dir = self.0.create_dir_all(&parent).and_then(|()| self.0.open_dir(&parent));
        replace(&dir.map_err(failed)?, name.as_ref(), bytes).map_err(failed)?;
        // Sync each parent folder, or a power cut could undo the rename or a newly created folder.
        let mut folders = parent.ancestors().filter(|it| *it != Path::new(""));
        (folders.try_for_each(|it| unless_unsyncable(self.0.open(it).and_then(|it| it.sync_all()))))
            .map_err(|error| BackendError::Unconfirmed(error.kind().to_string()))
    }
}

/// The file is renamed into place, so an error leaves the old one whole.
fn replace(dir: &Dir, name: &Path, bytes: &[u8]) -> io::Result<()> {
    let draft = format!(".lazaret-{}", RunId::fresh());
    let mut file = dir.open_with(&draft, OpenOptions::new().write(true).create_new(true))?;
    let kept = dir.symlink_metadata(name).ok().filter(|old| old.is_file());
    let placed = (kept.map_or(Ok(()), |old| file.set_permissions(old.permissions())))
        .and_then(|()| file.write_all(bytes))
        .and_then(|()| file.sync_all())
        .and_then(|()| dir.rename(&draft, dir, name));
    placed.inspect_err(|_| _ = dir.remove_file(&draft))
}

fn failed(error: io::Error) -> BackendError {
    match error.kind() {
        io::ErrorKind::PermissionDenied => BackendError::OutsideFolder,
        kind @ io::ErrorKind::NotFound => BackendError::NotFound(kind.to_string()),
        kind => BackendError::Failed(kind.to_string()),
    }
}

fn not_a_file() -> BackendError {
    BackendError::Failed("that is not a file".to_owned())
}
