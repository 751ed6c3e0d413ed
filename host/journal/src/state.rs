//! Works out a run's state from the journal, which is the source of truth for batches and the service.

use std::collections::BTreeMap;

use lazaret_core::{Error, Status};
use lazaret_kernel::{PRUNED, RunId, UNFINISHED};
use rusqlite::{Connection, OptionalExtension};
use serde_json::Value;

use crate::error::JournalError;
use crate::history::{concluded, content, entries, text, unconfirmed};
use crate::waiting::questions;
use crate::{Journal, find_root};

/// A run's state, according to the journal.
#[derive(Debug, Clone, PartialEq)]
pub enum RunState {
    /// This journal has no trace of the run.
    NeverStarted,
    /// The journal cannot tell: the run may have been pruned, or has only audit entries and no settled write.
    Unknown,
    /// The run was not recorded, and the operator has settled each of its unconfirmed writes.
    Settled {
        /// Whether any of its writes may have taken effect.
        has_written: bool,
    },
    /// The run has this final result.
    Ended(Value),
    /// The run has this result until a person answers an approval question or settles a write.
    Waiting(Value),
    /// The run is in progress, or can be resumed without anyone's input.
    Resumable,
}

impl Journal {
    /// The state of the tree with this root.
    #[doc(hidden)]
    pub fn state(&self, tree: RunId) -> Result<RunState, Error> {
        self.read(|database| state(database, tree))
    }

    /// The roots of the recorded trees that can be resumed without anyone's input, oldest first. Trees that
    /// are running now are included.
    #[doc(hidden)]
    pub fn resumable(&self) -> Result<Vec<RunId>, Error> {
        self.read(|database| {
            // The last condition skips runs with an unanswered question, since there can be many and `state` is slow.
            let mut query = database.prepare(
                "SELECT tree FROM trees WHERE status IN (?, ?, ?) AND EXISTS \
                 (SELECT 1 FROM content WHERE content.tree = trees.tree AND kind = 'job') AND NOT \
                 (status = ?2 AND latest = (SELECT max(seq) FROM entries WHERE entries.tree = trees.tree) AND EXISTS \
                 (SELECT 1 FROM content AS asked WHERE asked.tree = trees.tree AND kind = 'question' \
                 AND value ->> 'is_approved' IS NULL AND NOT EXISTS (SELECT 1 FROM content \
                 WHERE (tree, kind, run, number) = (asked.tree, 'call', asked.run, asked.number)))) ORDER BY tree",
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

pub(crate) fn state(database: &Connection, tree: RunId) -> Result<RunState, JournalError> {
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
    // A journal from version 0.1.0 can hold an answer with no `resumed` entry after it.
    let mut since_its_end = entries.iter().rev().take_while(|it| text(it, "event") != "ended");
    let was_answered = since_its_end.any(|it| text(it, "event") == "approval");
    Ok(match concluded(database, tree)? {
        Some(result) if result.is_final => RunState::Ended(result.line),
        Some(result) if is_in_doubt => RunState::Waiting(result.line),
        Some(result)
            if result.line["status"] == Status::Suspended.as_str()
                && !was_answered
                && questions(database, tree)?.iter().any(|it| it.is_open) =>
        {
            RunState::Waiting(result.line)
        }
        _ => RunState::Resumable,
    })
}

/// Whether the run could have been pruned: a prune happened after its start, and no older run remains.
fn may_be_pruned(database: &Connection, tree: RunId) -> Result<bool, JournalError> {
    let query = "SELECT 1 FROM entries WHERE tree IS NULL AND instr(body, ?) AND body ->> 'unix_ms' >= ? \
                 AND NOT EXISTS (SELECT 1 FROM trees WHERE trees.tree < ?)";
    let found = database.query_row(query, (PRUNED, tree.unix_ms(), tree.bytes()), |_| Ok(()));
    Ok(found.optional()?.is_some())
}
