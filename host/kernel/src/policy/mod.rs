//! What the operator allows, and what each run is granted from that. This module has no side effects.

mod approval;
mod clearance;
mod definition;
mod document;
mod grant;
mod group;
mod imports;
mod job;
mod narrowing;
mod output;
mod plan;
mod reading;
mod request;
mod signers;
mod tool;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use lazaret_core::schema::ClosedUpTo;
use lazaret_core::scope::RootScope;
use lazaret_core::{Effect, Error, Kind, Limits, Marking, Scope, Usd, excerpt};
use lazaret_engine::{Agent, Sha};
use serde::Serialize;

use self::approval::Approver;
pub use self::approval::{Approval, BackgroundPolicy, NO_BACKGROUND_POLICY, Question};
pub(crate) use self::clearance::{Cleared, clear, interpreter_imports};
pub use self::clearance::{by_operator, code_for, imports_for, refusal, through_ancestors};
pub use self::definition::{AgentBody, DEFAULT_SLOT, Definition};
pub use self::document::Document;
pub use self::grant::Grant;
pub(crate) use self::grant::GrantSource;
pub(crate) use self::group::Judge;
pub use self::group::{ChildGroup, Verifier, check_can_race, check_race};
pub(crate) use self::imports::{CONSOLE, is_linked_wasi};
pub use self::imports::{Import, import_named};
pub(crate) use self::job::BatchLimit;
pub use self::job::{JobSpec, Resumption, checked_input};
pub use self::narrowing::Narrowing;
pub(crate) use self::output::OutputRules;
pub(crate) use self::plan::Helper;
pub use self::plan::{PlanFile, PlanSource};
pub use self::reading::{OcrMode, UnreadMode};
pub use self::request::Child;
pub(crate) use self::request::ChildKey;
pub use self::signers::{Signer, Signers};
pub use self::tool::ToolRules;
use crate::report::RunId;

/// The part of the config that decides what runs may do. The default grants nothing.
#[derive(Clone, Default)]
pub struct Policy {
    pub scope: RootScope,
    pub limits: Limits,
    pub agents: BTreeMap<String, Arc<Definition>>,
    /// The effect of every tool in the config, whether or not any run may call it.
    pub tool_effects: BTreeMap<String, Effect>,
    /// The tools whose results a bound, a rule or a quota reads.
    pub kept_results: BTreeSet<String>,
    pub signers: Signers,
    pub background: Option<BackgroundPolicy>,
    /// The labels of an input's documents that have none of their own.
    pub marking: Marking,
    pub trusts_documents: bool,
    /// The name that the operator's mail server gives itself in `Authentication-Results`.
    pub authenticated_by: Option<String>,
    pub mailboxes: BTreeMap<String, MailboxPolicy>,
    pub ocr: OcrMode,
    pub unread: UnreadMode,
    /// How many bits a value may carry and still count as closed, rather than as free text.
    pub closed: ClosedUpTo,
    pub approver: Option<Approver>,
    /// Who answers for `approver`, as the audit names them.
    pub approver_name: Option<String>,
    pub approval_timeout: Option<Duration>,
    /// The price of a billion units of fuel.
    pub fuel_price: Option<Usd>,
    /// Whether a run is refused while its audit cannot be written.
    pub requires_audit: bool,
    pub keeps_transcripts: bool,
    /// Whether the journal keeps the source and the error of a run that is not recorded.
    pub keeps_sources: bool,
    pub log_sink: Option<LogSink>,
    /// Set by `lazaret test`, which shows an agent's author what the agent prints.
    pub is_for_author: bool,
    /// The config file, for messages.
    pub origin: Option<PathBuf>,
    pub digests: FileDigests,
}

/// The digests of the config and of the company policies in force, for the audit.
#[derive(Clone, Default, Serialize)]
pub struct FileDigests {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_sha256: Option<Sha>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub policies_sha256: Vec<Sha>,
}

/// What the kernel needs to know of one mailbox.
#[derive(Clone)]
pub struct MailboxPolicy {
    pub address: String,
    /// It applies only to mail that was fetched from this mailbox.
    pub authenticated_by: Option<String>,
}

pub(crate) type LogSink = Arc<dyn Fn(&LogLine<'_>) + Send + Sync>;

/// A line that an agent logged.
#[derive(Debug)]
#[non_exhaustive]
pub struct LogLine<'a> {
    /// The run that it belongs to.
    pub run: RunId,
    /// The agent's name, or that of the tool whose error this is.
    pub agent: &'a str,
    /// The logged text, with control characters escaped.
    pub text: &'a str,
}

impl Policy {
    /// Looks up an agent by name: first in the config, then among the built-ins.
    pub fn definition(&self, name: &str) -> Result<Arc<Definition>, Error> {
        let builtin = || Agent::builtin(name).map(|agent| Arc::new(Definition::of(&agent)));
        self.agents.get(name).cloned().map_or_else(builtin, Ok)
    }

    /// The root scope and the limits, after applying a caller's restrictions.
    pub fn narrowed(&self, narrowings: &[Narrowing]) -> (Scope, Limits) {
        narrowings.iter().fold((self.scope.whole(), self.limits), |(scope, limits), narrowing| {
            (narrowing.of(&scope).scope, narrowing.limits.within(limits))
        })
    }

    /// The mail server whose word counts for the mail from `mailbox`, or for mail from elsewhere.
    pub fn authenticating_server(&self, mailbox: Option<&str>) -> Option<&str> {
        let own = mailbox.and_then(|name| self.mailboxes.get(name)?.authenticated_by.as_deref());
        own.or(self.authenticated_by.as_deref())
    }

    /// Who answers for `approver`, or through `Runtime::answer`.
    pub fn approver_name(&self) -> &str {
        self.approver_name.as_deref().unwrap_or("the embedding program")
    }

    pub(crate) fn approval_timeout(&self) -> Duration {
        self.approval_timeout.unwrap_or(Duration::from_secs(300))
    }

    pub(crate) fn suspension_timeout(&self) -> Duration {
        self.approval_timeout.unwrap_or(Duration::from_secs(7 * 86_400))
    }

    /// An error that names the config file, if there is one.
    pub fn error(&self, message: impl Display) -> Error {
        match &self.origin {
            Some(path) => Error::in_file(path, message),
            None => Error::new(message),
        }
    }

    /// Like [`error`](Self::error), and it names the table too.
    pub fn error_under(&self, kind: Kind, name: &str, cause: impl Display) -> Error {
        self.error(format_args!("[{}.{}]: {cause}", table_name(kind), excerpt(name)))
    }
}

pub fn table_name(kind: Kind) -> &'static str {
    match kind {
        Kind::Model => "models",
        Kind::Tool => "tools",
        Kind::Agent => "agents",
        Kind::Files => "files",
    }
}
