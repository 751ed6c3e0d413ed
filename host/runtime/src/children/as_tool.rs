//! Children as tools: their parent waits, and ends if one that it needs gives no answer.

use std::sync::Arc;

use lazaret_core::capability::Kind;
use lazaret_core::outcome::{Answer, Code, Failure};
use lazaret_core::shares::Share;

use super::Child;
use super::supervisor::{Vetted, divided, start, vet};
use super::wording::told_of;
use crate::failures::host_failed;
use crate::told::{Offer, Told};
use crate::tree::{Node, Way};

/// The agents that a run may call, each with whether the operator wants it in the background.
/// Those that its own plan starts are left out.
pub(crate) fn offers(parent: &Node) -> Vec<(Offer, bool)> {
    let (config, plan) = (parent.tree().runtime().config(), &parent.grant.definition.plan);
    let is_planned = |name| plan.iter().flat_map(|plan| plan.agents()).any(|agent| agent == name);
    let offer = |(slot, name): (&str, &str)| {
        let definition = config.definition(name).ok()?;
        let offer =
            Offer::new(slot, definition.description(), definition.vouched_input_schemas().next());
        Some((offer, definition.in_background))
    };
    parent
        .grant
        .slots(Kind::Agent)
        .filter(|(_, name)| !is_planned(*name))
        .filter_map(offer)
        .collect()
}

/// Runs children at once. One whose input does not fit is refused, and the others still start.
pub(crate) async fn call(
    parent: &Arc<Node>,
    requests: &[Child],
) -> Result<Vec<Result<(Arc<Node>, Answer), Told>>, Failure> {
    let vetted: Result<Vec<_>, _> = requests.iter().map(|request| vet(parent, request)).collect();
    let (mut group, mut refusals) = (Vec::new(), Vec::new());
    for mut child in vetted? {
        let refusal = misfit(parent, &mut child).await?;
        group.extend(refusal.is_none().then_some(child));
        refusals.push(refusal);
    }

    let mut started = start(parent, Way::Tool, divided(group, None, Share::Together))?.into_iter();
    let mut results = Vec::with_capacity(refusals.len());
    for refusal in refusals {
        results.push(match refusal {
            Some(refusal) => Err(refusal),
            None => {
                let child = started.next().ok_or_else(host_failed)?;
                let outcome = child.ended().await.map_err(|failure| told_of(&child, &failure));
                outcome.map(|answer| (child, answer))
            }
        });
    }
    parent.may_go_on().map(|()| results)
}

/// Why [`call`] would refuse a request's input, if it would.
pub(crate) async fn check(parent: &Node, request: &Child) -> Result<Option<Told>, Failure> {
    misfit(parent, &mut vet(parent, request)?).await
}

async fn misfit(parent: &Node, child: &mut Vetted) -> Result<Option<Told>, Failure> {
    let (input, definition) = (&mut child.handover.input, &child.grant.definition);
    let refusal = match input.unwanted_by(definition) {
        None => input.fault(definition, parent.deadline()).await?,
        refusal => refusal,
    };
    // A denial is in the audit already.
    if let Some(told) = refusal.as_ref().filter(|it| it.failure.code != Code::PermissionDenied) {
        parent.audit_refusal(Some(&format!("agent:{}", definition.name)), &told.failure);
    }
    Ok(refusal)
}
