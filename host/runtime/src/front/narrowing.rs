//! Lets a front end take away from what a task is granted.

use lazaret_core::{Ask, Capability, excerpt};
use lazaret_kernel::Narrowing;

use crate::{Error, Runtime, Task};

impl Task {
    /// Takes away from what its runs are granted.
    #[doc(hidden)]
    pub fn within(mut self, narrowing: Narrowing) -> Self {
        self.spec.narrowings.push(narrowing);
        self
    }
}

impl Runtime {
    /// The narrowing that holds another runtime to this one's scope and limits.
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
            ..Narrowing::default()
        }
    }

    /// Says what `asked` names that is not left after `held`. A run would just not get that.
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
