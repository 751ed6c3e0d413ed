//! Small helpers for files and folders.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, Read};
use std::path::Path;

use lazaret_core::Size;

/// A whole file, or `None` if it is larger than `limit`.
pub fn read_file_within(path: &Path, limit: Size) -> io::Result<Option<Vec<u8>>> {
    let file = File::open(path)?;
    let length = file.metadata()?.len();
    read_within(file, length, limit)
}

/// Like `read_file_within`, for an open file whose reported size is `length`.
pub fn read_within(file: File, length: u64, limit: Size) -> io::Result<Option<Vec<u8>>> {
    if length > limit.0 {
        return Ok(None);
    }
    let mut bytes = Vec::with_capacity(Size(length).bytes());
    file.take(limit.0.saturating_add(1)).read_to_end(&mut bytes)?;
    Ok((bytes.len() <= limit.bytes()).then_some(bytes))
}

pub fn create_private_folder(folder: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

/// Options to write a file that, if it is created, only its owner can read.
pub fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true);
    options
}

/// Syncs the folder that holds `file`. Without this, a power cut can undo a rename.
pub fn sync_folder_of(file: &Path) -> io::Result<()> {
    let folder = file.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new("."));
    unless_unsyncable(File::open(folder).and_then(|folder| folder.sync_all()))
}

/// Ignores the errors of a folder that can never be synced: any on Windows, one that may be written and
/// not read, and those of some network file systems.
pub fn unless_unsyncable(synced: io::Result<()>) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    synced.or_else(|error| match error.kind() {
        InvalidInput | PermissionDenied | Unsupported => Ok(()),
        _ => Err(error),
    })
}
