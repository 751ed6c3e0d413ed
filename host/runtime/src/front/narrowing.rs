//! Lets a front end reduce a task's permissions and limits.

use lazaret_core::{Ask, Capability, excerpt};
use lazaret_kernel::Narrowing;

use crate::{Error, Runtime, Task};

impl Task {
    /// Reduces the permissions and limits of the task's runs.
    #[doc(hidden)]
    pub fn within(mut self, narrowing: Narrowing) -> Self {
        self.spec.narrowings.push(narrowing);
        self
    }
}

impl Runtime {
    /// This runtime's scope and limits as a `Narrowing`, to impose them on another runtime.
    #[doc(hidden)]
    pub fn as_narrowing(&self) -> Narrowing {
        let Ask { capabilities, accounts, classifications } =
            Ask::from(&self.config().policy.scope.whole());
        let limits = self.config().limits.stated();
        Narrowing {
            allow: Some(capabilities),
            accounts,
            classifications,
            limits,
            distrusts_documents: !self.config().policy.trusts_documents,
            documents: self.config().policy.marking.clone(),
            allows_verified_sender: self.config().policy.authenticated_by.is_some(),
            ..Narrowing::default()
        }
    }

    /// Fails if `asked` names anything beyond the scope and limits left after applying `held`. A run would
    /// silently drop the excess instead.
    #[doc(hidden)]
    pub fn check_within(&self, held: &[Narrowing], asked: &Narrowing) -> Result<(), Error> {
        let (scope, limits) = self.config().policy.narrowed(held);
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
