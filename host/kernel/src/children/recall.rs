//! Finds, for a resumed parent's child, the one that it had started in the same place.

use std::sync::Arc;

use lazaret_core::{Ask, Budget, Failure};

use super::supervisor::{CheckedChild, check_child_within};
use crate::policy::ChildKey;
use crate::report::RunId;
use crate::run::Run;

#[derive(Clone, Copy)]
pub(super) struct EarlierChild {
    pub(super) id: RunId,
    pub(super) budget: Budget,
    /// Whether its scope has been narrowed since.
    pub(super) has_less: bool,
}

/// Gives a child its place. One that had been started there gets no more than it had.
pub(super) fn recall(parent: &Arc<Run>, child: &mut CheckedChild) -> Result<(), Failure> {
    if let ChildKey::InTurn(number) = &mut child.place {
        let mut state = parent.state();
        *number = state.children_in_turn;
        state.children_in_turn += 1;
    }
    let history = parent.history().filter(|_| child.place != ChildKey::Anywhere);
    let earlier = history.and_then(|history| history.rows.children.get(&(parent.id, child.place)));
    let Some(((id, run), request)) = earlier.zip(child.request.take()) else { return Ok(()) };
    if *run.agent != **child.grant.name() || run.name != child.name {
        return Err(parent.diverge("starts another child than it did"));
    }
    if child.grant.scope.narrow(&run.scope).scope != child.grant.scope {
        let narrower = check_child_within(parent, &request, Some(&run.scope))?;
        (child.grant, child.handover) = (narrower.grant, narrower.handover);
    }
    let has_less = Ask::from(&child.grant.scope) != run.scope;
    child.recalled = Some(EarlierChild { id: *id, budget: run.budget, has_less });
    Ok(())
}
