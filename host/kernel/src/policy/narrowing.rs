//! Restrictions that a caller puts on the operator's scope and limits.

use std::collections::BTreeSet;

use lazaret_core::scope::{Labels, Narrowed};
use lazaret_core::{Ask, Capability, Code, Failure, Marking, Scope, StatedLimits};
use serde::{Deserialize, Serialize};

use super::Document;

/// A caller's restrictions. They can only reduce permissions, so any caller may supply them. Unset fields
/// change nothing.
///
/// It is stored with recorded runs and queued jobs. An unknown key is an error, since ignoring it could drop
/// a restriction.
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
    /// Whether the documents taint the agent even if the config trusts them.
    pub distrusts_documents: bool,
    /// Labels for the documents. They fill in only the labels that a document lacks.
    pub documents: Marking,
    /// Whether the run is paid from a budget that only the server that started it tracks.
    pub needs_its_front: bool,
    /// Whether the caller's mails come from the operator's own server. A sender is verified only if
    /// every narrowing says so, since a caller can write any header.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub allows_verified_sender: bool,
}

impl Narrowing {
    /// Labels a document. A conflicting account or classification is an error, since replacing one could
    /// expose the document to more agents.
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
