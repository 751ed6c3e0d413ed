//! An agent's definition: its name, its code or prompt, and the operator's settings for it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lazaret_core::capability::{DELEGATE, UNSEAL};
use lazaret_core::manifest::{Content, Manifest};
use lazaret_core::rule::Rule;
use lazaret_core::scope::Labels;
use lazaret_core::{Capability, Kind, Schema, StatedLimits};
use lazaret_engine::{Agent, Sha};
use serde_json::json;

use super::{ChildGroup, PlanSource};

/// The name of the model slot of an agent that has no manifest.
pub const DEFAULT_SLOT: &str = "default";

#[derive(Debug)]
pub struct Definition {
    pub name: Arc<str>,
    pub body: AgentBody,
    /// Children that the host starts before the body runs.
    pub group: Option<ChildGroup>,
    pub description: Option<String>,
    /// The capabilities that the agent requests. If set, this replaces the manifest's list.
    pub allow: Option<BTreeSet<Capability>>,
    pub accounts: Option<Labels>,
    pub classifications: Option<Labels>,
    /// The model in each of its model slots, unless `bind` says otherwise.
    pub model: Option<String>,
    pub bind: BTreeMap<Kind, BTreeMap<String, String>>,
    pub input_schema: Option<Schema>,
    pub output_schema: Option<Schema>,
    /// Conditions on its output, beyond the schema.
    pub checks: Vec<Rule>,
    pub limits: StatedLimits,
    pub is_optional: bool,
    pub in_background: bool,
    pub unseals: bool,
    /// How much it may learn of untrusted text before it is tainted.
    pub revealed_bits: Option<u64>,
    /// Whether the host made it, for a plan's `ask` or `compute`. An agent of the config may have the same name.
    pub is_helper: bool,
}

#[derive(Debug)]
pub enum AgentBody {
    Component(Agent),
    /// A prompt, which the built-in prompt-loop guest runs.
    Prompt {
        instructions: String,
        steps: u32,
        is_sealed: bool,
    },
    /// Python, which the built-in plan guest runs.
    Plan {
        source: PlanSource,
        is_sealed: bool,
    },
    /// Runs no code. Its children are started by its group or by the embedding program.
    Supervisor,
}

impl Definition {
    pub fn new(name: &str, body: AgentBody) -> Self {
        Self {
            name: name.into(),
            body,
            group: None,
            description: None,
            allow: None,
            accounts: None,
            classifications: None,
            model: None,
            bind: BTreeMap::new(),
            input_schema: None,
            output_schema: None,
            checks: Vec::new(),
            limits: StatedLimits::default(),
            is_optional: false,
            in_background: false,
            unseals: false,
            revealed_bits: None,
            is_helper: false,
        }
    }

    pub fn of(agent: &Agent) -> Self {
        Self::new(agent.name(), AgentBody::Component(agent.clone()))
    }

    /// Gives an agent with no manifest an empty `allow` by default, so it does not inherit its parent's whole
    /// scope. Supervisors are exempt, since they only pass capabilities on.
    pub fn deny_by_default(mut self) -> Self {
        if self.manifest().is_none() && !matches!(self.body, AgentBody::Supervisor) {
            self.allow.get_or_insert_default();
        }
        self
    }

    pub fn component(&self) -> Option<&Agent> {
        match &self.body {
            AgentBody::Component(agent) => Some(agent),
            _ => None,
        }
    }

    pub fn plan(&self) -> Option<&PlanSource> {
        if let AgentBody::Plan { source, .. } = &self.body { Some(source) } else { None }
    }

    /// What the operator tells its model.
    pub fn instructions(&self) -> Option<&str> {
        match &self.body {
            AgentBody::Prompt { instructions, .. }
            | AgentBody::Plan { source: PlanSource::Planner(instructions), .. } => {
                Some(instructions)
            }
            _ => None,
        }
    }

    pub(crate) fn instructions_sha256(&self) -> Option<Sha> {
        self.instructions().map(|text| Sha::of(&[text.as_bytes()]))
    }

    /// The digest of its component, its plan file or its instructions. A supervisor has none.
    pub fn digest(&self) -> Option<Sha> {
        let component = self.component().map(|agent| Sha(agent.digest()));
        let plan = || Some(self.plan()?.file()?.sha256);
        component.or_else(plan).or_else(|| self.instructions_sha256())
    }

    pub fn is_prompt(&self) -> bool {
        matches!(self.body, AgentBody::Prompt { .. })
    }

    pub fn manifest(&self) -> Option<&Manifest> {
        self.component()?.manifest()
    }

    /// Whether it would fail if it were given several documents. The SDKs declare that in the manifest.
    pub fn takes_one_document(&self) -> bool {
        self.manifest()
            .is_some_and(|it| it.failure_codes.iter().any(|code| code == "needs_one_document"))
    }

    /// The manifest, if the operator has not pinned the component. Its text is then untrusted.
    pub fn unvouched_manifest(&self) -> Option<&Manifest> {
        self.component().filter(|agent| !agent.is_pinned())?.manifest()
    }

    /// The manifest, if the component is pinned or trusted. Only then may a parent see its text.
    pub fn vouched_manifest(&self) -> Option<&Manifest> {
        self.manifest().filter(|_| self.unvouched_manifest().is_none())
    }

    pub fn is_reader(&self) -> bool {
        self.component().is_some_and(Agent::is_reader)
    }

    pub fn content(&self) -> Content {
        match &self.body {
            AgentBody::Component(agent) => agent.content(),
            AgentBody::Prompt { is_sealed: false, .. }
            | AgentBody::Plan { is_sealed: false, .. } => Content::Text,
            AgentBody::Prompt { .. } | AgentBody::Plan { .. } | AgentBody::Supervisor => {
                Content::Sealed
            }
        }
    }

    /// The operator's input schema, then the manifest's. An input must match both.
    pub fn input_schemas(&self) -> impl Iterator<Item = &Schema> {
        self.input_schema.iter().chain(self.manifest().and_then(|it| it.input_schema.as_ref()))
    }

    /// The input schemas that a parent may be shown: a prefix of [`input_schemas`](Self::input_schemas).
    pub fn vouched_input_schemas(&self) -> impl Iterator<Item = &Schema> {
        self.input_schema
            .iter()
            .chain(self.vouched_manifest().and_then(|it| it.input_schema.as_ref()))
    }

    pub fn output_schemas(&self) -> impl Iterator<Item = &Schema> {
        self.output_schema.iter().chain(self.manifest().and_then(|it| it.output_schema.as_ref()))
    }

    /// Whether the agent needs an output schema and has none.
    pub fn lacks_output_schema(&self) -> bool {
        !matches!(self.body, AgentBody::Supervisor | AgentBody::Plan { .. })
            && self.output_schemas().next().is_none()
    }

    pub fn description(&self) -> &str {
        let own = self.vouched_manifest().map(|manifest| &manifest.description);
        self.description.as_ref().or(own).map_or("", String::as_str)
    }

    /// Resolves a slot (the agent's own name for a model, say) to the capability that it is bound to.
    pub fn bound(&self, slot: &Capability) -> Capability {
        let renamed = slot.subject().and_then(|(kind, name)| {
            let by_slot = self.bind.get(&kind).and_then(|slots| slots.get(name));
            slot.renamed(by_slot.or(self.model.as_ref().filter(|_| kind == Kind::Model))?)
        });
        renamed.unwrap_or_else(|| slot.clone())
    }

    /// The capabilities that the agent requests, with slots resolved. `None` without `allow` or a manifest.
    pub fn wants(&self) -> Option<BTreeSet<Capability>> {
        let by_manifest =
            || Some(self.manifest()?.capabilities.iter().map(|it| self.bound(it)).collect());
        let mut wanted: BTreeSet<_> = self.allow.clone().or_else(by_manifest)?;
        // Naming a model or a child in the definition implies a request for that capability.
        let model = self.model.iter().map(|model| format!("model:{model}"));
        let children =
            self.group.iter().flat_map(ChildGroup::agents).map(|name| format!("agent:{name}"));
        let delegation = self.group.iter().map(|_| DELEGATE.to_owned());
        let implied =
            model.chain(children).chain(delegation).chain(self.unseals.then(|| UNSEAL.to_owned()));
        wanted.extend(implied.filter_map(|text| text.parse().ok()));
        Some(wanted)
    }

    /// A fingerprint of the definition. Results with different fingerprints are not from the same task.
    pub fn identity(&self) -> Vec<u8> {
        let schema = self.output_schema.as_ref().map(Schema::as_json);
        let group = self.group.iter().flat_map(ChildGroup::children).map(|child| {
            json!([
                child.agent,
                child.name,
                child.input,
                child.accounts,
                child.classifications,
                child.assumptions
            ])
        });
        let group = Vec::from_iter(group);
        let mut identity: Vec<u8> = match &self.body {
            AgentBody::Component(agent) if schema.is_none() => agent.identity().to_vec(),
            AgentBody::Component(agent) => json!([agent.identity(), schema]).to_string().into(),
            AgentBody::Prompt { instructions, .. } => {
                json!([*self.name, instructions, schema, group]).to_string().into()
            }
            AgentBody::Plan { source, .. } => {
                let text = match source {
                    PlanSource::File(file) => &file.source,
                    PlanSource::Planner(text) | PlanSource::Piece(text, _) => text,
                };
                json!([*self.name, "plan", text, schema]).to_string().into()
            }
            AgentBody::Supervisor => json!([*self.name, schema, group]).to_string().into(),
        };
        identity.extend(
            self.checks.iter().flat_map(|it| json!(it.require.source()).to_string().into_bytes()),
        );
        identity
    }
}
