//! Whose signature an agent needs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use lazaret_core::outcome::{Code, Failure};
use lazaret_core::text::{NAME_RULE, excerpt, is_name, listed};
use serde::Deserialize;

use crate::agent::SignerKey;
use crate::{Agent, Error, text_file};

#[derive(Clone, Default)]
pub(crate) struct Signers {
    pub(crate) by_name: BTreeMap<String, Signer>,
    pub(crate) are_required: bool,
}

#[derive(Clone)]
pub(crate) struct Signer {
    pub(crate) key: SignerKey,
    pub(crate) agents: BTreeSet<String>,
}

/// A `[signers.NAME]` table of the config file.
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

impl Signers {
    /// Who vouches for `agent` under `name`. It is `None` where nobody has to.
    pub(crate) fn of(&self, agent: &Agent, name: &str) -> Result<Option<&str>, Failure> {
        let refusal = |cause: &dyn std::fmt::Display| {
            Failure::new(Code::UntrustedSigner, format!("the agent `{name}` {cause}"))
        };
        let signature = match agent.signature() {
            _ if agent.is_builtin() => return Ok(None),
            None if self.are_required => {
                return Err(refusal(
                    &"has no .minisig file beside it, and signatures are required",
                ));
            }
            Some(signature) if self.are_required || !self.by_name.is_empty() => signature,
            _ => return Ok(None),
        };
        let id = signature.key_id().ok_or_else(|| refusal(&"has a damaged .minisig file"))?;
        let claimed =
            self.by_name.iter().filter(|(_, signer)| signer.key.id().as_ref() == Some(&id));
        let (proven, unproven): (Vec<_>, Vec<_>) =
            claimed.partition(|(_, signer)| agent.is_signed_with(&signer.key));
        if let Some((signer, _)) = proven.iter().find(|(_, signer)| signer.agents.contains(name)) {
            return Ok(Some(signer));
        }
        Err(refusal(&match (proven.first(), unproven.first()) {
            (Some((signer, Signer { agents, .. })), _) => format!(
                "is signed by `{signer}`, who may sign only {}; see `agents` under [signers.{signer}]",
                listed(agents.iter().map(String::as_str))
            ),
            (None, Some((signer, _))) => {
                format!("is not the file that `{signer}` signed: it or its signature has changed")
            }
            (None, None) => format!("is signed with the key {id}, which is not a trusted one"),
        }))
    }

    /// Whether the operator expects someone to sign an agent of this name.
    pub(crate) fn cover(&self, name: &str) -> bool {
        self.by_name.values().any(|signer| signer.agents.contains(name))
    }
}
