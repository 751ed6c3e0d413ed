//! The functions that a scope gives a plan.

use std::collections::{BTreeMap, BTreeSet};

use lazaret_core::capability::DELEGATE;
use lazaret_core::plan::{Builtin, Signature, python_name, stub};
use lazaret_core::{Capability, Kind};
use serde::Serialize;

use crate::policy::{Grant, Policy};

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Function {
    Tool(String),
    Agent(String),
    Builtin(Builtin),
}

/// By the name that a plan calls each.
pub(crate) type Functions = BTreeMap<String, Function>;

pub(crate) fn functions_granted(grant: &Grant) -> Functions {
    functions(grant.scope.capabilities(), grant.has_a_model())
}

/// The functions that the plan would have if no parent or caller had narrowed its scope.
pub(crate) fn functions_wanted(grant: &Grant) -> Functions {
    functions(&grant.definition.wants().unwrap_or_default(), grant.definition.model.is_some())
}

fn functions(held: &BTreeSet<Capability>, has_a_model: bool) -> Functions {
    let builtins = Builtin::ALL.into_iter().filter(|it| it.is_given(held, has_a_model));
    let named = held.iter().filter_map(|capability| match capability.subject()? {
        (Kind::Tool, name) => Some((python_name(name), Function::Tool(name.to_owned()))),
        (Kind::Agent, name) if held.contains(DELEGATE) => {
            Some((python_name(name), Function::Agent(name.to_owned())))
        }
        _ => None,
    });
    builtins.map(|it| (it.name().to_owned(), Function::Builtin(it))).chain(named).collect()
}

/// The Python stub of a plan's functions. `tool` describes one of its tools.
pub fn stub_for(
    grant: &Grant,
    policy: &Policy,
    tool: impl Fn(&str) -> Option<Signature>,
) -> String {
    let functions = functions_granted(grant);
    let is_given = |it: &Builtin| matches!(functions.get(it.name()), Some(Function::Builtin(_)));
    let signature = |function: &Function| match function {
        Function::Builtin(_) => None,
        Function::Tool(name) => tool(name),
        Function::Agent(name) => {
            let agent = policy.definition(name).ok()?;
            let own_output = agent.vouched_manifest().and_then(|it| it.output_schema.as_ref());
            Some(Signature {
                name: name.clone(),
                description: agent.description().to_owned(),
                input: agent.vouched_input_schemas().next().cloned(),
                output: agent.output_schema.as_ref().or(own_output).cloned(),
                handle_arguments: None,
            })
        }
    };
    let folders = BTreeSet::from_iter(grant.slots(Kind::Files).map(|(name, _)| name));
    stub(
        &Vec::from_iter(Builtin::ALL.into_iter().filter(is_given)),
        &Vec::from_iter(folders),
        &Vec::from_iter(functions.values().filter_map(signature)),
    )
}
