//! Decides whether an agent may run, before any of it is compiled.

mod grant;
mod signers;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use lazaret_core::outcome::{Code, Failure};
use lazaret_core::text::excerpt;
use wasmtime::component::Linker;

pub(crate) use self::grant::{Grant, GrantSource};
pub(crate) use self::signers::{Signer, SignerTable, Signers};
use crate::agent::{AgentBody, package_interface};
use crate::engine::{self, Engine, LoadError, MAX_PARTS};
use crate::gate::{Import, console, wasi};
use crate::sandbox::{EntryPoint, Sandbox};
use crate::{Agent, Config, Error, Recent, lock};

/// A component that has the signature it needs, and whose imports all lie within a scope. Only this can be compiled.
struct Cleared {
    agent: Agent,
    /// What the scope maps to.
    imports: Vec<Import>,
}

/// A component's digest, and what it was linked to.
type Linkage = ([u8; 32], Vec<Import>);

/// How many idle agents stay in memory, of those that are neither built in nor in the config.
const IDLE_LOOSE_AGENTS: usize = 4;

/// The code that has been linked.
pub(crate) struct Linked {
    /// Of the built-ins and the config's agents, which are only so many.
    named: Mutex<HashMap<Linkage, Arc<Sandbox>>>,
    /// Of any other. A job keeps its own, whatever is evicted here.
    loose: Mutex<Recent<Linkage, Arc<Sandbox>>>,
}

impl Default for Linked {
    fn default() -> Self {
        Self { named: Mutex::default(), loose: Mutex::new(Recent::new(IDLE_LOOSE_AGENTS)) }
    }
}

/// The code that runs under a grant, or the reason that none may. A supervisor has none.
pub(crate) type Admission = Result<Option<Arc<Sandbox>>, Failure>;

impl Linked {
    /// `remedy` words how a missing capability is granted.
    pub(crate) async fn admit(
        &self,
        engine: &Engine,
        config: &Config,
        grant: &Grant,
        remedy: fn(&str) -> String,
    ) -> Result<Admission, Error> {
        let Some(agent) = code_for(grant)? else { return Ok(Ok(None)) };
        let cleared = match clear(config, agent.if_fit()?, grant, remedy) {
            Ok(cleared) => cleared,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let key = (cleared.agent.digest(), cleared.imports.clone());
        let named = lock(&self.named).get(&key).cloned();
        if let Some(sandbox) = named.or_else(|| lock(&self.loose).get(&key)) {
            return Ok(Ok(Some(sandbox)));
        }
        let is_named = cleared.agent.is_builtin()
            || config
                .agents
                .values()
                .any(|it| it.component().is_some_and(|it| it.digest() == key.0));
        let sandbox = cleared.link(engine, config).await?.map(Arc::new);
        match &sandbox {
            Ok(new) if is_named => _ = lock(&self.named).insert(key, new.clone()),
            Ok(new) => lock(&self.loose).insert(key, new.clone()),
            Err(_) => {}
        }
        Ok(sandbox.map(Some))
    }
}

/// The component that runs under a grant. A supervisor has none.
pub(crate) fn code_for(grant: &Grant) -> Result<Option<Agent>, Error> {
    let has = |import: Import| import.is_in(&grant.scope);
    match &grant.definition.body {
        AgentBody::Supervisor => Ok(None),
        AgentBody::Component(agent) => Ok(Some(agent.clone())),
        AgentBody::Prompt { .. } => {
            Agent::prompt_loop(has(Import::Tools), has(Import::Children), has(Import::Files))
                .map(Some)
        }
    }
}

/// How the operator grants a capability to the agent that it runs.
pub(crate) fn by_flag(capability: &str) -> String {
    format!("grant it with `--allow {capability}`, or in `allow` under [scope]")
}

/// The same, for a child.
pub(crate) fn through_ancestors(_: &str) -> String {
    "it must be in `allow` under [scope], and for this agent and each of its ancestors".to_owned()
}

/// Why admission would refuse a grant's code, if it would. Nothing is compiled.
pub(crate) fn refusal(
    config: &Config,
    grant: &Grant,
    remedy: fn(&str) -> String,
) -> Option<String> {
    match code_for(grant).transpose()?.and_then(Agent::if_fit) {
        Ok(agent) => clear(config, agent, grant, remedy).err().map(|failure| failure.to_string()),
        Err(fault) => Some(fault.to_string()),
    }
}

fn clear(
    config: &Config,
    agent: Agent,
    grant: &Grant,
    remedy: fn(&str) -> String,
) -> Result<Cleared, Failure> {
    config.signers.of(&agent, grant.name())?;
    let imports: Vec<_> = Import::ALL.into_iter().filter(|it| it.is_in(&grant.scope)).collect();
    let is_granted = |name: &&str| {
        import_named(name).is_some_and(|it| imports.contains(&it))
            || *name == console::NAME && config.author.is_some()
    };
    let denied = agent.imports().find(|name| !is_granted(name));
    match denied.map(|name| denial(grant, name, remedy)) {
        Some(failure) => Err(failure),
        None => Ok(Cleared { agent, imports }),
    }
}

pub(crate) fn import_named(name: &str) -> Option<Import> {
    if wasi::provides(name) {
        return Some(Import::Wasi);
    }
    let interface = package_interface(name)?;
    Import::ALL
        .into_iter()
        .find(|import| *import != Import::Wasi && import.interface() == interface)
}

fn denial(grant: &Grant, name: &str, remedy: fn(&str) -> String) -> Failure {
    let (definition, dropped) = (&grant.definition, &grant.dropped.capabilities);
    let cause = match import_named(name) {
        Some(Import::Parts) => {
            "needs the capability `parts`, and only the built-in readers get that".to_owned()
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

impl Cleared {
    /// Compiles the agent and links it to what its scope maps to, and to nothing else.
    async fn link(
        self,
        engine: &Engine,
        config: &Config,
    ) -> Result<Result<Sandbox, Failure>, Error> {
        let Self { agent, imports } = self;
        let unfit = |cause: &dyn std::fmt::Display| {
            Error::new(format_args!("cannot use the agent `{}`: {cause}", agent.name()))
        };
        let sized = match engine.load(&agent).await {
            Ok(code) => engine::slots_for(&code).map(|slots| (code, slots)),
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
        for import in &imports {
            import.link(&mut linker).map_err(|error| unfit(&error))?;
        }
        if config.author.is_some() {
            console::link(&mut linker).map_err(|error| unfit(&error))?;
        }
        let entry = EntryPoint::new(&linker, &code, &agent).map_err(|cause| unfit(&cause))?;
        let largest_argument = crate::gate::largest_argument(&imports);
        Ok(Ok(Sandbox { agent, entry, pool_slots, largest_argument, _code: code }))
    }
}
