//! What earlier processes recorded of a tree that is being resumed.

use std::collections::{BTreeMap, HashMap};

use lazaret_core::bound::Amount;
use rusqlite::Connection;

use super::claim::Claim;
use super::history::{has_ended, recorded_root_of};
use super::rows::{
    self, CallRow, CallState, ChargeRow, ChildRow, EndRow, JobRow, QuestionRow, RaceRow, Rows,
};
use super::{CallId, Journal, JournalError};
use crate::children::{ChildKey, Denial};
use crate::tape::{Exchange, TapeStart};
use crate::{Caveat, Error, RunId, Sha, Spend};

pub(crate) struct History {
    /// The tree that is resumed, or `None` for one that is only beginning.
    pub(crate) tree: Option<RunId>,
    pub(crate) seed: Sha,
    pub(super) claim: Claim,
    pub(crate) rows: StoredRows,
}

#[derive(Default)]
pub(crate) struct StoredRows {
    pub(crate) caveats: Vec<Caveat>,
    pub(crate) children: HashMap<(RunId, ChildKey), (RunId, ChildRow)>,
    pub(crate) ends: Rows<EndRow>,
    pub(crate) calls: Rows<CallRow>,
    pub(crate) questions: Rows<QuestionRow>,
    denials: Rows<rows::DenialRow>,
    pub(crate) races: Rows<RaceRow>,
    pub(crate) openings: Rows<TapeStart>,
    pub(crate) exchanges: Rows<Exchange>,
    /// Each run's calls and their cost, with its descendants'.
    spends: HashMap<RunId, Spend>,
    pub(super) charges: u64,
    pub(crate) has_unknown_cost: bool,
}

impl Journal {
    /// Takes a tree for this process alone, and reads what it has done.
    pub(crate) fn claim(&self, run: RunId) -> Result<(JobRow, History), Error> {
        let tree = self.read(|database| recorded_root_of(database, run))?;
        let claim = Claim::on(&self.path, tree).map_err(|error| error.about(&self.path))?;
        self.read(|database| {
            let job = rows::only::<JobRow>(database, tree)?;
            let has_ended = has_ended(database, tree)?;
            let Some(job) = job.filter(|_| !has_ended) else {
                claim.retire();
                return Err(JournalError::refusal(format_args!("the run {tree} has ended")));
            };
            let history = History {
                tree: Some(tree),
                seed: job.seed,
                claim,
                rows: StoredRows::load(database, tree)?,
            };
            Ok((job, history))
        })
    }

    /// Whether some process has the tree with this root in hand.
    #[doc(hidden)]
    pub fn is_under_way(&self, tree: RunId) -> bool {
        matches!(Claim::try_on(&self.path, tree), Ok(None))
    }
}

impl History {
    pub(super) fn none(claim: Claim) -> Result<Self, JournalError> {
        let mut seed = Sha::default();
        getrandom::fill(&mut seed.0).map_err(|error| JournalError::Unusable(error.to_string()))?;
        Ok(Self { tree: None, seed, claim, rows: StoredRows::default() })
    }
}

impl StoredRows {
    fn load(database: &Connection, tree: RunId) -> Result<Self, JournalError> {
        let (runs, charges) =
            (rows::all::<ChildRow>(database, tree)?, rows::all::<ChargeRow>(database, tree)?);
        let mut spends = HashMap::<_, Spend>::new();
        for ((run, _), charge) in &charges {
            let parent = |run: &RunId| runs.get(&(*run, 0)).map(|it| it.parent);
            for run in std::iter::successors(Some(*run), parent).take(runs.len() + 1) {
                *spends.entry(run).or_default() += charge.spend;
            }
        }
        Ok(Self {
            caveats: rows::all(database, tree)?.into_values().collect(),
            children: runs
                .into_iter()
                .map(|((id, _), run)| ((run.parent, run.place), (id, run)))
                .collect(),
            ends: rows::all(database, tree)?,
            calls: rows::all(database, tree)?,
            questions: rows::all(database, tree)?,
            denials: rows::all(database, tree)?,
            races: rows::all(database, tree)?,
            openings: rows::all(database, tree)?,
            exchanges: rows::all(database, tree)?,
            spends,
            charges: charges.keys().map(|(_, number)| number + 1).max().unwrap_or(0),
            has_unknown_cost: charges.values().any(ChargeRow::is_a_guess),
        })
    }

    pub(crate) fn spend(&self, run: RunId) -> Spend {
        self.spends.get(&run).copied().unwrap_or_default()
    }

    /// By tool and argument, for those with a bound.
    pub(crate) fn totals(&self) -> BTreeMap<(String, String), Amount> {
        let mut totals = BTreeMap::<_, Amount>::new();
        for (key, amount) in self.made().flat_map(|call| &call.amounts) {
            let total = totals.entry(key.clone()).or_default();
            *total = total.plus(*amount);
        }
        totals
    }

    /// Each call to a folder: its name, whether the call wrote, and its bytes.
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
    pub(super) fn approved_calls(&self) -> impl Iterator<Item = CallId> {
        let is_unmade =
            |key| self.calls.get(key).is_none_or(|call| matches!(call.state, CallState::Unmade));
        let approved = self.questions.iter().filter(|(_, it)| it.is_approved == Some(true));
        approved.filter(move |(key, _)| is_unmade(*key)).map(|(key, _)| CallId::from_key(*key))
    }

    fn made(&self) -> impl Iterator<Item = &CallRow> {
        self.calls.values().filter(|call| !matches!(call.state, CallState::Unmade))
    }
}
