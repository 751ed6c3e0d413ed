//! What a caller wants done.

use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use lazaret_core::scope::Ask;
use serde_json::Value;

use crate::agent::Definition;
use crate::front::Narrowing;
use crate::journal::History;
use crate::journal::rows::BatchLimit;
use crate::tree::{JobContext, SpendHook};
use crate::{Agent, Error, Hashing, Report, Schema, Usd, text_file};

pub(crate) type ReportHook = Arc<dyn Fn(&Report) + Send + Sync>;
pub(crate) type WriteHook = Arc<dyn Fn(&Report) -> io::Result<()> + Send + Sync>;

/// An agent, with the choices that hold for every input that it is run on.
#[derive(Clone)]
#[must_use]
pub struct Task {
    pub(crate) definition: Arc<Definition>,
    /// For the fingerprint.
    pub(crate) descendants: Vec<Arc<Definition>>,
    pub(crate) input: Value,
    pub(crate) output_schema: Option<Schema>,
    pub(crate) model: Option<String>,
    pub(crate) total_cost: Option<Usd>,
    pub(crate) already_spent: Usd,
    pub(crate) on_spend: Option<SpendHook>,
    pub(crate) on_report: Option<ReportHook>,
    pub(crate) before_write: Option<WriteHook>,
    pub(crate) before_start: Option<WriteHook>,
    /// The job whose total and whose fate it shares, for a run that a batch resumes.
    pub(crate) part_of: Option<Arc<JobContext>>,
    pub(crate) is_recorded: bool,
    pub(crate) note: Value,
    pub(crate) narrowings: Vec<Narrowing>,
    /// A recorded job with a `total_cost` has one.
    pub(crate) batch: Option<BatchLimit>,
    pub(crate) resumes: Option<Resumption>,
    /// Whether its agent was given as a component, and not by a name.
    pub(crate) is_loose: bool,
    /// Its job is never run.
    pub(crate) is_rehearsal: bool,
}

/// The one tree that a task goes on with.
#[derive(Clone)]
pub(crate) struct Resumption {
    pub(crate) history: Arc<History>,
    /// What its root was granted.
    pub(crate) scope: Ask,
    /// Whether its `resumed` entry has been written already, together with an answer.
    pub(crate) is_in_the_audit: bool,
}

impl Task {
    /// A task whose input is `{}`. For an agent from the config, see [`Runtime::task`](crate::Runtime::task).
    pub fn new(agent: Agent) -> Self {
        Self { is_loose: !agent.is_builtin(), ..Self::of(Arc::new(Definition::of(&agent))) }
    }

    pub(crate) fn of(definition: Arc<Definition>) -> Self {
        Self {
            definition,
            descendants: Vec::new(),
            input: Value::Object(Default::default()),
            output_schema: None,
            model: None,
            total_cost: None,
            already_spent: Usd(0),
            on_spend: None,
            on_report: None,
            before_write: None,
            before_start: None,
            part_of: None,
            is_recorded: false,
            note: Value::Null,
            narrowings: Vec::new(),
            batch: None,
            resumes: None,
            is_loose: false,
            is_rehearsal: false,
        }
    }

    /// Sets the agent's JSON input, which must fit its input schema.
    pub fn input(mut self, input: Value) -> Self {
        self.input = input;
        self
    }

    /// Reads [`input`](Self::input) from a file.
    pub fn input_file(self, path: impl AsRef<Path>) -> Result<Self, Error> {
        Ok(self.input(text_file::read_json(path.as_ref())?.to_value()))
    }

    /// Holds the output to a schema of the caller's, as well as to the manifest's.
    pub fn output_schema(mut self, schema: Schema) -> Self {
        self.output_schema = Some(schema);
        self
    }

    /// Reads [`output_schema`](Self::output_schema) from a file.
    pub fn output_schema_file(self, path: impl AsRef<Path>) -> Result<Self, Error> {
        Ok(self.output_schema(text_file::read_schema(path.as_ref())?))
    }

    /// Binds each model slot of the agent and its descendants to the model `name`. That does not allow it.
    pub fn model(mut self, name: &str) -> Self {
        self.model = Some(name.to_owned());
        self
    }

    /// Keeps each run's content in the [journal](crate::journal): its components, its documents and
    /// every reply. It can then be replayed and resumed, and waits for an approval that nobody is
    /// there to give.
    pub fn record(mut self) -> Self {
        self.is_recorded = true;
        self
    }

    /// Keeps the front end's own note with each recorded run.
    #[doc(hidden)]
    pub fn noting(mut self, note: Value) -> Self {
        self.note = note;
        self
    }

    /// The choices that a front end has to send along with its agent: the input and the output schema.
    #[doc(hidden)]
    pub fn choices(&self) -> (&Value, Option<&Schema>) {
        (&self.input, self.output_schema.as_ref())
    }

    /// Its agent, if that was given as a component and not by a name.
    #[doc(hidden)]
    pub fn loose_component(&self) -> Option<&Agent> {
        self.definition.component().filter(|_| self.is_loose)
    }

    /// Limits what all of the job's inputs may cost together.
    pub fn total_cost(mut self, limit: Usd) -> Self {
        self.total_cost = Some(limit);
        self
    }

    /// Counts what an earlier, unfinished batch spent against [`total_cost`](Self::total_cost).
    pub fn already_spent(mut self, amount: Usd) -> Self {
        self.already_spent = amount;
        self
    }

    /// Tells `record` the job's total, reservations included, before each paid request and after it.
    ///
    /// If `record` fails, the request is not sent. So what it last stored covers all that was spent.
    pub fn on_spend(
        mut self,
        record: impl Fn(Usd) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.on_spend = Some(Arc::new(record));
        self
    }

    /// Before an input's first write, gives `record` the `outcome_unknown` result that stands if the
    /// process dies. If `record` fails, the write is not made. So a restart need never repeat one.
    ///
    /// A recorded run that may write also gives it a `suspended` result as it starts.
    pub fn before_write(
        mut self,
        record: impl Fn(&Report) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.before_write = Some(Arc::new(record));
        self
    }

    /// Gives `record` a `suspended` result before the journal learns of a recorded run. If `record`
    /// fails, the run does not start.
    #[doc(hidden)]
    pub fn before_start(
        mut self,
        record: impl Fn(&Report) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.before_start = Some(Arc::new(record));
        self
    }

    /// Shows `see` each result as its run ends, which in a batch can be long before its turn comes.
    pub fn on_report(mut self, see: impl Fn(&Report) + Send + Sync + 'static) -> Self {
        self.on_report = Some(Arc::new(see));
        self
    }

    /// A digest of the agent and its descendants, the input and the output schema. Two tasks with the
    /// same one give results that belong in one file.
    pub fn fingerprint(&self) -> String {
        let schema = self.output_schema.as_ref().map(Schema::as_json);
        let choices = serde_json::json!([self.input, schema]).to_string();
        let mut all = Hashing::default();
        all.add(self.definition.identity().as_ref());
        all.add(choices.as_bytes());
        self.descendants.iter().for_each(|child| all.add(child.identity().as_ref()));
        all.finish().to_string()
    }

    /// The schema that says most about the output: the caller's, or else the agent's own.
    pub fn schema(&self) -> Option<&Schema> {
        self.output_schema.as_ref().or_else(|| self.definition.output_schemas().next())
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task")
            .field("agent", &self.definition.name)
            .field("model", &self.model)
            .finish_non_exhaustive()
    }
}
