//! Checks a tool call's arguments, in this order: handles, schema, account, labels, bounds.

use std::sync::Arc;

use lazaret_core::{Code, Provenance, lock, schema};
use serde_json::{Map, Value};

use super::record::CallRecord;
use super::{ReadyTool, ToolSession};
use crate::report::{CallError, RecoverableError};
use crate::run::{OpenedHandles, Run, Tree, checked};
use crate::store::Amounts;

/// Arguments that passed every check except approval. Only this module can construct them.
pub(super) struct CheckedArguments {
    arguments: Map<String, Value>,
    pub(super) account: Option<String>,
    /// The provenance of the sealed text that replaced handles in the arguments.
    pub(super) provenance: Provenance,
    pub(super) session: Option<ToolSession>,
    claim: BoundClaim,
}

/// The amounts that a call added to the tree's totals for bounded arguments. Dropping it subtracts them.
struct BoundClaim {
    tree: Arc<Tree>,
    amounts: Amounts,
}

impl CheckedArguments {
    pub(super) fn arguments(&self) -> &Map<String, Value> {
        &self.arguments
    }

    /// Makes the claim permanent: the amounts stay in the totals even if the call then fails.
    pub(super) fn keep_claim(&mut self, record: &CallRecord) {
        record.adds_to_totals(std::mem::take(&mut self.claim.amounts));
    }
}

impl Drop for BoundClaim {
    fn drop(&mut self) {
        for (key, amount) in self.amounts.drain(..) {
            lock(&self.tree.totals).entry(key).and_modify(|sum| *sum = sum.less(amount));
        }
    }
}

impl ReadyTool {
    pub(super) async fn check(&self, run: &Run, text: &str) -> Result<CheckedArguments, CallError> {
        let (arguments, OpenedHandles { provenance, .. }) =
            self.open_and_validate(run, text).await?;
        let deny = |message| run.deny(message);
        let account = self.account(run, &arguments).map_err(deny)?;
        self.check_labels(&provenance, account.as_deref()).map_err(deny)?;
        let claim = self.check_bounds(run, &arguments).map_err(deny)?;
        Ok(CheckedArguments { arguments, account, provenance, session: None, claim })
    }

    /// Returns the account and the sealed text's provenance for a call that was made before a resume.
    pub(super) async fn labels(
        &self,
        run: &Run,
        text: &str,
    ) -> Result<(Option<String>, Provenance), CallError> {
        let (arguments, OpenedHandles { provenance, .. }) =
            self.open_and_validate(run, text).await?;
        Ok((self.account(run, &arguments).map_err(|message| run.deny(message))?, provenance))
    }

    /// Replaces handles with their sealed text, and validates the result against the tool's input schema.
    async fn open_and_validate(
        &self,
        run: &Run,
        text: &str,
    ) -> Result<(Map<String, Value>, OpenedHandles), CallError> {
        let refused = |why: &str| {
            RecoverableError::new(
                Code::InvalidInput,
                format!("the input for `{}` {why}", self.callee.name),
            )
        };
        let limit = run.grant.limits.output_size;
        if text.len() > limit.bytes() {
            return Err(refused(&format!("is larger than the `output_size` of {limit}")).into());
        }
        // Some models send nothing at all to a tool that takes no arguments.
        let text = if text.trim().is_empty() { "{}" } else { text };
        let unfit = |rejection| RecoverableError::of_arguments(rejection, &self.callee.name);
        let (value, length, opened) =
            run.open_arguments(text, &self.rules.sealed_arguments).map_err(unfit)?;
        let schemas = [self.input_schema.clone()];
        let validating =
            checked(schema::is_quick(length, &schemas), run.deadline(), move |out_of_time| {
                schema::validate(&value, length, &schemas, out_of_time).map(|()| value)
            });
        match run.within(validating).await??.map_err(|no| unfit(opened.without_sealed_text(no)))? {
            Value::Object(arguments) => Ok((arguments, opened)),
            _ => Err(refused("is not a JSON object").into()),
        }
    }

    /// Returns the account that the call names, if the tool takes one. Refuses one outside the run's scope.
    fn account(&self, run: &Run, arguments: &Map<String, Value>) -> Result<Option<String>, String> {
        let Some(key) = &self.rules.account_argument else { return Ok(None) };
        let named = unambiguous(arguments, key).and_then(|value| match value {
            Value::String(account) => Some(account.clone()),
            Value::Number(account) => Some(account.to_string()),
            _ => None,
        });
        let accounts = run.grant.scope.accounts();
        if accounts.is_none_or(|held| named.as_ref().is_some_and(|named| held.contains(named))) {
            return Ok(named);
        }
        Err(format!(
            "the `{key}` of a call to `{}` must be one of the run's own accounts",
            self.callee.name
        ))
    }

    /// Refuses sealed text whose account or classification does not match the call's.
    fn check_labels(&self, sealed: &Provenance, account: Option<&str>) -> Result<(), String> {
        let name = &self.callee.name;
        if self.rules.account_argument.is_some() && sealed.is_of_another_account(account) {
            return Err(format!(
                "a handle holds another account's text than the call to `{name}` names"
            ));
        }
        if self.rules.has_no_account_rule() && sealed.is_of_another_account(None) {
            return Err(format!(
                "a handle holds an account's text, and `{name}` has no `account_argument` and is not `shared`"
            ));
        }
        sealed.other_classification(self.rules.classification.as_deref()).map_or(Ok(()), |class| {
            Err(format!(
                "a handle holds `{class}` text, and that is not the `classification` of `{name}`"
            ))
        })
    }

    /// Checks each bounded argument, and adds its amount to the total for this input.
    fn check_bounds(
        &self,
        run: &Run,
        arguments: &Map<String, Value>,
    ) -> Result<BoundClaim, String> {
        let mut senders = Vec::new();
        if self.rules.is_bound_to_sender() {
            let documents = run.state().documents.clone();
            senders.extend(documents.iter().filter_map(|held| held.sender()).map(str::to_owned));
        }
        let (name, mut claim) =
            (&self.callee.name, BoundClaim { tree: run.tree().clone(), amounts: Vec::new() });
        for (key, bound) in &self.rules.bounds {
            let amount = (bound.check(unambiguous(arguments, key), &senders))
                .map_err(|rule| format!("the `{key}` of a call to `{name}` must be {rule}"))?;
            let (place, mut totals) = ((name.clone(), key.clone()), lock(&run.tree().totals));
            let sum = totals.entry(place.clone()).or_default();
            *sum = bound.add(*sum, amount).map_err(|total| {
                format!(
                    "the `{key}` of all calls to `{name}` for one input may come to {total} at most"
                )
            })?;
            claim.amounts.push((place, amount));
        }
        Ok(claim)
    }
}

/// Returns the value at `key`, or `None` if another key differs from it only in case. A server that
/// ignores case could use that other, unchecked value.
fn unambiguous<'a>(arguments: &'a Map<String, Value>, key: &str) -> Option<&'a Value> {
    let is_lookalike =
        |other: &String| other != key && other.to_uppercase().to_lowercase() == key.to_lowercase();
    arguments.get(key).filter(|_| !arguments.keys().any(is_lookalike))
}
