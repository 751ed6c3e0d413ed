//! What the agents below a task's root would be granted. Nothing here runs them.

use lazaret_core::Kind;
use lazaret_kernel::{
    Child, ChildGroup, Grant, NO_BACKGROUND_POLICY, check_can_race, checked_input,
};

use crate::{Error, Runtime, Task};

/// Computes the grant that a child gets when `parent` starts it with `request`.
pub(crate) fn child_grant(
    runtime: &Runtime,
    task: &Task,
    parent: &Grant,
    request: &Child,
) -> Result<Grant, Error> {
    let (config, name) = (runtime.config(), request.agent.as_str());
    let definition = config.definition(name)?;
    let fault = |cause: &dyn std::fmt::Display| config.policy.error_under(Kind::Agent, name, cause);
    if definition.is_reader() {
        return Err(config
            .policy
            .error("`read` cannot be a child; an agent that takes text is given its result"));
    }
    if definition.lacks_output_schema() {
        return Err(fault(&"a child needs an `output_schema`"));
    }
    if definition.in_background && config.policy.background.is_none() {
        return Err(fault(&NO_BACKGROUND_POLICY));
    }
    let output = runtime.kernel().environment.output_rules(&definition)?;
    Grant::new(parent.for_children(task.spec.model.as_deref()), &definition, request, output)
        .map_err(|excess| fault(&format_args!("{excess} of its parent `{}`", parent.name())))
}

/// The widest grant of each agent that the tree can start. Scopes only narrow, so each is named in the root's
/// scope, and is widest as a direct child of the root. Fails if the config asks for a child that cannot be.
pub(crate) fn descendant_grants(
    runtime: &Runtime,
    task: &Task,
    root: &Grant,
) -> Result<Vec<Grant>, Error> {
    let child_of = |parent, name| child_grant(runtime, task, parent, &Child::new(name));
    let names = agents_in(root).into_iter().filter(|_| root.delegates());
    let grants = names.map(|name| child_of(root, name));
    let grants = grants.collect::<Result<Vec<_>, _>>()?;
    for parent in grants.iter().chain([root]).filter(|grant| grant.delegates()) {
        agents_in(parent).into_iter().try_for_each(|name| child_of(parent, name).map(drop))?;
        check_group(runtime, task, parent)?;
    }
    Ok(grants)
}

fn check_group(runtime: &Runtime, task: &Task, parent: &Grant) -> Result<(), Error> {
    let fault =
        |cause: String| runtime.config().policy.error_under(Kind::Agent, parent.name(), cause);
    for request in parent.definition.group.iter().flat_map(ChildGroup::children) {
        let child = child_grant(runtime, task, parent, request)?;
        if matches!(parent.definition.group, Some(ChildGroup::Race { .. })) {
            check_can_race(&child).map_err(|refusal| fault(refusal.message))?;
        }
        if let Some(input) = &request.input {
            checked_input(input, &child.definition, "`input`")
                .map_err(|error| fault(error.to_string()))?;
        }
    }
    Ok(())
}

pub(crate) fn agents_in(grant: &Grant) -> Vec<&str> {
    grant.scope.capabilities().iter().filter_map(|held| held.name_of(Kind::Agent)).collect()
}
