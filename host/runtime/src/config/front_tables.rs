//! The tables that only the front ends read: `[serve]`, `[tokens]`, `[console]`, `[mcp]` and `[nats]`.

use std::path::PathBuf;

use serde::de::DeserializeOwned;
use toml::{Table, Value};

use crate::{Config, Error};

impl Config {
    /// Parses those tables, and returns them with the folder that their paths are relative to.
    #[doc(hidden)]
    pub fn front_tables<T: DeserializeOwned>(&self) -> Result<(T, PathBuf), Error> {
        // Parsing the text again gives the error its line.
        let tables: T = self.front_tables.clone().try_into().or_else(|_| self.source().parse())?;
        Ok((tables, self.folder().to_owned()))
    }

    /// Adds to `folders` under `[mcp]`, where the lock applies to them.
    #[doc(hidden)]
    pub fn with_mcp_folders(mut self, folders: &[PathBuf]) -> Result<Self, Error> {
        let base = self.folder().to_owned();
        for folder in folders {
            let mcp = self.front_tables.entry("mcp").or_insert(Table::new().into());
            let listed = mcp
                .as_table_mut()
                .map(|it| it.entry("folders").or_insert(Value::Array(Vec::new())));
            let listed = listed
                .and_then(Value::as_array_mut)
                .ok_or_else(|| Error::new("`folders` under [mcp] is a list"))?;
            let real = folder.canonicalize().ok();
            let is_it =
                |known: &str| real.is_some() && base.join(known).canonicalize().ok() == real;
            if !listed.iter().filter_map(Value::as_str).any(is_it) {
                let path =
                    std::path::absolute(folder).map_err(|error| Error::in_file(folder, error))?;
                listed.push(
                    path.to_str()
                        .ok_or_else(|| Error::in_file(folder, "its path is not UTF-8"))?
                        .into(),
                );
            }
        }
        Ok(self)
    }
}
