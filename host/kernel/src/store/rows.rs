//! The rows that a recorded tree stores in the journal's `content` table. Tape rows are in `tape.rs`.
//!
//! These are the stored format. A field can be added with a default, and none can be renamed.

use std::collections::BTreeMap;

use lazaret_core::bound::Amount;
use lazaret_core::{Ask, Budget, Caveat, Failure, Marking, OrderedJson, Spend};
use lazaret_engine::{Sha, TrustLevel};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Bytes, Evidence, Exchange, TapeEnd, TapeStart};
use crate::policy::{BatchLimit, ChildKey, Document, Narrowing};
use crate::report::{RecoverableError, RunId, Step, unix_ms};

pub trait Row: Serialize + DeserializeOwned {
    const KIND: &str;

    /// The row's documents. Several rows hold the same ones, so the journal stores them apart, once each.
    fn documents(&mut self) -> Vec<&mut Bytes> {
        Vec::new()
    }
}

impl Row for JobRow {
    const KIND: &str = "job";

    fn documents(&mut self) -> Vec<&mut Bytes> {
        self.documents.iter_mut().flatten().map(|document| &mut document.bytes).collect()
    }
}

impl Row for TapeStart {
    const KIND: &str = "sandbox";

    fn documents(&mut self) -> Vec<&mut Bytes> {
        self.documents.iter_mut().map(|(_, bytes)| bytes).collect()
    }
}

/// Rows of one kind, keyed by run and row number.
pub type Rows<T> = BTreeMap<(RunId, u64), T>;

macro_rules! kinds {
    ($($row:ty = $kind:literal),*) => {$(
        impl Row for $row {
            const KIND: &str = $kind;
        }
    )*};
}
kinds!(
    ResultRow = "result",
    Caveat = "caveat",
    ChildRow = "run",
    EndRow = "end",
    CallRow = "call",
    ChargeRow = "charge",
    QuestionRow = "question",
    Evidence = "evidence",
    DenialRow = "denial",
    RaceRow = "race",
    TranscriptRow = "line",
    Exchange = "exchange",
    TapeEnd = "exit"
);

/// The job and the input of a tree: all that is needed to start it again.
#[derive(Serialize, Deserialize)]
pub struct JobRow {
    pub agent: String,
    /// For an agent that was given as a component, and not by its name.
    pub component: Option<(Sha, TrustLevel)>,
    /// The signature of `component`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signature: Option<String>,
    pub input: Value,
    pub output_schema: Option<OrderedJson>,
    pub model: Option<String>,
    pub batch: Option<BatchLimit>,
    pub scope: Ask,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub narrowings: Vec<Narrowing>,
    pub source: String,
    pub documents: Result<Vec<DocumentRow>, Failure>,
    /// The secret from which the tree's handles are derived, so that a resume produces the same handles.
    pub seed: Sha,
    pub note: Value,
    /// Whether its quotas are counted in NATS. It must not be resumed against this journal's counts.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub shares_quotas: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mailbox: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub each_attachment: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_evaluation: bool,
}

#[derive(Serialize, Deserialize)]
pub struct DocumentRow {
    pub(crate) name: String,
    pub(crate) bytes: Bytes,
    pub(crate) marking: Marking,
    pub(crate) is_trusted: bool,
}

/// The latest result line.
#[derive(Serialize, Deserialize)]
pub struct ResultRow {
    pub line: Value,
    pub is_final: bool,
    pub was_resumed: bool,
}

/// A child's start.
#[derive(Serialize, Deserialize)]
pub struct ChildRow {
    pub parent: RunId,
    pub place: ChildKey,
    pub(crate) agent: String,
    pub(crate) name: String,
    pub(crate) scope: Ask,
    pub(crate) budget: Budget,
}

/// How a child ended. Not stored if the child ended only because its tree was interrupted.
#[derive(Serialize, Deserialize)]
pub struct EndRow {
    pub(crate) failure: Option<Failure>,
    pub(crate) fuel: u64,
}

/// What a call adds to the total of each bound, by tool and argument.
pub(crate) type Amounts = Vec<((String, String), Amount)>;

#[derive(Serialize, Deserialize)]
pub struct CallRow {
    pub target: String,
    /// The digest of the arguments as the guest wrote them.
    pub request_sha256: Sha,
    pub amounts: Amounts,
    /// The bytes that the call counts against a folder's quota.
    pub bytes: u64,
    pub is_write: bool,
    pub state: CallState,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallState {
    /// A write that was not confirmed.
    Begun,
    /// The call did not take effect, and may be made again.
    Unmade,
    /// The operator confirmed that the call took effect, but supplied no result.
    Made,
    Answered(Value),
    Failed(RecoverableError),
}

/// The cost of one request. A model request is stored at its worst-case cost before it is sent.
#[derive(Serialize, Deserialize)]
pub struct ChargeRow {
    pub spend: Spend,
    pub(crate) is_known: bool,
}

/// A request for approval, for which the tree was suspended.
#[derive(Clone, Serialize, Deserialize)]
pub struct QuestionRow {
    pub target: String,
    pub source: String,
    pub agent: String,
    pub tool: String,
    pub arguments: Value,
    pub tainted_by: Option<String>,
    #[serde(default)]
    pub reasons: Vec<String>,
    pub expires_unix_ms: u64,
    pub is_approved: Option<bool>,
    /// The text of each rule that asked, or the name of the bound.
    #[serde(default)]
    pub rules: Vec<String>,
    #[serde(default)]
    pub asked_unix_ms: Option<u64>,
    #[serde(default)]
    pub answered_by: Option<String>,
    /// Why it was denied, in the approver's words.
    #[serde(default)]
    pub denied_because: Option<String>,
    /// The arguments that the approver put in place of the agent's. Only these are approved.
    #[serde(default)]
    pub changed_arguments: Option<Map<String, Value>>,
}

/// A person's answer to a question.
#[derive(Debug, Clone, PartialEq)]
pub enum ApprovalVerdict {
    Approve,
    /// With the reason, if one was given.
    Deny(Option<String>),
    /// Approves a call with these arguments in place of the agent's. It passes every check again.
    Change(Map<String, Value>),
}

/// What a list shows of a run. All of it is untrusted text, and is erased with the run's content.
#[derive(Debug, Clone, Default)]
pub struct SummaryRow {
    pub source: String,
    pub sender: Option<String>,
    pub subject: Option<String>,
    pub error: Option<String>,
    /// A run is added to the search index only once it has ended, so that most runs are indexed once.
    pub has_ended: bool,
}

/// A background child's denied call. Stored under the id of the parent whose queue it is in.
#[derive(Serialize, Deserialize)]
pub struct DenialRow {
    pub(crate) run: RunId,
    pub(crate) tool: String,
    pub(crate) arguments: Value,
}

/// The result of a race. Stored under the id of the race's first alternative.
#[derive(Serialize, Deserialize)]
pub struct RaceRow {
    pub(crate) winner: Option<usize>,
}

/// A line of a transcript.
#[derive(Serialize, Deserialize)]
pub struct TranscriptRow {
    pub(crate) kind: String,
    pub(crate) text: String,
}

impl ChargeRow {
    /// Whether the cost is a worst-case estimate rather than a reported amount.
    pub fn is_estimate(&self) -> bool {
        !self.is_known && self.spend.cost_micros > 0
    }
}

impl QuestionRow {
    pub(crate) fn expiry(time: std::time::Duration) -> u64 {
        std::time::SystemTime::now().checked_add(time).map_or(u64::MAX, unix_ms)
    }

    /// Whether the question, or the approver's change to it, is about exactly these arguments.
    pub(crate) fn is_about(&self, arguments: &Value) -> bool {
        match &self.changed_arguments {
            Some(changed) => arguments.as_object() == Some(changed),
            None => self.arguments == *arguments,
        }
    }

    pub fn is_about_a_tool(&self) -> bool {
        self.target.starts_with("tool:")
    }

    pub fn has_expired(&self) -> bool {
        unix_ms(std::time::SystemTime::now()) >= self.expires_unix_ms
    }
}

impl Step {
    /// Converts the step to transcript rows. `Started` gives none, since children have their own entries.
    pub(crate) fn lines(&self) -> Vec<TranscriptRow> {
        let line =
            |kind: &str, text: &str| TranscriptRow { kind: kind.to_owned(), text: text.to_owned() };
        match self {
            Self::Instructed(text) => vec![line("instructed", text)],
            Self::Asked(text) => vec![line("asked", text)],
            Self::Told(text) => vec![line("told", text)],
            Self::Replied { text, calls } => {
                let calls = calls
                    .iter()
                    .map(|(name, arguments)| line("model", &format!("calls {name} {arguments}")));
                (!text.is_empty()).then(|| line("model", text)).into_iter().chain(calls).collect()
            }
            Self::Called { name, result } => {
                let result = result.clone().unwrap_or_else(|failure| failure.to_string());
                vec![line("tool", &format!("{name} → {result}"))]
            }
            Self::Planned(source) => vec![line("plan", source)],
            Self::Started(_) => Vec::new(),
        }
    }
}

impl DocumentRow {
    pub fn into_document(self) -> Document {
        let Self { name, bytes: Bytes(bytes), marking, is_trusted } = self;
        Document { name, bytes, marking, is_trusted }
    }
}
