//! Reads TOML files, with errors that give the line and a remedy. Also re-exports the other file readers.

use std::ops::Range;
use std::path::Path;

use lazaret_core::text::nearest;
use lazaret_core::{Escaped, excerpt};
use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue};

use crate::Error;

pub use lazaret_backends::as_json as toml_as_json;
pub use lazaret_engine::text_file::{read, read_bytes};
pub(crate) use lazaret_engine::text_file::{read_json, read_schema, read_text_within};
pub use lazaret_engine::{create_private_folder, private_file, sync_folder_of};

/// A TOML file. An error has its line, and suggests the nearest key.
pub fn read_toml<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    Toml { text: &read(path)?, path: Some(path) }.parse()
}

/// Instructions for a model. The file's line endings and its last line break make no difference.
pub fn read_instructions(path: &Path) -> Result<String, Error> {
    Ok(read(path)?.replace("\r\n", "\n").trim().to_owned())
}

/// The folder that holds a file, which is `.` for a bare name.
pub(crate) fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
}

/// Only "not found" counts, so that a broken link or another error cannot turn a lock or a policy off.
pub(crate) fn is_absent(path: &Path) -> bool {
    path.symlink_metadata().is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound)
}

/// TOML text, and the path of its file if it has one.
pub(crate) struct Toml<'a> {
    pub(crate) text: &'a str,
    pub(crate) path: Option<&'a Path>,
}

impl Toml<'_> {
    pub(crate) fn folder(&self) -> &Path {
        self.path.map_or(Path::new("."), folder_of)
    }

    pub(crate) fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        toml::from_str(self.text).map_err(|error| self.reworded(&error))
    }

    pub(crate) fn reworded(&self, error: &toml::de::Error) -> Error {
        self.error(error.span(), reword(error, self.text))
    }

    pub(crate) fn error(&self, span: Option<Range<usize>>, message: String) -> Error {
        let (line, column) = position(self.text, span.map_or(0, |span| span.start));
        let file = self.path.map_or("config".into(), Path::to_string_lossy);
        Error::new(format_args!("{}:{line}:{column}: {message}", Escaped(&file)))
    }
}

/// Finds where keys are in TOML text, which it parses once.
pub(crate) struct KeyPlaces<'a> {
    root: DeValue<'a>,
    line_ends: Vec<usize>,
}

impl<'a> KeyPlaces<'a> {
    pub(crate) fn of(text: &'a str) -> Self {
        let root =
            DeValue::Table(DeTable::parse(text).map(|it| it.into_inner()).unwrap_or_default());
        Self { root, line_ends: text.match_indices('\n').map(|(at, _)| at).collect() }
    }

    /// The line of a nested key such as `["agents", "a", "allow"]`, or of its deepest ancestor that exists.
    pub(crate) fn line_of(&self, keys: &[&str]) -> usize {
        let offset = self.offsets_of(keys).pop().unwrap_or(0);
        self.line_ends.partition_point(|end| *end < offset) + 1
    }

    /// Where each of a path's keys is, for as many as exist. In a list, a key is an index.
    pub(crate) fn offsets_of(&self, keys: &[&str]) -> Vec<usize> {
        let steps = keys.iter().scan(&self.root, |value, key| {
            let (span, next) = match *value {
                DeValue::Array(items) => {
                    items.get(key.parse::<usize>().ok()?).map(|it| (it.span(), it))?
                }
                other => {
                    other.as_table()?.get_key_value(*key).map(|(name, next)| (name.span(), next))?
                }
            };
            *value = next.get_ref();
            Some(span.start)
        });
        steps.collect()
    }
}

/// The line and column of a byte offset, counted from 1.
fn position(text: &str, offset: usize) -> (usize, usize) {
    let before = text.get(..offset).unwrap_or(text);
    let last_line = before.rsplit('\n').next().unwrap_or_default();
    (before.matches('\n').count() + 1, last_line.chars().count() + 1)
}

/// Adds the remedy to a parser's message. The line itself is never shown, as it may hold a key.
fn reword(error: &toml::de::Error, text: &str) -> String {
    let message = error.message();
    let mut quoted = message.split('`').skip(1).step_by(2);
    let unknown = [("unknown field", "key"), ("unknown variant", "value")];
    if let Some((_, thing)) = unknown.into_iter().find(|(start, _)| message.starts_with(start))
        && let Some(word) = quoted.next()
    {
        let remedy = match nearest(word, quoted.clone()) {
            Some(near) => format!("did you mean `{near}`?"),
            None => format!("use one of: {}", Escaped(&quoted.collect::<Vec<_>>().join(", "))),
        };
        return format!("unknown {thing} `{}`; {remedy}", excerpt(word));
    }
    let place = error.span().and_then(|span| text.get(span.start..)).unwrap_or_default();
    let remedy = match place.chars().next() {
        Some('“' | '”' | '‘' | '’' | '„') => {
            "; replace the curly quotes with straight ones"
        }
        Some('\u{a0}' | '\u{200b}' | '\u{feff}') => {
            "; there is an invisible character here, so type the line again"
        }
        _ => "",
    };
    format!("{}{remedy}", excerpt(message).replace("missing field", "missing key"))
}
