//! `Runtime`: the engine, the journal writer, and the models, tools and folders connected for one config.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, OnceLock};

use lazaret_backends::{ModelConnection, Servers};
use lazaret_core::Kind;
use lazaret_engine::{Engine, try_blocking};
use lazaret_journal::{Journal, Writer};
use lazaret_kernel::{
    Breakers, Grant, Kernel, OcrMode, Policy, ReadyTool, RunHandle, ToolBackend, ToolRules, Vision,
};
use lazaret_mail::{Account, Mailbox, ReplyTool};
use serde_json::Value;

use crate::company_policy::{Breach, Policies};
use crate::config::Lock;
use crate::ocr::OcrModels;
use crate::{Code, Config, Error, ErrorKind, Failure, RunId, Task};

/// An engine under one operator's policy. Make one and share it: cloning is cheap.
///
/// Its futures need a Tokio runtime with the time and I/O drivers.
#[derive(Clone)]
pub struct Runtime(Arc<RuntimeState>);

struct RuntimeState {
    config: Config,
    kernel: Arc<Kernel>,
    servers: Arc<Servers>,
    accounts: BTreeMap<String, Arc<Account>>,
    ocr: Arc<OcrModels>,
    /// The config's lock file, cached after the config is first checked against it.
    lock: OnceLock<Result<Option<Lock>, Error>>,
    /// What the config breaches, cached when it is first checked against the company policies.
    breaches: OnceLock<Result<Vec<Breach>, Error>>,
    /// The journal writer, opened when the first job is prepared.
    writer: OnceLock<Option<Result<Arc<Writer>, Error>>>,
}

impl Runtime {
    /// Checks that the config's names refer to something, and starts the engine. Nothing is
    /// compiled yet.
    pub fn new(mut config: Config) -> Result<Self, Error> {
        config.check()?;
        if config.policy.requires_audit && config.find_journal().is_none() {
            return Err(config.policy.error(
                "`require_audit` under [security] needs a journal, and this is to keep none",
            ));
        }
        let effects = config.tools.iter().map(|(name, tool)| (name.clone(), tool.rules.effect));
        (config.policy.limits, config.policy.tool_effects) = (config.limits, effects.collect());
        config.policy.kept_results =
            config.tools.values().flat_map(|tool| tool.rules.uses().results).collect();
        // A policy that cannot be read is an error only when something is to run, so the journal stays open.
        let policies = config.policies().into_iter().flat_map(Policies::all);
        config.policy.digests.policies_sha256 = policies.map(|policy| policy.sha256).collect();
        let policy = Policy { requires_audit: config.requires_audit(), ..config.policy.clone() };
        let kernel = Kernel::new(policy, Engine::new(config.engine, config.find_home())?);
        let is_always_used = config.policy.ocr == OcrMode::Always;
        let ocr = Arc::new(OcrModels::new(
            config.named_ocr_models(),
            config.ocr_folder(),
            is_always_used,
        ));
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        kernel.callees.vision.get_or_init(|| Vision::new(ocr.clone(), cores));
        let home = config.find_home().map(|home| home.data);
        let account = |(name, mailbox): (&String, &Mailbox)| {
            (name.clone(), Arc::new(Account::new(mailbox.clone(), home.as_deref())))
        };
        Ok(Self(Arc::new(RuntimeState {
            accounts: config.mailboxes.iter().map(account).collect(),
            kernel,
            ocr,
            servers: Servers::new(&config.servers, &config.tools),
            lock: OnceLock::new(),
            breaches: OnceLock::new(),
            writer: OnceLock::new(),
            config,
        })))
    }

    /// A task for the agent with this name: one from the config, or a built-in.
    pub fn task(&self, name: &str) -> Result<Task, Error> {
        let definition = self.config().definition(name)?;
        Ok(Task { descendants: self.config().descendants_of(&definition), ..Task::of(definition) })
    }

    /// Opens the journal, after waiting for this runtime's queued entries unless writing is failing. This
    /// blocks.
    pub fn journal(&self) -> Result<Journal, Error> {
        self.writer().into_iter().flatten().for_each(|writer| writer.catch_up());
        Journal::open(&self.config().find_journal().ok_or_else(no_journal)??)
    }

    /// Waits for the audit's latest entries, which are written in groups. Dropping the last clone of
    /// the runtime and of its jobs does the same. This blocks.
    pub fn flush_journal(&self) {
        self.writer().into_iter().flatten().for_each(|writer| writer.flush());
    }

    /// Finds a run that may be given children, such as the [caller of a tool](crate::tool::Call::run).
    ///
    /// Fails with `conflict` if the run has finished, may not delegate, or belongs to another runtime.
    pub fn parent(&self, run: RunId) -> Result<RunHandle, Failure> {
        self.0.kernel.parent(run).ok_or_else(|| {
            Failure::new(Code::Conflict, format!("{run} is not a running parent of this runtime"))
        })
    }

    /// Stops the tool servers that it started, as dropping its last clone does. This blocks until they
    /// have exited, for at most twice their `stop_timeout`. A later call starts a server again.
    pub fn stop_tool_servers(&self) {
        self.0.servers.stop();
    }

    pub(crate) fn config(&self) -> &Config {
        &self.0.config
    }

    pub(crate) fn writer(&self) -> Option<&Result<Arc<Writer>, Error>> {
        self.0.writer.get()?.as_ref()
    }

    /// Opens the journal writer once. A fault is logged as a warning, unless `is_needed`: then the caller
    /// reports it as an error.
    pub(crate) fn open_writer(&self, is_needed: bool) {
        self.0.writer.get_or_init(|| {
            let opened = self.config().find_journal()?.and_then(|path| Writer::open(&path));
            let fault = opened.as_ref().map_or_else(|error| Some(error.clone()), Writer::fault);
            if let Some(error) = fault.filter(|_| !is_needed) {
                tracing::warn!(
                    "{error}; until that passes, runs are not audited and can make no write"
                );
            }
            Some(opened.map(Arc::new))
        });
    }

    pub(crate) async fn with_journal<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Journal) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let runtime = self.clone();
        try_blocking(move || work(&runtime.journal()?)).await
    }

    pub(crate) fn engine(&self) -> &Engine {
        &self.0.kernel.environment.engine
    }

    pub(crate) fn ocr(&self) -> &OcrModels {
        &self.0.ocr
    }

    pub(crate) fn breakers(&self) -> &Breakers {
        &self.0.kernel.callees.breakers
    }

    pub(crate) fn kernel(&self) -> &Arc<Kernel> {
        &self.0.kernel
    }

    pub(crate) fn lock(&self) -> &OnceLock<Result<Option<Lock>, Error>> {
        &self.0.lock
    }

    pub(crate) fn known_breaches(&self) -> &OnceLock<Result<Vec<Breach>, Error>> {
        &self.0.breaches
    }

    pub(crate) fn root_grant(&self, task: &Task) -> Result<Grant, Error> {
        task.spec.root_grant(&self.config().policy)
    }

    /// Connects a model, a tool or a folder, and registers it with the kernel. This happens only once an
    /// agent can call it, so an unused one needs no key and starts no server.
    pub(crate) async fn make_ready(&self, kind: Kind, name: &str) -> Result<(), Error> {
        let (config, callees) = (self.config(), &self.0.kernel.callees);
        let under = |error| config.policy.error_under(kind, name, error);
        let target = format!("{}:{name}", kind.prefix());
        let breaker = || callees.breakers.of(&target, config.outage_timeout(&target));
        match kind {
            Kind::Model if callees.models.get(name).is_none() => {
                callees.models.insert(name, self.open_model(name).await?.into_ready(breaker()));
            }
            Kind::Tool if callees.tools.get(name).is_none() => {
                let (rules, backend) = self.connect_tool(name).await?;
                let tool = ReadyTool::new(name, rules, backend, breaker(), config.policy.closed);
                callees.tools.insert(name, tool.map_err(under)?);
            }
            Kind::Files if callees.folders.get(name).is_none() => {
                let (folder, all) = (config.folder_named(name)?.clone(), config.folders.clone());
                let (own_name, guarded) = (name.to_owned(), config.guarded_paths());
                let opened = try_blocking(move || folder.open(&own_name, guarded, &all)).await;
                callees.folders.insert(name, opened.map_err(under)?);
            }
            _ => {}
        }
        Ok(())
    }

    async fn connect_tool(&self, name: &str) -> Result<(ToolRules, Box<dyn ToolBackend>), Error> {
        let (policy, tool) = (&self.config().policy, self.config().tool_named(name)?);
        let Some((reply, account)) =
            tool.reply().and_then(|it| Some((it, self.0.accounts.get(&it.mailbox)?)))
        else {
            return self.0.servers.connect(name, tool).await.map_err(|error| policy.error(error));
        };
        let backend = ReplyTool::new(name, account.clone(), reply.is_draft, tool.rules.timeout);
        let backend = backend.map_err(|error| {
            policy.error(format_args!("[mailboxes.{}]: {error}", reply.mailbox))
        })?;
        Ok((tool.rules.clone(), Box::new(backend)))
    }

    /// The config's mailboxes, by name.
    #[doc(hidden)]
    pub fn mail_accounts(&self) -> &BTreeMap<String, Arc<Account>> {
        &self.0.accounts
    }

    pub(crate) async fn open_model(&self, name: &str) -> Result<ModelConnection, Error> {
        let (own_name, model) = (name.to_owned(), self.config().model_named(name)?.clone());
        let opened = try_blocking(move || ModelConnection::open(&own_name, &model)).await;
        opened.map_err(|error| self.config().policy.error_under(Kind::Model, name, error))
    }

    /// A tool's definition as its MCP server lists it, if the operator has pinned the tool.
    pub(crate) async fn pinned_words(&self, tool: &str) -> Result<Option<Value>, Error> {
        let defined = self.config().tool_named(tool)?;
        if let Some(server) = defined.pin().and(defined.server()) {
            self.check_policies_for_server(server)?;
        }
        let words = self.0.servers.pinned_words(tool, defined).await;
        words.map_err(|error| self.config().policy.error(error))
    }
}

pub(crate) fn no_journal() -> Error {
    ErrorKind::Journal.because("that needs a journal, and this runtime keeps none")
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Runtime").field(self.config()).finish()
    }
}
