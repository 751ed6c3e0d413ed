//! The ways of an agent that the config does not define: where it could send text, if it got what it asks for.

use std::collections::BTreeSet;

use lazaret_core::{Capability, Kind};
use lazaret_kernel::{Grant, Import, imports_for};

use super::way::Outlet;
use super::{Carried, Sink, TextRoute};
use crate::Config;

/// Adds to `ways` those that a grant or `--model` would open. The agent is taken to be tainted.
pub(super) fn add_ways(config: &Config, grant: &Grant, ways: &mut Vec<TextRoute>) {
    let imports = imports_for(grant);
    // A child can use whatever its parent holds.
    let can_use = |it: &Capability| {
        imports.iter().any(|import| import.is_granted_by(it) || *import == Import::Children)
    };
    let asked = grant.definition.wants().unwrap_or_else(anything);
    let usable = Vec::from_iter(asked.iter().filter(|it| can_use(it)));
    let mut outlets = Vec::from_iter(
        usable.iter().flat_map(|it| outlets_of(config, grant, &asked, it)).map(|it| (it, true)),
    );
    if usable.iter().any(|it| it.name_of(Kind::Model).is_some()) {
        let in_scope =
            config.policy.scope.capabilities.iter().filter_map(|it| it.name_of(Kind::Model));
        let is_a_stranger = grant.provenance.taint().is_some();
        let remote = in_scope.filter_map(|name| Outlet::of_model(config, name));
        let remote = remote.filter(|_| is_a_stranger || !config.trusts_all_documents());
        outlets.splice(..0, remote.map(|it| (it, false)));
    }

    let code = grant.provenance.taint().map(|_| format!("the code of `{}`", grant.name()));
    let documents = (!config.trusts_all_documents()).then(|| "the documents".to_owned());
    let (sources, path) =
        (BTreeSet::from_iter(documents.into_iter().chain(code)), [grant.name().to_string()]);
    for (outlet, if_granted) in outlets.into_iter().filter(|_| !sources.is_empty()) {
        let way = TextRoute { if_granted, ..outlet.way(&sources, &path, Carried::Text, true) };
        if ways.iter().all(|known| known.capability != way.capability) {
            ways.push(way);
        }
    }
}

/// What an agent with no manifest could be granted.
fn anything() -> BTreeSet<Capability> {
    let all = ["tool:NAME", "files:NAME:write", "model:NAME", "effect:write"];
    all.into_iter().filter_map(|it| it.parse().ok()).collect()
}

fn outlets_of(
    config: &Config,
    grant: &Grant,
    asked: &BTreeSet<Capability>,
    capability: &Capability,
) -> Option<Outlet> {
    let unknown = |sink| Some(Outlet::unknown(capability.to_string(), sink));
    match capability.subject()? {
        (Kind::Model, name) if config.models.contains_key(name) => Outlet::of_model(config, name),
        (Kind::Model, _) => unknown(Sink::RemoteModel),
        (Kind::Tool, name) if config.tools.contains_key(name) => {
            Outlet::of_tool(config, name, &grant.scope)
        }
        (Kind::Tool, _) if asked.contains("effect:host") => unknown(Sink::Host),
        // A manifest that names no effect can be given one by `allow`.
        (Kind::Tool, _) if asked.contains("effect:read") && !asked.contains("effect:write") => {
            unknown(Sink::DataOut)
        }
        (Kind::Tool, _) => unknown(Sink::Write),
        (Kind::Files, name) if capability.as_str().ends_with(":write") => {
            Outlet::of_folder(config, name).or_else(|| unknown(Sink::Write))
        }
        (Kind::Files | Kind::Agent, _) => None,
    }
}
