//! The trusted signers, and the check of an agent's signature against them.

use std::collections::{BTreeMap, BTreeSet};

use lazaret_core::{Code, Failure, listed};
use lazaret_engine::{Agent, SignerKey};

#[derive(Clone, Default)]
pub struct Signers {
    pub by_name: BTreeMap<String, Signer>,
    pub are_required: bool,
}

#[derive(Clone)]
pub struct Signer {
    pub key: SignerKey,
    pub agents: BTreeSet<String>,
}

impl Signers {
    /// Verifies the signature of `agent`, and that its signer may sign `name`. Returns the signer's name, or
    /// `None` if no signature is needed.
    pub fn of(&self, agent: &Agent, name: &str) -> Result<Option<&str>, Failure> {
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
    pub fn cover(&self, name: &str) -> bool {
        self.by_name.values().any(|signer| signer.agents.contains(name))
    }
}
