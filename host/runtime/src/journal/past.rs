//! What earlier processes recorded of a tree that is being resumed.

use std::collections::{BTreeMap, HashMap};

use lazaret_core::bound::Amount;
use rusqlite::Connection;

use super::claim::Claim;
use super::history::{has_ended, recorded_root_of};
use super::kept::{self, Call, Charge, End, Job, Question, Race, Rows, Run, State};
use super::{CallId, Journal, Trouble};
use crate::children::{Denial, Place};
use crate::tape::{Exchange, Opening};
use crate::{Caveat, Error, RunId, Sha, Spend};

pub(crate) struct Past {
    /// The tree that is resumed, or `None` for one that is only beginning.
    pub(crate) tree: Option<RunId>,
    pub(crate) seed: Sha,
    pub(super) claim: Claim,
    pub(crate) rows: Recalled,
}

#[derive(Default)]
pub(crate) struct Recalled {
    pub(crate) caveats: Vec<Caveat>,
    pub(crate) children: HashMap<(RunId, Place), (RunId, Run)>,
    pub(crate) ends: Rows<End>,
    pub(crate) calls: Rows<Call>,
    pub(crate) questions: Rows<Question>,
    denials: Rows<kept::Denial>,
    pub(crate) races: Rows<Race>,
    pub(crate) openings: Rows<Opening>,
    pub(crate) exchanges: Rows<Exchange>,
    /// Each run's calls and their cost, with its descendants'.
    spends: HashMap<RunId, Spend>,
    pub(super) charges: u64,
    pub(crate) has_unknown_cost: bool,
}

impl Journal {
    /// Takes a tree for this process alone, and reads what it has done.
    pub(crate) fn claim(&self, run: RunId) -> Result<(Job, Past), Error> {
        let tree = self.read(|database| recorded_root_of(database, run))?;
        let claim = Claim::on(&self.path, tree).map_err(|trouble| trouble.about(&self.path))?;
        self.read(|database| {
            let job = kept::only::<Job>(database, tree)?;
            let has_ended = has_ended(database, tree)?;
            let Some(job) = job.filter(|_| !has_ended) else {
                claim.retire();
                return Err(Trouble::refusal(format_args!("the run {tree} has ended")));
            };
            let past = Past {
                tree: Some(tree),
                seed: job.seed,
                claim,
                rows: Recalled::load(database, tree)?,
            };
            Ok((job, past))
        })
    }

    /// Whether some process has the tree with this root in hand.
    #[doc(hidden)]
    pub fn is_under_way(&self, tree: RunId) -> bool {
        matches!(Claim::try_on(&self.path, tree), Ok(None))
    }
}

impl Past {
    pub(super) fn none(claim: Claim) -> Result<Self, Trouble> {
        let mut seed = Sha::default();
        getrandom::fill(&mut seed.0).map_err(|error| Trouble::Unusable(error.to_string()))?;
        Ok(Self { tree: None, seed, claim, rows: Recalled::default() })
    }
}

impl Recalled {
    fn load(database: &Connection, tree: RunId) -> Result<Self, Trouble> {
        let (runs, charges) =
            (kept::all::<Run>(database, tree)?, kept::all::<Charge>(database, tree)?);
        let mut spends = HashMap::<_, Spend>::new();
        for ((run, _), charge) in &charges {
            let parent = |run: &RunId| runs.get(&(*run, 0)).map(|it| it.parent);
            for run in std::iter::successors(Some(*run), parent).take(runs.len() + 1) {
                *spends.entry(run).or_default() += charge.spend;
            }
        }
        Ok(Self {
            caveats: kept::all(database, tree)?.into_values().collect(),
            children: runs
                .into_iter()
                .map(|((id, _), run)| ((run.parent, run.place), (id, run)))
                .collect(),
            ends: kept::all(database, tree)?,
            calls: kept::all(database, tree)?,
            questions: kept::all(database, tree)?,
            denials: kept::all(database, tree)?,
            races: kept::all(database, tree)?,
            openings: kept::all(database, tree)?,
            exchanges: kept::all(database, tree)?,
            spends,
            charges: charges.keys().map(|(_, number)| number + 1).max().unwrap_or(0),
            has_unknown_cost: charges.values().any(Charge::is_a_guess),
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
        let (key, call) = self.calls.iter().find(|(_, call)| matches!(call.state, State::Begun))?;
        Some((CallId::from_key(*key), &call.target))
    }

    /// The calls that a person has approved, and that have not been made.
    pub(super) fn owed(&self) -> impl Iterator<Item = CallId> {
        let is_unmade =
            |key| self.calls.get(key).is_none_or(|call| matches!(call.state, State::Unmade));
        let approved = self.questions.iter().filter(|(_, it)| it.is_approved == Some(true));
        approved.filter(move |(key, _)| is_unmade(*key)).map(|(key, _)| CallId::from_key(*key))
    }

    fn made(&self) -> impl Iterator<Item = &Call> {
        self.calls.values().filter(|call| !matches!(call.state, State::Unmade))
    }
}
