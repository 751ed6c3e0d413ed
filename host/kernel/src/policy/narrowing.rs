//! What a caller gives up of the operator's scope and limits.

use std::collections::BTreeSet;

use lazaret_core::scope::{Labels, Narrowed};
use lazaret_core::{Ask, Capability, Code, Failure, Marking, Scope, StatedLimits};
use serde::{Deserialize, Serialize};

use super::Document;

/// It can only take away, so anyone may write one. What it leaves unsaid stays as it was.
///
/// It is stored with recorded runs and queued jobs. An unknown key could be a restriction, so it is refused.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Narrowing {
    /// The capabilities to keep.
    pub allow: Option<BTreeSet<Capability>>,
    /// The accounts to keep.
    pub accounts: Option<Labels>,
    /// The classifications to keep.
    pub classifications: Option<Labels>,
    /// Lower limits.
    pub limits: StatedLimits,
    /// Whether the JSON input taints the agent, as a document does.
    pub distrusts_input: bool,
    /// Whether the documents do, even where the config trusts them.
    pub distrusts_documents: bool,
    /// What the documents are marked with, as far as they have no marking yet.
    pub documents: Marking,
    /// Whether its calls are paid from a budget that only its front end keeps.
    pub needs_its_front: bool,
}

impl Narrowing {
    /// It never replaces an owner or a classification, since that could show a document to more agents.
    pub(crate) fn mark(&self, document: &mut Document) -> Result<(), Failure> {
        let (own, marking) = (&self.documents, &mut document.marking);
        marking.shared |= own.shared && marking.is_unowned();
        marking.account = marking.account.take().or(own.account.clone());
        marking.classification = marking.classification.take().or(own.classification.clone());
        document.is_trusted &= !self.distrusts_documents;
        let differs = |own: &Option<String>, now| own.is_some() && own != now;
        if differs(&own.account, &marking.account)
            || differs(&own.classification, &marking.classification)
        {
            let message = "the caller and [documents] in the config give a document different accounts or classifications";
            return Err(Failure::new(Code::PermissionDenied, message));
        }
        Ok(())
    }

    pub fn of(&self, scope: &Scope) -> Narrowed {
        scope.narrow(&Ask {
            capabilities: self.allow.clone().unwrap_or_else(|| scope.capabilities().clone()),
            accounts: self.accounts.clone(),
            classifications: self.classifications.clone(),
        })
    }
}
