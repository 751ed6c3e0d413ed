//! `RunHandle`: the embedding program's API to inspect a run, cancel it and start its children.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use lazaret_core::{Budget, Failure, Limits, Outcome, Spend, lock};

use super::{branches, call, speculate, start_one};
use crate::policy::{Child, Verifier};
use crate::report::{Denial, Record, RunId, Way, Winner};
use crate::run::{ChildLimits, Run};

/// A run, live or finished. Cloning it is cheap, and dropping it leaves the run as it is.
///
/// If a child would exceed the scope or a limit, the method returns `Err` and no child in that
/// group starts. Starting a child of a finished run fails with the code `conflict`.
///
/// Your code is trusted, and receives each output unsealed. To pass that text to a child, use
/// [`Child::untrusted_input`].
#[derive(Clone)]
pub struct RunHandle(pub(crate) Arc<Run>);

/// The result of one branch.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Branch {
    /// The branch's name, state and spend.
    pub record: Record,
    /// The branch's checked output, or its failure.
    pub outcome: Outcome,
}

/// The result of a race.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Race {
    /// The alternative that was promoted, if one was.
    pub winner: Option<Winner>,
    /// Every alternative in the order given, with its status, digest and verdict.
    pub alternatives: Vec<Record>,
}

/// A snapshot of a run's limits, budget and spend. Tests use it to check the supervisor's invariants.
pub struct Allocation {
    pub limits: Limits,
    pub budget: Budget,
    pub spend: Spend,
    /// The deadline, on the tree's clock.
    pub until: Duration,
    pub children: Vec<RunHandle>,
    pub is_ledger_balanced: bool,
    pub child_slots_taken: Option<u64>,
}

impl RunHandle {
    /// The run's id.
    pub fn id(&self) -> RunId {
        self.0.id
    }

    /// A snapshot of the run and its descendants.
    pub fn inspect(&self) -> Record {
        self.0.record()
    }

    /// A snapshot of the run's limits, budget and spend.
    #[doc(hidden)]
    pub fn allocation(&self) -> Allocation {
        let (run, tree) = (&self.0, self.0.tree());
        let children = run.state().children.iter().cloned().map(Self).collect();
        let is_ledger_balanced = lock(&tree.ledger).is_balanced();
        Allocation {
            limits: run.grant.limits,
            budget: run.account.budget,
            spend: run.account.spend(),
            until: run.until,
            children,
            is_ledger_balanced,
            child_slots_taken: tree.child_limits.get().map(ChildLimits::slots_taken),
        }
    }

    /// Cancels the run and its descendants. A parent that requires this run fails too.
    pub fn cancel(&self) {
        self.0.cancel();
    }

    /// The run's outcome, or `None` while it is running.
    pub fn poll(&self) -> Option<Outcome> {
        self.0.poll()
    }

    /// Waits for the run to end.
    pub async fn join(&self) -> Outcome {
        self.0.join().await
    }

    /// Runs children concurrently as tools, and waits for them.
    ///
    /// Invalid input, or the failure of an optional child, gives an `Err` for that child. The
    /// failure of any other child ends this run.
    pub async fn call(&self, children: &[Child]) -> Result<Vec<Outcome>, Failure> {
        let results = call(&self.0, children).await?.into_iter();
        Ok(results
            .map(|result| result.map(|(_, answer)| answer).map_err(|error| error.failure))
            .collect())
    }

    /// Starts a child that this run depends on. This run ends only after it, and fails if it fails.
    pub fn spawn(&self, child: Child) -> Result<Self, Failure> {
        start_one(&self.0, &child, Way::Spawn).map(Self)
    }

    /// Starts a child that this run can do without. It is cancelled if this run ends first.
    ///
    /// The operator must have set a background policy.
    pub fn background(&self, child: Child) -> Result<Self, Failure> {
        start_one(&self.0, &child, Way::Background).map(Self)
    }

    /// Runs children concurrently, each with its own share of the budget.
    ///
    /// The result gets a caveat if one fails, or if outputs differ at a JSON pointer in `agree`.
    pub async fn branches(
        &self,
        children: &[Child],
        agree: &[&str],
    ) -> Result<Vec<Branch>, Failure> {
        let agree: Vec<_> = agree.iter().map(|field| (*field).to_owned()).collect();
        let ended = branches(&self.0, children, &agree).await?.into_iter();
        Ok(ended.map(|(branch, outcome)| Branch { record: branch.record(), outcome }).collect())
    }

    /// Races one to eight alternatives, promotes the first that `verifier` accepts, and cancels the
    /// rest. None of them may ask for `effect:write`, `effect:host` or `agent:delegate`.
    pub async fn speculate(
        &self,
        alternatives: &[Child],
        verifier: Verifier,
    ) -> Result<Race, Failure> {
        let raced = speculate(&self.0, alternatives, &verifier).await?;
        let alternatives = raced.alternatives.iter().map(|run| run.record()).collect();
        Ok(Race { winner: raced.winner, alternatives })
    }

    /// Drains the list of calls that this run's background children were denied because they needed approval.
    pub fn denials(&self) -> Vec<Denial> {
        std::mem::take(&mut self.0.state().denials)
    }
}

impl fmt::Debug for RunHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunHandle").field("id", &self.0.id).field("name", &self.0.name()).finish()
    }
}
