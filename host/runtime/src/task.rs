//! `Task`: an agent with the caller's settings and hooks, before it is prepared as a job.

use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use lazaret_kernel::{Definition, JobSpec};
use serde_json::Value;

use crate::hooks::{Hooks, SpendHook};
use crate::{Agent, Error, Hashing, Report, Schema, Usd, text_file};

/// An agent, with the settings that apply to every input that it is run on.
#[derive(Clone)]
#[must_use]
pub struct Task {
    pub(crate) spec: JobSpec,
    /// The configured agents that this one can start, for the fingerprint and the lock check.
    pub(crate) descendants: Vec<Arc<Definition>>,
    pub(crate) hooks: Option<Hooks>,
}

impl Task {
    /// A task whose input is `{}`. For an agent from the config, see [`Runtime::task`](crate::Runtime::task).
    pub fn new(agent: Agent) -> Self {
        let mut task = Self::of(Arc::new(Definition::of(&agent)));
        task.spec.is_given_by_path = !agent.is_builtin();
        task
    }

    pub(crate) fn of(definition: Arc<Definition>) -> Self {
        Self { spec: JobSpec::new(definition), descendants: Vec::new(), hooks: None }
    }

    /// Sets the agent's JSON input, which must fit its input schema.
    pub fn input(mut self, input: Value) -> Self {
        self.spec.input = input;
        self
    }

    /// Reads [`input`](Self::input) from a file.
    pub fn input_file(self, path: impl AsRef<Path>) -> Result<Self, Error> {
        Ok(self.input(text_file::read_json(path.as_ref())?.to_value()))
    }

    /// Requires the output to match this schema, as well as the manifest's.
    pub fn output_schema(mut self, schema: Schema) -> Self {
        self.spec.output_schema = Some(schema);
        self
    }

    /// Reads [`output_schema`](Self::output_schema) from a file.
    pub fn output_schema_file(self, path: impl AsRef<Path>) -> Result<Self, Error> {
        Ok(self.output_schema(text_file::read_schema(path.as_ref())?))
    }

    /// Binds each model slot of the agent and its descendants to the model `name`. The scope must still allow
    /// that model.
    pub fn model(mut self, name: &str) -> Self {
        self.spec.model = Some(name.to_owned());
        self
    }

    /// Keeps each run's content in the [journal](crate::journal): its components, its documents and every
    /// reply. The run can then be replayed and resumed, and suspends if it needs an approval that nobody is
    /// there to give.
    pub fn record(mut self) -> Self {
        self.spec.is_recorded = true;
        self
    }

    /// Runs the agent on each attachment of a mail, within that mail's limits.
    #[doc(hidden)]
    pub fn each_attachment(mut self) -> Self {
        self.spec.each_attachment = true;
        self
    }

    /// Withholds every call that changes something or sends data out, and tells the agent that it succeeded.
    #[doc(hidden)]
    pub fn for_evaluation(mut self) -> Self {
        self.spec.is_evaluation = true;
        self
    }

    /// Keeps the front end's own note with each recorded run.
    #[doc(hidden)]
    pub fn noting(mut self, note: Value) -> Self {
        self.spec.note = note;
        self
    }

    /// The task's input and output schema, which a front end sends along with the agent.
    #[doc(hidden)]
    pub fn choices(&self) -> (&Value, Option<&Schema>) {
        (&self.spec.input, self.spec.output_schema.as_ref())
    }

    /// Its agent, if that was given as a component and not by a name.
    #[doc(hidden)]
    pub fn component_by_path(&self) -> Option<&Agent> {
        self.spec.component_by_path()
    }

    /// Limits what all of the job's inputs may cost together.
    pub fn total_cost(mut self, limit: Usd) -> Self {
        self.spec.total_cost = Some(limit);
        self
    }

    /// Counts what an earlier, unfinished batch spent against [`total_cost`](Self::total_cost).
    pub fn already_spent(mut self, amount: Usd) -> Self {
        self.spec.already_spent = amount;
        self
    }

    /// Calls `record` with the job's total spend, reservations included, before and after each paid request.
    ///
    /// If `record` fails, the request is not sent. So the last total that it stored covers all spending.
    pub fn on_spend(
        mut self,
        record: impl Fn(Usd) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.hooks.get_or_insert_default().on_spend = Some(SpendHook::new(Arc::new(record)));
        self
    }

    /// Before an input's first write, calls `record` with the `outcome_unknown` result to use if the process
    /// dies. If `record` fails, the write is not made. So a restart need never repeat a write.
    ///
    /// A recorded run that may write also calls `record` with a `suspended` result as it starts.
    pub fn before_write(
        mut self,
        record: impl Fn(&Report) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.hooks.get_or_insert_default().before_write = Some(Arc::new(record));
        self
    }

    /// Gives `record` a `suspended` result before the journal learns of a recorded run. If `record`
    /// fails, the run does not start.
    #[doc(hidden)]
    pub fn before_start(
        mut self,
        record: impl Fn(&Report) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.hooks.get_or_insert_default().before_start = Some(Arc::new(record));
        self
    }

    /// Calls `see` with each result as its run ends, which can be long before a batch returns it in order.
    ///
    /// `see` runs on the executor, so it should not block for long. A panic in it reaches whoever waits for
    /// that result.
    pub fn on_report(mut self, see: impl Fn(&Report) + Send + Sync + 'static) -> Self {
        self.hooks.get_or_insert_default().on_report = Some(Arc::new(see));
        self
    }

    /// A digest of the agent and its descendants, the input and the output schema. Two tasks with the
    /// same one give results that belong in one file.
    pub fn fingerprint(&self) -> String {
        let schema = self.spec.output_schema.as_ref().map(Schema::as_json);
        let choices = serde_json::json!([self.spec.input, schema]).to_string();
        let mut all = Hashing::default();
        all.add(self.spec.definition.identity().as_ref());
        all.add(choices.as_bytes());
        self.descendants.iter().for_each(|child| all.add(child.identity().as_ref()));
        let modes = [
            (self.spec.each_attachment, "each attachment"),
            (self.spec.is_evaluation, "evaluation"),
        ];
        modes.iter().filter(|(is_on, _)| *is_on).for_each(|(_, mode)| all.add(mode.as_bytes()));
        all.finish().to_string()
    }

    /// The most specific output schema: the caller's, or else the agent's own.
    pub fn schema(&self) -> Option<&Schema> {
        self.spec.output_schema.as_ref().or_else(|| self.spec.definition.output_schemas().next())
    }
}

impl fmt::Debug for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task")
            .field("agent", &self.spec.definition.name)
            .field("model", &self.spec.model)
            .finish_non_exhaustive()
    }
}
