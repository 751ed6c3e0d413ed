//! What has become of a run. The journal owns that fact, and a batch or a service asks it here.

use std::collections::BTreeMap;

use lazaret_core::{Error, Status};
use lazaret_kernel::{CallRow, PRUNED, QuestionRow, RunId, UNFINISHED};
use rusqlite::{Connection, OptionalExtension};
use serde_json::Value;

use crate::error::JournalError;
use crate::history::{concluded, content, entries, text, unconfirmed};
use crate::waiting::is_open;
use crate::{Journal, find_root, rows};

/// How a run stands.
#[derive(Debug, Clone, PartialEq)]
pub enum RunState {
    /// This journal has never had it.
    NeverStarted,
    /// The journal cannot say: it was pruned, or has only an audit in which nothing was settled.
    Unknown,
    /// It was not recorded, and the operator has settled each of its writes that was in doubt.
    Settled {
        /// Whether any of its writes may have taken effect.
        has_written: bool,
    },
    /// It has this result for good.
    Ended(Value),
    /// It has this result until a person answers a question or settles a write.
    Waiting(Value),
    /// It is running, or else needs only a resume.
    Resumable,
}

impl Journal {
    /// How the tree with this root stands.
    #[doc(hidden)]
    pub fn state(&self, tree: RunId) -> Result<RunState, Error> {
        self.read(|database| state(database, tree))
    }

    /// The roots of the recorded trees that were interrupted or have had their answer, oldest first.
    /// Those that are running now are among them.
    #[doc(hidden)]
    pub fn resumable(&self) -> Result<Vec<RunId>, Error> {
        self.read(|database| {
            let mut query = database.prepare(
                "SELECT tree FROM trees WHERE status IN (?, ?, ?) AND EXISTS \
                 (SELECT 1 FROM content WHERE content.tree = trees.tree AND kind = 'job') ORDER BY tree",
            )?;
            let open = [UNFINISHED, Status::Suspended.as_str(), Status::OutcomeUnknown.as_str()];
            let mut found = Vec::new();
            for tree in query.query_map(open, |row| row.get(0).map(RunId::from_bytes))? {
                let tree = tree?;
                found.extend((state(database, tree)? == RunState::Resumable).then_some(tree));
            }
            Ok(found)
        })
    }
}

fn state(database: &Connection, tree: RunId) -> Result<RunState, JournalError> {
    if find_root(database, tree)?.is_none() {
        let was_pruned = may_be_pruned(database, tree)?;
        return Ok(if was_pruned { RunState::Unknown } else { RunState::NeverStarted });
    }
    let entries = entries(database, tree)?;
    let is_in_doubt = !unconfirmed(&entries).is_empty();
    if content(&entries) != "recorded" {
        let mut took_effect = BTreeMap::new();
        for entry in
            entries.iter().filter(|it| matches!(text(it, "event"), "write_began" | "settled"))
        {
            took_effect
                .insert(text(entry, "call"), entry.get("took_effect") != Some(&false.into()));
        }
        return Ok(match !is_in_doubt && entries.iter().any(|it| text(it, "event") == "settled") {
            true => RunState::Settled { has_written: took_effect.into_values().any(|it| it) },
            false => RunState::Unknown,
        });
    }
    // Version 0.1.0 could store an answer and be killed before it noted that the run went on.
    let mut since_its_end = entries.iter().rev().take_while(|it| text(it, "event") != "ended");
    let was_answered = since_its_end.any(|it| text(it, "event") == "approval");
    Ok(match concluded(database, tree)? {
        Some(result) if result.is_final => RunState::Ended(result.line),
        Some(result) if is_in_doubt => RunState::Waiting(result.line),
        Some(result)
            if result.line["status"] == Status::Suspended.as_str()
                && !was_answered
                && has_open_question(database, tree)? =>
        {
            RunState::Waiting(result.line)
        }
        _ => RunState::Resumable,
    })
}

fn has_open_question(database: &Connection, tree: RunId) -> Result<bool, JournalError> {
    let (calls, questions) =
        (rows::all::<CallRow>(database, tree)?, rows::all::<QuestionRow>(database, tree)?);
    Ok(questions.iter().any(|(key, question)| is_open(question, calls.get(key))))
}

/// Whether a prune came after the run's time, and left no older run.
fn may_be_pruned(database: &Connection, tree: RunId) -> Result<bool, JournalError> {
    let query = "SELECT 1 FROM entries WHERE tree IS NULL AND instr(body, ?) AND body ->> 'unix_ms' >= ? \
                 AND NOT EXISTS (SELECT 1 FROM trees WHERE trees.tree < ?)";
    let found = database.query_row(query, (PRUNED, tree.unix_ms(), tree.bytes()), |_| Ok(()));
    Ok(found.optional()?.is_some())
}
