//! Finds the finished child that a follow-up is for.

use std::sync::Arc;

use lazaret_core::Code;
use serde_json::Value;

use crate::policy::Child;
use crate::report::{RecoverableError, RunId, Way};
use crate::run::Run;

/// A conversation that a parent can go on with.
pub(super) struct Followed {
    /// The run that began it.
    pub(super) first: RunId,
    /// Its latest run that answered.
    pub(super) latest: Arc<Run>,
}

/// `None` if the request is not a follow-up. A parent can follow only its own children.
pub(super) fn followed(
    parent: &Run,
    agent: &str,
    request: &Child,
) -> Option<Result<Followed, RecoverableError>> {
    let refused = |cause: &str| {
        RecoverableError::new(Code::InvalidInput, format!("`{agent}` takes no follow-up: {cause}"))
    };
    let found = match (&request.follow_up, &request.follows) {
        (None, None) => return None,
        (None, Some(_)) => Err("the request has `follows` and no question"),
        _ if request.input.is_some() || request.documents.is_some() => {
            Err("a follow-up has only a question, and no input or documents")
        }
        (Some(_), which) => find(parent, agent, which.as_ref()),
    };
    Some(found.map_err(refused))
}

fn find(parent: &Run, agent: &str, which: Option<&Value>) -> Result<Followed, &'static str> {
    let first_of = |run: &Run| run.origin.as_ref().and_then(|it| it.follows).unwrap_or(run.id);
    // A parent is shown only the winner of a race, so it cannot question those who took part.
    let is_candidate = |run: &&Arc<Run>| {
        **run.grant.name() == *agent
            && !run.grant.definition.is_helper
            && !matches!(run.way(), Way::Alternative | Way::Verifier)
    };
    let runs = Vec::from_iter(parent.state().children.iter().filter(is_candidate).cloned());
    let mut beginnings = runs.iter().filter(|run| first_of(run) == run.id);
    let named = match which {
        None => beginnings.next_back(),
        Some(Value::String(id)) => runs.iter().find(|run| run.id.to_string() == *id),
        Some(index) => index.as_u64().and_then(|index| beginnings.nth(index.try_into().ok()?)),
    };
    let named = named.ok_or("this run has made no such call to it")?;
    if !named.grant.definition.is_prompt() {
        return Err("only an agent with `instructions` has a conversation to go on with");
    }
    let first = first_of(named);
    let has_answered = |run: &Run| run.state().outcome.as_ref().is_some_and(Result::is_ok);
    let latest = runs.iter().rfind(|run| first_of(run) == first && has_answered(run));
    Ok(Followed { first, latest: latest.ok_or("that call has not answered")?.clone() })
}
