use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};

use crate::failure::encode;
use crate::model::ToolCall;
use crate::{Failure, Sealed};

/// A request for one child. Whatever it asks for, it gets no more than this run has.
#[derive(Debug, Clone, PartialEq)]
#[must_use]
pub struct Child(Value);

impl Child {
    /// The agent `name`, with the input `{}` and all of this run's documents that its scope permits.
    pub fn new(name: &str) -> Self {
        Self(json!({"agent": name}))
    }

    /// The agent that a model's call names, with the call's arguments as its input.
    pub fn for_call(call: &ToolCall) -> Result<Self, Failure> {
        let arguments = if call.arguments.trim().is_empty() { "{}" } else { &call.arguments };
        let input: Value = serde_json::from_str(arguments).map_err(|error| Failure {
            code: "invalid_input".to_owned(),
            cause: Some(format!("the arguments are not JSON: {error}")),
        })?;
        Ok(Self::new(&call.name).with("input", input).with("tool_call", call.id.as_str()))
    }

    /// Sets its input.
    pub fn input(self, input: &impl Serialize) -> Result<Self, Failure> {
        Ok(self.with("input", encode(input)?))
    }

    /// Asks a further question of this agent's latest run, which must be a prompt agent that has
    /// answered. The child goes on with that run's conversation, and takes no input.
    pub fn follow_up(self, question: &str) -> Self {
        self.with("follow_up", question)
    }

    /// Chooses the run that a follow-up is for: by its id, or by its place among this run's children
    /// of that agent, from 0.
    pub fn follows(self, run: impl Into<Value>) -> Self {
        self.with("follows", run)
    }

    /// Says what an alternative takes for granted. Its verifier is shown this, with its digest.
    pub fn assumptions(self, assumptions: &impl Serialize) -> Result<Self, Failure> {
        Ok(self.with("assumptions", encode(assumptions)?))
    }

    /// Leaves it only these of the capabilities that it would get.
    pub fn allow(self, capabilities: &[&str]) -> Self {
        self.with("allow", capabilities)
    }

    /// Restricts it to these accounts.
    pub fn accounts(self, accounts: &[&str]) -> Self {
        self.with("accounts", accounts)
    }

    /// Restricts it to these classes of data.
    pub fn classifications(self, classifications: &[&str]) -> Self {
        self.with("classifications", classifications)
    }

    /// Passes on only these documents.
    pub fn documents<'a>(self, documents: impl IntoIterator<Item = &'a Sealed>) -> Self {
        self.with("documents", Value::from_iter(documents.into_iter().map(|it| it.handle.clone())))
    }

    /// Sets one of the keys of `[limits]`, as in `limit("cost_usd", 0.01)` or `limit("memory", "32MiB")`.
    pub fn limit(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.0["limits"][key] = value.into();
        self
    }

    /// Limits its time.
    pub fn timeout(self, time: Duration) -> Self {
        self.limit("timeout", format!("{}ms", time.as_millis()))
    }

    /// Sets its part of the spend, among branches. The default is 1.
    pub fn weight(self, weight: u32) -> Self {
        self.with("weight", weight)
    }

    fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.0[key] = value.into();
        self
    }

    pub(super) fn json(&self) -> String {
        self.0.to_string()
    }
}
