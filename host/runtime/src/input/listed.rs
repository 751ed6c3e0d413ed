//! Opens the entries found in an input folder. An attacker can replace an entry after it is listed, so links
//! are never followed and the file type is checked on the open handle.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, OpenOptions};

pub(super) const IS_A_LINK: &str =
    "a link inside a folder is not followed; name it directly to read it";
pub(super) const IS_NO_FILE: &str = "it is a pipe, a socket or a device";

/// The system's own limit on a path. It bounds how deep a walk goes.
const MAX_PATH_BYTES: usize = 4_096;

/// An entry at any depth under a folder that the operator named. Only that top folder is kept open, so queued
/// entries use no file descriptors.
#[derive(Clone)]
pub(crate) struct Listed {
    top: Arc<Dir>,
    relative: PathBuf,
}

impl Listed {
    /// Opens the top folder. The operator chose its path, so links in that path are followed.
    pub(super) fn top(folder: &Path) -> io::Result<Self> {
        let top = Dir::open_ambient_dir(folder, cap_std::ambient_authority())?;
        Ok(Self { top: Arc::new(top), relative: PathBuf::new() })
    }

    pub(super) fn join(&self, name: impl AsRef<Path>) -> Self {
        Self { top: self.top.clone(), relative: self.relative.join(name) }
    }

    pub(super) fn open_folder(&self) -> io::Result<Arc<Dir>> {
        self.descend(&self.relative)
    }

    /// Gives the file with its length.
    pub(super) fn open_file(&self) -> io::Result<(File, u64)> {
        let folder = self.descend(self.relative.parent().unwrap_or(Path::new("")))?;
        let name = Path::new(self.relative.file_name().unwrap_or_default());
        let mut options = OpenOptions::new();
        // Without `nonblock`, opening a pipe waits for a writer.
        options.read(true).follow(FollowSymlinks::No).nonblock(true);
        let file = folder.open_with(name, &options).map_err(|error| named(error, &folder, name))?;
        match file.metadata()? {
            found if found.is_file() => Ok((file.into_std(), found.len())),
            found if found.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
            _ => Err(io::Error::other(IS_NO_FILE)),
        }
    }

    fn descend(&self, path: &Path) -> io::Result<Arc<Dir>> {
        if path.as_os_str().len() > MAX_PATH_BYTES {
            return Err(io::Error::other(format!(
                "its path is longer than {MAX_PATH_BYTES} bytes"
            )));
        }
        path.iter().map(Path::new).try_fold(self.top.clone(), |folder, name| {
            let next = folder.open_dir_nofollow(name);
            next.map(Arc::new).map_err(|error| named(error, &folder, name))
        })
    }
}

/// Replaces the system's unclear error with a plain one if the entry is a link.
fn named(error: io::Error, folder: &Dir, name: &Path) -> io::Error {
    match folder.symlink_metadata(name) {
        Ok(found) if found.is_symlink() => io::Error::other(IS_A_LINK),
        _ => error,
    }
}
