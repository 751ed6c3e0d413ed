//! A parent's request for one child.

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::time::Duration;

use lazaret_core::json::even_if_null;
use lazaret_core::scope::Labels;
use lazaret_core::{Budget, Capability, Error, StatedLimits, excerpt, json};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::report::RunId;

/// Caps on the lists in a guest's request, which stay in memory in the child's record.
const MAX_LABELS: usize = 256;
const MAX_LABEL_BYTES: usize = 256;

/// A request for one child. Whatever it asks for, it gets no more than its parent has.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
#[must_use]
pub struct Child {
    #[doc(hidden)]
    pub agent: String,
    #[serde(deserialize_with = "even_if_null")]
    #[doc(hidden)]
    pub input: Option<Value>,
    #[doc(hidden)]
    pub allow: Option<BTreeSet<Capability>>,
    #[doc(hidden)]
    pub accounts: Option<Labels>,
    #[doc(hidden)]
    pub classifications: Option<Labels>,
    #[doc(hidden)]
    pub limits: StatedLimits,
    /// Each is an index, or a sealed document's handle.
    #[doc(hidden)]
    pub documents: Option<Vec<Value>>,
    #[doc(hidden)]
    pub weight: Option<NonZeroU32>,
    #[doc(hidden)]
    pub assumptions: Option<Value>,
    #[doc(hidden)]
    pub tool_call: Option<String>,
    /// A further question for an earlier child of this agent, in place of an input.
    #[doc(hidden)]
    pub follow_up: Option<String>,
    /// Which earlier child: its run id, or its place among those of this agent. The default is the latest.
    #[doc(hidden)]
    pub follows: Option<Value>,
    /// The child's display name. It appears in the host's messages, so a guest cannot set it.
    #[serde(skip)]
    #[doc(hidden)]
    pub name: Option<String>,
    #[serde(skip)]
    #[doc(hidden)]
    pub has_untrusted_input: bool,
    /// An extra time limit set by the host. Exceeding the parent's limit is not an error here.
    #[serde(skip)]
    #[doc(hidden)]
    pub within: Option<Duration>,
    /// An extra cap on the child's budget, also set by the host.
    #[serde(skip)]
    #[doc(hidden)]
    pub ceiling: Option<Budget>,
    #[serde(skip)]
    #[doc(hidden)]
    pub place: ChildKey,
}

/// Identifies a child across a resume, so that it can be matched with its earlier record.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChildKey {
    /// Started by the embedding program, which might not start it again on resume.
    #[default]
    Anywhere,
    /// Started by a guest or a group, after this many other such children. The host fills in the number.
    InTurn(u64),
    /// Started to verify the alternative with this id.
    Judging(RunId),
}

impl Child {
    /// The agent with this name. Its input is `{}`, and it gets those of its parent's documents
    /// that its scope permits.
    pub fn new(agent: &str) -> Self {
        Self { agent: agent.to_owned(), ..Self::default() }
    }

    /// Sets the child's name in caveats, errors and traces.
    pub fn name(self, name: &str) -> Self {
        Self { name: Some(excerpt(name)), ..self }
    }

    /// Sets its input, which must fit its input schema.
    pub fn input(self, input: Value) -> Self {
        Self { input: Some(input), ..self }
    }

    /// Sets an input that holds someone else's text, so that the child starts tainted.
    pub fn untrusted_input(self, input: Value) -> Self {
        Self { has_untrusted_input: true, ..self.input(input) }
    }

    /// Asks a further question of `run`, an earlier child that is a prompt agent and has answered. The new
    /// child goes on with its conversation, documents, scope and taint, and takes no input.
    pub fn follow_up(self, run: RunId, question: &str) -> Self {
        Self { follow_up: Some(question.to_owned()), follows: Some(run.to_string().into()), ..self }
    }

    /// Restricts the child to these capabilities. This never adds one.
    pub fn allow(self, capabilities: &[&str]) -> Result<Self, Error> {
        let parsed = capabilities.iter().map(|text| text.parse().map_err(Error::new));
        Ok(Self { allow: Some(parsed.collect::<Result<_, _>>()?), ..self })
    }

    /// Restricts it to these accounts.
    pub fn accounts(self, accounts: &[&str]) -> Self {
        Self { accounts: Some(labels(accounts)), ..self }
    }

    /// Restricts it to these classes of data.
    pub fn classifications(self, classifications: &[&str]) -> Self {
        Self { classifications: Some(labels(classifications)), ..self }
    }

    /// Lowers the child's limits. If one is above its parent's, the child is not started.
    pub fn limits(self, limits: StatedLimits) -> Self {
        Self { limits, ..self }
    }

    /// Passes on only these of its parent's documents, counted from 0.
    pub fn documents(self, indexes: &[usize]) -> Self {
        Self { documents: Some(indexes.iter().map(|index| (*index).into()).collect()), ..self }
    }

    /// Sets the child's share of the budget, relative to other branches or alternatives. The default is 1.
    pub fn weight(self, weight: NonZeroU32) -> Self {
        Self { weight: Some(weight), ..self }
    }

    /// Sets an alternative's assumptions. Its verifier is shown them, with their digest.
    pub fn assumptions(self, assumptions: Value) -> Self {
        Self { assumptions: Some(assumptions), ..self }
    }

    /// Parses a guest's untrusted request. Returns `None` if it is malformed or its lists are too large.
    pub(crate) fn from_guest(text: &str) -> Option<Self> {
        let mut request: Self = serde_json::from_value(json::parse(text).ok()?).ok()?;
        request.place = ChildKey::InTurn(0);
        request.tool_call = request.tool_call.as_deref().map(excerpt);
        let is_short = |labels: &Labels| {
            labels.len() <= MAX_LABELS && labels.iter().all(|label| label.len() <= MAX_LABEL_BYTES)
        };
        let is_bounded = request.accounts.iter().chain(&request.classifications).all(is_short)
            && request.allow.as_ref().is_none_or(|allow| allow.len() <= MAX_LABELS);
        is_bounded.then_some(request)
    }

    pub(crate) fn stated_assumptions(&self) -> Value {
        self.assumptions.clone().unwrap_or_else(|| Value::Object(Default::default()))
    }
}

fn labels(names: &[&str]) -> Labels {
    names.iter().map(|name| (*name).to_owned()).collect()
}
