//! What earlier processes recorded of a tree that is being resumed.

use std::collections::{BTreeMap, HashMap};

use lazaret_core::bound::Amount;
use lazaret_core::{Caveat, Spend};
use lazaret_engine::Sha;

use super::{
    CallRow, CallState, ChildRow, DenialRow, EndRow, Exchange, QuestionRow, RaceRow, Rows,
    TapeStart,
};
use crate::policy::ChildKey;
use crate::report::{CallId, Denial, RunId};

pub struct History {
    /// The id of the tree being resumed, or `None` for a new tree.
    pub tree: Option<RunId>,
    /// The secret from which the tree's handles are derived.
    pub seed: Sha,
    pub rows: StoredRows,
}

#[derive(Default)]
pub struct StoredRows {
    pub caveats: Vec<Caveat>,
    pub children: HashMap<(RunId, ChildKey), (RunId, ChildRow)>,
    pub ends: Rows<EndRow>,
    pub calls: Rows<CallRow>,
    pub questions: Rows<QuestionRow>,
    pub denials: Rows<DenialRow>,
    pub races: Rows<RaceRow>,
    pub openings: Rows<TapeStart>,
    pub exchanges: Rows<Exchange>,
    /// Each run's calls and their cost, with its descendants'.
    pub spends: HashMap<RunId, Spend>,
    pub charges: u64,
    pub has_unknown_cost: bool,
}

impl StoredRows {
    pub(crate) fn spend(&self, run: RunId) -> Spend {
        self.spends.get(&run).copied().unwrap_or_default()
    }

    /// The running total of each bounded argument, by tool and argument name.
    pub(crate) fn totals(&self) -> BTreeMap<(String, String), Amount> {
        let mut totals = BTreeMap::<_, Amount>::new();
        for (key, amount) in self.made().flat_map(|call| &call.amounts) {
            let total = totals.entry(key.clone()).or_default();
            *total = total.plus(*amount);
        }
        totals
    }

    /// For each folder call: the folder's name, whether the call wrote, and the bytes that it moved.
    pub(crate) fn file_usage(&self) -> impl Iterator<Item = (&str, bool, u64)> {
        self.made().filter_map(|call| {
            let (folder, access) = call.target.strip_prefix("files:")?.split_once(':')?;
            Some((folder, access == "write", call.bytes))
        })
    }

    pub(crate) fn denials_for(&self, parent: RunId) -> Vec<Denial> {
        let queued = self.denials.range((parent, 0)..=(parent, u64::MAX));
        queued
            .map(|(_, it)| Denial {
                run: it.run,
                tool: it.tool.clone(),
                arguments: it.arguments.clone(),
            })
            .collect()
    }

    pub(crate) fn has_written(&self) -> bool {
        self.made().any(|call| call.is_write)
    }

    pub(crate) fn refusals(&self) -> u32 {
        self.questions.values().map(|question| u32::from(question.is_approved == Some(false))).sum()
    }

    /// The first write that began and was not confirmed, with its target.
    pub(crate) fn unconfirmed(&self) -> Option<(CallId, &str)> {
        let (key, call) =
            self.calls.iter().find(|(_, call)| matches!(call.state, CallState::Begun))?;
        Some((CallId::from_key(*key), &call.target))
    }

    /// The calls that a person has approved, and that have not been made.
    pub(crate) fn approved_calls(&self) -> impl Iterator<Item = CallId> {
        let is_unmade =
            |key| self.calls.get(key).is_none_or(|call| matches!(call.state, CallState::Unmade));
        let approved = self.questions.iter().filter(|(_, it)| it.is_approved == Some(true));
        approved.filter(move |(key, _)| is_unmade(*key)).map(|(key, _)| CallId::from_key(*key))
    }

    fn made(&self) -> impl Iterator<Item = &CallRow> {
        self.calls.values().filter(|call| !matches!(call.state, CallState::Unmade))
    }
}
