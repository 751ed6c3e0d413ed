//! The checks on a call's arguments, in order: handles, schema, account, labels, bounds.

use lazaret_core::json;
use lazaret_core::outcome::Code;
use lazaret_core::schema::{self, Rejection};
use lazaret_core::taint::Provenance;
use lazaret_core::text::listed;
use serde_json::{Map, Value};

use super::toolbox::ReadyTool;
use crate::checking::checked;
#[cfg(test)]
use crate::containment::Defence;
use crate::effect::{CallError, denied};
use crate::journal::CallRecord;
use crate::journal::rows::Amounts;
use crate::lock;
use crate::sealed::OpenedHandles;
use crate::told::RecoverableError;
use crate::tree::Run;

/// Arguments that have passed every check but approval. Only this module makes them.
pub(super) struct Checked<'a> {
    arguments: Map<String, Value>,
    pub(super) account: Option<String>,
    /// Of the sealed text in them.
    pub(super) provenance: Provenance,
    claim: BoundClaim<'a>,
}

/// What a call adds to the totals of its bounds. Unless it is made, that is given back.
struct BoundClaim<'a> {
    run: &'a Run,
    amounts: Amounts,
}

impl Checked<'_> {
    pub(super) fn arguments(&self) -> &Map<String, Value> {
        &self.arguments
    }

    /// From here on the call counts as made.
    pub(super) fn spend(mut self, record: &CallRecord) -> Map<String, Value> {
        record.adds_to_totals(std::mem::take(&mut self.claim.amounts));
        self.arguments
    }
}

impl Drop for BoundClaim<'_> {
    fn drop(&mut self) {
        for (key, amount) in self.amounts.drain(..) {
            lock(&self.run.tree().totals).entry(key).and_modify(|sum| *sum = sum.less(amount));
        }
    }
}

impl ReadyTool {
    pub(super) async fn check<'a>(
        &self,
        run: &'a Run,
        text: &str,
    ) -> Result<Checked<'a>, CallError> {
        let (arguments, OpenedHandles { provenance, .. }) = self.fitting(run, text).await?;
        let deny = |message| denied(run, message);
        let account = self.account(run, &arguments).map_err(deny)?;
        self.check_labels(run, &provenance, account.as_deref()).map_err(deny)?;
        let claim = self.check_bounds(run, &arguments).map_err(deny)?;
        Ok(Checked { arguments, account, provenance, claim })
    }

    /// For a call that was made before its tree was resumed: its account, and where its sealed text came from.
    pub(super) async fn labels(
        &self,
        run: &Run,
        text: &str,
    ) -> Result<(Option<String>, Provenance), CallError> {
        let (arguments, OpenedHandles { provenance, .. }) = self.fitting(run, text).await?;
        Ok((self.account(run, &arguments).map_err(|message| denied(run, message))?, provenance))
    }

    async fn fitting(
        &self,
        run: &Run,
        text: &str,
    ) -> Result<(Map<String, Value>, OpenedHandles), CallError> {
        let refused = |why: &str| {
            RecoverableError::new(
                Code::InvalidInput,
                format!("the input for `{}` {why}", self.name),
            )
        };
        let limit = run.grant.limits.output_size;
        if text.len() > limit.bytes() {
            return Err(refused(&format!("is larger than the `output_size` of {limit}")).into());
        }
        // Some models send nothing at all to a tool that takes no arguments.
        let text = if text.trim().is_empty() { "{}" } else { text };
        let unfit = |rejection| RecoverableError::of_arguments(rejection, &self.name);
        let (value, length, opened) = self.opened(run, text).map_err(unfit)?;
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

    fn opened(&self, run: &Run, text: &str) -> Result<(Value, usize, OpenedHandles), Rejection> {
        #[cfg(test)]
        if run.lacks(Defence::Handles) {
            return Ok((json::parse(text)?, text.len(), OpenedHandles::default()));
        }
        let (mut value, handles) = (json::parse(text)?, lock(&run.handles));
        let (mut opening, allowed) =
            (handles.opening(run.grant.limits.output_size), &self.tool.sealed_arguments);
        for (name, argument) in value.as_object_mut().into_iter().flatten() {
            if opening.open(argument)? && !allowed.contains(name) {
                let allowed = listed(allowed.iter().map(String::as_str));
                return Err(Rejection::plain(format!(
                    "of its arguments, {allowed} can take a handle"
                )));
            }
        }
        opening.finish(&value, text.len()).map(|(length, opened)| (value, length, opened))
    }

    /// The account that a call is for, if the tool takes one.
    fn account(&self, run: &Run, arguments: &Map<String, Value>) -> Result<Option<String>, String> {
        let Some(key) = &self.tool.account_argument else { return Ok(None) };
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
            self.name
        ))
    }

    fn check_labels(
        &self,
        _run: &Run,
        sealed: &Provenance,
        account: Option<&str>,
    ) -> Result<(), String> {
        #[cfg(test)]
        if _run.lacks(Defence::Labels) {
            return Ok(());
        }
        let name = &self.name;
        if self.tool.account_argument.is_some() && sealed.is_of_another_account(account) {
            return Err(format!(
                "a handle holds another account's text than the call to `{name}` names"
            ));
        }
        if self.tool.has_no_account_rule() && sealed.is_of_another_account(None) {
            return Err(format!(
                "a handle holds an account's text, and `{name}` has no `account_argument` and is not `shared`"
            ));
        }
        sealed.other_classification(self.tool.classification.as_deref()).map_or(Ok(()), |class| {
            Err(format!(
                "a handle holds `{class}` text, and that is not the `classification` of `{name}`"
            ))
        })
    }

    fn check_bounds<'a>(
        &self,
        run: &'a Run,
        arguments: &Map<String, Value>,
    ) -> Result<BoundClaim<'a>, String> {
        let mut senders = Vec::new();
        if self.tool.is_bound_to_sender() {
            let documents = run.state().documents.clone();
            senders.extend(documents.iter().filter_map(|held| held.sender()).map(str::to_owned));
        }
        let (name, mut claim) = (&self.name, BoundClaim { run, amounts: Vec::new() });
        for (key, bound) in &self.tool.bounds {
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

/// Some servers ignore the case of keys, and would take the last that they see.
fn unambiguous<'a>(arguments: &'a Map<String, Value>, key: &str) -> Option<&'a Value> {
    let is_lookalike =
        |other: &String| other != key && other.to_uppercase().to_lowercase() == key.to_lowercase();
    arguments.get(key).filter(|_| !arguments.keys().any(is_lookalike))
}
