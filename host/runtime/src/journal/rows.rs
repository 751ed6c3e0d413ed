//! What a recorded tree keeps: each kind of row in `content`, but for the tapes.
//!
//! These are the stored format. A field can be added with a default, and none can be renamed.

use std::collections::BTreeMap;

use lazaret_core::bound::Amount;
use lazaret_core::ledger::Budget;
use lazaret_core::schema::OrderedJson;
use lazaret_core::scope::{Ask, Marking};
use rusqlite::Connection;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::JournalError;
use crate::agent::TrustLevel;
use crate::children::ChildKey;
use crate::front::Narrowing;
use crate::tape::Bytes;
use crate::told::RecoverableError;
use crate::{Caveat, Failure, RunId, Sha, Spend, Task, Usd};

pub(crate) trait Row: Serialize + DeserializeOwned {
    const KIND: &str;
}

/// By run, and then by number.
pub(crate) type Rows<T> = BTreeMap<(RunId, u64), T>;

macro_rules! kinds {
    ($($row:ty = $kind:literal),*) => {$(
        impl Row for $row {
            const KIND: &str = $kind;
        }
    )*};
}
kinds!(
    JobRow = "job",
    ResultRow = "result",
    Caveat = "caveat",
    ChildRow = "run",
    EndRow = "end",
    CallRow = "call",
    ChargeRow = "charge",
    QuestionRow = "question",
    DenialRow = "denial",
    RaceRow = "race",
    TranscriptRow = "line",
    crate::tape::TapeStart = "sandbox",
    crate::tape::Exchange = "exchange",
    crate::tape::TapeEnd = "exit"
);

/// The task and the input.
#[derive(Serialize, Deserialize)]
pub(crate) struct JobRow {
    pub(crate) agent: String,
    /// For an agent that was given as a component, and not by its name.
    pub(crate) component: Option<(Sha, TrustLevel)>,
    /// That component's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) signature: Option<String>,
    pub(crate) input: Value,
    pub(crate) output_schema: Option<OrderedJson>,
    pub(crate) model: Option<String>,
    pub(crate) batch: Option<BatchLimit>,
    pub(crate) scope: Ask,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) narrowings: Vec<Narrowing>,
    pub(crate) source: String,
    pub(crate) documents: Result<Vec<DocumentRow>, Failure>,
    /// Its handles are derived from this, so that they come out the same again.
    pub(crate) seed: Sha,
    pub(crate) note: Value,
}

/// The trees that share one limit on money. What they have spent is in `batches`.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct BatchLimit {
    pub(crate) id: RunId,
    pub(crate) limit_micros: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct DocumentRow {
    pub(crate) name: String,
    pub(crate) bytes: Bytes,
    pub(crate) marking: Marking,
    pub(crate) is_trusted: bool,
}

/// The latest result line.
#[derive(Serialize, Deserialize)]
pub(crate) struct ResultRow {
    pub(crate) line: Value,
    pub(crate) is_final: bool,
    pub(crate) was_resumed: bool,
}

/// A child's start.
#[derive(Serialize, Deserialize)]
pub(crate) struct ChildRow {
    pub(crate) parent: RunId,
    pub(crate) place: ChildKey,
    pub(crate) agent: String,
    pub(crate) name: String,
    pub(crate) scope: Ask,
    pub(crate) budget: Budget,
}

/// A child's own end. One that an interruption of the tree brought about is not kept.
#[derive(Serialize, Deserialize)]
pub(crate) struct EndRow {
    pub(crate) failure: Option<Failure>,
    pub(crate) fuel: u64,
}

/// What a call adds to the total of each bound, by tool and argument.
pub(crate) type Amounts = Vec<((String, String), Amount)>;

#[derive(Serialize, Deserialize)]
pub(crate) struct CallRow {
    pub(crate) target: String,
    /// Of the arguments as the guest wrote them.
    pub(crate) request_sha256: Sha,
    pub(crate) amounts: Amounts,
    /// What it counts against a folder's quota.
    pub(crate) bytes: u64,
    pub(crate) is_write: bool,
    pub(crate) state: CallState,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum CallState {
    /// A write that was not confirmed.
    Begun,
    /// It did not take effect, and may be made again.
    Unmade,
    /// The operator found that it took effect, and did not say what it gave.
    Made,
    Answered(Value),
    Failed(RecoverableError),
}

/// One request's part of the spend. It is kept at its worst case before the request is sent.
#[derive(Serialize, Deserialize)]
pub(crate) struct ChargeRow {
    pub(crate) spend: Spend,
    pub(crate) is_known: bool,
}

/// A call that suspended its tree.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct QuestionRow {
    pub(crate) target: String,
    pub(crate) source: String,
    pub(crate) agent: String,
    pub(crate) tool: String,
    pub(crate) arguments: Value,
    pub(crate) tainted_by: Option<String>,
    pub(crate) expires_unix_ms: u64,
    pub(crate) is_approved: Option<bool>,
}

/// An entry of a parent's queue, which it is kept under.
#[derive(Serialize, Deserialize)]
pub(crate) struct DenialRow {
    pub(crate) run: RunId,
    pub(crate) tool: String,
    pub(crate) arguments: Value,
}

/// It is kept under the race's first alternative.
#[derive(Serialize, Deserialize)]
pub(crate) struct RaceRow {
    pub(crate) winner: Option<usize>,
}

/// A line of a transcript.
#[derive(Serialize, Deserialize)]
pub(crate) struct TranscriptRow {
    pub(crate) kind: String,
    pub(crate) text: String,
}

pub(crate) fn all<T: Row>(database: &Connection, tree: RunId) -> Result<Rows<T>, JournalError> {
    let mut query = database
        .prepare_cached("SELECT run, number, value FROM content WHERE tree = ? AND kind = ?")?;
    let rows = query.query_and_then((tree.bytes(), T::KIND), |row| {
        let (run, number, value): (_, _, String) = row.try_into()?;
        Ok(((RunId::from_bytes(run), number), serde_json::from_str(&value)?))
    });
    rows?.collect()
}

/// For a kind that a tree has one of.
pub(crate) fn only<T: Row>(database: &Connection, tree: RunId) -> Result<Option<T>, JournalError> {
    Ok(all(database, tree)?.into_values().next())
}

pub(crate) fn component(database: &Connection, digest: Sha) -> Result<Vec<u8>, JournalError> {
    let bytes: Vec<u8> =
        database.query_row("SELECT bytes FROM components WHERE sha256 = ?", [digest.0], |row| {
            row.get(0)
        })?;
    if Sha::of(&[&bytes]) != digest {
        return Err(JournalError::Unusable(format!(
            "its copy of the component {digest} has been changed"
        )));
    }
    Ok(bytes)
}

impl BatchLimit {
    pub(crate) fn of(task: &Task) -> Option<Self> {
        let limit = task.total_cost.filter(|_| task.is_recorded)?;
        Some(Self {
            id: RunId::fresh(),
            limit_micros: limit.0.saturating_sub(task.already_spent.0),
        })
    }

    pub(crate) fn spent(self, database: &Connection) -> Result<Usd, JournalError> {
        let query = "SELECT coalesce(sum(spent_micros), 0) FROM batches WHERE batch = ?";
        Ok(Usd(database.query_row(query, [self.id.to_string()], |row| row.get(0))?))
    }
}

impl ChargeRow {
    /// Whether it counts money that may not have been spent.
    pub(crate) fn is_a_guess(&self) -> bool {
        !self.is_known && self.spend.cost_micros > 0
    }
}

impl QuestionRow {
    pub(crate) fn expiry(time: std::time::Duration) -> u64 {
        std::time::SystemTime::now().checked_add(time).map_or(u64::MAX, crate::report::unix_ms)
    }

    pub(crate) fn has_expired(&self) -> bool {
        Self::expiry(std::time::Duration::ZERO) >= self.expires_unix_ms
    }
}
