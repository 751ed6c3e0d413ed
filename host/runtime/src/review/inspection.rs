//! Static inspection of an agent: its imports, grants, limits and output fields.

use std::collections::BTreeSet;

use lazaret_core::Capability;
use lazaret_core::manifest::Content;
use lazaret_engine::ImportedInterface;
use lazaret_kernel::{Grant, Import, by_operator, code_for, import_named, refusal};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::wording::allows;
use super::{Holder, InspectedPlan, TextRoute, reach, record, ungranted};
use crate::{Agent, Config, Error, Field, Runtime, Schema, Task, hex};

/// What is known about an agent before it runs. It serialises as `lazaret inspect --json` prints it.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Inspection {
    /// The agent's name.
    pub agent: String,
    /// The version in its manifest, if it has one.
    pub version: Option<String>,
    /// Its component's digest, in hexadecimal. An agent that only has branches has none.
    pub sha256: Option<String>,
    /// Whether its code comes with Lazaret.
    pub is_builtin: bool,
    /// The signature beside it, if there is one.
    #[doc(hidden)]
    pub signature: Option<Signed>,
    /// Why it would not start under this config, if it would not.
    pub refusal: Option<String>,
    /// The form in which it takes documents.
    #[doc(hidden)]
    pub content: Content,
    /// What the component imports.
    pub imports: Vec<Imported>,
    /// Whether its code can read WASI's randomness, which is the same stream in every run.
    pub has_fixed_randomness: bool,
    /// Each capability that it asks for, needs or is granted.
    #[doc(hidden)]
    pub capabilities: Vec<Right>,
    /// Each key of `[limits]`.
    #[doc(hidden)]
    pub limits: Vec<Limit>,
    /// The fields of its output.
    pub fields: Vec<Field>,
    /// The most bits that one output can pass to a parent once its text is sealed.
    pub closed_bits: f64,
    /// Whether the agent has a manifest that you have not pinned. A parent then sees none of the manifest,
    /// and only your own schema can make a field closed.
    pub is_unpinned: bool,
    /// The parts of the manifest that a parent sees once the agent is pinned. The agent's author wrote them.
    pub manifest_words: Option<Value>,
    /// Its plan, if it runs one.
    #[doc(hidden)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<InspectedPlan>,
    /// How much it may learn of untrusted text and stay untainted, if it has a way to learn any.
    #[doc(hidden)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revealed_bits: Option<u64>,
    /// The agent and every descendant that it can start.
    #[doc(hidden)]
    pub tree: Holder,
    /// The routes from untrusted content to a write, or to data leaving the machine.
    #[doc(hidden)]
    pub ways: Vec<TextRoute>,
}

/// One import of a component.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Imported {
    /// Its full name.
    pub name: String,
    /// The capability that grants this import, if there is one.
    pub capability: Option<String>,
    /// What that capability allows, in plain words.
    pub allows: Option<String>,
    /// The functions that the component takes from it.
    pub functions: Vec<String>,
}

/// An agent's signature, and the result of checking it against the config's signers.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Signed {
    /// The key that it claims to be from, unless it is damaged.
    pub key_id: Option<String>,
    /// The config's name for that key, if the signature passed.
    pub signer: Option<String>,
}

/// One capability: whether the manifest requests it, the binary imports it and the config grants it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Right {
    /// The capability, under the name that the config uses.
    pub capability: String,
    /// The manifest's name for the capability, if it differs.
    pub slot: Option<String>,
    /// What the capability allows, in plain words.
    pub allows: String,
    /// Whether the manifest asks for it. With no manifest, this is `None`.
    pub is_asked: Option<bool>,
    /// Whether the binary has an import to use it through.
    pub is_imported: bool,
    /// Whether it is in the agent's scope.
    pub is_granted: bool,
}

/// One limit, as requested and as enforced.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Limit {
    /// The limit's key in `[limits]`.
    pub name: &'static str,
    /// What the manifest states.
    pub asked: Option<String>,
    /// The value that is enforced on a run.
    pub effective: Option<String>,
}

/// The inspections of all of a config's agents.
#[derive(Debug, Clone, Serialize)]
pub struct Survey {
    /// The agents that no other agent can start. All the rest are in their trees.
    pub roots: Vec<String>,
    /// Every route through those trees, then any further routes that exist when a child or a built-in
    /// agent is run on its own.
    pub ways: Vec<TextRoute>,
    /// Each agent, inspected as if it were run on its own.
    pub agents: Vec<Inspection>,
    /// Each token by its name, as the lock has it, and without its digest.
    pub tokens: Map<String, Value>,
    /// Each mailbox, as the lock has it.
    pub mailboxes: Map<String, Value>,
    /// Each MCP server, as the lock has it.
    pub servers: Map<String, Value>,
}

/// Inspects every agent of the runtime's config.
pub fn survey(runtime: &Runtime) -> Result<Survey, Error> {
    let inspect = |name: &String| runtime.inspect(&runtime.task(name)?);
    let agents: Vec<_> =
        runtime.config().policy.agents.keys().map(inspect).collect::<Result<_, _>>()?;
    let mut by_size = Vec::from_iter(agents.iter().map(|it| (it, it.tree.descendants())));
    by_size.sort_by_key(|(_, below)| std::cmp::Reverse(below.len()));

    let (mut roots, mut drawn) = (Vec::new(), BTreeSet::new());
    let (mut ways, mut when_alone) = (Vec::new(), Vec::new());
    for (agent, below) in by_size {
        if drawn.contains(agent.agent.as_str()) {
            when_alone.extend(&agent.ways);
        } else {
            roots.push(agent.agent.clone());
            ways.extend(agent.ways.iter().cloned());
            drawn.extend(below);
        }
    }
    let mut known: BTreeSet<_> = ways.iter().map(TextRoute::ending).collect();
    ways.extend(when_alone.into_iter().filter(|way| known.insert(way.ending())).cloned());
    for name in Agent::builtin_names() {
        let own = runtime.inspect(&runtime.task(name)?)?.ways.into_iter();
        ways.extend(own.filter(|way| !way.if_granted && known.insert(way.ending())));
    }

    let record = record::of(runtime)?;
    let [mut tokens, mailboxes, servers] = ["tokens", "mailboxes", "servers"]
        .map(|section| record[section].as_object().cloned().unwrap_or_default());
    tokens
        .values_mut()
        .filter_map(Value::as_object_mut)
        .for_each(|token| _ = token.remove("sha256"));
    Ok(Survey { roots, ways, agents, tokens, mailboxes, servers })
}

impl Inspection {
    pub(crate) fn of(runtime: &Runtime, task: &Task) -> Result<Self, Error> {
        let (config, grant) = (runtime.config(), runtime.root_grant(task)?);
        let (code, classes) = (code_for(&grant)?, grant.output.contract.classes());
        let manifest = grant.definition.manifest();
        let wanted = grant.definition.wants().unwrap_or_default();
        let imports = code.iter().flat_map(Agent::imports_in_full);
        let asked = manifest.map(|it| it.limits).unwrap_or_default().levels();
        let limit = |((name, effective), (_, asked))| {
            let shown = |level: Option<lazaret_core::limits::Level>| level.map(|it| it.shown);
            Limit { name, asked: shown(asked), effective: shown(effective) }
        };
        let (tree, mut ways) = reach::of(runtime, task, &grant)?;
        if task.spec.is_given_by_path || !config.policy.agents.contains_key(&**grant.name()) {
            ungranted::add_ways(config, &grant, &mut ways);
        }
        Ok(Self {
            agent: grant.name().to_string(),
            version: manifest.map(|it| it.version.clone()),
            sha256: code.as_ref().map(|agent| hex(&agent.digest())),
            is_builtin: code.as_ref().is_none_or(Agent::is_builtin),
            signature: code.as_ref().and_then(|agent| Signed::of(config, agent, grant.name())),
            refusal: refusal(&config.policy, &grant, by_operator)
                .filter(|_| !grant.definition.is_reader()),
            content: grant.definition.content(),
            imports: imports.map(|import| Imported::of(import, &wanted)).collect(),
            has_fixed_randomness: code.as_ref().is_some_and(Agent::reads_raw_randomness),
            capabilities: rights(&grant, code.as_ref(), wanted),
            limits: grant.limits.levels().into_iter().zip(asked).map(limit).collect(),
            fields: classes.fields(),
            closed_bits: classes.bits(),
            is_unpinned: grant.definition.unvouched_manifest().is_some(),
            manifest_words: manifest.map(|manifest| {
                json!({
                    "description": manifest.description,
                    "input_schema": manifest.input_schema.as_ref().map(Schema::as_json),
                    "output_schema": manifest.output_schema.as_ref().map(Schema::as_json),
                    "failure_codes": manifest.failure_codes,
                })
            }),
            plan: InspectedPlan::of(&grant, &config.policy),
            revealed_bits: ([Import::Selection, Import::Ask]
                .iter()
                .any(|it| it.is_granted(&grant)))
            .then(|| grant.revealed_bits()),
            tree,
            ways,
        })
    }
}

impl Imported {
    fn of(
        ImportedInterface { name, functions }: &ImportedInterface,
        wanted: &BTreeSet<Capability>,
    ) -> Self {
        let needs = import_named(name).map(|import| {
            let asked = wanted.iter().filter(|capability| import.is_granted_by(capability));
            let asked: Vec<_> = asked.map(Capability::as_str).collect();
            if asked.is_empty() { vec![import.capability()] } else { asked }
        });
        let in_words = |all: &Vec<_>| Vec::from_iter(all.iter().copied().map(allows)).join("; ");
        Self {
            name: name.clone(),
            capability: needs.iter().flatten().next().map(|first| (*first).to_owned()),
            allows: needs.as_ref().map(in_words),
            functions: functions.clone(),
        }
    }
}

impl Signed {
    fn of(config: &Config, agent: &Agent, name: &str) -> Option<Self> {
        let signer = config.signer_of(agent, name).ok().flatten().map(str::to_owned);
        Some(Self { key_id: agent.signature()?.key_id(), signer })
    }
}

fn rights(grant: &Grant, code: Option<&Agent>, mut all: BTreeSet<Capability>) -> Vec<Right> {
    let definition = &grant.definition;
    let imported: Vec<_> =
        code.iter().flat_map(|it| it.imports().filter_map(import_named)).collect();
    let slots = definition.manifest().map(|it| &it.capabilities);
    let slots = slots.map(|all| Vec::from_iter(all.iter().map(|it| (definition.bound(it), it))));
    all.extend(slots.iter().flatten().map(|(bound, _)| bound.clone()));
    all.extend(grant.scope.capabilities().iter().cloned());

    let right = |capability: &str, is_imported| {
        let slot = slots.iter().flatten().find(|(bound, _)| bound.as_str() == capability);
        Right {
            capability: capability.to_owned(),
            slot: slot.filter(|(bound, slot)| bound != *slot).map(|(_, slot)| slot.to_string()),
            allows: allows(capability),
            is_asked: slots.as_ref().map(|_| slot.is_some()),
            is_imported,
            is_granted: grant.scope.allows(capability) || definition.is_reader(),
        }
    };
    let named = all.iter().map(|it| right(it.as_str(), imported.iter().any(|by| by.serves(it))));
    let unasked = Import::ALL.into_iter().filter(|import| {
        imported.contains(import) && !all.iter().any(|capability| import.is_granted_by(capability))
    });
    named.chain(unasked.map(|import| right(import.capability(), true))).collect()
}

impl Runtime {
    /// What a task's agent imports and is granted, whom it can start, and which fields of its output
    /// can hold text. Nothing is compiled or run.
    pub fn inspect(&self, task: &Task) -> Result<Inspection, Error> {
        Inspection::of(self, task)
    }
}
