//! Hands work to other agents. Needs `agent:delegate`, and `agent:NAME` for each.
//!
//! ```no_run
//! # use lazaret_guest::{Failure, children::{self, Child}};
//! # #[derive(serde::Deserialize)]
//! # struct Usage { seats: u32 }
//! # fn compare() -> Result<u32, Failure> {
//! let analyst = |account| Child::new("analyst").accounts(&[account]);
//! let branches = children::branches::<Usage>(&[analyst("acme"), analyst("globex")], &[])?;
//! Ok(branches.into_iter().filter_map(|branch| branch.output).map(|usage| usage.seats).sum())
//! # }
//! ```
//!
//! A start that leaves the scope or passes a bound does not return: it ends this run.

mod request;

use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;

pub use self::request::Child;
use crate::failure::decode;
use crate::host::children as host;
use crate::tools::Offer;
use crate::{Failure, Notice};

/// A child that was spawned, or started in the background.
#[derive(Debug)]
pub struct Running(host::Child);

/// What came of one branch or alternative.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct Branch<T> {
    /// The name that the host gave it, which caveats use.
    pub name: String,
    /// Its run id.
    pub run: String,
    /// How it ended, such as `answered`, `halted` or `cancelled`.
    pub status: String,
    /// Its checked output. Of alternatives, only the winner has one.
    pub output: Option<T>,
    /// Why it gave no answer.
    pub error: Option<Notice>,
    /// What it and its descendants used.
    pub spend: Spend,
    /// The digest of an alternative's assumptions.
    pub assumptions_sha256: Option<String>,
    /// `accepted`, `rejected`, `failed` or `timed_out`, for an alternative that was verified.
    pub verdict: Option<String>,
}

/// What a run used.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Spend {
    /// Units of fuel.
    pub fuel: u64,
    /// Millionths of a dollar.
    pub cost_micros: u64,
    /// Requests sent to models.
    pub model_calls: u64,
    /// Calls to tools.
    pub tool_calls: u64,
}

/// What came of a race.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct Race<T> {
    /// The index of the alternative that was promoted, if one was.
    pub winner: Option<usize>,
    /// Every alternative, in the order given.
    pub alternatives: Vec<Branch<T>>,
}

/// A background child's call that was denied for want of approval.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Denial {
    /// The id of the run that made it.
    pub run: String,
    /// The tool's name.
    pub tool: String,
}

/// The agents that this run may start.
pub fn offers() -> Vec<Offer> {
    let offer = |host::Offer { name, description, input_schema, background }| Offer {
        name,
        description,
        input_schema,
        background,
    };
    host::offers().into_iter().map(offer).collect()
}

/// Runs one child as a tool. If it gives no answer, this run ends, unless the child is optional.
pub fn call<T: DeserializeOwned>(child: Child) -> Result<T, Failure> {
    call_all(&[child]).pop().unwrap_or_else(|| Err(Failure::new("guest_failed")))
}

/// Like [`call`], for several at once.
pub fn call_all<T: DeserializeOwned>(children: &[Child]) -> Vec<Result<T, Failure>> {
    host::call(&requests(children)).into_iter().map(|result| decode(&result?)).collect()
}

/// Starts a child that this run depends on. This run ends only after it, and fails if it fails.
pub fn spawn(child: Child) -> Running {
    Running(host::spawn(&child.json()))
}

/// Starts a child that this run can do without. It is cancelled if this run ends first.
pub fn background(child: Child) -> Running {
    Running(host::background(&child.json()))
}

/// Runs children at once, each on its own part of the budget.
///
/// The result gets a caveat if one fails, or if outputs differ at a JSON pointer in `agree`.
pub fn branches<T: DeserializeOwned>(
    children: &[Child],
    agree: &[&str],
) -> Result<Vec<Branch<T>>, Failure> {
    let agree: Vec<_> = agree.iter().map(|pointer| (*pointer).to_owned()).collect();
    decode(&host::branches(&requests(children), &agree))
}

/// Races one to eight alternatives, and promotes the first that `verifier` answers with `true`.
///
/// The verifier has `patience` for each: 5 s by default, and 30 s at most.
pub fn speculate<T: DeserializeOwned>(
    alternatives: &[Child],
    verifier: Child,
    patience: Option<Duration>,
) -> Result<Race<T>, Failure> {
    let milliseconds = patience.map(|time| time.as_millis().try_into().unwrap_or(u32::MAX));
    decode(&host::speculate(&requests(alternatives), &verifier.json(), milliseconds))
}

/// Takes what background children were denied, where the operator's policy is `parent`.
pub fn denials() -> Vec<Denial> {
    host::denials().into_iter().map(|host::Denial { run, tool }| Denial { run, tool }).collect()
}

/// Fails as [`call`] would if the child's input does not fit, and starts nothing.
pub fn check(child: &Child) -> Result<(), Failure> {
    Ok(host::check(&child.json())?)
}

fn requests(children: &[Child]) -> Vec<String> {
    children.iter().map(Child::json).collect()
}

impl Running {
    /// Its run id.
    pub fn id(&self) -> String {
        self.0.id()
    }

    /// Its output or failure, if it has ended.
    pub fn poll<T: DeserializeOwned>(&self) -> Option<Result<T, Failure>> {
        self.0.poll().map(|result| decode(&result?))
    }

    /// Waits for its output or failure.
    pub fn join<T: DeserializeOwned>(&self) -> Result<T, Failure> {
        decode(&self.0.join()?)
    }

    /// Tells it to stop. A spawned child's parent then fails with it.
    pub fn cancel(&self) {
        self.0.cancel();
    }
}

impl<T> Race<T> {
    /// The output that was promoted, if one was.
    pub fn into_output(self) -> Option<T> {
        self.alternatives.into_iter().nth(self.winner?)?.output
    }
}
