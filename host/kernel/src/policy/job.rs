//! What a caller asks to have run, and what the operator's policy grants it.

use std::sync::Arc;

use lazaret_core::{
    Ask, Error, ErrorKind, Kind, Provenance, Rejection, Schema, Setting, Taint, Usd, schema,
};
use lazaret_engine::Agent;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Child, Definition, Grant, GrantSource, Narrowing, OutputRules, Policy};
use crate::report::RunId;

/// An agent, with the choices that hold for every input that it is run on.
#[derive(Clone)]
pub struct JobSpec {
    pub definition: Arc<Definition>,
    pub input: Value,
    pub output_schema: Option<Schema>,
    /// The operator's choice for every model slot.
    pub model: Option<String>,
    pub total_cost: Option<Usd>,
    pub already_spent: Usd,
    pub is_recorded: bool,
    /// Opaque data from the caller (the CLI or a server), stored with each recorded run.
    pub note: Value,
    pub narrowings: Vec<Narrowing>,
    /// Set for a recorded job that has a `total_cost`.
    pub batch: Option<BatchLimit>,
    pub resumes: Option<Resumption>,
    /// Whether its agent was given as a component, and not by a name.
    pub is_given_by_path: bool,
    /// The mailbox that its inputs come from. The first document of each is then the mail, and any
    /// others are the earlier mails of its thread.
    pub mailbox: Option<String>,
    /// Whether the agent is run on each attachment of a mail, and not on the mail.
    pub each_attachment: bool,
    /// Whether calls that change things or send data out are only noted, and not made.
    pub is_evaluation: bool,
}

/// Settings for a job that resumes one tree, which an earlier process started.
#[derive(Clone)]
pub struct Resumption {
    /// The scope that the root was first granted. The resumed run gets no more than this.
    pub scope: Ask,
    /// Whether the `resumed` audit entry was already written, together with the answer to an approval.
    pub is_in_the_audit: bool,
}

/// A cost limit that several trees share. The journal's `batches` table holds their total spend.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct BatchLimit {
    pub id: RunId,
    pub limit_micros: u64,
}

impl JobSpec {
    pub fn new(definition: Arc<Definition>) -> Self {
        Self {
            definition,
            input: Value::Object(Default::default()),
            output_schema: None,
            model: None,
            total_cost: None,
            already_spent: Usd(0),
            is_recorded: false,
            note: Value::Null,
            narrowings: Vec::new(),
            batch: None,
            resumes: None,
            is_given_by_path: false,
            mailbox: None,
            each_attachment: false,
            is_evaluation: false,
        }
    }

    /// Its agent, if that was given as a component and not by a name.
    pub fn component_by_path(&self) -> Option<&Agent> {
        self.definition.component().filter(|_| self.is_given_by_path)
    }

    /// Validates the job, and returns the JSON input that the agent will receive. Blocks the thread.
    pub fn check(&self) -> Result<String, Error> {
        let (definition, name) = (&self.definition, &self.definition.name);
        let (input, schema) = (Setting::Input, Setting::Schema);
        let cause = if self.output_schema.is_none() && definition.lacks_output_schema() {
            match self.mailbox {
                Some(_) => format!(
                    "`{name}` has no output schema; a mailbox needs an agent with an `output_schema`"
                ),
                None => format!("`{name}` has no output schema of its own; give one with {schema}"),
            }
        } else if !definition.is_reader() {
            return checked_input(&self.input, definition, &input.to_string());
        } else if self.input == json!({}) {
            return Ok(String::new());
        } else {
            format!("invalid_input: `{name}` takes no {input}")
        };
        Err(ErrorKind::Input.because(cause))
    }

    /// What `policy` grants the root of each of its trees.
    pub fn root_grant(&self, policy: &Policy) -> Result<Grant, Error> {
        let (definition, (scope, limits)) = (&self.definition, policy.narrowed(&self.narrowings));
        let had = self.resumes.as_ref().map(|resumed| scope.narrow(&resumed.scope).scope);
        let source = GrantSource {
            scope: &had.unwrap_or(scope),
            limits: &limits,
            ceiling: &policy.limits,
            model: self.model.as_deref(),
        };
        let output = OutputRules::new(definition, self.output_schema.as_ref(), policy.closed)?;
        let grant = Grant::new(source, definition, &Child::new(&definition.name), Arc::new(output));
        let mut grant = grant.map_err(|excess| {
            policy.error_under(
                Kind::Agent,
                &definition.name,
                format_args!("{excess} under [limits]"),
            )
        })?;
        if self.narrowings.iter().any(|narrowing| narrowing.distrusts_input) {
            grant.provenance.absorb(&Provenance::new(Some(Taint::Input), None));
        }
        Ok(grant)
    }

    /// The limit that a resumed tree will share with the rest of this job.
    pub(crate) fn new_batch(&self) -> Option<BatchLimit> {
        let limit = self.total_cost.filter(|_| self.is_recorded)?;
        let limit_micros = limit.0.saturating_sub(self.already_spent.0);
        Some(BatchLimit { id: RunId::fresh(), limit_micros })
    }
}

/// Validates `input` against the agent's schemas. Errors may quote it, since the caller supplied it.
pub fn checked_input(
    input: &Value,
    definition: &Definition,
    subject: &str,
) -> Result<String, Error> {
    let (input, schemas) = (input.to_string(), Vec::from_iter(definition.input_schemas().cloned()));
    let started = std::time::Instant::now();
    let cause = match schema::check(&input, &schemas, &|| started.elapsed().as_secs() >= 10) {
        Ok(_) => return Ok(input),
        Err(Rejection::Unfit { detail, .. }) => detail,
        Err(Rejection::TooCostly | Rejection::OutOfTime) => {
            "checking it takes too much work".to_owned()
        }
    };
    Err(ErrorKind::Input.because(format_args!(
        "invalid_input: {subject} does not fit the input schema of `{}`: {cause}",
        definition.name
    )))
}
