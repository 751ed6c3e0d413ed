//! Reads hand-written text, JSON and schema files, with a size limit and helpful errors.

use std::path::Path;

use lazaret_core::{Error, ErrorKind, Escaped, OrderedJson, Schema, Size};

use crate::read_file_within;

const MAX_SIZE: Size = Size::mib(4);

/// The text of a file in UTF-8, or in UTF-16 with a byte order mark, as Windows tools save it.
pub fn read(path: &Path) -> Result<String, Error> {
    read_text_within(path, MAX_SIZE)
}

pub fn read_text_within(path: &Path, limit: Size) -> Result<String, Error> {
    match encoding_rs::UTF_8.decode(&read_bytes(path, limit)?) {
        (text, _, false) if !text.contains('\0') => Ok(text.into_owned()),
        _ => Err(Error::in_file(path, "it is not UTF-8 text; save it as UTF-8")),
    }
}

pub fn read_json(path: &Path) -> Result<OrderedJson, Error> {
    let text = read(path)?;
    OrderedJson::parse(&text).map_err(|error| {
        let opens = |marks: &[&str]| {
            text.lines().any(|line| marks.iter().any(|mark| line.trim_start().starts_with(mark)))
        };
        let remedy = match () {
            () if text.trim().is_empty() => "; the file is empty",
            () if opens(&["```"]) => "; remove the ``` lines around it",
            () if opens(&["//", "/*", "#"]) => "; JSON has no comments",
            () if text.contains(['“', '”']) => "; replace any curly quotes with straight ones",
            () => "",
        };
        Error::in_file(path, format_args!("not valid JSON: {error}{remedy}"))
    })
}

pub fn read_schema(path: &Path) -> Result<Schema, Error> {
    let schema =
        Schema::from_ordered(read_json(path)?).map_err(|error| Error::in_file(path, error))?;
    Ok(with_doubts_shown(schema, &path.to_string_lossy()))
}

pub fn with_doubts_shown(schema: Schema, place: &str) -> Schema {
    for doubt in schema.warnings().iter().take(10) {
        tracing::warn!("{}: {doubt}", Escaped(place));
    }
    schema
}

/// A whole file, unless it is larger than `limit`.
pub fn read_bytes(path: &Path, limit: Size) -> Result<Vec<u8>, Error> {
    let cause = match read_file_within(path, limit) {
        Ok(Some(bytes)) => return Ok(bytes),
        Ok(None) => format!("it is larger than the limit of {limit}"),
        Err(error) => format!("cannot read it: {error}"),
    };
    Err(ErrorKind::File.because(Error::in_file(path, cause)))
}
