//! Tests a config and its tasks against the company policies, and refuses a run that breaches one.

mod agents;
mod settings;

use jiff::civil::Date;

use crate::company_policy::{Breach, Policies};
use crate::{Agent, Code, Config, Error, Failure, Runtime, Task};

impl Runtime {
    /// The company policies in force.
    #[doc(hidden)]
    pub fn policies(&self) -> Result<&Policies, Error> {
        self.config().policies()
    }

    /// Fails if a policy cannot be read, or if the config breaches one.
    #[doc(hidden)]
    pub fn check_policies(&self) -> Result<(), Error> {
        self.refuse(self.breaches()?).map(drop)
    }

    /// Fails if the config or the task breaches a policy, or does not match the lock. If an exception lets it
    /// pass, returns the last day on which that holds.
    #[doc(hidden)]
    pub fn check_policies_and_lock(&self, task: &Task) -> Result<Option<Date>, Error> {
        let excused_until = self.refuse(self.breaches()?.iter().chain(&self.breaches_of(task)?))?;
        self.check_against_lock(task)?;
        Ok(excused_until)
    }

    /// What the config breaches, and what `task` does beyond that, in words. Excused breaches are included.
    #[doc(hidden)]
    pub fn describe_breaches(&self, task: Option<&Task>) -> Result<Vec<String>, Error> {
        let own = task.map(|task| self.breaches_of(task)).transpose()?.unwrap_or_default();
        Ok(self.breaches()?.iter().chain(&own).map(Breach::message).collect())
    }

    /// Fails if a server breaches a policy. `lock` and `check` start servers without a run.
    pub(crate) fn check_policies_for_server(&self, name: &str) -> Result<(), Error> {
        let is_there = |breach: &&Breach| breach.keys.iter().take(2).eq(["servers", name]);
        self.refuse(self.breaches()?.iter().filter(is_there)).map(drop)
    }

    pub(super) fn breaches(&self) -> Result<&[Breach], Error> {
        let find = || {
            let (config, mut found) = (self.config(), Vec::new());
            for policy in config.policies()?.all() {
                if !config.is_for_a_test {
                    found.extend(settings::breaches(config, policy));
                }
                found.extend(agents::of_config(self, policy)?);
            }
            Ok(found)
        };
        self.known_breaches().get_or_init(find).as_deref().map_err(Error::clone)
    }

    /// What a task adds to its config's breaches.
    pub(super) fn breaches_of(&self, task: &Task) -> Result<Vec<Breach>, Error> {
        let each = self.policies()?.all().iter().map(|policy| agents::of_task(self, policy, task));
        Ok(each.collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// Fails unless every breach is excused. Returns the last day on which all of them still are.
    fn refuse<'a>(
        &self,
        breaches: impl IntoIterator<Item = &'a Breach>,
    ) -> Result<Option<Date>, Error> {
        let (excused, others): (Vec<_>, Vec<_>) =
            breaches.into_iter().partition(|it| it.excused_until().is_some());
        if others.is_empty() {
            return Ok(excused.into_iter().filter_map(Breach::excused_until).min());
        }
        let lines =
            String::from_iter(others.iter().take(20).map(|it| format!("\n  {}", it.message())));
        Err(self.config().policy.error(format_args!("a policy does not allow this:{lines}")))
    }
}

impl Config {
    /// Checks a component against the signers and the policies, as one that runs under `name`. Returns its
    /// signer, or `None` if it needs none.
    #[doc(hidden)]
    pub fn check_component(
        &self,
        agent: &Agent,
        name: &str,
    ) -> Result<Result<Option<&str>, Failure>, Error> {
        let definition = lazaret_kernel::Definition::new(
            name,
            lazaret_kernel::AgentBody::Component(agent.clone()),
        );
        let mut breaches = self
            .policies()?
            .all()
            .iter()
            .flat_map(|policy| agents::of_code(self, policy, &definition));
        let breach = breaches.find(|it| it.excused_until().is_none());
        Ok(self.signer_of(agent, name).and_then(|signer| {
            breach.map_or(Ok(signer), |it| Err(Failure::new(Code::UntrustedSigner, it.message())))
        }))
    }
}
