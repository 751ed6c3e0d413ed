//! The checks on a call's arguments, in order: handles, schema, account, labels, bounds.

use lazaret_core::json;
use lazaret_core::outcome::Code;
use lazaret_core::schema::{self, Rejection};
use lazaret_core::taint::Provenance;
use lazaret_core::text::listed;
use serde_json::{Map, Value};

use super::toolbox::Ready;
use crate::checking::checked;
#[cfg(test)]
use crate::containment::Defence;
use crate::effect::{Stop, denied};
use crate::journal::Turn;
use crate::journal::kept::Amounts;
use crate::lock;
use crate::sealed::Opened;
use crate::told::Told;
use crate::tree::Node;

/// Arguments that have passed every check but approval. Only this module makes them.
pub(super) struct Checked<'a> {
    arguments: Map<String, Value>,
    pub(super) account: Option<String>,
    /// Of the sealed text in them.
    pub(super) provenance: Provenance,
    claim: Claim<'a>,
}

/// What a call adds to the totals of its bounds. Unless it is made, that is given back.
struct Claim<'a> {
    node: &'a Node,
    amounts: Amounts,
}

impl Checked<'_> {
    pub(super) fn arguments(&self) -> &Map<String, Value> {
        &self.arguments
    }

    /// From here on the call counts as made.
    pub(super) fn spend(mut self, turn: &Turn) -> Map<String, Value> {
        turn.adds_to_totals(std::mem::take(&mut self.claim.amounts));
        self.arguments
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        for (key, amount) in self.amounts.drain(..) {
            lock(&self.node.tree().totals).entry(key).and_modify(|sum| *sum = sum.less(amount));
        }
    }
}

impl Ready {
    pub(super) async fn check<'a>(&self, node: &'a Node, text: &str) -> Result<Checked<'a>, Stop> {
        let (arguments, Opened { provenance, .. }) = self.fitting(node, text).await?;
        let deny = |message| denied(node, message);
        let account = self.account(node, &arguments).map_err(deny)?;
        self.check_labels(node, &provenance, account.as_deref()).map_err(deny)?;
        let claim = self.check_bounds(node, &arguments).map_err(deny)?;
        Ok(Checked { arguments, account, provenance, claim })
    }

    /// For a call that was made before its tree was resumed: its account, and where its sealed text came from.
    pub(super) async fn labels(
        &self,
        node: &Node,
        text: &str,
    ) -> Result<(Option<String>, Provenance), Stop> {
        let (arguments, Opened { provenance, .. }) = self.fitting(node, text).await?;
        Ok((self.account(node, &arguments).map_err(|message| denied(node, message))?, provenance))
    }

    async fn fitting(&self, node: &Node, text: &str) -> Result<(Map<String, Value>, Opened), Stop> {
        let refused = |why: &str| {
            Told::new(Code::InvalidInput, format!("the input for `{}` {why}", self.name))
        };
        let limit = node.grant.limits.output_size;
        if text.len() > limit.bytes() {
            return Err(refused(&format!("is larger than the `output_size` of {limit}")).into());
        }
        // Some models send nothing at all to a tool that takes no arguments.
        let text = if text.trim().is_empty() { "{}" } else { text };
        let unfit = |rejection| Told::of_arguments(rejection, &self.name);
        let (value, length, opened) = self.opened(node, text).map_err(unfit)?;
        let schemas = [self.input_schema.clone()];
        let validating =
            checked(schema::is_quick(length, &schemas), node.deadline(), move |out_of_time| {
                schema::validate(&value, length, &schemas, out_of_time).map(|()| value)
            });
        match node.within(validating).await??.map_err(|no| unfit(opened.hush(no)))? {
            Value::Object(arguments) => Ok((arguments, opened)),
            _ => Err(refused("is not a JSON object").into()),
        }
    }

    fn opened(&self, node: &Node, text: &str) -> Result<(Value, usize, Opened), Rejection> {
        #[cfg(test)]
        if node.lacks(Defence::Handles) {
            return Ok((json::parse(text)?, text.len(), Opened::default()));
        }
        let (mut value, vault) = (json::parse(text)?, lock(&node.vault));
        let (mut opening, allowed) =
            (vault.opening(node.grant.limits.output_size), &self.tool.sealed_arguments);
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
    fn account(
        &self,
        node: &Node,
        arguments: &Map<String, Value>,
    ) -> Result<Option<String>, String> {
        let Some(key) = &self.tool.account_argument else { return Ok(None) };
        let named = unambiguous(arguments, key).and_then(|value| match value {
            Value::String(account) => Some(account.clone()),
            Value::Number(account) => Some(account.to_string()),
            _ => None,
        });
        let accounts = node.grant.scope.accounts();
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
        _node: &Node,
        sealed: &Provenance,
        account: Option<&str>,
    ) -> Result<(), String> {
        #[cfg(test)]
        if _node.lacks(Defence::Labels) {
            return Ok(());
        }
        let name = &self.name;
        if self.tool.account_argument.is_some() && sealed.is_of_another_account(account) {
            return Err(format!(
                "a handle holds another account's text than the call to `{name}` names"
            ));
        }
        if self.tool.is_for_nobody_in_particular() && sealed.is_of_another_account(None) {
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
        node: &'a Node,
        arguments: &Map<String, Value>,
    ) -> Result<Claim<'a>, String> {
        let mut senders = Vec::new();
        if self.tool.is_bound_to_sender() {
            let documents = node.state().documents.clone();
            senders.extend(documents.iter().filter_map(|held| held.sender()).map(str::to_owned));
        }
        let (name, mut claim) = (&self.name, Claim { node, amounts: Vec::new() });
        for (key, bound) in &self.tool.bounds {
            let amount = (bound.check(unambiguous(arguments, key), &senders))
                .map_err(|rule| format!("the `{key}` of a call to `{name}` must be {rule}"))?;
            let (place, mut totals) = ((name.clone(), key.clone()), lock(&node.tree().totals));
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
