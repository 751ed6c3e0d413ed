//! A `[signers.NAME]` table of the config file.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use lazaret_core::excerpt;
use lazaret_core::text::{NAME_RULE, is_name};
use lazaret_engine::SignerKey;
use lazaret_kernel::Signer;
use serde::Deserialize;

use crate::{Error, text_file};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SignerTable {
    key: Option<String>,
    key_file: Option<PathBuf>,
    agents: BTreeSet<String>,
}

impl SignerTable {
    pub(crate) fn into_signer(self, folder: &Path) -> Result<Signer, Error> {
        if let Some(bad) = self.agents.iter().find(|name| !is_name(name)) {
            return Err(Error::new(format_args!(
                "`{}` is no agent's name: there are no wildcards, and {NAME_RULE}",
                excerpt(bad)
            )));
        }
        let key = match (self.key, self.key_file) {
            (Some(key), None) => key,
            (None, Some(file)) => text_file::read(&folder.join(file))?,
            _ => return Err(Error::new("a signer has either a `key` or a `key_file`")),
        };
        Ok(Signer { key: SignerKey::new(&key)?, agents: self.agents })
    }
}
