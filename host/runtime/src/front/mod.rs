//! The unstable API for the front ends that serve many callers: HTTP, MCP and NATS.

mod mail;
mod narrowing;
mod outline;

use std::path::PathBuf;
use std::sync::Arc;

use crate::{Agent, Error, Limits, Runtime};

pub use lazaret_kernel::{
    ApprovalVerdict, Availability, CallSummary, Decision, DocumentRow, Evidence, Narrowing,
    Observer, Outage, Progress, QuestionRow, QuotaCharge, QuotaClaim, QuotaFilter, QuotaRow,
    QuotaUsage, RunTicket, SharedQuotas, ShownDocument, ShownText, TreeView, input_too_large,
    unix_ms,
};

pub use self::outline::Outline;

impl Runtime {
    /// The names of the configured and built-in agents, each with `true` if it is built in.
    #[doc(hidden)]
    pub fn agent_names(&self) -> Vec<(&str, bool)> {
        let own = self.config().policy.agents.keys().map(|name| (name.as_str(), false));
        own.chain(Agent::builtin_names().map(|name| (name, true))).collect()
    }

    /// The operator's limits.
    #[doc(hidden)]
    pub fn limits(&self) -> &Limits {
        &self.config().limits
    }

    /// An error's message without the config file's path, which a remote caller should not see.
    #[doc(hidden)]
    pub fn without_config_path(&self, error: &Error) -> String {
        error.to_string().replace(&self.config().policy.error("").to_string(), "")
    }

    /// The folder where Lazaret keeps its data.
    #[doc(hidden)]
    pub fn home(&self) -> Option<PathBuf> {
        self.config().find_home().map(|home| home.data)
    }

    /// Why the journal cannot be written now, if it cannot.
    #[doc(hidden)]
    pub fn journal_fault(&self) -> Option<Error> {
        self.writer()?.as_ref().map_or_else(|error| Some(error.clone()), |writer| writer.fault())
    }

    /// Whether a run is refused while the journal cannot be written.
    #[doc(hidden)]
    pub fn requires_audit(&self) -> bool {
        self.config().requires_audit()
    }

    /// The models and read tools that are down now.
    #[doc(hidden)]
    pub fn outages(&self) -> Vec<Outage> {
        self.breakers().outages()
    }

    /// The names of the config's models.
    #[doc(hidden)]
    pub fn model_names(&self) -> impl Iterator<Item = &str> {
        self.config().models.keys().map(String::as_str)
    }

    /// Whether any of the config's tools has a quota.
    #[doc(hidden)]
    pub fn has_quotas(&self) -> bool {
        self.config().tools.values().any(|tool| !tool.rules.quotas.is_empty())
    }

    /// Counts quotas in `store` from now on, and not in the journal. Call this before the first run.
    #[doc(hidden)]
    pub fn share_quotas(&self, store: Arc<dyn SharedQuotas>) {
        self.kernel().environment.shared_quotas.get_or_init(|| store);
    }

    /// How many of the sandbox pool's slots are in use.
    #[doc(hidden)]
    pub fn live_sandboxes(&self) -> usize {
        self.engine().capacity - self.engine().free_slots()
    }
}
