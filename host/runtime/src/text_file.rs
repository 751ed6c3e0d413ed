//! Reads the files that an operator writes by hand.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use lazaret_core::units::Size;

use crate::Error;

const MAX_SIZE: Size = Size::mib(4);

/// The text of a file in UTF-8, or in UTF-16 with a byte order mark, as Windows tools save it.
pub(crate) fn read(path: &Path) -> Result<String, Error> {
    match encoding_rs::UTF_8.decode(&read_bytes(path, MAX_SIZE)?) {
        (text, _, false) if !text.contains('\0') => Ok(text.into_owned()),
        _ => Err(Error::in_file(path, "it is not UTF-8 text; save it as UTF-8")),
    }
}

pub(crate) fn read_bytes(path: &Path, limit: Size) -> Result<Vec<u8>, Error> {
    match read_file_within(path, limit) {
        Ok(Some(bytes)) => Ok(bytes),
        Ok(None) => {
            Err(Error::in_file(path, format_args!("it is larger than the limit of {limit}")))
        }
        Err(error) => Err(Error::in_file(path, format_args!("cannot read it: {error}"))),
    }
}

/// A whole file, or `None` if it is larger than `limit`.
pub(crate) fn read_file_within(path: &Path, limit: Size) -> io::Result<Option<Vec<u8>>> {
    let file = File::open(path)?;
    match file.metadata()?.len() {
        length if length > limit.0 => Ok(None),
        length => read_within(file, Size(length), limit),
    }
}

/// All of a stream, or `None` if it is longer than `limit`.
pub(crate) fn read_within(
    stream: impl Read,
    expected: Size,
    limit: Size,
) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::with_capacity(expected.bytes());
    stream.take(limit.0.saturating_add(1)).read_to_end(&mut bytes)?;
    Ok((bytes.len() <= limit.bytes()).then_some(bytes))
}
