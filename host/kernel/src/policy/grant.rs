//! What one run is granted: its scope, its limits, and the bindings of its slots.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lazaret_core::capability::{DELEGATE, UNSEAL};
use lazaret_core::limits::Excess;
use lazaret_core::scope::{Dropped, Narrowed};
use lazaret_core::{Ask, Capability, Effect, Kind, Limits, Provenance, Scope, Taint, revealed};

use super::{AgentBody, Child, DEFAULT_SLOT, Definition, Import, OutputRules, PlanSource};

/// One run's permissions, computed by narrowing its parent's or the operator's.
#[derive(Clone)]
pub struct Grant {
    pub definition: Arc<Definition>,
    pub scope: Scope,
    pub dropped: Dropped,
    pub limits: Limits,
    /// The limits before a caller lowered them. Limits stated for a child are checked against these.
    ceiling: Limits,
    pub output: Arc<OutputRules>,
    /// The provenance of the agent's code. An untrusted component taints its run from the start.
    pub provenance: Provenance,
    /// Maps the agent's own names (slots) to capabilities. Every value is within the scope.
    slots: BTreeMap<Capability, Capability>,
    delegates: bool,
}

/// The scope and limits that a new grant is narrowed from: a parent's, or the operator's.
#[derive(Clone, Copy)]
pub struct GrantSource<'a> {
    pub(crate) scope: &'a Scope,
    pub(crate) limits: &'a Limits,
    pub(crate) ceiling: &'a Limits,
    /// The operator's choice for every model slot.
    pub(crate) model: Option<&'a str>,
}

impl Grant {
    /// Narrows `source` to what the definition, and then the request, ask for.
    ///
    /// A limit above the ceiling is an error in the definition or the request. In a manifest it is clamped.
    pub fn new(
        source: GrantSource<'_>,
        definition: &Arc<Definition>,
        request: &Child,
        output: Arc<OutputRules>,
    ) -> Result<Self, Excess> {
        for stated in [&definition.limits, &request.limits] {
            stated.above(source.ceiling).map_or(Ok(()), Err)?;
        }
        let chosen = |capability: Capability| {
            let model = source.model.filter(|_| capability.name_of(Kind::Model).is_some());
            model.and_then(|model| capability.renamed(model)).unwrap_or(capability)
        };
        // With no manifest or `allow`, the agent requests the whole scope and only its imports limit it.
        let wanted = definition.wants().unwrap_or_else(|| source.scope.capabilities().clone());
        // Only readers get `parts`: the host would ignore parts that any other agent returned.
        let may_hold = |it: &Capability| definition.is_reader() || !Import::Parts.is_granted_by(it);
        let own = Ask {
            capabilities: wanted.into_iter().filter(may_hold).map(chosen).collect(),
            accounts: definition.accounts.clone(),
            classifications: definition.classifications.clone(),
        };
        let allow = request.allow.as_ref().map(|all| all.iter().cloned().map(chosen).collect());
        let Narrowed { scope, dropped } = narrow(source.scope, own, allow, request);
        tracing::debug!(granted = ?scope.capabilities(), dropped = ?dropped.capabilities, "narrowed the scope");

        let mut slots: BTreeMap<_, _> = match definition.manifest() {
            Some(manifest) => (manifest.capabilities.iter())
                .map(|slot| (slot.clone(), chosen(definition.bound(slot))))
                .collect(),
            None => {
                let default = format!("model:{DEFAULT_SLOT}").parse().ok();
                let default = default.map(|slot| (chosen(definition.bound(&slot)), slot));
                let plain = scope.capabilities().iter().map(|held| (held.clone(), held.clone()));
                // A prompt agent calls only its default model, and a supervisor calls none. They hold other
                // models only to pass them to children.
                let plain = plain.filter(|(held, _)| {
                    definition.component().is_some() || held.name_of(Kind::Model).is_none()
                });
                let uses_model = definition.component().is_some() || definition.model.is_some();
                plain
                    .chain(default.filter(|_| uses_model).map(|(model, slot)| (slot, model)))
                    .collect()
            }
        };
        slots.retain(|_, bound| scope.allows(bound.as_str()));
        let third_party = definition.component().filter(|agent| !agent.is_trusted());
        let taint = third_party.map(|_| Taint::Agent(definition.name.to_string()));
        Ok(Self {
            definition: definition.clone(),
            delegates: scope.allows(DELEGATE),
            scope,
            dropped,
            limits: limits(source.limits, definition, request),
            ceiling: limits(source.ceiling, definition, request),
            output,
            provenance: Provenance::new(taint, None),
            slots,
        })
    }

    /// The grants of a host root that runs this agent on each of `count` attachments, and of each of those runs.
    ///
    /// The limits on children allow for the extra level, so that the agent can start as many as it could alone.
    pub(crate) fn for_attachments(&self, count: usize) -> (Self, Self) {
        // No agent can have this name, so none is taken for its own ancestor.
        let definition = Arc::new(Definition::new("each attachment", AgentBody::Supervisor));
        let (mut root, mut each) = (Self { definition, ..self.clone() }, self.clone());
        root.limits.depth.0 = self.limits.depth.0.saturating_add(1);
        root.limits.descendants.0 = self.limits.descendants.0.saturating_add(count as u64);
        root.limits.concurrent.0 = self.limits.concurrent.0.saturating_add(1);
        each.limits.concurrent = root.limits.concurrent;
        (root, each)
    }

    pub fn name(&self) -> &Arc<str> {
        &self.definition.name
    }

    pub fn delegates(&self) -> bool {
        self.delegates
    }

    /// Whether the run can have children, which a plan can without `agent:delegate`.
    pub fn starts_children(&self) -> bool {
        self.delegates || Import::Ask.is_granted(self) || Import::Compute.is_granted(self)
    }

    /// Whether a model is in a slot of its own. A run can hold models only for its children.
    pub(crate) fn has_a_model(&self) -> bool {
        self.slots(Kind::Model).next().is_some()
    }

    /// How many bits of untrusted text the run may learn and stay untainted.
    pub fn revealed_bits(&self) -> u64 {
        // The model of a plan file is only for its children.
        let has_a_model =
            self.has_a_model() && !matches!(self.definition.plan(), Some(PlanSource::File(_)));
        let usual = if has_a_model { revealed::WITH_A_MODEL } else { revealed::WITHOUT_A_MODEL };
        self.definition.revealed_bits.unwrap_or(usual)
    }

    /// Whether the run, or a descendant, may write or act on the host.
    pub fn may_write(&self) -> bool {
        [Effect::Write, Effect::Host].iter().any(|effect| self.scope.allows(effect.capability()))
    }

    /// Whether the run receives untrusted text unsealed, and so becomes tainted by it.
    pub fn unseals_everything(&self) -> bool {
        self.definition.unseals && self.scope.allows(UNSEAL)
    }

    pub fn for_children<'a>(&'a self, model: Option<&'a str>) -> GrantSource<'a> {
        GrantSource { scope: &self.scope, limits: &self.limits, ceiling: &self.ceiling, model }
    }

    /// Each slot of one kind, with the name that it is bound to.
    pub fn slots(&self, kind: Kind) -> impl Iterator<Item = (&str, &str)> {
        self.slots
            .iter()
            .filter_map(move |(slot, bound)| slot.name_of(kind).zip(bound.name_of(kind)))
    }

    /// The name that a slot is bound to. `slot` is written as a capability, such as `model:default`.
    pub fn bound_name(&self, slot: &str) -> Option<&str> {
        Some(self.slots.get(slot)?.subject()?.1)
    }

    /// The model in the slot `default`, if there is one.
    pub(crate) fn default_model(&self) -> Option<&str> {
        self.bound_name(&format!("model:{DEFAULT_SLOT}"))
    }

    /// Whether the agent requested a capability, granted or not.
    pub(crate) fn asked_for(&self, capability: &str) -> bool {
        self.scope.allows(capability) || self.dropped.capabilities.contains(capability)
    }
}

/// Narrows twice, so that a request can take away from a definition and never add to it.
fn narrow(
    parent: &Scope,
    mut own: Ask,
    allow: Option<BTreeSet<Capability>>,
    request: &Child,
) -> Narrowed {
    own.capabilities.retain(|wanted| allow.as_ref().is_none_or(|allow| allow.contains(wanted)));
    let Narrowed { scope, mut dropped } = parent.narrow(&own);
    let second = scope.narrow(&Ask {
        capabilities: allow.unwrap_or_else(|| scope.capabilities().clone()),
        accounts: request.accounts.clone(),
        classifications: request.classifications.clone(),
    });
    dropped.capabilities.extend(second.dropped.capabilities);
    dropped.accounts.extend(second.dropped.accounts);
    dropped.classifications.extend(second.dropped.classifications);
    Narrowed { scope: second.scope, dropped }
}

fn limits(parent: &Limits, definition: &Definition, request: &Child) -> Limits {
    let mut limits = *parent;
    if definition.is_reader() {
        // A reader's output is a document, so the input size limit applies to it.
        limits.output_size = limits.input_size;
    }
    limits = request.limits.within(definition.limits.within(limits));
    definition.manifest().map_or(limits, |manifest| manifest.limits.within(limits))
}
