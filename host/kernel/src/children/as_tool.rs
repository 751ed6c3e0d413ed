//! Calls children as tools. The parent waits for them, and fails if a required child fails.

use std::sync::Arc;

use lazaret_core::shares::Share;
use lazaret_core::{Answer, Code, Failure, Kind, revealed};
use serde_json::json;

use super::error_for_parent;
use super::supervisor::{CheckedChild, check_child, divided, start};
use crate::call::Offer;
use crate::policy::Child;
use crate::report::{RecoverableError, Way, host_failed};
use crate::run::Run;

/// Lists the agents that `parent` may call, each with whether it is configured to run in the
/// background. Agents that the parent's group starts are left out.
pub(crate) fn offers(parent: &Run) -> Vec<(Offer, bool)> {
    let (policy, group) = (parent.policy(), &parent.grant.definition.group);
    let is_declared =
        |name| group.iter().flat_map(|group| group.agents()).any(|agent| agent == name);
    let offer = |(slot, name): (&str, &str)| {
        let definition = policy.definition(name).ok()?;
        let offer =
            Offer::new(slot, definition.description(), definition.vouched_input_schemas().next());
        Some((offer, definition.in_background))
    };
    parent
        .grant
        .slots(Kind::Agent)
        .filter(|(_, name)| !is_declared(*name))
        .filter_map(offer)
        .collect()
}

/// Runs children concurrently. A child with invalid input is refused, and the others still start.
pub(crate) async fn call(
    parent: &Arc<Run>,
    requests: &[Child],
) -> Result<Vec<Result<(Arc<Run>, Answer), RecoverableError>>, Failure> {
    let vetted: Result<Vec<_>, _> =
        requests.iter().map(|request| check_child(parent, request)).collect();
    let mut group = Vec::new();
    for (mut child, request) in vetted?.into_iter().zip(requests) {
        let refusal = mismatch(parent, &mut child).await?;
        if refusal.is_some() && may_be_probing(parent, request) {
            parent.learn(revealed::REFUSAL);
        }
        group.push(refusal.map_or(Ok(child), Err));
    }
    run_together(parent, group).await
}

/// Starts those of `children` that were not refused, and waits for them. The results are in the same order.
pub(super) async fn run_together(
    parent: &Arc<Run>,
    children: Vec<Result<CheckedChild, RecoverableError>>,
) -> Result<Vec<Result<(Arc<Run>, Answer), RecoverableError>>, Failure> {
    let mut group = Vec::new();
    let refusals = Vec::from_iter(children.into_iter().map(|it| it.map(|it| group.push(it)).err()));
    let mut started = start(parent, Way::Tool, divided(group, None, Share::Together))?.into_iter();
    let mut results = Vec::with_capacity(refusals.len());
    for refusal in refusals {
        results.push(match refusal {
            Some(refusal) => Err(refusal),
            None => {
                let child = started.next().ok_or_else(host_failed)?;
                let outcome =
                    child.ended().await.map_err(|failure| error_for_parent(&child, &failure));
                outcome.map(|answer| (child, answer))
            }
        });
    }
    parent.check_running().map(|()| results)
}

/// Why [`call`] would refuse a request's input, if it would.
pub(crate) async fn check(
    parent: &Run,
    request: &Child,
) -> Result<Option<RecoverableError>, Failure> {
    let refusal = mismatch(parent, &mut check_child(parent, request)?).await?;
    // No limit counts a check that passes, as `descendants` does a call.
    if may_be_probing(parent, request) {
        parent.learn(refusal.as_ref().map_or(revealed::SUCCESS_OR_FAILURE, |_| revealed::REFUSAL));
    }
    Ok(refusal)
}

fn may_be_probing(parent: &Run, request: &Child) -> bool {
    parent.may_be_probing_with(|| Some(json!([request.input, request.follow_up]).to_string()))
}

async fn mismatch(
    parent: &Run,
    child: &mut CheckedChild,
) -> Result<Option<RecoverableError>, Failure> {
    let (input, definition) = (&mut child.handover.input, &child.grant.definition);
    let refusal = match input.unwanted_by(definition) {
        None => input.fault(definition, parent.deadline()).await?,
        refusal => refusal,
    };
    // A denial has already been audited.
    if let Some(error) = refusal.as_ref().filter(|it| it.failure.code != Code::PermissionDenied) {
        parent.audit_refusal(Some(&format!("agent:{}", definition.name)), &error.failure);
    }
    Ok(refusal)
}
