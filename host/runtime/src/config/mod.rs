//! `Config`: the operator's grants, limits, models, tools and agents, and the methods that set them.

mod agent_table;
mod destinations;
mod file;
mod front_tables;
mod names;
mod rules;
mod signer_table;
mod stand_ins;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use etcetera::BaseStrategy;
use futures_util::FutureExt;
use lazaret_backends::{Folder, Model, Server, Tool};
use lazaret_core::Capability;
use lazaret_core::schema::ClosedUpTo;
use lazaret_engine::{CompileLimits, EngineSettings, Home, SignerKey};
use lazaret_kernel::{AgentBody, BackgroundPolicy, Definition, Policy, Signer};
use lazaret_mail::Mailbox;
use serde_json::Value;

pub(crate) use self::destinations::Destination;
use crate::company_policy::{Policies, PolicyRule};
use crate::ocr::NamedModels;
use crate::text_file::Toml;
use crate::{Agent, Error, Failure, Limits, LogLine, Question, Size, Timeout, text_file};

/// The operator's policy. The default grants nothing.
#[derive(Clone, Default)]
pub struct Config {
    /// The limits on each input.
    pub limits: Limits,
    /// Its `limits`, `tool_effects` and `kept_results` are filled in when a runtime is made.
    pub(crate) policy: Policy,
    pub(crate) engine: EngineSettings,
    pub(crate) models: BTreeMap<String, Model>,
    pub(crate) tools: BTreeMap<String, Tool>,
    pub(crate) servers: BTreeMap<String, Server>,
    pub(crate) folders: BTreeMap<String, Folder>,
    pub(crate) mailboxes: BTreeMap<String, Mailbox>,
    /// The files as the config names them, relative to its folder.
    pub(crate) ocr_models: NamedModels,
    /// The path of the config's lock file, if any.
    pub(crate) lock_file: Option<PathBuf>,
    /// What `allow` lists under `[scope]`. Each name in it must be defined.
    pub(crate) listed_in_file: BTreeSet<Capability>,
    /// The tables that only the front ends read.
    pub(crate) front_tables: toml::Table,
    /// The file's text, for line numbers in errors.
    pub(crate) text: String,
    /// The policies that apply besides the system's and those in `LAZARET_POLICY`.
    policy_files: Vec<PathBuf>,
    policies: OnceLock<Result<Policies, Error>>,
    /// Whether it is for `lazaret test` or `doctor --call`. Those reach only stand-ins, or a model that has
    /// passed the policies, so only a policy's revocations apply.
    pub(crate) is_for_a_test: bool,
    outage_timeout: Option<Timeout>,
    /// Overrides of `outage_timeout`, keyed by capability, such as `model:default`.
    own_outage_timeouts: BTreeMap<String, Timeout>,
    instruction_files: Vec<PathBuf>,
    withholds_log: bool,
    home: Option<PathBuf>,
    journal: JournalPlace,
}

/// A parsed lock file. The `review` module checks a config against it.
pub(crate) struct Lock {
    pub(crate) path: PathBuf,
    pub(crate) version: u64,
    pub(crate) text: String,
    pub(crate) tables: Value,
    pub(crate) limits: Limits,
}

#[derive(Clone, Default)]
enum JournalPlace {
    #[default]
    Home,
    File(PathBuf),
    Nowhere,
}

impl Config {
    /// Reads a `lazaret.toml`. If `lazaret.lock` is beside it, runs are checked against that lock.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        file::parse(&text_file::read(path)?, Some(path))
    }

    /// Reads only a config file's signers, and the agent names that it gives to `wasm`, which need not exist
    /// yet.
    #[doc(hidden)]
    pub fn load_signers(path: &Path, wasm: &Path) -> Result<(Self, Vec<String>), Error> {
        file::parse_signers(&text_file::read(path)?, path, wasm)
    }

    /// Adds a capability, such as `model:default`, to the root scope.
    pub fn allow(mut self, capability: &str) -> Result<Self, Error> {
        self.policy.scope.capabilities.insert(capability.parse().map_err(Error::new)?);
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

    /// Defines a tool that a function of the front end's serves. `table` has the keys of `[tools.NAME]`.
    #[doc(hidden)]
    pub fn tool_from_table(
        self,
        name: &str,
        table: toml::Table,
        function: Tool,
    ) -> Result<Self, Error> {
        let about = |cause: &dyn std::fmt::Display| {
            Error::new(format_args!("the tool `{}`: {cause}", lazaret_core::excerpt(name)))
        };
        if self.tools.contains_key(name) {
            return Err(about(&"it is defined twice"));
        }
        let table: lazaret_backends::ToolTable =
            table.try_into().map_err(|error: toml::de::Error| about(&error.message()))?;
        Ok(self.tool(name, table.into_function(function).map_err(|error| about(&error))?))
    }

    /// Names a component, so that it can be a child once `agent:NAME` is allowed.
    pub fn agent(mut self, name: &str, agent: Agent) -> Self {
        let definition = Definition::new(name, AgentBody::Component(agent)).deny_by_default();
        self.policy.agents.insert(name.to_owned(), Arc::new(definition));
        self
    }

    /// Trusts a minisign public key to sign the agents with these names.
    ///
    /// Once there is a signer, an agent with a signature that does not pass is `untrusted_signer`.
    pub fn signer(mut self, name: &str, key: &str, agents: &[&str]) -> Result<Self, Error> {
        let agents = agents.iter().map(|agent| (*agent).to_owned()).collect();
        self.policy
            .signers
            .by_name
            .insert(name.to_owned(), Signer { key: SignerKey::new(key)?, agents });
        Ok(self)
    }

    /// Also refuses an agent that has no signature, unless it is built in.
    pub fn require_signatures(mut self) -> Self {
        self.policy.signers.are_required = true;
        self
    }

    /// The name of the trusted signer of `agent` under `name`, or `None` if it needs no signature.
    pub(crate) fn signer_of(&self, agent: &Agent, name: &str) -> Result<Option<&str>, Failure> {
        self.policy.signers.of(agent, name)
    }

    /// Whether any key is trusted.
    #[doc(hidden)]
    pub fn has_signers(&self) -> bool {
        !self.policy.signers.by_name.is_empty()
    }

    /// Limits [the process that compiles](crate::serve_as_compiler) a third party's agent: 5 minutes
    /// and 2 GiB by default.
    pub fn compile_within(mut self, time: Duration, memory: Size) -> Self {
        self.engine.compile_limits = CompileLimits { time: Timeout(time), memory };
        self
    }

    /// Checks runs against this lock file, if it exists, instead of the one beside the config.
    pub fn lock_file(mut self, file: impl Into<PathBuf>) -> Self {
        self.lock_file = Some(file.into());
        self
    }

    /// Checks runs against no lock file.
    #[doc(hidden)]
    pub fn without_lock(self) -> Self {
        Self { lock_file: None, ..self }
    }

    /// Adds company policies. The system's and those in `LAZARET_POLICY` apply in any case.
    #[doc(hidden)]
    pub fn with_policies(mut self, files: &[PathBuf]) -> Self {
        self.policy_files.extend_from_slice(files);
        Self { policies: OnceLock::new(), ..self }
    }

    /// The company policies in force. They are read once.
    #[doc(hidden)]
    pub fn policies(&self) -> Result<&Policies, Error> {
        self.policies
            .get_or_init(|| Policies::load(&self.policy_files))
            .as_ref()
            .map_err(Error::clone)
    }

    /// Whether a run is refused while its audit cannot be written.
    pub(crate) fn requires_audit(&self) -> bool {
        let mut policies = self.policies().into_iter().flat_map(Policies::all);
        self.policy.requires_audit
            || !self.is_for_a_test && policies.any(|it| it.rules.has(PolicyRule::Audit))
    }

    /// Names who answers through `on_approval` and `Runtime::answer`, for the audit.
    #[doc(hidden)]
    pub fn approver_name(mut self, name: String) -> Self {
        self.policy.approver_name = Some(name);
        self
    }

    /// Also logs what an agent prints, and this many frames of a crash's backtrace.
    #[doc(hidden)]
    pub fn for_author(mut self, frames: usize) -> Self {
        (self.policy.is_for_author, self.engine.backtrace_frames) = (true, frames);
        Self { is_for_a_test: true, ..self }
    }

    /// Lets runs start background children, and sets how their calls that need approval are handled.
    pub fn background(mut self, policy: BackgroundPolicy) -> Self {
        self.policy.background = Some(policy);
        self
    }

    /// Calls `approve` for each call that needs approval. Without this, such a call is denied, or suspends
    /// its run if the run is [recorded](crate::Task::record).
    ///
    /// Only `true` approves. The tree's clock stops while it waits. The future is dropped when the question
    /// expires or its run is stopped.
    pub fn on_approval<Answering>(
        mut self,
        approve: impl Fn(Question) -> Answering + Send + Sync + 'static,
    ) -> Self
    where
        Answering: Future<Output = bool> + Send + 'static,
    {
        self.policy.approver = Some(Arc::new(move |question| approve(question).boxed()));
        self
    }

    /// Sets how long a question waits for its answer. The default is five minutes, or seven days for
    /// a run that it suspends.
    pub fn approvals_expire_after(mut self, time: Duration) -> Self {
        self.policy.approval_timeout = Some(time);
        self
    }

    /// Sets how many bits a string and a whole value may carry and still count as closed, and so be passed on
    /// unsealed. The defaults are 48 and 256.
    pub fn closed_up_to(mut self, string_bits: u32, value_bits: u32) -> Self {
        self.policy.closed = ClosedUpTo { string: string_bits, value: value_bits };
        self
    }

    /// Names the operator's own mail server, as it names itself in `Authentication-Results`. A mail
    /// that it found to pass DMARC then has a verified sender.
    ///
    /// Use this only if every input's mail came through that server, since anyone can write the header.
    pub fn authenticated_by(mut self, server: &str) -> Self {
        self.policy.authenticated_by = Some(server.to_owned());
        self
    }

    /// Keeps each run's transcript in its [`Report`](crate::Report). They hold customers' text.
    pub fn keep_transcripts(mut self) -> Self {
        self.policy.keeps_transcripts = true;
        self
    }

    /// Sends agents' log lines to `sink`, and allows `log` unless the file says `log = false`.
    pub fn on_log(mut self, sink: impl Fn(&LogLine<'_>) + Send + Sync + 'static) -> Self {
        if !self.withholds_log {
            self.policy.scope.capabilities.extend("log".parse());
        }
        self.policy.log_sink = Some(Arc::new(sink));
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
        self.engine.sandboxes = count;
        self
    }

    /// The paths that no agent's folder may overlap, since an agent could read a key or widen its grants
    /// there.
    pub(crate) fn guarded_paths(&self) -> Vec<(PathBuf, &'static str)> {
        let home = self.find_home().into_iter().flat_map(|home| [home.data, home.cache]);
        let plans = self.policy.agents.values().filter_map(|agent| agent.plan()?.file());
        let policies = self.policies().into_iter().flat_map(Policies::all);
        let servers = self.servers.values().flat_map(Server::listed_paths);
        home.map(|path| (path, "Lazaret's home"))
            .chain(self.policy.origin.clone().map(|path| (path, "the config file")))
            .chain(self.lock_file.clone().map(|path| (path, "the lock file")))
            .chain(self.find_journal().into_iter().flatten().map(|path| (path, "the journal")))
            .chain(plans.map(|file| (file.path.clone(), "a plan")))
            .chain(
                self.instruction_files.iter().map(|path| (path.clone(), "an agent's instructions")),
            )
            .chain(policies.map(|it| (it.file.clone(), "a policy")))
            .chain(servers.map(|path| (path.clone(), "a server's program")))
            .chain(self.named_ocr_models().all().map(|path| (path.clone(), "an OCR model")))
            .collect()
    }

    /// The name of each mailbox, with that of its agent.
    #[doc(hidden)]
    pub fn mailbox_agents(&self) -> BTreeMap<String, String> {
        self.mailboxes.iter().map(|(name, it)| (name.clone(), it.agent.clone())).collect()
    }

    /// Mail from a mailbox is never trusted, whatever `[documents]` says.
    pub(crate) fn trusts_all_documents(&self) -> bool {
        self.policy.trusts_documents && self.mailboxes.is_empty()
    }

    /// Marks this config as one for a test, and gives it the home, journal and policies of `other`.
    pub(crate) fn for_a_test_of(self, other: &Self) -> Self {
        let (home, journal, policies) =
            (other.home.clone(), other.journal.clone(), other.policies.clone());
        Self { home, journal, policies, is_for_a_test: true, ..self }
    }

    /// How long calls wait for `target`, such as `model:default`, to recover.
    pub(crate) fn outage_timeout(&self, target: &str) -> Duration {
        let stated = self.own_outage_timeouts.get(target).copied().or(self.outage_timeout);
        stated.map_or(Duration::from_secs(60), |timeout| timeout.0)
    }

    /// The journal's path, or `None` if the journal is turned off.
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

    /// Where `lazaret setup ocr` puts the models.
    #[doc(hidden)]
    pub fn ocr_folder(&self) -> Option<PathBuf> {
        self.find_home().map(|home| home.data.join("ocr"))
    }

    /// The model files that the config names, as paths from the current folder.
    pub(crate) fn named_ocr_models(&self) -> NamedModels {
        self.ocr_models.clone().relative_to(self.folder())
    }

    fn source(&self) -> Toml<'_> {
        Toml { text: &self.text, path: self.policy.origin.as_deref() }
    }

    /// What the paths in the file are relative to. It is empty for the current folder.
    pub(crate) fn folder(&self) -> &Path {
        self.policy.origin.as_deref().and_then(Path::parent).unwrap_or(Path::new(""))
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
            .field("scope", &self.policy.scope)
            .field("limits", &self.limits)
            .field("models", &self.models)
            .field("agents", &self.policy.agents.keys())
            .field("tools", &self.tools.keys());
        fields.finish_non_exhaustive()
    }
}
