//! What a reviewer and an editor are shown of a plan. Nothing here parses or runs it.

use lazaret_core::Kind;
use lazaret_core::plan::python_name;
use lazaret_engine::Agent;
use lazaret_kernel::{Grant, PlanSource, Policy, stub_for};
use serde::Serialize;

use crate::{Error, Runtime, Task};

/// An agent's plan.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct InspectedPlan {
    /// Whether the agent's model writes a plan for each run. The other fields are then empty.
    pub is_planner: bool,
    /// The name of its file.
    pub file: Option<String>,
    /// The digest of its source.
    pub sha256: Option<String>,
    /// Its Python.
    pub source: Option<String>,
    /// The config's tools whose names are in its code.
    pub tools: Vec<String>,
    /// The agents whose names are in its code.
    pub agents: Vec<String>,
}

impl InspectedPlan {
    pub(super) fn of(grant: &Grant, policy: &Policy) -> Option<Self> {
        let PlanSource::File(file) = grant.definition.plan()? else {
            return Some(Self { is_planner: true, ..Self::default() });
        };
        let is_named = |name: &&str| file.names.contains(&python_name(name));
        let tools = policy.tool_effects.keys().map(String::as_str);
        // A built-in's name is an ordinary word, so it counts only if the plan could call it.
        let builtins =
            grant.slots(Kind::Agent).map(|it| it.1).filter(|it| Agent::builtin(it).is_ok());
        let agents = policy.agents.keys().map(String::as_str).filter(|it| *it != &**grant.name());
        Some(Self {
            is_planner: false,
            file: Some(file.name.clone()),
            sha256: Some(file.sha256.to_string()),
            source: Some(file.source.clone()),
            tools: tools.filter(is_named).map(str::to_owned).collect(),
            agents: agents.chain(builtins).filter(is_named).map(str::to_owned).collect(),
        })
    }
}

/// The Python stub of the functions that a task's plan can call. No server is asked, so a tool that takes its
/// schema from one accepts any arguments here.
pub fn stub(runtime: &Runtime, task: &Task) -> Result<String, Error> {
    let (config, grant) = (runtime.config(), runtime.root_grant(task)?);
    if grant.definition.plan().is_none() {
        return Err(Error::new(format_args!(
            "`{}` is not a plan, so it has no stub",
            grant.name()
        )));
    }
    let tool = |name: &str| {
        let mut signature = config.tools.get(name)?.rules.signature(name);
        signature.input = signature.input.or_else(|| "{}".parse().ok());
        Some(signature)
    };
    Ok(stub_for(&grant, &config.policy, tool))
}
