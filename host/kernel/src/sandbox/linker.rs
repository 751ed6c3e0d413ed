//! Compiles an agent that passed the policy checks, links only the imports its scope allows, and caches it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use lazaret_core::{Code, Error, ErrorKind, Failure, lock};
use lazaret_engine::{Agent, Engine, LoadError, MAX_PARTS, Recent, slots_for};
use wasmtime::component::Linker;

use super::gate::largest_argument;
use super::{EntryPoint, Sandbox};
use crate::call::Callees;
use crate::policy::{Cleared, Grant, Import, Policy, clear, code_for};
use crate::run::Environment;
use crate::sandbox::gate::console;

/// A component's digest, and what it was linked to.
type Linkage = ([u8; 32], Vec<Import>);

/// How many linked agents to cache, of those that are neither built in nor in the config.
const IDLE_LOOSE_AGENTS: usize = 4;

/// The cache of linked components.
pub(crate) struct Linked {
    /// Built-in and configured agents. Their number is bounded, so they are never evicted.
    named: Mutex<HashMap<Linkage, Arc<Sandbox>>>,
    /// All other agents. A job keeps its own reference, so eviction does not affect it.
    loose: Mutex<Recent<Linkage, Arc<Sandbox>>>,
    callees: Arc<Callees>,
}

/// The linked code for a grant, or why it is refused. `None` is for an agent with no code of its own.
pub(crate) type Admission = Result<Option<Arc<Sandbox>>, Failure>;

impl Linked {
    pub(crate) fn new(callees: &Arc<Callees>) -> Self {
        let loose = Mutex::new(Recent::new(IDLE_LOOSE_AGENTS));
        Self { named: Mutex::default(), loose, callees: callees.clone() }
    }

    /// Checks the grant's component against the policy, and links it. `remedy` formats the advice
    /// on how to grant a missing capability.
    pub(crate) async fn admit(
        &self,
        Environment { engine, policy, .. }: &Environment,
        grant: &Grant,
        remedy: fn(&str) -> String,
    ) -> Result<Admission, Error> {
        let Some(agent) = code_for(grant)? else { return Ok(Ok(None)) };
        let cleared = match clear(policy, agent.ensure_runnable()?, grant, remedy) {
            Ok(cleared) => cleared,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let (agent, imports) = cleared.parts();
        let key = (agent.digest(), imports.to_vec());
        let named = lock(&self.named).get(&key).cloned();
        if let Some(sandbox) = named.or_else(|| lock(&self.loose).get(&key)) {
            return Ok(Ok(Some(sandbox)));
        }
        let is_named = agent.is_builtin()
            || policy
                .agents
                .values()
                .any(|it| it.component().is_some_and(|it| it.digest() == key.0));
        let sandbox = self.link(&cleared, engine, policy).await?.map(Arc::new);
        match &sandbox {
            Ok(new) if is_named => _ = lock(&self.named).insert(key, new.clone()),
            Ok(new) => lock(&self.loose).insert(key, new.clone()),
            Err(_) => {}
        }
        Ok(sandbox.map(Some))
    }

    /// Compiles the agent, and links only the imports that its scope allows.
    async fn link(
        &self,
        cleared: &Cleared,
        engine: &Engine,
        policy: &Policy,
    ) -> Result<Result<Sandbox, Failure>, Error> {
        let (agent, imports) = cleared.parts();
        let unfit = |cause: &dyn std::fmt::Display| unusable(agent, cause);
        let sized = match engine.load(agent).await {
            Ok(code) => slots_for(&code).map(|slots| (code, slots)),
            Err(LoadError::TooLarge) => None,
            Err(LoadError::TooCostly(failure) | LoadError::TimedOut(failure)) => {
                return Ok(Err(failure));
            }
            Err(LoadError::Invalid(error)) => return Err(unfit(&error)),
        };
        let Some((code, pool_slots)) = sized else {
            let message = format!(
                "the agent has more than {MAX_PARTS} memories, tables or instances, or one that is too large"
            );
            return Ok(Err(Failure::new(Code::OutOfMemory, message)));
        };

        let mut linker = Linker::new(&engine.wasm);
        for import in imports {
            import.link(&mut linker).map_err(|error| unfit(&error))?;
        }
        if policy.is_for_author {
            console::link(&mut linker).map_err(|error| unfit(&error))?;
        }
        let entry = EntryPoint::new(&linker, &code, agent).map_err(|cause| unfit(&cause))?;
        let largest_argument = largest_argument(imports);
        let (agent, callees) = (agent.clone(), self.callees.clone());
        Ok(Ok(Sandbox { agent, callees, entry, pool_slots, largest_argument, _code: code }))
    }
}

pub(super) fn unusable(agent: &Agent, cause: &dyn std::fmt::Display) -> Error {
    ErrorKind::Agent.because(format_args!("cannot use the agent `{}`: {cause}", agent.name()))
}
