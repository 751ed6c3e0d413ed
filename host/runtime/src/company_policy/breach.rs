//! One place where a config or an agent does not keep to a policy.

use jiff::civil::Date;
use lazaret_core::{Escaped, excerpt};
use lazaret_kernel::Definition;

use super::{CompanyPolicy, PolicyRule, today};

#[derive(Debug, Clone)]
pub(crate) struct Breach {
    pub(crate) rule: PolicyRule,
    /// The path of the config's key that is at fault, outermost table first.
    pub(crate) keys: Vec<String>,
    message: String,
    /// The last day and the reason of an exception for it, which may have ended.
    exception: Option<(Date, String)>,
}

impl CompanyPolicy {
    /// The policy's name is appended to `message`, so end that with a word such as "by".
    pub(crate) fn breach(&self, rule: PolicyRule, keys: &[&str], message: &str) -> Breach {
        let message = format!("{} {}", Escaped(message), self.name());
        Breach {
            rule,
            keys: keys.iter().map(|key| (*key).to_owned()).collect(),
            message,
            exception: None,
        }
    }

    /// Applies this policy's exceptions to one of its own breaches, which `agent` causes.
    pub(crate) fn excusing(
        &self,
        mut breach: Breach,
        agent: &Definition,
        capability: Option<&str>,
    ) -> Breach {
        let about = self
            .rules
            .exceptions
            .iter()
            .filter(|it| it.is_about(breach.rule, &agent.name, capability));
        let pinned = about.clone().filter(|it| it.pins(agent)).max_by_key(|it| it.last_day);
        breach.exception = pinned.map(|it| (it.last_day, excerpt(&it.reason)));
        if let Some(digest) = agent.digest().filter(|_| pinned.is_none()) {
            let other = if about.count() > 0 { "its exception pins another version; " } else { "" };
            breach.message +=
                &format!(" ({other}the digest of `{}` is {digest})", excerpt(&agent.name));
        }
        breach
    }
}

impl Breach {
    /// The last day of its exception, if it has one that has not ended.
    pub(crate) fn excused_until(&self) -> Option<Date> {
        self.exception.as_ref().map(|(day, _)| *day).filter(|day| *day >= today())
    }

    /// It is safe to print to a terminal.
    pub(crate) fn message(&self) -> String {
        match (&self.exception, self.excused_until()) {
            (None, _) => self.message.clone(),
            (Some((day, _)), None) => format!("{}; its exception ended on {day}", self.message),
            (Some((day, reason)), Some(_)) => {
                format!("{}; it is excused until {day}: {reason}", self.message)
            }
        }
    }
}
