//! What the operator grants and limits.

mod agent_table;
mod file;
mod names;
mod values;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use etcetera::BaseStrategy;
use futures_util::FutureExt;
use lazaret_core::capability::Capability;
use lazaret_core::schema::ClosedUpTo;
use lazaret_core::scope::{Marking, RootScope};

pub(crate) use self::file::Toml;
pub use self::values::as_json;
pub(crate) use self::values::{SchemaKey, refuse_keys};
use crate::admission::{Signer, Signers};
use crate::agent::{AgentBody, Definition, SignerKey};
use crate::approval::Approver;
use crate::children::BackgroundPolicy;
use crate::engine::CompileLimits;
use crate::folder::Folder;
use crate::model::Model;
use crate::tool::{Server, Tool};
use crate::{Agent, Error, Failure, Limits, Question, RunId, Size, Timeout, Usd, text_file};

/// The operator's policy. The default grants nothing.
#[derive(Clone, Default)]
pub struct Config {
    /// The limits on each input.
    pub limits: Limits,
    pub(crate) scope: RootScope,
    pub(crate) models: BTreeMap<String, Model>,
    pub(crate) tools: BTreeMap<String, Tool>,
    pub(crate) servers: BTreeMap<String, Server>,
    pub(crate) background: Option<BackgroundPolicy>,
    /// The labels of an input's documents that have none of their own.
    pub(crate) marking: Marking,
    pub(crate) trusts_documents: bool,
    pub(crate) closed: ClosedUpTo,
    pub(crate) approver: Option<Approver>,
    #[cfg(test)]
    pub(crate) removed: Option<crate::containment::Defence>,
    /// For a billion units.
    pub(crate) fuel_price: Option<Usd>,
    pub(crate) keeps_transcripts: bool,
    pub(crate) log_sink: Option<LogSink>,
    pub(crate) sandboxes: usize,
    pub(crate) signers: Signers,
    pub(crate) compile_limits: CompileLimits,
    pub(crate) author: Option<Author>,
    /// Where its lock is, if it has one.
    pub(crate) lock_file: Option<PathBuf>,
    /// The file that this came from, for messages.
    pub(crate) origin: Option<PathBuf>,
    pub(crate) agents: BTreeMap<String, Arc<Definition>>,
    pub(crate) folders: BTreeMap<String, Folder>,
    /// What `allow` lists under `[scope]`. Each name in it must be defined.
    pub(crate) listed_in_file: BTreeSet<Capability>,
    /// Whether a run is refused while its audit cannot be written.
    pub(crate) requires_audit: bool,
    outage_timeout: Option<Timeout>,
    /// For the models and tools that have their own, by capability.
    own_outage_timeouts: BTreeMap<String, Timeout>,
    withholds_log: bool,
    approval_timeout: Option<Duration>,
    home: Option<PathBuf>,
    journal: JournalPlace,
}

#[derive(Clone, Default)]
enum JournalPlace {
    #[default]
    Home,
    File(PathBuf),
    Nowhere,
}

/// Set by `lazaret test`, where the operator is the agent's author.
#[derive(Clone, Copy)]
pub(crate) struct Author {
    /// How much of a backtrace is logged.
    pub(crate) frames: usize,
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
    /// Its own words, with control characters escaped.
    pub text: &'a str,
}

/// Where state lives. The cache's key is in `data`, so that the cache itself need not be private.
#[derive(Debug, Clone)]
pub(crate) struct Home {
    pub(crate) data: PathBuf,
    pub(crate) cache: PathBuf,
}

impl Config {
    /// Reads a `lazaret.toml`. If `lazaret.lock` is beside it, runs are held to that.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        file::parse(&text_file::read(path)?, Some(path))
    }

    /// Reads only whom a file trusts, and the names that it gives to `wasm`, which need not be there yet.
    #[doc(hidden)]
    pub fn load_signers(path: &Path, wasm: &Path) -> Result<(Self, Vec<String>), Error> {
        file::parse_signers(&text_file::read(path)?, path, wasm)
    }

    /// Adds a capability, such as `model:default`, to the root scope.
    pub fn allow(mut self, capability: &str) -> Result<Self, Error> {
        self.scope.capabilities.insert(capability.parse().map_err(Error::new)?);
        Ok(self)
    }

    /// Defines a model. Agents can use it once `model:NAME` is allowed.
    pub fn model(mut self, name: &str, model: Model) -> Self {
        self.models.insert(name.to_owned(), model);
        self
    }

    /// Defines a tool. Agents can call it once `tool:NAME` and its effect are allowed.
    pub fn tool(mut self, name: &str, tool: Tool) -> Self {
        self.tools.insert(name.to_owned(), tool);
        self
    }

    /// Names a component, so that it can be a child once `agent:NAME` is allowed.
    pub fn agent(mut self, name: &str, agent: Agent) -> Self {
        let definition = Definition::new(name, AgentBody::Component(agent)).deny_by_default();
        self.agents.insert(name.to_owned(), Arc::new(definition));
        self
    }

    /// Trusts a minisign public key to sign the agents with these names.
    ///
    /// Once there is a signer, an agent with a signature that does not pass is `untrusted_signer`.
    pub fn signer(mut self, name: &str, key: &str, agents: &[&str]) -> Result<Self, Error> {
        let agents = agents.iter().map(|agent| (*agent).to_owned()).collect();
        self.signers.by_name.insert(name.to_owned(), Signer { key: SignerKey::new(key)?, agents });
        Ok(self)
    }

    /// Also refuses an agent that has no signature, unless it is built in.
    pub fn require_signatures(mut self) -> Self {
        self.signers.are_required = true;
        self
    }

    /// The signer whom admission would accept for an agent under `name`. It is `None` if none is needed.
    #[doc(hidden)]
    pub fn signer_of(&self, agent: &Agent, name: &str) -> Result<Option<&str>, Failure> {
        self.signers.of(agent, name)
    }

    /// Whether any key is trusted.
    #[doc(hidden)]
    pub fn has_signers(&self) -> bool {
        !self.signers.by_name.is_empty()
    }

    /// Limits [the process that compiles](crate::serve_as_compiler) a third party's agent: 5 minutes
    /// and 2 GiB by default.
    pub fn compile_within(mut self, time: Duration, memory: Size) -> Self {
        self.compile_limits = CompileLimits { time: Timeout(time), memory };
        self
    }

    /// Holds runs to the lock in this file if it exists, instead of the one beside the config.
    pub fn lock_file(mut self, file: impl Into<PathBuf>) -> Self {
        self.lock_file = Some(file.into());
        self
    }

    /// Also logs what an agent prints, and this many frames of a crash's backtrace.
    #[doc(hidden)]
    pub fn for_author(mut self, frames: usize) -> Self {
        self.author = Some(Author { frames });
        self
    }

    /// Lets runs start background children, and says what becomes of their approvals.
    pub fn background(mut self, policy: BackgroundPolicy) -> Self {
        self.background = Some(policy);
        self
    }

    /// Has `approve` answer for each call that needs approval. Without this, each is denied, or suspends
    /// its run if that is [recorded](crate::Task::record).
    ///
    /// Only `true` approves. The tree's clock stops while it waits. The future is dropped when the
    /// question expires or its run is stopped.
    pub fn on_approval<Answering>(
        mut self,
        approve: impl Fn(Question) -> Answering + Send + Sync + 'static,
    ) -> Self
    where
        Answering: Future<Output = bool> + Send + 'static,
    {
        self.approver = Some(Arc::new(move |question| approve(question).boxed()));
        self
    }

    /// Sets how long a question waits for its answer. The default is five minutes, or seven days for
    /// a run that it suspends.
    pub fn approvals_expire_after(mut self, time: Duration) -> Self {
        self.approval_timeout = Some(time);
        self
    }

    /// Sets the most bits that count as closed in one string and in a whole value: 48 and 256 by default.
    pub fn closed_up_to(mut self, string_bits: u32, value_bits: u32) -> Self {
        self.closed = ClosedUpTo { string: string_bits, value: value_bits };
        self
    }

    /// Keeps each run's transcript in its [`Report`](crate::Report). They hold customers' text.
    pub fn keep_transcripts(mut self) -> Self {
        self.keeps_transcripts = true;
        self
    }

    /// Sends agents' log lines to `sink`, and allows `log` unless the file says `log = false`.
    pub fn on_log(mut self, sink: impl Fn(&LogLine<'_>) + Send + Sync + 'static) -> Self {
        if !self.withholds_log {
            self.scope.capabilities.extend("log".parse());
        }
        self.log_sink = Some(Arc::new(sink));
        self
    }

    /// Keeps state in `folder`, instead of `LAZARET_HOME` or the platform's folders.
    pub fn home(mut self, folder: impl Into<PathBuf>) -> Self {
        self.home = Some(folder.into());
        self
    }

    /// Keeps the [journal](crate::journal) in this file, instead of `journal.sqlite` in the home.
    pub fn journal(mut self, file: impl Into<PathBuf>) -> Self {
        self.journal = JournalPlace::File(file.into());
        self
    }

    /// Keeps no journal. Nothing is then audited, and nothing can be recorded.
    pub fn without_journal(mut self) -> Self {
        self.journal = JournalPlace::Nowhere;
        self
    }

    /// Makes room for this many sandboxes at once, from 256 to 4,096. Further runs wait their turn.
    pub fn sandboxes(mut self, count: usize) -> Self {
        self.sandboxes = count;
        self
    }

    /// Uses the cache and the journal of `other`.
    pub(crate) fn with_state_of(self, other: &Self) -> Self {
        Self { home: other.home.clone(), journal: other.journal.clone(), ..self }
    }

    pub(crate) fn approval_timeout(&self) -> Duration {
        self.approval_timeout.unwrap_or(Duration::from_secs(300))
    }

    pub(crate) fn suspension_timeout(&self) -> Duration {
        self.approval_timeout.unwrap_or(Duration::from_secs(7 * 86_400))
    }

    /// How long calls wait for `target`, such as `model:default`, to recover.
    pub(crate) fn outage_timeout(&self, target: &str) -> Duration {
        let stated = self.own_outage_timeouts.get(target).copied().or(self.outage_timeout);
        stated.map_or(Duration::from_secs(60), |timeout| timeout.0)
    }

    /// It is `None` if there is to be no journal.
    pub(crate) fn find_journal(&self) -> Option<Result<PathBuf, Error>> {
        match &self.journal {
            JournalPlace::Nowhere => None,
            JournalPlace::File(file) => Some(Ok(file.clone())),
            JournalPlace::Home => {
                Some((self.find_home().map(|home| home.data.join("journal.sqlite"))).ok_or_else(
                    || Error::new("there is no home folder for the journal; set LAZARET_HOME"),
                ))
            }
        }
    }

    pub(crate) fn find_home(&self) -> Option<Home> {
        let from_environment =
            || std::env::var_os("LAZARET_HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
        if let Some(data) = self.home.clone().or_else(from_environment) {
            return Some(Home { cache: data.join("cache"), data });
        }
        let platform = etcetera::choose_base_strategy().ok()?;
        Some(Home {
            data: platform.data_dir().join("lazaret"),
            cache: platform.cache_dir().join("lazaret"),
        })
    }

    /// An error that names the config file, if there is one.
    pub(crate) fn error(&self, message: impl fmt::Display) -> Error {
        match &self.origin {
            Some(path) => Error::in_file(path, message),
            None => Error::new(message),
        }
    }
}

/// Reads the text of a `lazaret.toml`. Paths in it are relative to the current folder.
impl std::str::FromStr for Config {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        file::parse(text, None)
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Config");
        fields
            .field("scope", &self.scope)
            .field("limits", &self.limits)
            .field("models", &self.models)
            .field("agents", &self.agents.keys())
            .field("tools", &self.tools.keys());
        fields.finish_non_exhaustive()
    }
}
