//! An engine, and what has been made ready under one operator's policy.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use lazaret_core::capability::Kind;
use lazaret_core::outcome::Code;
use serde_json::Value;
use tracing::Instrument;

use crate::admission::{Admission, Grant, Linked};
use crate::agent::{AgentBody, Definition};
use crate::children::RunHandle;
use crate::engine::Engine;
use crate::folder::OpenFolder;
use crate::journal::{Journal, Writer};
use crate::model::Connection;
use crate::outage::{Breakers, SharedBreaker};
use crate::owned;
use crate::review::Lock;
use crate::sealed::OutputRules;
use crate::tool::Toolbox;
use crate::tree::Run;
use crate::{Config, Error, Failure, Input, Inspection, Job, Report, RunId, Task, lock, prepare};

/// An engine under one operator's policy. Make one and share it: cloning is cheap.
///
/// Its futures need a Tokio runtime with the time and I/O drivers.
#[derive(Clone)]
pub struct Runtime(Arc<RuntimeState>);

struct RuntimeState {
    config: Config,
    engine: Engine,
    linked: Linked,
    toolbox: Toolbox,
    breakers: Breakers,
    /// What the config's lock says, once the config has been held to it.
    lock: OnceLock<Result<Option<Lock>, Error>>,
    /// It is opened for the first job.
    writer: OnceLock<Option<Result<Arc<Writer>, Error>>>,
    models: Mutex<HashMap<String, Arc<Connection>>>,
    folders: Mutex<HashMap<String, Arc<OpenFolder>>>,
    output_rules: Mutex<HashMap<String, Arc<OutputRules>>>,
    /// The runs that can be given children.
    parents: Mutex<HashMap<RunId, Weak<Run>>>,
}

impl Runtime {
    /// Checks that the config's names refer to something, and starts the engine. Nothing is
    /// compiled yet.
    pub fn new(config: Config) -> Result<Self, Error> {
        config.check()?;
        if config.requires_audit && config.find_journal().is_none() {
            return Err(config.error(
                "`require_audit` under [security] needs a journal, and this is to keep none",
            ));
        }
        Ok(Self(Arc::new(RuntimeState {
            engine: Engine::new(&config)?,
            linked: Linked::default(),
            toolbox: Toolbox::new(&config),
            breakers: Breakers::default(),
            lock: OnceLock::new(),
            writer: OnceLock::new(),
            models: Mutex::default(),
            folders: Mutex::default(),
            output_rules: Mutex::default(),
            parents: Mutex::default(),
            config,
        })))
    }

    /// A task for the agent with this name: one from the config, or a built-in.
    pub fn task(&self, name: &str) -> Result<Task, Error> {
        let definition = self.config().definition(name)?;
        Ok(Task { descendants: self.config().descendants_of(&definition), ..Task::of(definition) })
    }

    /// Admits a task's agent and all that it may start, and compiles what the cache lacks. It starts
    /// the tool servers that they need.
    ///
    /// An agent that is refused for its imports or its signer still gives a job. Each of its runs is
    /// `blocked`. To depart from the config's lock is an error.
    pub async fn prepare(&self, task: Task) -> Result<Job, Error> {
        self.hold_to_lock(&task)?;
        let span = tracing::info_span!("admit", agent = &*task.definition.name);
        let (grant, steps) = prepare::steps(self, &task).instrument(span).await?;
        let needs_journal = task.is_recorded || self.config().requires_audit && !task.is_rehearsal;
        if self.0.writer.get().is_none() {
            let runtime = self.clone();
            off_thread(move || runtime.open_writer(needs_journal)).await?;
        }
        if needs_journal {
            let writer = self.writer().cloned().unwrap_or_else(|| Err(no_journal()))?;
            writer.fault_in_opening().map_or(Ok(()), Err)?;
        }
        Ok(Job::new(self, task, grant, steps))
    }

    /// Refuses a config or a task that departs from the lock.
    #[doc(hidden)]
    pub fn hold_to_lock(&self, task: &Task) -> Result<(), Error> {
        self.check_lock()?.iter().try_for_each(|lock| lock.admit(self, task))
    }

    /// Gives the config's lock, if it has one, unless the config departs from it.
    pub(crate) fn check_lock(&self) -> Result<&Option<Lock>, Error> {
        self.0.lock.get_or_init(|| Lock::enforce(self)).as_ref().map_err(Error::clone)
    }

    /// Opens the journal. Unless that is failing, it holds all that this runtime has done. This blocks.
    pub fn journal(&self) -> Result<Journal, Error> {
        self.writer().into_iter().flatten().for_each(|writer| writer.catch_up());
        Journal::open(&self.config().find_journal().ok_or_else(no_journal)??)
    }

    /// Waits for the audit's latest entries, which are written in groups. Dropping the last clone of
    /// the runtime and of its jobs does the same. This blocks.
    pub fn flush_journal(&self) {
        self.writer().into_iter().flatten().for_each(|writer| writer.flush());
    }

    /// What a task's agent imports and is granted, whom it can start, and which fields of its output
    /// can hold text. Nothing is compiled or run.
    pub fn inspect(&self, task: &Task) -> Result<Inspection, Error> {
        Inspection::of(self, task)
    }

    /// Runs a tree whose root is `lead`, the caller's own code, with all of the root scope.
    ///
    /// What `lead` returns is the result's output, under the agent name `name`. It is dropped if
    /// the time runs out or a required child fails, and no child outlives it.
    pub async fn supervise<Led>(
        &self,
        name: &str,
        input: Input,
        lead: impl FnOnce(RunHandle) -> Led,
    ) -> Result<Report, Error>
    where
        Led: Future<Output = Result<Value, Failure>>,
    {
        let job =
            self.prepare(Task::of(Arc::new(Definition::new(name, AgentBody::Supervisor)))).await?;
        Ok(job.led_by(input, lead).await)
    }

    /// A run that may be given children, such as the [caller of a tool](crate::tool::Call::run).
    ///
    /// It is a `conflict` if the run has finished, may not delegate, or is another runtime's.
    pub fn parent(&self, run: RunId) -> Result<RunHandle, Failure> {
        let found = lock(&self.0.parents).get(&run).and_then(Weak::upgrade);
        found.map(RunHandle::new).ok_or_else(|| {
            Failure::new(Code::Conflict, format!("{run} is not a running parent of this runtime"))
        })
    }

    /// Stops the tool servers that it started, as dropping its last clone does. This blocks until they
    /// have exited, for at most twice their `stop_timeout`. A later call starts a server again.
    pub fn stop_tool_servers(&self) {
        self.0.toolbox.stop_servers();
    }

    pub(crate) fn config(&self) -> &Config {
        &self.0.config
    }

    pub(crate) fn writer(&self) -> Option<&Result<Arc<Writer>, Error>> {
        self.0.writer.get()?.as_ref()
    }

    /// Where the journal `is_needed`, a fault in it is the caller's error, and needs no warning.
    fn open_writer(&self, is_needed: bool) {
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
        off_thread(move || work(&runtime.journal()?)).await?
    }

    pub(crate) fn engine(&self) -> &Engine {
        &self.0.engine
    }

    pub(crate) fn breakers(&self) -> &Breakers {
        &self.0.breakers
    }

    /// `target` is the capability of a model or a read tool.
    pub(crate) fn breaker(&self, target: &str) -> Arc<SharedBreaker> {
        self.0.breakers.of(target, self.config())
    }

    pub(crate) fn toolbox(&self) -> &Toolbox {
        &self.0.toolbox
    }

    pub(crate) async fn admit(
        &self,
        grant: &Grant,
        remedy: fn(&str) -> String,
    ) -> Result<Admission, Error> {
        self.0.linked.admit(self.engine(), self.config(), grant, remedy).await
    }

    /// A model is connected when an agent can first call it, so an unused one needs no key.
    pub(crate) fn model(&self, name: &str) -> Result<Arc<Connection>, Error> {
        made_once(&self.0.models, name, || {
            Connection::open(name, self.config().model_named(name)?)
                .map_err(|error| self.config().error_under(Kind::Model, name, error))
        })
    }

    pub(crate) fn folder(&self, name: &str) -> Result<Arc<OpenFolder>, Error> {
        made_once(&self.0.folders, name, || {
            (self.config().folder_named(name)?.open(name, self.config()))
                .map_err(|error| self.config().error_under(Kind::Files, name, error))
        })
    }

    /// For an agent of the config, or a built-in. Its fields are classed once, however often it runs.
    pub(crate) fn output_rules(&self, definition: &Definition) -> Result<Arc<OutputRules>, Error> {
        made_once(&self.0.output_rules, &definition.name, || {
            OutputRules::new(definition, None, self.config().closed)
        })
    }

    pub(crate) fn remember(&self, run: &Arc<Run>) {
        if run.grant.delegates() {
            lock(&self.0.parents).insert(run.id, Arc::downgrade(run));
        }
    }

    pub(crate) fn forget(&self, run: RunId) {
        lock(&self.0.parents).remove(&run);
    }
}

async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Error> {
    owned::blocking(work).await.map_err(Error::new)
}

fn no_journal() -> Error {
    Error::new("that needs a journal, and this runtime keeps none")
}

fn made_once<T>(
    made: &Mutex<HashMap<String, Arc<T>>>,
    name: &str,
    make: impl FnOnce() -> Result<T, Error>,
) -> Result<Arc<T>, Error> {
    let mut made = lock(made);
    match made.get(name) {
        Some(thing) => Ok(thing.clone()),
        None => Ok(made.entry(name.to_owned()).or_insert(Arc::new(make()?)).clone()),
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Runtime").field(self.config()).finish()
    }
}
