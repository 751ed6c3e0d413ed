//! The operator's rules on a tool's calls and on an agent's output.
//!
//! The expression language is in `lazaret-rules`, so that the kernel does not depend on it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A condition that a call or an output must meet.
#[derive(Debug, Clone)]
pub struct Rule {
    /// The condition.
    pub require: Arc<dyn Expression>,
    /// What happens if the condition is false. An error always denies.
    pub otherwise: Otherwise,
    /// What the agent, and any person who is asked, is told.
    pub message: Option<String>,
}

/// What happens to a call that breaks a rule or a bound.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Otherwise {
    /// It is denied.
    #[default]
    Deny,
    /// It is made only if a person approves it.
    Ask,
}

/// A parsed expression.
pub trait Expression: Debug + Send + Sync {
    /// Its text, as the operator wrote it.
    fn source(&self) -> &str;

    /// What it reads.
    fn uses(&self) -> &Uses;

    /// Evaluates it on a call's arguments or an agent's output, with a limit on the work.
    /// The error can quote values, so it is only for the operator's log.
    fn evaluate(&self, subject: &Value, facts: &Facts) -> Result<Value, String>;
}

/// What an expression or a bound reads. The host gathers only that.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Uses {
    /// The arguments that it names.
    pub arguments: BTreeSet<String>,
    /// The tools whose results it reads.
    pub results: BTreeSet<String>,
    /// Whether it reads the root's input.
    pub input: bool,
    /// Whether it reads the address that a mail claims to be from.
    pub sender: bool,
    /// Whether it reads the verified sender.
    pub verified_sender: bool,
}

/// What the host knows when a call is made. No agent can choose any of it.
#[derive(Debug, Clone, Default)]
pub struct Facts {
    /// The root's input, if it is trusted.
    pub input: Option<Value>,
    /// The addresses that the caller's mails claim to be from.
    pub senders: Vec<String>,
    /// The verified sender, in lower case.
    pub verified_sender: Option<String>,
    /// Who gets the reply, if the tool replies to mail.
    pub recipient: Option<String>,
    /// Each tool's successful results that the caller may see, oldest first.
    pub results: BTreeMap<String, Vec<Arc<Value>>>,
}

impl Rule {
    /// Whether `subject` meets the condition.
    pub fn holds(&self, subject: &Value, facts: &Facts) -> Result<bool, String> {
        let value = self.require.evaluate(subject, facts)?;
        value.as_bool().ok_or_else(|| "its value is neither true nor false".to_owned())
    }
}

impl Uses {
    /// Adds all that `other` reads.
    pub fn extend(&mut self, other: &Self) {
        self.arguments.extend(other.arguments.iter().cloned());
        self.results.extend(other.results.iter().cloned());
        self.input |= other.input;
        self.sender |= other.sender;
        self.verified_sender |= other.verified_sender;
    }
}
