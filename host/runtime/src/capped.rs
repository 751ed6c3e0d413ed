use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::Size;

/// A whole file, or `None` if it is larger than `limit`.
pub(crate) fn read_file_within(path: &Path, limit: Size) -> io::Result<Option<Vec<u8>>> {
    let file = File::open(path)?;
    let length = file.metadata()?.len();
    read_within(file, length, limit)
}

/// The same, for a file that is open and says that it has `length` bytes.
pub(crate) fn read_within(file: File, length: u64, limit: Size) -> io::Result<Option<Vec<u8>>> {
    if length > limit.0 {
        return Ok(None);
    }
    let mut bytes = Vec::with_capacity(Size(length).bytes());
    file.take(limit.0.saturating_add(1)).read_to_end(&mut bytes)?;
    Ok((bytes.len() <= limit.bytes()).then_some(bytes))
}
