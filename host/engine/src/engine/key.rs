//! The secret HMAC key that authenticates cached compiled code.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;

use tempfile::NamedTempFile;

use crate::{create_private_folder, sync_folder_of};

pub(super) type CacheKey = [u8; 32];

/// Reads the key in `folder`, creating it if needed. Racing processes all end up with the same key.
pub(super) fn read_or_make(folder: &Path) -> io::Result<CacheKey> {
    let path = folder.join("cache.key");
    if !path.try_exists()? {
        let mut key = CacheKey::default();
        getrandom::fill(&mut key).map_err(|error| io::Error::other(error.to_string()))?;
        create_private_folder(folder)?;
        // A temporary file is readable by its owner alone.
        let mut file = NamedTempFile::new_in(folder)?;
        file.write_all(&key)?;
        file.as_file().sync_all()?;
        match file.persist_noclobber(&path) {
            Err(failed) if failed.error.kind() != ErrorKind::AlreadyExists => {
                return Err(failed.error);
            }
            _ => sync_folder_of(&path)?,
        }
    }
    let file = File::open(&path)?;
    let unfit = |cause| {
        io::Error::other(format!("{} {cause}; delete it, and a new one is made", path.display()))
    };
    if !is_private(&file)? {
        return Err(unfit("is open to other users"));
    }
    let mut key = Vec::new();
    file.take(64).read_to_end(&mut key)?;
    key.try_into().map_err(|_| unfit("is damaged"))
}

#[cfg(unix)]
fn is_private(file: &File) -> io::Result<bool> {
    use std::os::unix::fs::MetadataExt;
    let metadata = file.metadata()?;
    Ok(metadata.mode() & 0o077 == 0 && metadata.uid() == rustix::process::geteuid().as_raw())
}

/// Outside Unix, the key file inherits the access rules of the user's profile folder.
#[cfg(not(unix))]
fn is_private(_: &File) -> io::Result<bool> {
    Ok(true)
}
