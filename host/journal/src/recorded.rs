//! Reads a recorded tree back, to resume it or to replay it.

use std::collections::{BTreeMap, HashMap, VecDeque};

use lazaret_core::{Error, Spend, Usd};
use lazaret_engine::{Agent, Sha};
use lazaret_kernel::{
    ChargeRow, ChildRow, Exchange, History, JobRow, ResultRow, RunId, StoredRows, Tape, TapeEnd,
    TapeStart,
};
use rusqlite::Connection;

use crate::claim::Claim;
use crate::error::JournalError;
use crate::history::{concluded, has_ended, recorded_root_of};
use crate::{Journal, rows};

pub struct RecordedTree {
    pub tree: RunId,
    pub concluded: ResultRow,
    /// One tape per sandbox: the root's first, then the children's in the order they started.
    pub tapes: Vec<(RunId, Tape)>,
    pub components: HashMap<Sha, Agent>,
}

impl Journal {
    /// Reads everything needed to replay the tree that a run belongs to.
    #[doc(hidden)]
    pub fn recorded_tree(&self, run: RunId) -> Result<RecordedTree, Error> {
        self.read(|database| recorded_tree(database, run))
    }

    /// Locks a recorded tree so that this process can resume it, and reads its history.
    #[doc(hidden)]
    pub fn claim(&self, run: RunId) -> Result<(JobRow, History, Claim), Error> {
        let tree = self.read(|database| recorded_root_of(database, run))?;
        let claim = Claim::on(&self.path, tree).map_err(|error| error.about(&self.path))?;
        self.read(|database| {
            let job = rows::only::<JobRow>(database, tree)?;
            let has_ended = has_ended(database, tree)?;
            let Some(job) = job.filter(|_| !has_ended) else {
                claim.retire();
                return Err(JournalError::refusal(format_args!("the run {tree} has ended")));
            };
            let history =
                History { tree: Some(tree), seed: job.seed, rows: stored_rows(database, tree)? };
            Ok((job, history, claim))
        })
    }

    /// The bytes of a component that a recorded tree ran.
    #[doc(hidden)]
    pub fn component(&self, digest: Sha) -> Result<Vec<u8>, Error> {
        self.read(|database| rows::component(database, digest))
    }

    /// What the recorded trees of a batch have spent between them.
    #[doc(hidden)]
    pub fn spent_by(&self, batch: RunId) -> Result<Usd, Error> {
        let query = "SELECT coalesce(sum(spent_micros), 0) FROM batches WHERE batch = ?";
        self.read(|database| {
            Ok(Usd(database.query_row(query, [batch.to_string()], |row| row.get(0))?))
        })
    }

    /// Whether some process holds the claim on the tree with this root.
    #[doc(hidden)]
    pub fn is_under_way(&self, tree: RunId) -> bool {
        matches!(Claim::try_lock(&self.path, tree), Ok(None))
    }
}

fn stored_rows(database: &Connection, tree: RunId) -> Result<StoredRows, JournalError> {
    let (runs, charges) =
        (rows::all::<ChildRow>(database, tree)?, rows::all::<ChargeRow>(database, tree)?);
    let mut spends = HashMap::<_, Spend>::new();
    for ((run, _), charge) in &charges {
        let parent = |run: &RunId| runs.get(&(*run, 0)).map(|it| it.parent);
        for run in std::iter::successors(Some(*run), parent).take(runs.len() + 1) {
            *spends.entry(run).or_default() += charge.spend;
        }
    }
    Ok(StoredRows {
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
        has_unknown_cost: charges.values().any(ChargeRow::is_estimate),
    })
}

fn recorded_tree(database: &Connection, run: RunId) -> Result<RecordedTree, JournalError> {
    let tree = recorded_root_of(database, run)?;
    let concluded = concluded(database, tree)?.ok_or_else(|| {
        JournalError::refusal(format_args!(
            "the run {tree} has no result yet; if its process has died, resume it first"
        ))
    })?;
    let mut exchanges = BTreeMap::<_, VecDeque<_>>::new();
    for ((id, _), exchange) in rows::all::<Exchange>(database, tree)? {
        exchanges.entry(id).or_default().push_back(exchange);
    }
    let (mut closings, mut tapes, mut components) =
        (rows::all::<TapeEnd>(database, tree)?, Vec::new(), HashMap::new());
    for (key @ (id, _), opening) in rows::all::<TapeStart>(database, tree)? {
        // A tape with no end is from a sandbox whose process died. It did not affect the result.
        let Some(closing) = closings.remove(&key) else { continue };
        if let std::collections::hash_map::Entry::Vacant(place) =
            components.entry(opening.component)
        {
            place.insert(Agent::from_bytes(
                &opening.component_name,
                rows::component(database, opening.component)?,
            )?);
        }
        tapes.push((
            id,
            Tape { opening, exchanges: exchanges.remove(&id).unwrap_or_default(), closing },
        ));
    }
    tapes.sort_by_key(|(id, _)| *id != tree);
    Ok(RecordedTree { tree, concluded, tapes, components })
}
