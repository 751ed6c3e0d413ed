//! What the agents below a task's root would be granted. Nothing here runs them.

use lazaret_core::Kind;
use lazaret_kernel::{Child, Grant, NO_BACKGROUND_POLICY};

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

pub(crate) fn agents_in(grant: &Grant) -> Vec<&str> {
    grant.scope.capabilities().iter().filter_map(|held| held.name_of(Kind::Agent)).collect()
}
