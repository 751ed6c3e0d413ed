//! Decides whether an agent may run, before any of it is compiled.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lazaret_core::capability::Capability;
use lazaret_core::outcome::{Code, Failure};
use lazaret_core::scope::{Ask, Narrowed, RootScope, Scope};
use lazaret_core::text::excerpt;
use wasmtime::component::{ComponentExportIndex, InstancePre, Linker};

use crate::agent::{EXPORT, package_interface};
use crate::engine::{self, Engine, LoadError, MAX_PARTS};
use crate::gate::{Gate, Import};
use crate::model::Connection;
use crate::{Agent, Error};

/// The slot of an agent that has no manifest to name its own.
const DEFAULT_SLOT: &str = "default";

/// An agent whose imports all lie within its scope. Only this can be compiled.
pub(crate) struct Cleared {
    agent: Agent,
    scope: Scope,
    /// The model that each slot is bound to.
    pub(crate) slots: BTreeMap<String, String>,
}

/// An agent that is cleared, compiled and linked. Only this can be run.
pub(crate) struct Admitted {
    pub(crate) agent: Agent,
    pub(crate) scope: Scope,
    /// By slot.
    pub(crate) models: BTreeMap<String, Arc<Connection>>,
    pub(crate) code: InstancePre<Gate>,
    pub(crate) run: ComponentExportIndex,
    pub(crate) pool_slots: u32,
}

/// Narrows the root scope to what the agent asks for, and holds its imports against the result.
///
/// `model` is the operator's choice for every model slot.
pub(crate) fn clear(
    agent: &Agent,
    root: &RootScope,
    model: Option<&Capability>,
) -> Result<Cleared, Failure> {
    // With no manifest there is no request to narrow by, and the imports alone set the reach.
    let wanted = agent.manifest().map_or(&root.capabilities, |manifest| &manifest.capabilities);
    let bind = |capability| {
        model.filter(|_| Capability::model_name(capability).is_some()).unwrap_or(capability)
    };
    // Nothing would read the parts that any other agent handed back.
    let may_hold =
        |capability: &&Capability| agent.is_reader() || !Import::Parts.is_granted_by(capability);
    let capabilities = wanted.iter().filter(may_hold).map(bind).cloned().collect();
    let Narrowed { scope, dropped } = root.narrow(&Ask { capabilities, ..Ask::default() });
    tracing::debug!(granted = ?scope.capabilities(), dropped = ?dropped.capabilities, "narrowed the scope");

    if let Some(import) =
        agent.imports().find(|name| !import_named(name).is_some_and(|import| import.is_in(&scope)))
    {
        return Err(denial(agent, import, &dropped.capabilities));
    }
    let mut slots: BTreeMap<_, _> = wanted
        .iter()
        .filter(|capability| scope.allows(bind(capability).as_str()))
        .filter_map(|capability| {
            Some((capability.model_name()?.to_owned(), bind(capability).model_name()?.to_owned()))
        })
        .collect();
    if let Some(name) =
        model.and_then(Capability::model_name).filter(|_| agent.manifest().is_none())
    {
        slots.insert(DEFAULT_SLOT.to_owned(), name.to_owned());
    }
    if !agent.imports().any(|name| import_named(name) == Some(Import::Model)) {
        slots.clear();
    }
    Ok(Cleared { agent: agent.clone(), scope, slots })
}

fn import_named(name: &str) -> Option<Import> {
    let interface = package_interface(name)?;
    Import::ALL.into_iter().find(|import| import.interface() == interface)
}

fn denial(agent: &Agent, name: &str, dropped: &BTreeSet<Capability>) -> Failure {
    let cause = match import_named(name) {
        Some(Import::Parts) => "needs the capability `parts`, and only the built-in readers get that".to_owned(),
        Some(import) => match dropped.iter().find(|capability| import.is_granted_by(capability)) {
            Some(needed) => format!("needs the capability `{needed}`; grant it with `--allow {needed}`"),
            None if agent.manifest().is_some() => {
                format!("needs the capability `{}`, and its manifest does not ask for that", import.capability())
            }
            None => format!("needs the capability `{0}`; grant it with `--allow {0}`", import.capability()),
        },
        None if name.starts_with("wasi:") => {
            "needs the capability `wasi:inert`; this host links no WASI, so build the agent with `lazaret build`".to_owned()
        }
        None => "no capability can grant".to_owned(),
    };
    Failure::new(
        Code::ImportDenied,
        format!("the agent imports `{}`, which {cause}", excerpt(name)),
    )
}

impl Cleared {
    /// Compiles the agent and links it to what its scope maps to, and to nothing else.
    pub(crate) async fn admit(
        self,
        engine: &Engine,
        models: BTreeMap<String, Arc<Connection>>,
    ) -> Result<Result<Admitted, Failure>, Error> {
        let Self { agent, scope, .. } = self;
        let unfit = |cause: &dyn std::fmt::Display| {
            Error::new(format_args!("cannot use the agent `{}`: {cause}", agent.name()))
        };
        let sized = match engine.load(&agent).await {
            Ok(component) => engine::slots_for(&component).map(|slots| (component, slots)),
            Err(LoadError::TooLarge) => None,
            Err(LoadError::Invalid(error)) => return Err(unfit(&error)),
        };
        let Some((component, pool_slots)) = sized else {
            let message = format!(
                "the agent has more than {MAX_PARTS} memories, tables or instances, or one that is too large"
            );
            return Ok(Err(Failure::new(Code::OutOfMemory, message)));
        };

        let mut linker = Linker::new(&engine.wasm);
        for import in Import::ALL.into_iter().filter(|import| import.is_in(&scope)) {
            import.link(&mut linker).map_err(|error| unfit(&error))?;
        }
        // The linker has no stubs, so this checks the imports again, on the compiled code.
        let code = linker
            .instantiate_pre(&component)
            .map_err(|error| unfit(&excerpt(&format!("{error:#}"))))?;
        let interface = component.get_export_index(None, EXPORT);
        let run =
            interface.and_then(|interface| component.get_export_index(Some(&interface), "run"));
        let run =
            run.ok_or_else(|| unfit(&format_args!("its `{EXPORT}` has no function `run`")))?;
        Ok(Ok(Admitted { agent, scope, models, code, run, pool_slots }))
    }
}
