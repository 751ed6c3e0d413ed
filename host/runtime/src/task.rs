//! What a caller wants done.

use std::path::Path;

use lazaret_core::json;
use serde_json::Value;

use crate::{Agent, Error, Schema, Usd, text_file};

/// An agent, with the choices that hold for every input that it is run on.
#[derive(Debug, Clone)]
#[must_use]
pub struct Task {
    pub(crate) agent: Agent,
    pub(crate) input: Value,
    pub(crate) output_schema: Option<Schema>,
    pub(crate) model: Option<String>,
    pub(crate) total_cost: Option<Usd>,
}

impl Task {
    /// A task whose input is `{}`.
    pub fn new(agent: Agent) -> Self {
        Self {
            agent,
            input: Value::Object(Default::default()),
            output_schema: None,
            model: None,
            total_cost: None,
        }
    }

    /// Sets the agent's JSON input, which must fit its input schema.
    pub fn input(mut self, input: Value) -> Self {
        self.input = input;
        self
    }

    /// Reads [`input`](Self::input) from a file.
    pub fn input_file(self, path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let input = json::parse(&text_file::read(path)?);
        Ok(self.input(
            input.map_err(|error| Error::in_file(path, format_args!("not valid JSON: {error}")))?,
        ))
    }

    /// Holds the output to a schema of the caller's, as well as to the manifest's.
    pub fn output_schema(mut self, schema: Schema) -> Self {
        self.output_schema = Some(schema);
        self
    }

    /// Reads [`output_schema`](Self::output_schema) from a file.
    pub fn output_schema_file(self, path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let schema = text_file::read(path)?.parse().map_err(|error| Error::in_file(path, error))?;
        Ok(self.output_schema(schema))
    }

    /// Binds each of the agent's model slots to the model `name`. That does not allow it.
    pub fn model(mut self, name: &str) -> Self {
        self.model = Some(name.to_owned());
        self
    }

    /// Limits what all of the job's inputs may cost together.
    pub fn total_cost(mut self, limit: Usd) -> Self {
        self.total_cost = Some(limit);
        self
    }
}
