//! An `[agents.NAME]` table of the config file.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lazaret_backends::{SchemaKey, as_json, refuse_keys};
use lazaret_core::manifest::Content;
use lazaret_core::scope::Labels;
use lazaret_core::text::{NAME_RULE, is_name};
use lazaret_core::{Capability, Kind, excerpt};
use lazaret_engine::text_file::read_text_within;
use lazaret_kernel::{
    AgentBody, Child, ChildGroup, DEFAULT_SLOT, Definition, PlanFile, PlanSource, Verifier,
    check_race,
};
use lazaret_rules::Check;
use serde::Deserialize;

use crate::text_file::read_instructions;
use crate::{Agent, Count, Error, Size, StatedLimits, Timeout};

const DEFAULT_STEPS: u32 = 10;
const MAX_PLAN_SIZE: Size = Size::kib(256);

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(super) struct AgentTable {
    instructions: Option<String>,
    pub(super) instructions_file: Option<PathBuf>,
    pub(super) wasm: Option<PathBuf>,
    plan: Option<PathBuf>,
    planner: bool,
    revealed_bits: Option<Count>,
    sha256: Option<String>,
    trusted: Option<bool>,
    unseal: bool,
    description: Option<String>,
    model: Option<String>,
    allow: Option<BTreeSet<Capability>>,
    accounts: Option<Labels>,
    classifications: Option<Labels>,
    bind: BTreeMap<Kind, BTreeMap<String, String>>,
    content: Option<Content>,
    steps: Option<NonZeroU32>,
    input_schema: Option<SchemaKey>,
    output_schema: Option<SchemaKey>,
    checks: Vec<Check>,
    limits: StatedLimits,
    optional: bool,
    in_background: bool,
    branches: Option<Vec<ChildTable>>,
    agree: Option<Vec<String>>,
    alternatives: Option<Vec<ChildTable>>,
    verifier: Option<String>,
    verifier_timeout: Option<Timeout>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ChildTable {
    agent: String,
    name: Option<String>,
    input: Option<toml::Value>,
    allow: Option<BTreeSet<Capability>>,
    accounts: Option<Labels>,
    classifications: Option<Labels>,
    #[serde(default)]
    limits: StatedLimits,
    weight: Option<NonZeroU32>,
    assumptions: Option<toml::Value>,
}

impl AgentTable {
    pub(super) fn into_definition(
        mut self,
        name: &str,
        folder: &Path,
    ) -> Result<Definition, Error> {
        if let Some(file) = &self.instructions_file
            && self.instructions.replace(read_instructions(&folder.join(file))?).is_some()
        {
            return Err(Error::new("give either `instructions` or `instructions_file`"));
        }
        let group = self.group()?;
        let body = self.body(folder, group.is_some())?;
        let mut definition = Definition {
            group,
            description: self.description,
            allow: self.allow,
            accounts: self.accounts,
            classifications: self.classifications,
            model: self.model,
            bind: self.bind,
            input_schema: SchemaKey::load(self.input_schema, folder)?,
            output_schema: SchemaKey::load(self.output_schema, folder)?,
            checks: self.checks.into_iter().map(|check| check.0).collect(),
            limits: self.limits,
            is_optional: self.optional,
            in_background: self.in_background,
            unseals: self.unseal,
            revealed_bits: self.revealed_bits.map(|bits| bits.0),
            ..Definition::new(name, body)
        };
        if definition.model.is_none() {
            definition.model = implied_model(&definition);
        }
        check_bindings(&definition)?;
        Ok(definition.deny_by_default())
    }

    fn body(&mut self, folder: &Path, has_group: bool) -> Result<AgentBody, Error> {
        if self.instructions.is_none() {
            let content = ("content", self.content.is_some() && self.plan.is_none());
            let keys = [content, ("steps", self.steps.is_some()), ("planner", self.planner)];
            refuse_keys(keys, "an agent with `instructions`")?;
        }
        if self.wasm.is_none() {
            let keys = [("sha256", self.sha256.is_some()), ("trusted", self.trusted.is_some())];
            refuse_keys(keys, "an agent with `wasm`")?;
        }
        if self.plan.is_some() || self.planner {
            return self.plan_body(folder, has_group);
        }
        match (self.instructions.take(), &self.wasm) {
            (Some(_), None) if self.content == Some(Content::Bytes) => {
                Err(Error::new("a model cannot read bytes; `content` is \"text\" or \"sealed\""))
            }
            (Some(instructions), None) => Ok(AgentBody::Prompt {
                instructions,
                steps: self.steps.map_or(DEFAULT_STEPS, NonZeroU32::get),
                is_sealed: self.content == Some(Content::Sealed),
            }),
            (None, Some(_)) if has_group => {
                Err(Error::new("a `wasm` agent starts its own branches and alternatives"))
            }
            (None, Some(path)) => {
                let agent = self
                    .sha256
                    .as_deref()
                    .into_iter()
                    .try_fold(Agent::load(folder.join(path))?, Agent::pinned)?;
                Ok(AgentBody::Component(if self.trusted == Some(true) {
                    agent.trusted()
                } else {
                    agent
                }))
            }
            (None, None) if has_group => {
                refuse_keys(
                    [("model", self.model.is_some()), ("unseal", self.unseal)],
                    "an agent with `instructions` or `wasm`",
                )?;
                Ok(AgentBody::Supervisor)
            }
            (None, None) => Err(Error::new(
                "an agent needs `instructions`, `plan`, `wasm`, `branches` or `alternatives`",
            )),
            (Some(_), Some(_)) => {
                Err(Error::new("an agent has `instructions` or `wasm`, and not both"))
            }
        }
    }

    fn plan_body(&mut self, folder: &Path, has_group: bool) -> Result<AgentBody, Error> {
        let refused = |cause: &str| Err(Error::new(cause));
        let source = match (self.plan.take(), self.instructions.take()) {
            _ if self.wasm.is_some() => {
                return refused("an agent has a plan or `wasm`, and not both");
            }
            _ if has_group => {
                return refused(
                    "a plan starts its own children, so it has no `branches` or `alternatives`",
                );
            }
            _ if self.steps.is_some() => {
                return refused("a planner writes one plan, so it has no `steps`");
            }
            _ if self.content == Some(Content::Bytes) => {
                return refused("a plan cannot read bytes; `content` is \"sealed\" or \"text\"");
            }
            (Some(path), None) => {
                let path = folder.join(path);
                let text = read_text_within(&path, MAX_PLAN_SIZE)?;
                if text.trim().is_empty() {
                    return Err(Error::in_file(&path, "the file is empty"));
                }
                PlanSource::File(Arc::new(PlanFile::new(path, &text)))
            }
            (None, Some(instructions)) => PlanSource::Planner(instructions),
            _ => {
                return refused(
                    "an agent with a `plan` file has no `instructions` and no `planner`",
                );
            }
        };
        Ok(AgentBody::Plan { source, is_sealed: self.content != Some(Content::Text) })
    }

    fn group(&mut self) -> Result<Option<ChildGroup>, Error> {
        if self.branches.is_none() {
            refuse_keys([("agree", self.agree.is_some())], "an agent with `branches`")?;
        }
        if self.alternatives.is_none() {
            let assumes = self.branches.iter().flatten().any(|branch| branch.assumptions.is_some());
            let keys = [
                ("verifier", self.verifier.is_some()),
                ("verifier_timeout", self.verifier_timeout.is_some()),
                ("assumptions", assumes),
            ];
            refuse_keys(keys, "an agent with `alternatives`")?;
        }
        match (self.branches.take(), self.alternatives.take()) {
            (None, None) => Ok(None),
            (Some(branches), None) if branches.is_empty() => Err(Error::new("`branches` is empty")),
            (Some(branches), None) => Ok(Some(ChildGroup::Branches {
                branches: requests(branches)?,
                agree: self.agree.take().unwrap_or_default(),
            })),
            (None, Some(alternatives)) => {
                let judge =
                    self.verifier.as_ref().ok_or_else(|| Error::new("missing key `verifier`"))?;
                let mut verifier = Verifier::agent(Child::new(judge));
                if let Some(timeout) = self.verifier_timeout {
                    verifier = verifier.timeout(timeout.0);
                }
                check_race(alternatives.len(), &verifier)
                    .map_err(|refusal| Error::new(refusal.message))?;
                Ok(Some(ChildGroup::Race { alternatives: requests(alternatives)?, verifier }))
            }
            (Some(_), Some(_)) => {
                Err(Error::new("an agent has `branches` or `alternatives`, and not both"))
            }
        }
    }
}

/// The model of an agent that names none. A plan file has one only if its `allow` does.
fn implied_model(definition: &Definition) -> Option<String> {
    let models = definition.allow.iter().flatten().filter_map(|it| it.name_of(Kind::Model));
    let model = match (&definition.body, &Vec::from_iter(models)[..]) {
        (AgentBody::Component(_) | AgentBody::Supervisor, _) => return None,
        (AgentBody::Plan { source: PlanSource::File(_), .. }, [only]) => only,
        (AgentBody::Plan { source: PlanSource::File(_), .. }, all) => {
            all.iter().find(|name| **name == DEFAULT_SLOT)?
        }
        _ => DEFAULT_SLOT,
    };
    Some(model.to_owned())
}

fn requests(tables: Vec<ChildTable>) -> Result<Vec<Child>, Error> {
    let mut names = BTreeSet::new();
    if let Some(twice) =
        tables.iter().filter_map(|it| it.name.as_ref()).find(|name| !names.insert(*name))
    {
        return Err(Error::new(format_args!("two of its children are named `{}`", excerpt(twice))));
    }
    if names.iter().any(|name| name.contains('#')) {
        return Err(Error::new(
            "a child's `name` cannot have a `#`, which numbers those that have none",
        ));
    }
    let request = |table: ChildTable| {
        Ok(Child {
            name: table.name.as_deref().map(excerpt),
            input: table.input.map(as_json).transpose()?,
            allow: table.allow,
            accounts: table.accounts,
            classifications: table.classifications,
            limits: table.limits,
            weight: table.weight,
            assumptions: table.assumptions.map(as_json).transpose()?,
            ..Child::new(&table.agent)
        })
    };
    tables.into_iter().map(request).collect()
}

/// Rejects a `bind` entry that would have no effect, since the slot would silently keep its default.
fn check_bindings(definition: &Definition) -> Result<(), Error> {
    let slots = definition.manifest().into_iter().flat_map(|manifest| &manifest.capabilities);
    let slots: BTreeSet<_> = slots.filter_map(Capability::subject).collect();
    for (kind, (slot, name)) in
        definition.bind.iter().flat_map(|(kind, bound)| bound.iter().map(|it| (*kind, it)))
    {
        if !slots.contains(&(kind, slot)) {
            let (kind, slot) = (kind.prefix(), excerpt(slot));
            return Err(Error::new(format_args!(
                "`bind`: it has no manifest that asks for `{kind}:{slot}`"
            )));
        }
        if !is_name(name) || name == "delegate" {
            return Err(Error::new(format_args!(
                "`bind`: `{}` names nothing; {NAME_RULE}",
                excerpt(name)
            )));
        }
    }
    Ok(())
}
