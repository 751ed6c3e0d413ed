//! Turns a task into a job: every check that can be made before the first input is read.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use lazaret_core::capability::Capability;
use lazaret_core::manifest::Content;
use lazaret_core::schema::{self, Rejection};
use lazaret_core::scope::RootScope;
use lazaret_core::text::{excerpt, suggestion};
use tracing::Instrument;

use crate::admission::{self, Cleared};
use crate::agent::Reader;
use crate::engine::Engine;
use crate::job::Steps;
use crate::model::{Connection, Model};
use crate::reading::Readers;
use crate::sandbox::Sandbox;
use crate::{Agent, Config, Error, Failure, Job, Limits, Task};

/// An engine under one operator's policy. Make one and share it: cloning is cheap.
///
/// Its futures need a Tokio runtime with the time and I/O drivers.
#[derive(Clone)]
pub struct Runtime(Arc<Shared>);

struct Shared {
    config: Config,
    engine: Engine,
}

impl Runtime {
    /// Starts the engine. Nothing is compiled yet.
    pub fn new(config: Config) -> Result<Self, Error> {
        let engine = Engine::new(config.sandboxes, config.find_home())?;
        Ok(Self(Arc::new(Shared { config, engine })))
    }

    /// Admits a task's agent, and compiles it unless the cache has it.
    ///
    /// An agent that is refused for its imports still gives a job. Each of its runs is `blocked`.
    pub async fn prepare(&self, task: Task) -> Result<Job, Error> {
        let span = tracing::info_span!("admit", agent = task.agent.name());
        let steps = self.steps(&task).instrument(span).await?;
        Ok(Job::new(&task, self.config().limits, steps))
    }

    pub(crate) fn config(&self) -> &Config {
        &self.0.config
    }

    pub(crate) fn engine(&self) -> &Engine {
        &self.0.engine
    }

    async fn steps(&self, task: &Task) -> Result<Result<Steps, Failure>, Error> {
        let name = task.agent.name();
        if task.output_schema.is_none()
            && task.agent.manifest().is_none_or(|manifest| manifest.output_schema.is_none())
        {
            return Err(Error::new(format_args!(
                "`{name}` has no output schema of its own; give one with --schema FILE"
            )));
        }
        if task.agent.is_reader() {
            if task.input.as_object().is_none_or(|input| !input.is_empty()) {
                return Err(Error::new(format_args!("invalid_input: `{name}` takes no --input")));
            }
            return Ok(Ok(Steps::Read(Readers::new(self).await?, task.output_schema.clone())));
        }
        let input = checked_input(task)?;
        let reads_first = match task.agent.content() {
            Content::Text => true,
            Content::Bytes => false,
            Content::Sealed => {
                return Err(Error::new(format_args!(
                    "`{name}` takes sealed content, which this host cannot give"
                )));
            }
        };
        let agent = match self.sandbox(task, &self.config().scope).await? {
            Ok(sandbox) => sandbox,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let readers = if reads_first { Some(Readers::new(self).await?) } else { None };
        Ok(Ok(Steps::Run { readers, agent, input }))
    }

    /// A reader gets `parts` and nothing else, whatever the operator's scope.
    pub(crate) async fn reader(&self, which: Reader) -> Result<Sandbox, Error> {
        let root = RootScope {
            capabilities: "parts".parse().into_iter().collect(),
            ..RootScope::default()
        };
        self.sandbox(&Task::new(Agent::reader(which)?), &root).await?.map_err(Error::new)
    }

    async fn sandbox(
        &self,
        task: &Task,
        root: &RootScope,
    ) -> Result<Result<Sandbox, Failure>, Error> {
        let manifest = task.agent.manifest();
        let chosen = task.model.as_deref().map(|name| self.capability_for(name)).transpose()?;
        let cleared = match admission::clear(&task.agent, root, chosen.as_ref()) {
            Ok(cleared) => cleared,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let models = self.connect(&cleared, task)?;
        let admitted = cleared.admit(self.engine(), models).await?;

        let own_schema = manifest.and_then(|manifest| manifest.output_schema.clone());
        let output_schemas = task.output_schema.clone().into_iter().chain(own_schema).collect();
        let limits = self.limits_for(&task.agent);
        Ok(admitted.map(|admitted| Sandbox {
            runtime: self.clone(),
            admitted: Arc::new(admitted),
            limits,
            output_schemas,
        }))
    }

    fn limits_for(&self, agent: &Agent) -> Limits {
        let mut limits = self.config().limits;
        if agent.is_reader() {
            // What the reader returns is a document, and is held to the limit on those.
            limits.output_size = limits.input_size;
        }
        agent.manifest().map_or(limits, |manifest| manifest.limits.within(limits))
    }

    fn capability_for(&self, model: &str) -> Result<Capability, Error> {
        self.model_named(model)?;
        format!("model:{model}").parse().map_err(Error::new)
    }

    fn model_named(&self, name: &str) -> Result<&Model, Error> {
        let config = self.config();
        config.models.get(name).ok_or_else(|| {
            let (name, near) =
                (excerpt(name), suggestion(name, config.models.keys().map(String::as_str)));
            config.error(format_args!(
                "there is no model `{name}`; define [models.{name}] in lazaret.toml{near}"
            ))
        })
    }

    /// Only the models that this agent can call are checked, so an unused one needs no key.
    fn connect(
        &self,
        cleared: &Cleared,
        task: &Task,
    ) -> Result<BTreeMap<String, Arc<Connection>>, Error> {
        let has_budget = self.config().limits.cost.or(task.total_cost).is_some();
        let connect = |name: &str| {
            let connection = Connection::open(name, self.model_named(name)?, has_budget);
            connection
                .map(Arc::new)
                .map_err(|error| self.config().error(format_args!("[models.{name}]: {error}")))
        };
        cleared.slots.iter().map(|(slot, name)| Ok((slot.clone(), connect(name)?))).collect()
    }
}

/// The input is the operator's own, so a refusal may point into it.
fn checked_input(task: &Task) -> Result<String, Error> {
    let input = task.input.to_string();
    let schema = task.agent.manifest().and_then(|manifest| manifest.input_schema.clone());
    let started = std::time::Instant::now();
    let cause =
        match schema::check(&input, schema.as_slice(), &|| started.elapsed().as_secs() >= 10) {
            Ok(_) => return Ok(input),
            Err(Rejection::Unfit { detail, .. }) => detail,
            Err(Rejection::TooCostly | Rejection::OutOfTime) => {
                "checking it takes too much work".to_owned()
            }
        };
    Err(Error::new(format_args!(
        "invalid_input: --input does not fit the input schema of `{}`: {cause}",
        task.agent.name()
    )))
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Runtime").field(self.config()).finish()
    }
}
