//! Files in the operator's folders. Needs `files:NAME:read`, or `files:NAME:write` and `effect:write`.
//!
//! A path is relative to its folder, and cannot lead out of it.

use crate::Failure;
use crate::host::files as host;

/// A folder that this run may use.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Folder {
    /// The `NAME` in its capability.
    pub name: String,
    /// Whether it can be listed and read.
    pub readable: bool,
    /// Whether it can be written to.
    pub writable: bool,
}

/// The folders that this run may use.
pub fn folders() -> Vec<Folder> {
    let folder = |host::Folder { name, readable, writable }| Folder { name, readable, writable };
    host::folders().into_iter().map(folder).collect()
}

/// The names directly under `path`, sorted. Those of folders end in `/`.
pub fn list(folder: &str, path: &str) -> Result<Vec<String>, Failure> {
    Ok(host::list(folder, path)?)
}

/// A whole file.
pub fn read(folder: &str, path: &str) -> Result<Vec<u8>, Failure> {
    Ok(host::read(folder, path)?)
}

/// Creates or replaces a whole file in one step, with any folders above it.
pub fn write(folder: &str, path: &str, bytes: impl AsRef<[u8]>) -> Result<(), Failure> {
    Ok(host::write(folder, path, bytes.as_ref())?)
}
