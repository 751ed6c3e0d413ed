//! Applies a tool's bounds and rules to one call, and works out what it adds to each quota.
//!
//! No message here has a value in it. The values may be sealed, and the agent reads the messages.

use std::sync::Arc;
use std::time::Duration;

use lazaret_core::bound::{Amount, Bound};
use lazaret_core::quota::Quota;
use lazaret_core::rule::{Facts, Otherwise, Rule};
use lazaret_core::{json, lock};
use serde_json::{Map, Value};
use tokio::time::Instant;

use super::ReadyTool;
use super::proposal::{Author, Objection, Proposal};
use crate::policy::ToolRules;
use crate::report::CallError;
use crate::run::{GatheredFacts, Run, Tree, checked};
use crate::store::{Amounts, QuotaCharge, QuotaRow};

/// For all of one call's bounds, rules and quotas. Each expression has a limit of its own too.
const MAX_TIME: Duration = Duration::from_secs(5);

/// Up to this many bytes of data, even nested loops are quick, so the check needs no thread.
const QUICK_SIZE: usize = 16 << 10;

/// The amounts that a call added to the tree's totals for bounded arguments. Dropping it subtracts them.
pub(super) struct BoundClaim {
    tree: Arc<Tree>,
    pub(super) amounts: Amounts,
}

impl Drop for BoundClaim {
    fn drop(&mut self) {
        for (key, amount) in self.amounts.drain(..) {
            lock(&self.tree.totals).entry(key).and_modify(|sum| *sum = sum.less(amount));
        }
    }
}

/// One call, with all that it is judged by.
struct Judging {
    name: String,
    rules: Arc<ToolRules>,
    facts: Facts,
    proposal: Proposal,
}

impl ReadyTool {
    /// Denies the call, or returns it with its quota charges and whatever a person must be asked about.
    pub(super) async fn apply_rules(
        &self,
        run: &Arc<Run>,
        proposal: Proposal,
        author: Author,
    ) -> Result<(Proposal, BoundClaim), CallError> {
        let (name, rules) = (self.callee.name.clone(), self.rules.clone());
        let mut claim = BoundClaim { tree: run.tree().clone(), amounts: Vec::new() };
        if rules.bounds.is_empty() && rules.rules.is_empty() && rules.quotas.is_empty() {
            return Ok((proposal, claim));
        }
        let GatheredFacts { mut facts, gaps } = run.gather_facts(&self.uses);
        facts.recipient = proposal.reply.as_ref().map(|reply| reply.to.clone());
        let judging = Judging { name, rules, facts, proposal };
        let is_quick = judging.is_quick();
        let judged = checked(is_quick, Instant::now() + MAX_TIME, move |_| Ok(judging.judge()));
        let name = &self.callee.name;
        let too_slow =
            |_| Err(Objection::new(format!("checking the call to `{name}` took too long")));
        let judged = run.within(judged).await??.unwrap_or_else(too_slow);
        let with_totals = judged.and_then(|it| self.add_to_totals(it, &mut claim));
        match with_totals {
            Ok(proposal) => Ok((proposal, claim)),
            Err(objection) => Err(objection.deny(run, name, &gaps, author)),
        }
    }

    /// Adds each bounded argument to its total for this input.
    fn add_to_totals(
        &self,
        mut proposal: Proposal,
        claim: &mut BoundClaim,
    ) -> Result<Proposal, Objection> {
        let name = &self.callee.name;
        for (key, bound) in &self.rules.bounds {
            let (place, amount) =
                ((name.clone(), key.clone()), bound.amount(proposal.arguments.get(key)));
            let mut totals = lock(&claim.tree.totals);
            let sum: &mut Amount = totals.entry(place.clone()).or_default();
            if let Some(total) = bound.total_passed_by(sum.plus(amount)) {
                let message = format!(
                    "the `{key}` of all calls to `{name}` for one input may come to {total} at most"
                );
                proposal.object(bound.otherwise(), Objection::of_bound(key, message))?;
            }
            *sum = sum.plus(amount);
            claim.amounts.push((place, amount));
        }
        Ok(proposal)
    }
}

impl Judging {
    fn is_quick(&self) -> bool {
        let results = self.facts.results.values().flatten().map(|result| &**result);
        let mut data = results.chain(&self.facts.input).chain([&self.proposal.arguments]);
        let add = |size, value| Some(size + json::footprint(value)).filter(|it| *it <= QUICK_SIZE);
        data.try_fold(0, add).is_some()
    }

    /// Everything is checked before anyone is asked, so a person never approves what a rule denies.
    fn judge(mut self) -> Result<Proposal, Objection> {
        let rules = self.rules.clone();
        rules.bounds.iter().try_for_each(|(key, bound)| self.bound(key, bound))?;
        for key in rules.expressions().flat_map(|it| &it.uses().arguments) {
            self.refuse_lookalikes(key)?;
        }
        rules.rules.iter().zip(1..).try_for_each(|(rule, number)| self.rule(rule, number))?;
        rules.quotas.iter().zip(1..).try_for_each(|(quota, number)| self.quota(quota, number))?;
        Ok(self.proposal)
    }

    fn refuse_lookalikes(&self, key: &str) -> Result<(), Objection> {
        if self.proposal.arguments.as_object().is_some_and(|all| has_lookalike(all, key)) {
            let name = &self.name;
            let message =
                format!("the `{key}` of a call to `{name}` must be spelt that way, and once");
            return Err(Objection::new(message));
        }
        Ok(())
    }

    fn bound(&mut self, key: &str, bound: &Bound) -> Result<(), Objection> {
        self.refuse_lookalikes(key)?;
        let Err(allowed) = bound.check(self.proposal.arguments.get(key), &self.facts) else {
            return Ok(());
        };
        let message = format!("the `{key}` of a call to `{}` must be {allowed}", self.name);
        self.proposal.object(bound.otherwise(), Objection::of_bound(key, message))
    }

    fn rule(&mut self, rule: &Rule, number: usize) -> Result<(), Objection> {
        let (otherwise, error) = match rule.holds(&self.proposal.arguments, &self.facts) {
            Ok(true) => return Ok(()),
            Ok(false) => (rule.otherwise, None),
            Err(error) => (Otherwise::Deny, Some(error)),
        };
        let mut message = format!("the call to `{}` does not meet its rule {number}", self.name);
        message.extend(rule.message.iter().map(|own| format!(": {own}")));
        let rule = Some(rule.require.source().to_owned());
        self.proposal.object(otherwise, Objection { message, rule, error })
    }

    fn quota(&mut self, quota: &Quota, number: usize) -> Result<(), Objection> {
        let (row, arguments) = (QuotaRow::new(&self.name, quota), &self.proposal.arguments);
        let counted = quota.key(arguments, &self.facts);
        match counted.and_then(|key| Ok((key, quota.amount(arguments, &self.facts)?))) {
            Ok((key, amount)) => {
                self.proposal.charges.push(QuotaCharge { quota: row, key, amount })
            }
            Err(error) => {
                let objection = Objection::of_quota(&row, number, "lacks a key or an amount for");
                return Err(Objection { error: Some(error), ..objection });
            }
        }
        Ok(())
    }
}

/// Whether another key differs from `key` only in case. A server that ignores case could use that
/// other, unchecked value.
pub(super) fn has_lookalike(arguments: &Map<String, Value>, key: &str) -> bool {
    let folded = key.to_lowercase();
    arguments.keys().any(|other| other != key && other.to_uppercase().to_lowercase() == folded)
}
