//! What a run may touch.
//!
//! The operator writes a [`RootScope`]. The only way to get a [`Scope`] is from that root, or by
//! narrowing another scope. It cannot be built with a struct literal:
//!
//! ```compile_fail,E0451
//! # use lazaret_core::scope::Scope;
//! # fn widen(parent: Scope) -> Scope {
//! Scope { capabilities: ["log".parse().unwrap()].into(), ..parent }
//! # }
//! ```
//!
//! or added to:
//!
//! ```compile_fail,E0596
//! # use lazaret_core::scope::Scope;
//! # fn widen(mut scope: Scope) {
//! scope.capabilities().insert("log".parse().unwrap());
//! # }
//! ```
//!
//! or read from data:
//!
//! ```compile_fail,E0277
//! # use lazaret_core::scope::Scope;
//! let scope: Scope = serde_json::from_str("{}").unwrap();
//! ```
//!
//! Narrowing compiles:
//!
//! ```
//! # use lazaret_core::scope::{Ask, RootScope, Scope};
//! let root = RootScope { capabilities: ["log".parse()?].into(), ..RootScope::default() };
//! let ask = Ask { capabilities: ["log".parse()?, "clock".parse()?].into(), ..Ask::default() };
//! let child: Scope = root.whole().narrow(&ask).scope;
//! assert!(child.allows("log") && !child.allows("clock"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::capability::Capability;

/// A set of account or classification names.
pub type Labels = BTreeSet<String>;

/// Everything that the operator grants. It starts empty.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct RootScope {
    /// What agents may do.
    pub capabilities: BTreeSet<Capability>,
    /// The accounts that they are restricted to. `None` where work is not divided by account.
    pub accounts: Option<Labels>,
    /// The classes of data that they may see.
    pub classifications: Labels,
}

/// What a run may touch. It is never wider than the scope that it came from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Scope {
    capabilities: BTreeSet<Capability>,
    accounts: Option<Labels>,
    classifications: Labels,
}

/// What a child asks for. This is a request, so anyone may write one.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ask {
    /// The capabilities wanted.
    pub capabilities: BTreeSet<Capability>,
    /// The accounts wanted, or `None` for the parent's.
    pub accounts: Option<Labels>,
    /// The classifications wanted, or `None` for the parent's.
    pub classifications: Option<Labels>,
}

/// The result of narrowing.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Narrowed {
    /// What was asked for and held by the parent.
    pub scope: Scope,
    /// What was asked for and not held.
    pub dropped: Dropped,
}

/// The part of an [`Ask`] that the parent did not hold.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Dropped {
    /// The capabilities refused.
    pub capabilities: BTreeSet<Capability>,
    /// The accounts refused.
    pub accounts: Labels,
    /// The classifications refused.
    pub classifications: Labels,
}

/// The owner and sensitivity of a document or a folder.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Marking {
    /// The account that it belongs to.
    pub account: Option<String>,
    /// The class of data in it.
    pub classification: Option<String>,
    /// Whether every account may see it. Ignored if `account` is set.
    pub shared: bool,
}

impl From<&Scope> for Ask {
    fn from(scope: &Scope) -> Self {
        let Scope { capabilities, accounts, classifications } = scope.clone();
        Self { capabilities, accounts, classifications: Some(classifications) }
    }
}

impl Marking {
    /// Whether it has no account and is not shared.
    pub fn is_unowned(&self) -> bool {
        self.account.is_none() && !self.shared
    }
}

impl RootScope {
    /// All that the operator grants, as a scope to narrow.
    pub fn whole(&self) -> Scope {
        let Self { capabilities, accounts, classifications } = self.clone();
        Scope { capabilities, accounts, classifications }
    }
}

impl Scope {
    /// The scope of a child: what it asks for, less whatever this scope lacks.
    #[doc(hidden)]
    pub fn narrow(&self, ask: &Ask) -> Narrowed {
        let (capabilities, dropped_capabilities) = divide(&ask.capabilities, &self.capabilities);
        let (accounts, dropped_accounts) = match (&ask.accounts, &self.accounts) {
            (Some(asked), Some(held)) => {
                let (granted, dropped) = divide(asked, held);
                (Some(granted), dropped)
            }
            (None, restriction) | (restriction, None) => (restriction.clone(), Labels::new()),
        };
        let (classifications, dropped_classifications) = divide(
            ask.classifications.as_ref().unwrap_or(&self.classifications),
            &self.classifications,
        );
        Narrowed {
            scope: Self { capabilities, accounts, classifications },
            dropped: Dropped {
                capabilities: dropped_capabilities,
                accounts: dropped_accounts,
                classifications: dropped_classifications,
            },
        }
    }

    /// The capabilities held.
    pub fn capabilities(&self) -> &BTreeSet<Capability> {
        &self.capabilities
    }

    /// The accounts that the scope is restricted to, or `None` if it is unrestricted.
    pub fn accounts(&self) -> Option<&Labels> {
        self.accounts.as_ref()
    }

    /// The classes of data that it may see.
    pub fn classifications(&self) -> &Labels {
        &self.classifications
    }

    /// Whether a run may see data with this marking. Unowned data could belong to any account, so a
    /// run that is restricted to certain accounts may not see it.
    #[doc(hidden)]
    pub fn may_see(&self, marking: &Marking) -> bool {
        let by_account = match &marking.account {
            Some(account) => self.allows_account(account),
            None => marking.shared || self.accounts.is_none(),
        };
        by_account && marking.classification.iter().all(|class| self.allows_classification(class))
    }

    /// Whether this exact capability is held.
    pub fn allows(&self, capability: &str) -> bool {
        self.capabilities.contains(capability)
    }

    /// Whether a run may act for this account.
    pub fn allows_account(&self, account: &str) -> bool {
        self.accounts.as_ref().is_none_or(|accounts| accounts.contains(account))
    }

    /// Whether a run may see data of this class.
    pub fn allows_classification(&self, classification: &str) -> bool {
        self.classifications.contains(classification)
    }
}

/// Splits what was asked for into what is held and what is not.
fn divide<T: Ord + Clone>(asked: &BTreeSet<T>, held: &BTreeSet<T>) -> (BTreeSet<T>, BTreeSet<T>) {
    asked.iter().cloned().partition(|item| held.contains(item))
}
