//! Value types and checks that several tables of the config file share.

use std::path::Path;

use lazaret_core::{Error, OrderedJson, Schema};
use lazaret_engine::text_file;
use serde::Deserialize;
use serde_json::Value;

/// The path of a JSON file, or the schema itself as a table.
#[derive(Deserialize)]
pub struct SchemaKey(toml::Value);

impl SchemaKey {
    pub fn load(key: Option<Self>, folder: &Path) -> Result<Option<Schema>, Error> {
        let load = |Self(value)| match value {
            toml::Value::String(text) if text.trim_start().starts_with('{') => text
                .parse()
                .map(|schema| text_file::with_doubts_shown(schema, "a schema in the config"))
                .map_err(Error::new),
            toml::Value::String(path) => text_file::read_schema(&folder.join(path)),
            table @ toml::Value::Table(_) => {
                // This refuses the values that JSON lacks.
                as_json(table.clone())?;
                let ordered = OrderedJson::deserialize(table).map_err(Error::new)?;
                let schema = Schema::from_ordered(ordered).map_err(Error::new)?;
                Ok(text_file::with_doubts_shown(schema, "a schema in the config"))
            }
            _ => Err(Error::new("a schema is the path of a JSON file, or a table")),
        };
        key.map(load).transpose()
    }
}

/// Converts TOML to JSON. A TOML date becomes a string, and `nan` and `inf` are errors.
pub fn as_json(value: toml::Value) -> Result<Value, Error> {
    use toml::Value as Toml;
    Ok(match value {
        Toml::String(text) => text.into(),
        Toml::Integer(number) => number.into(),
        Toml::Float(number) if number.is_finite() => number.into(),
        Toml::Float(_) => return Err(Error::new("JSON has no `nan` or `inf`")),
        Toml::Boolean(truth) => truth.into(),
        Toml::Datetime(time) => time.to_string().into(),
        Toml::Array(items) => items.into_iter().map(as_json).collect::<Result<_, _>>()?,
        Toml::Table(table) => table
            .into_iter()
            .map(|(key, value)| Ok((key, as_json(value)?)))
            .collect::<Result<_, Error>>()?,
    })
}

/// Fails on the first of `keys` that is present. They apply only to `purpose`, and would be ignored here.
pub fn refuse_keys<const N: usize>(keys: [(&str, bool); N], purpose: &str) -> Result<(), Error> {
    match keys.into_iter().find(|(_, is_present)| *is_present) {
        Some((key, _)) => Err(Error::new(format_args!("`{key}` is only for {purpose}"))),
        None => Ok(()),
    }
}
