//! What a caller gives up of the operator's scope and limits.

use std::collections::BTreeSet;

use lazaret_core::capability::Capability;
use lazaret_core::scope::{Ask, Labels, Narrowed, Scope};
use lazaret_core::text::excerpt;
use serde::{Deserialize, Serialize};

use crate::{Config, Error, Limits, Runtime, StatedLimits, Task};

/// It can only take away, so anyone may write one. What it leaves unsaid stays as it was.
///
/// It is stored with recorded runs and queued jobs. An unknown key could be a restriction, so it is refused.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Narrowing {
    /// The capabilities to keep.
    pub allow: Option<BTreeSet<Capability>>,
    /// The accounts to keep. If that leaves one, documents that have no owner are taken to be its.
    pub accounts: Option<Labels>,
    /// The classifications to keep.
    pub classifications: Option<Labels>,
    /// Lower limits.
    pub limits: StatedLimits,
    /// Whether the JSON input taints the agent, as a document does.
    pub distrusts_input: bool,
}

impl Narrowing {
    fn of(&self, scope: &Scope) -> Narrowed {
        scope.narrow(&Ask {
            capabilities: self.allow.clone().unwrap_or_else(|| scope.capabilities().clone()),
            accounts: self.accounts.clone(),
            classifications: self.classifications.clone(),
        })
    }
}

impl Config {
    pub(crate) fn narrowed(&self, narrowings: &[Narrowing]) -> (Scope, Limits) {
        narrowings.iter().fold((self.scope.whole(), self.limits), |(scope, limits), narrowing| {
            (narrowing.of(&scope).scope, narrowing.limits.within(limits))
        })
    }
}

impl Task {
    /// Takes away from what its runs are granted.
    #[doc(hidden)]
    pub fn within(mut self, narrowing: Narrowing) -> Self {
        self.narrowings.push(narrowing);
        self
    }

    /// The account that a caller has narrowed it to, if that is just one.
    pub(crate) fn only_account(&self, scope: &Scope) -> Option<String> {
        let is_narrowed = self.narrowings.iter().any(|it| it.accounts.is_some());
        scope.accounts().filter(|all| is_narrowed && all.len() == 1)?.first().cloned()
    }
}

impl Runtime {
    /// The narrowing that holds another runtime to this one's scope and limits.
    #[doc(hidden)]
    pub fn as_narrowing(&self) -> Narrowing {
        let Ask { capabilities, accounts, classifications } =
            Ask::from(&self.config().scope.whole());
        let limits = self.config().limits.stated();
        Narrowing {
            allow: Some(capabilities),
            accounts,
            classifications,
            limits,
            distrusts_input: false,
        }
    }

    /// Says what `asked` names that is not left after `held`. A run would just not get that.
    #[doc(hidden)]
    pub fn check_within(&self, held: &[Narrowing], asked: &Narrowing) -> Result<(), Error> {
        let (scope, limits) = self.config().narrowed(held);
        let dropped = asked.of(&scope).dropped;
        let capabilities = dropped.capabilities.iter().map(Capability::as_str);
        let labels = dropped.accounts.iter().chain(&dropped.classifications).map(String::as_str);
        match (capabilities.chain(labels).next(), asked.limits.above(&limits)) {
            (Some(name), _) => {
                Err(Error::new(format_args!("`{}` is outside the scope", excerpt(name))))
            }
            (None, Some(excess)) => Err(Error::new(format_args!("{excess} that is allowed"))),
            (None, None) => Ok(()),
        }
    }
}
