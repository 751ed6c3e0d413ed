//! When a person has to approve a call, and what that person is asked.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::report::RunId;

pub(crate) type Approver = Arc<dyn Fn(Question) -> BoxFuture<'static, bool> + Send + Sync>;

/// When a tool's calls need a person's approval.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Approval {
    /// Every call needs approval.
    Always,
    /// A tainted run's calls need approval if they write, act on the host or send data out.
    #[default]
    WhenTainted,
    /// No call needs approval. The author of untrusted text can then trigger the tool, within its bounds.
    Never,
}

/// A request for a person to approve one call. An approval covers only that call, once.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Question {
    /// Where the input came from. This is untrusted text.
    pub source: String,
    /// The run that makes the call.
    pub run: RunId,
    /// That run's name.
    pub agent: String,
    /// The tool's name, or `files:NAME:write` for a folder.
    pub tool: String,
    /// Exactly what the tool will get, with sealed text in place. This is untrusted text.
    pub arguments: Value,
    /// What tainted the run, if anything did.
    pub tainted_by: Option<String>,
    /// The rules that the call does not meet, and where any sealed text in it came from.
    pub reasons: Vec<String>,
    /// How long the person has to answer. After that the call is denied.
    pub expires_in: Duration,
}

/// What becomes of a background child's call that needs approval. It is denied either way.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum BackgroundPolicy {
    /// Nothing more happens.
    Auto,
    /// The denial goes on a queue that the child's parent can read.
    Parent,
}

pub const NO_BACKGROUND_POLICY: &str = "a background child needs a policy for its approvals; \
    set `background` to \"auto\" or \"parent\" under [scope]";
