//! Finds why a config could not run, without compiling or connecting anything.

use lazaret_core::Kind;
use lazaret_kernel::ReadyTool;

use super::Holder;
use crate::grants::descendant_grants;
use crate::{Error, Inspection, Runtime, Task};

pub(super) fn of_tools(runtime: &Runtime) -> Vec<Error> {
    let (config, policy) = (runtime.config(), &runtime.config().policy);
    let faults = config.tools.iter().filter_map(|(name, tool)| {
        let fault = match (&tool.rules.input_schema, tool.pin()) {
            (None, Some(_)) => return None,
            (None, None) => {
                Error::new("it has no `input_schema`, and no `sha256` to pin its server's")
            }
            (Some(_), _) => ReadyTool::check_rules(&tool.rules, &tool.placeholders()).err()?,
        };
        Some(policy.error_under(Kind::Tool, name, fault))
    });
    faults.collect()
}

/// A budget can still come from a flag, so only a model with no price is sure to be refused.
pub(super) fn of_models(runtime: &Runtime) -> Vec<Error> {
    let (config, policy) = (runtime.config(), &runtime.config().policy);
    let in_scope = policy.scope.capabilities.iter().filter_map(|it| it.name_of(Kind::Model));
    let faults = in_scope.filter(|_| config.limits.cost.is_some()).filter_map(|name| {
        let fault = config.models.get(name)?.suits_budget(true).err()?;
        Some(policy.error_under(Kind::Model, name, fault))
    });
    faults.collect()
}

pub(super) fn of_agent(runtime: &Runtime, task: &Task, inspection: &Inspection) -> Vec<Error> {
    let (config, definition) = (runtime.config(), &task.spec.definition);
    let under = |cause: String| config.policy.error_under(Kind::Agent, &definition.name, cause);
    // A wrong signature has a rule of its own.
    let is_signed =
        definition.component().is_none_or(|it| config.signer_of(it, &definition.name).is_ok());
    let mut found = Vec::from_iter(inspection.refusal.clone().filter(|_| is_signed).map(under));
    found.extend(
        runtime.root_grant(task).and_then(|root| descendant_grants(runtime, task, &root)).err(),
    );
    found.extend(too_deep(&inspection.tree).map(|mut line| {
        line.reverse();
        under(format!(
            "the tree {} is deeper than `depth` allows; raise it under [limits]",
            line.join(" → ")
        ))
    }));
    found
}

/// The first line of descent that `depth` cuts off, from its last agent up.
fn too_deep(holder: &Holder) -> Option<Vec<&str>> {
    let own = holder.too_deep.first().map(|child| vec![child.as_str()]);
    let mut line = own.or_else(|| holder.children.iter().find_map(too_deep))?;
    line.push(&holder.agent);
    Some(line)
}
