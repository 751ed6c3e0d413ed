//! Runs branches: children that split a budget. Failed branches and disagreements become caveats.

use std::collections::BTreeMap;
use std::sync::Arc;

use lazaret_core::shares::Share;
use lazaret_core::{Answer, Caveat, Code, Failure, excerpt, json, listed};

use super::supervisor::{check_numbered, divided, start};
use crate::policy::Child;
use crate::report::Way;
use crate::run::{EndedBranch, Run};

const MAX_AGREED_FIELDS: usize = 64;

/// Runs the branches and waits for all of them. `agree` lists the output fields that must match, as
/// JSON pointers or top-level names.
pub(crate) async fn branches(
    parent: &Arc<Run>,
    requests: &[Child],
    agree: &[String],
) -> Result<Vec<EndedBranch>, Failure> {
    if agree.len() > MAX_AGREED_FIELDS {
        let message =
            format!("branches can be held to agree on {MAX_AGREED_FIELDS} fields at most");
        return Err(Failure::new(Code::LimitExceeded, message));
    }
    let group = divided(check_numbered(parent, requests)?, None, Share::Branch);
    let mut ended = Vec::with_capacity(group.len());
    for branch in start(parent, Way::Branch, group)? {
        let outcome = branch.ended().await;
        ended.push((branch, outcome));
    }
    parent.check_running()?;

    let answered: Vec<_> = ended
        .iter()
        .filter_map(|(branch, outcome)| Some((&**branch, outcome.as_ref().ok()?)))
        .collect();
    let differences = agree
        .iter()
        .zip(1..)
        .filter_map(|(field, number)| disagreement(parent, &answered, field, number));
    for caveat in gap(parent, &ended).into_iter().chain(differences) {
        parent.tree().add_caveat(caveat);
    }
    ended.iter().for_each(|(branch, _)| branch.state().is_accounted_for = true);
    Ok(ended)
}

/// A caveat that names the branches which failed, if any did.
fn gap(parent: &Run, ended: &[EndedBranch]) -> Option<Caveat> {
    let missing = ended.iter().filter_map(|(branch, outcome)| {
        Some(format!("`{}` ({})", branch.name(), outcome.as_ref().err()?.code))
    });
    let missing = Some(missing.collect::<Vec<_>>().join(", ")).filter(|all| !all.is_empty())?;
    let covered =
        ended.iter().filter(|(_, outcome)| outcome.is_ok()).map(|(branch, _)| branch.name());
    let (parent, covered) = (parent.name(), listed(covered));
    let message = format!("the branches of `{parent}` cover {covered}, and do not cover {missing}");
    Some(Caveat::new("branches_partial", message))
}

/// A caveat if the branches differ on `field`. A field missing from every output gets one too,
/// since it is probably misspelt.
fn disagreement(
    parent: &Run,
    answered: &[(&Run, &Answer)],
    field: &str,
    number: usize,
) -> Option<Caveat> {
    let ((first, _), _) = answered.split_first().filter(|(_, others)| !others.is_empty())?;
    let pointer =
        if field.is_empty() || field.starts_with('/') { field } else { &format!("/{field}") };
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (branch, answer) in answered {
        groups
            .entry(answer.output().pointer(pointer).map(json::canonical))
            .or_default()
            .push(branch.name());
    }
    let without = groups.remove(&None).map(|names| format!("it is missing from {}", listed(names)));
    if groups.len() == 1 && without.is_none() {
        return None;
    }
    // A pointer from a guest is untrusted text, so quote it only if the schema declares that field.
    let is_quotable = parent.grant.definition.component().is_none() || is_declared(first, pointer);
    let field =
        if is_quotable { format!("`{}`", excerpt(pointer)) } else { format!("field {number}") };
    let sides = groups.into_values().map(listed).collect::<Vec<_>>().join(" against ");
    let sides: Vec<_> =
        Some(sides).filter(|sides| !sides.is_empty()).into_iter().chain(without).collect();
    let message =
        format!("the branches of `{}` disagree on {field}: {}", parent.name(), sides.join("; "));
    Some(Caveat::new("branches_disagree", message))
}

fn is_declared(branch: &Run, pointer: &str) -> bool {
    let path = pointer.replace('/', "/properties/");
    branch
        .grant
        .output
        .contract
        .schemas()
        .iter()
        .any(|schema| schema.as_json().pointer(&path).is_some())
}
