//! Decides whether an agent may run, before any of it is compiled.

use lazaret_core::{Code, Error, Failure, Setting, excerpt};
use lazaret_engine::{Agent, PLAN_INTERPRETER, PROMPT_LOOP};

use super::{AgentBody, CONSOLE, Grant, Import, PlanSource, Policy, import_named};

/// A component that passed the signature and import checks in [`clear`]. Only this can be compiled.
pub(crate) struct Cleared {
    agent: Agent,
    /// The host interfaces that the scope grants.
    imports: Vec<Import>,
}

impl Cleared {
    pub(crate) fn parts(&self) -> (&Agent, &[Import]) {
        (&self.agent, &self.imports)
    }
}

/// The component that runs under a grant. A supervisor has none.
pub fn code_for(grant: &Grant) -> Result<Option<Agent>, Error> {
    let interpreter = match &grant.definition.body {
        AgentBody::Supervisor => return Ok(None),
        AgentBody::Component(agent) => return Ok(Some(agent.clone())),
        AgentBody::Prompt { .. } => &PROMPT_LOOP,
        AgentBody::Plan { .. } => &PLAN_INTERPRETER,
    };
    interpreter.importing(interpreter_imports(grant)).map(Some)
}

pub(crate) fn interpreter_imports(grant: &Grant) -> Vec<&'static str> {
    imports_for(grant).into_iter().map(Import::interface).collect()
}

/// The host interfaces that a grant's code imports. The guest of a prompt or a plan imports one that it
/// cannot do without even if it is not granted, so that the agent is refused before it runs.
pub fn imports_for(grant: &Grant) -> Vec<Import> {
    use Import::*;
    let (needed, optional): (_, &[_]) = match &grant.definition.body {
        AgentBody::Supervisor => return Vec::new(),
        AgentBody::Component(agent) => return agent.imports().filter_map(import_named).collect(),
        AgentBody::Prompt { .. } => (Some(Model), &[Tools, Children, Files, Selection]),
        AgentBody::Plan { source, .. } => (
            matches!(source, PlanSource::Planner(_)).then_some(Planner),
            &[Tools, Children, Files, Selection, Sealed, Log, Clock, Ask, Compute],
        ),
    };
    let granted = optional.iter().copied().filter(|import| import.is_granted(grant));
    needed.into_iter().chain(granted).collect()
}

/// Help text that tells the operator how to grant a missing capability to a root agent.
pub fn by_operator(capability: &str) -> String {
    format!("grant it with `{} {capability}`, or in `allow` under [scope]", Setting::Allow)
}

/// Help text that tells the operator how to grant a missing capability to a child.
pub fn through_ancestors(_: &str) -> String {
    "it must be in `allow` under [scope], and for this agent and each of its ancestors".to_owned()
}

/// Why admission would refuse a grant's code, if it would. Nothing is compiled.
pub fn refusal(policy: &Policy, grant: &Grant, remedy: fn(&str) -> String) -> Option<String> {
    match code_for(grant).transpose()?.and_then(Agent::ensure_runnable) {
        Ok(agent) => clear(policy, agent, grant, remedy).err().map(|failure| failure.to_string()),
        Err(fault) => Some(fault.to_string()),
    }
}

/// Checks the agent's signature, and that the grant covers every interface that the agent imports.
pub(crate) fn clear(
    policy: &Policy,
    agent: Agent,
    grant: &Grant,
    remedy: fn(&str) -> String,
) -> Result<Cleared, Failure> {
    policy.signers.of(&agent, grant.name())?;
    let imports: Vec<_> = Import::ALL.into_iter().filter(|it| it.is_granted(grant)).collect();
    let is_granted = |name: &&str| {
        import_named(name).is_some_and(|it| imports.contains(&it))
            || *name == CONSOLE && policy.is_for_author
    };
    let denied = agent.imports().find(|name| !is_granted(name));
    match denied.map(|name| denial(grant, name, remedy)) {
        Some(failure) => Err(failure),
        None => Ok(Cleared { agent, imports }),
    }
}

fn denial(grant: &Grant, name: &str, remedy: fn(&str) -> String) -> Failure {
    let (definition, dropped) = (&grant.definition, &grant.dropped.capabilities);
    let cause = match import_named(name) {
        Some(Import::Parts) => {
            "needs the capability `parts`, and only the built-in readers get that".to_owned()
        }
        Some(import) if import.is_for_plans() && definition.plan().is_none() => {
            "only plans get".to_owned()
        }
        Some(import) => match dropped.iter().find(|capability| import.is_granted_by(capability)) {
            Some(needed) => format!("needs the capability `{needed}`; {}", remedy(needed.as_str())),
            None if definition.allow.is_some() => {
                format!(
                    "needs the capability `{}`, and that is not in its `allow`",
                    import.capability()
                )
            }
            None if definition.manifest().is_some() => {
                format!(
                    "needs the capability `{}`, and its manifest does not ask for that",
                    import.capability()
                )
            }
            None => format!(
                "needs the capability `{}`; {}",
                import.capability(),
                remedy(import.capability())
            ),
        },
        None => "no capability can grant".to_owned(),
    };
    Failure::new(
        Code::ImportDenied,
        format!("the agent imports `{}`, which {cause}", excerpt(name)),
    )
}
