//! The embedding program's hold on a run.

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
/// A start that leaves the scope or passes a bound is an `Err`, and none of its group starts. So is
/// one on a run that has finished, with the code `conflict`.
///
/// Your code is given each output with its text in place, and is trusted with it. To pass that text
/// on, use [`Child::untrusted_input`].
#[derive(Clone)]
pub struct RunHandle(pub(crate) Arc<Run>);

/// What came of one branch.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Branch {
    /// Its name, state and spend.
    pub record: Record,
    /// Its checked output, or why there is none.
    pub outcome: Outcome,
}

/// What came of a race.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Race {
    /// The alternative that was promoted, if one was.
    pub winner: Option<Winner>,
    /// Every alternative in the order given, with its status, digest and verdict.
    pub alternatives: Vec<Record>,
}

/// What a run was given, and what its tree still holds. Tests check the supervisor's rules with it.
pub struct Allocation {
    pub limits: Limits,
    pub budget: Budget,
    pub spend: Spend,
    /// On the tree's clock.
    pub until: Duration,
    pub children: Vec<RunHandle>,
    pub is_ledger_balanced: bool,
    pub child_slots_taken: Option<u64>,
}

impl RunHandle {
    pub(crate) fn new(run: Arc<Run>) -> Self {
        Self(run)
    }

    /// Its id.
    pub fn id(&self) -> RunId {
        self.0.id
    }

    /// It and its descendants as they are now.
    pub fn inspect(&self) -> Record {
        self.0.record()
    }

    /// What it was given.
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

    /// Tells it and its descendants to stop. A parent that needs it fails with it.
    pub fn cancel(&self) {
        self.0.cancel();
    }

    /// How it ended, or `None` while it runs.
    pub fn poll(&self) -> Option<Outcome> {
        self.0.poll()
    }

    /// Waits for it to end.
    pub async fn join(&self) -> Outcome {
        self.0.join().await
    }

    /// Runs children at once as tools, and waits for them.
    ///
    /// An input that does not fit, or an optional child with no answer, is that child's `Err`. Any
    /// other child with no answer ends this run.
    pub async fn call(&self, children: &[Child]) -> Result<Vec<Outcome>, Failure> {
        let results = call(&self.0, children).await?.into_iter();
        Ok(results
            .map(|result| result.map(|(_, answer)| answer).map_err(|told| told.failure))
            .collect())
    }

    /// Starts a child that this run depends on. This run ends only after it, and fails if it fails.
    pub fn spawn(&self, child: Child) -> Result<Self, Failure> {
        start_one(&self.0, &child, Way::Spawn).map(Self)
    }

    /// Starts a child that this run can do without. It is cancelled if this run ends first.
    ///
    /// The operator must have chosen a policy.
    pub fn background(&self, child: Child) -> Result<Self, Failure> {
        start_one(&self.0, &child, Way::Background).map(Self)
    }

    /// Runs children at once, each on its own part of the budget.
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

    /// Takes the calls that its background children were denied for want of approval.
    pub fn denials(&self) -> Vec<Denial> {
        std::mem::take(&mut self.0.state().denials)
    }
}

impl fmt::Debug for RunHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunHandle").field("id", &self.0.id).field("name", &self.0.name()).finish()
    }
}
