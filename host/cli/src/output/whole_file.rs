//! Atomic file writes: a file appears complete or not at all.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use anyhow::Context;
use lazaret::text_file::sync_folder_of;
use tempfile::{Builder, NamedTempFile};

use super::shown;

/// A complete temporary file that `commit` moves into place. Dropping it deletes the file.
pub(crate) struct Staged<'a> {
    file: NamedTempFile,
    path: &'a Path,
}

impl<'a> Staged<'a> {
    pub(crate) fn new(path: &'a Path, content: &[u8]) -> anyhow::Result<Self> {
        let file = beside(path, |file| file.write_all(content));
        let file = file.map_err(|error| io::Error::from(error.kind()));
        Ok(Self { file: file.with_context(|| unwritable(path))?, path })
    }

    pub(crate) fn commit(self) -> anyhow::Result<()> {
        let placed = self.file.persist(self.path).map_err(|failed| failed.error);
        placed.and_then(|_| sync_folder_of(self.path)).with_context(|| unwritable(self.path))
    }
}

pub(crate) fn write_whole(path: &Path, content: impl AsRef<[u8]>) -> anyhow::Result<()> {
    // A link, a pipe or a device is written through, and never replaced.
    if path.symlink_metadata().is_ok_and(|it| !it.is_file()) {
        return std::fs::write(path, content).with_context(|| unwritable(path));
    }
    Staged::new(path, content.as_ref())?.commit()
}

/// Replaces a file atomically, so that a kill leaves the old or the new. Returns the new file, open.
///
/// If `path` is a link, its target is replaced. The new file has the old one's permissions.
pub(crate) fn replace(
    path: &Path,
    fill: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<File> {
    let path = path.canonicalize()?;
    let permissions = path.metadata()?.permissions();
    let staged = beside(&path, |file| file.set_permissions(permissions).and_then(|()| fill(file)))?;
    let file = staged.persist(&path)?;
    sync_folder_of(&path).map(|()| file)
}

fn beside(
    path: &Path,
    fill: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<NamedTempFile> {
    let mut builder = Builder::new();
    // Use the default permissions of a new file, instead of a temporary file's 0600.
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
    let mut file = builder.tempfile_in(path.parent().unwrap_or(Path::new("")))?;
    fill(file.as_file_mut())?;
    file.as_file().sync_all().map(|()| file)
}

/// The context for an error in writing a file.
pub(crate) fn unwritable(path: &Path) -> String {
    format!("{}: cannot write it", shown(path))
}
