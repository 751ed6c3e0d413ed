//! On resume, matches each child that a parent starts with the child that it started before.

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
    /// Whether the child's scope is narrower than before the resume.
    pub(super) is_narrowed: bool,
}

/// Assigns the child's key. If the journal has a child with that key, this one takes its id and is
/// limited to its scope and budget.
pub(super) fn recall(parent: &Arc<Run>, child: &mut CheckedChild) -> Result<(), Failure> {
    if let ChildKey::InTurn(number) = &mut child.place {
        let mut state = parent.state();
        *number = state.sequential_children;
        state.sequential_children += 1;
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
    let is_narrowed = Ask::from(&child.grant.scope) != run.scope;
    child.recalled = Some(EarlierChild { id: *id, budget: run.budget, is_narrowed });
    Ok(())
}
