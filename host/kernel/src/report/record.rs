//! Snapshots of a run and its descendants: status, transcript steps, denials and race results.

use std::time::SystemTime;

use lazaret_core::scope::Dropped;
use lazaret_core::{Answer, Failure, Quote, Scope, Spend, Status};
use serde::Serialize;
use serde::ser::{SerializeMap, Serializer};
use serde_json::Value;

use super::{RunId, unix_ms};

/// One run's lineage and state. It serialises as an entry of `children` in a result line.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Record {
    /// The run's id.
    pub run: RunId,
    /// Its parent's id. A root has none.
    pub parent: Option<RunId>,
    /// The id of the tool call that it answers, as the parent's model wrote it.
    pub tool_call: Option<String>,
    /// For a follow-up: the id of the run whose conversation it goes on with.
    pub follows: Option<RunId>,
    /// How many ancestors it has.
    pub depth: u32,
    /// The agent that it runs.
    pub agent: String,
    /// The name used in caveats and errors: the branch's name, or else the agent's.
    pub name: String,
    /// How it was started.
    pub way: Way,
    /// The model that it was given, or the first of several.
    pub model: Option<String>,
    /// When it was started.
    pub started: SystemTime,
    /// What it was granted.
    pub scope: Scope,
    /// What it asked for and was not granted.
    pub dropped: Dropped,
    /// How many documents were withheld from the run because they are outside its scope.
    pub withheld: usize,
    /// The source of the first untrusted text that the run or an ancestor read. May contain a file name.
    pub tainted_by: Option<String>,
    /// How it ended, or `None` while it runs.
    pub status: Option<Status>,
    /// Why it gave no answer.
    pub error: Option<Failure>,
    /// Where the quotations in its output were found.
    pub quotes: Vec<Quote>,
    /// What it and its descendants have used. Fuel is counted when a sandbox waits or ends.
    pub spend: Spend,
    /// For an alternative: the SHA-256 of its assumptions as canonical JSON, in hexadecimal.
    pub assumptions_sha256: Option<String>,
    /// For an alternative: the verifier's verdict, if verification finished.
    pub verdict: Option<Verdict>,
    /// The run's steps. Empty unless transcripts are enabled.
    pub transcript: Vec<Step>,
    /// Its children, in the order in which they were started.
    pub children: Vec<Record>,
}

/// How a run was started.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Way {
    /// By the operator, on an input.
    Root,
    /// As a tool, which its parent waits for.
    Tool,
    /// Concurrently with its parent, which fails if this child fails.
    Spawn,
    /// As one of several branches that divide a budget.
    Branch,
    /// As one of the alternatives in a race.
    Alternative,
    /// To judge an alternative.
    Verifier,
    /// Concurrently with its parent, which does not depend on this child's result.
    Background,
}

/// A verifier's decision on an alternative. Anything but `Accepted` rejects the alternative.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// The verifier answered exactly `true`.
    Accepted,
    /// The verifier answered anything else.
    Rejected,
    /// The verifier failed without an answer.
    Failed,
    /// The verifier ran out of time.
    TimedOut,
}

/// One line of a transcript. Its text is untrusted.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Step {
    /// The agent added this to its model's instructions.
    Instructed(String),
    /// The agent added this as a user message.
    Asked(String),
    /// The agent gave its model this as a tool result. Sealed text appears only as handles.
    Told(String),
    /// The model answered.
    #[non_exhaustive]
    Replied {
        /// The text of the reply.
        text: String,
        /// The name and the arguments of each tool that it asked for.
        calls: Vec<(String, String)>,
    },
    /// A call to a tool or a folder ended, or was refused.
    #[non_exhaustive]
    Called {
        /// What was called.
        name: String,
        /// The result, or why there was none.
        result: Result<String, Failure>,
    },
    /// The agent began to run this plan.
    Planned(String),
    /// The agent started this child.
    Started(RunId),
}

/// A call by a background child that needed approval, and so was denied.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Denial {
    /// The run that made the call.
    pub run: RunId,
    /// The tool's name.
    pub tool: String,
    /// Its arguments. They fit the tool's schema, and are untrusted.
    pub arguments: Value,
}

/// The transcript is left out, since a result line holds no unchecked content.
impl Serialize for Record {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut entry = serializer.serialize_map(None)?;
        entry.serialize_entry("run", &self.run)?;
        entry.serialize_entry("parent", &self.parent)?;
        entry.serialize_entry("tool_call", &self.tool_call)?;
        if let Some(earlier) = &self.follows {
            entry.serialize_entry("follows", earlier)?;
        }
        entry.serialize_entry("depth", &self.depth)?;
        entry.serialize_entry("agent", &self.agent)?;
        entry.serialize_entry("name", &self.name)?;
        entry.serialize_entry("way", &self.way)?;
        entry.serialize_entry("background", &(self.way == Way::Background))?;
        entry.serialize_entry("model", &self.model)?;
        entry.serialize_entry("started_unix_ms", &unix_ms(self.started))?;
        entry.serialize_entry("scope", &self.scope)?;
        entry.serialize_entry("dropped", &self.dropped)?;
        entry.serialize_entry("withheld", &self.withheld)?;
        entry.serialize_entry("tainted_by", &self.tainted_by)?;
        entry.serialize_entry("status", self.status.map_or("running", Status::as_str))?;
        if let Some(failure) = &self.error {
            entry.serialize_entry("error", failure)?;
        }
        if !self.quotes.is_empty() {
            entry.serialize_entry("quotes", &self.quotes)?;
        }
        if let Some(digest) = &self.assumptions_sha256 {
            entry.serialize_entry("assumptions_sha256", digest)?;
            entry.serialize_entry("verdict", &self.verdict)?;
        }
        entry.serialize_entry("spend", &self.spend)?;
        entry.serialize_entry("children", &self.children)?;
        entry.end()
    }
}

/// The first alternative that its verifier accepted.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Winner {
    /// Its index among the alternatives, from 0.
    pub index: usize,
    /// Its checked output.
    pub answer: Answer,
}
