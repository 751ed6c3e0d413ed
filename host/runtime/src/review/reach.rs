//! An agent's delegation tree, and every route through it from untrusted content to an outside effect.
//!
//! Both are derived from grants and imports, so they show what could happen whatever the code does.

use std::collections::{BTreeSet, HashMap};

use lazaret_core::capability::{DELEGATE, UNSEAL};
use lazaret_core::manifest::Content;
use lazaret_core::scope::Labels;
use lazaret_core::{Capability, Kind};
use lazaret_kernel::{
    Approval, Child, Grant, Import, by_operator, imports_for, refusal, through_ancestors,
};
use serde::Serialize;

use super::way::Outlet;
use super::{Carried, Sink, TextRoute};
use crate::grants::child_grant;
use crate::{Error, Runtime, Task};

const MAX_HOLDERS: usize = 10_000;

/// One agent in a tree, with the scope that it has there.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Holder {
    /// The agent's name.
    pub agent: String,
    /// Its capabilities.
    pub scope: BTreeSet<Capability>,
    /// The accounts that the agent is restricted to, or `None` if it is unrestricted.
    pub accounts: Option<Labels>,
    /// The classes of data that it may see.
    pub classifications: Labels,
    /// How it can come to read untrusted text, if it can.
    pub tainted_by: Option<String>,
    /// Why it would not start, if it would not.
    pub refusal: Option<String>,
    /// Whether `children` is omitted because the agent appears earlier in the tree with the same rights.
    pub is_repeated: bool,
    /// The agents that it can start.
    pub children: Vec<Holder>,
    /// The children that it asks for and cannot start here, since `depth` is used up.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub too_deep: Vec<String>,
    /// The capabilities that the agent or a descendant can actually use.
    #[serde(skip)]
    pub(super) used: BTreeSet<Capability>,
    /// Whether its output can depend on untrusted content.
    #[serde(skip)]
    depends_on_untrusted: bool,
}

impl Holder {
    pub(super) fn descendants(&self) -> BTreeSet<&str> {
        let lines = self.children.iter().map(|it| it.descendants().into_iter().chain([&*it.agent]));
        lines.flatten().collect()
    }
}

pub(super) fn of(
    runtime: &Runtime,
    task: &Task,
    root: &Grant,
) -> Result<(Holder, Vec<TextRoute>), Error> {
    walk(runtime, task, root, true)
}

/// The routes without the tree. This is quick enough for the start of a run, since it builds no guest to look
/// for refusals.
pub(super) fn ways(runtime: &Runtime, task: &Task, root: &Grant) -> Result<Vec<TextRoute>, Error> {
    walk(runtime, task, root, false).map(|(_, ways)| ways)
}

fn walk(
    runtime: &Runtime,
    task: &Task,
    root: &Grant,
    finds_refusals: bool,
) -> Result<(Holder, Vec<TextRoute>), Error> {
    let walk = |sources| {
        let (seen, path, ways) = Default::default();
        let mut walk = Walk { runtime, task, finds_refusals, sources, seen, path, ways };
        walk.visit(root, false, root.limits.depth.0).map(|tree| (tree, walk))
    };
    // Content flows up and down, so each source counts for the whole tree. The first walk finds them.
    let documents = (!runtime.config().trusts_all_documents()).then(|| "the documents".to_owned());
    let (_, first) = walk(documents.into_iter().collect())?;
    let (tree, Walk { mut ways, .. }) = walk(first.sources)?;
    // Several branches of one agent give duplicate routes.
    let mut known = BTreeSet::new();
    ways.retain(|way| known.insert((way.path.clone(), way.ending(), way.is_unguarded_write)));
    Ok((tree, ways))
}

/// Identifies a visit: the agent, its scope, its parent's taint and the remaining depth.
type Visit = (String, String, bool, u64);

struct Walk<'a> {
    runtime: &'a Runtime,
    task: &'a Task,
    finds_refusals: bool,
    sources: BTreeSet<String>,
    seen: HashMap<Visit, (BTreeSet<Capability>, bool)>,
    path: Vec<String>,
    ways: Vec<TextRoute>,
}

/// What one agent can do itself.
struct Access<'a> {
    grant: &'a Grant,
    imports: Vec<Import>,
}

impl<'a> Access<'a> {
    fn slots(&self, kind: Kind, import: Import) -> BTreeSet<&'a str> {
        let names = self.grant.slots(kind).map(|(_, name)| name);
        names.filter(|_| self.imports.contains(&import)).collect()
    }

    fn folders(&self, right: &str) -> Vec<&'a str> {
        let names = self.slots(Kind::Files, Import::Files).into_iter();
        names.filter(|name| self.grant.scope.allows(&format!("files:{name}:{right}"))).collect()
    }

    fn can_unseal(&self) -> bool {
        self.grant.unseals_everything()
            || self.imports.contains(&Import::Sealed) && self.grant.scope.allows(UNSEAL)
    }
}

impl Walk<'_> {
    fn visit(&mut self, grant: &Grant, is_inherited: bool, depth: u64) -> Result<Holder, Error> {
        let config = self.runtime.config();
        let access = Access { grant, imports: imports_for(grant) };
        let remedy = if self.path.is_empty() { by_operator } else { through_ancestors };
        let mut holder = Holder {
            agent: grant.name().to_string(),
            scope: grant.scope.capabilities().clone(),
            accounts: grant.scope.accounts().cloned(),
            classifications: grant.scope.classifications().clone(),
            tainted_by: self.taint(&access, is_inherited),
            refusal: (self.finds_refusals && !grant.definition.is_reader())
                .then(|| refusal(&config.policy, grant, remedy))
                .flatten(),
            ..Holder::default()
        };
        let key = (holder.agent.clone(), format!("{:?}", grant.scope), is_inherited, depth);
        if let Some((used, depends_on_untrusted)) = self.seen.get(&key).cloned() {
            let is_repeated = used.contains(DELEGATE);
            return Ok(Holder { used, depends_on_untrusted, is_repeated, ..holder });
        }
        if self.seen.len() == MAX_HOLDERS {
            return Err(config
                .policy
                .error(format_args!("a tree has more than {MAX_HOLDERS} agents to show")));
        }

        self.path.push(holder.agent.clone());
        for request in &requests(&access) {
            if depth == 0 {
                // An agent that starts itself, or takes whatever the scope has, is meant to be stopped by `depth`.
                let is_named =
                    grant.definition.wants().is_some() && !self.path.contains(&request.agent);
                holder.too_deep.extend(is_named.then(|| request.agent.clone()));
                continue;
            }
            let child = match child_grant(self.runtime, self.task, grant, request) {
                Ok(child) => {
                    let depth = child.limits.depth.0.min(depth - 1);
                    self.visit(&child, holder.tainted_by.is_some(), depth)?
                }
                Err(fault) => {
                    let (agent, refusal) = (request.agent.clone(), Some(fault.to_string()));
                    Holder { agent, refusal, ..Holder::default() }
                }
            };
            holder.used.extend(
                [DELEGATE, &format!("agent:{}", child.agent)].map(str::parse).into_iter().flatten(),
            );
            holder.used.extend(child.used.iter().cloned());
            holder.depends_on_untrusted |= child.depends_on_untrusted;
            holder.children.push(child);
        }
        self.add_own_reach(&access, &mut holder);
        self.path.pop();
        self.seen.insert(key, (holder.used.clone(), holder.depends_on_untrusted));
        Ok(holder)
    }

    fn taint(&mut self, access: &Access<'_>, is_inherited: bool) -> Option<String> {
        let (config, grant) = (self.runtime.config(), access.grant);
        let code = grant.provenance.taint().map(|_| format!("the code of `{}`", grant.name()));
        let is_untrusted = |name: &&str| config.folders.get(*name).is_some_and(|it| !it.trusted);
        let folders = access.folders("read").into_iter().filter(is_untrusted);
        let own: Vec<_> =
            code.into_iter().chain(folders.map(|it| format!("the folder `{it}`"))).collect();
        self.sources.extend(own.iter().cloned());

        let takes_text = grant.definition.content() != Content::Sealed;
        let cause = match () {
            () if takes_text && !config.trusts_all_documents() => "the documents",
            () if !own.is_empty() => return own.into_iter().next(),
            () if is_inherited => "its parent",
            () if self.sources.is_empty() => return None,
            () if access.can_unseal() => "what it unseals",
            () if takes_text && !self.path.is_empty() => "what its parent hands it",
            () => return None,
        };
        Some(cause.to_owned())
    }

    fn add_own_reach(&mut self, access: &Access<'_>, holder: &mut Holder) {
        let (config, scope) = (self.runtime.config(), &access.grant.scope);
        let tools = access.slots(Kind::Tool, Import::Tools).into_iter();
        let tools = tools.filter_map(|name| Some((name, config.tools.get(name)?)));
        let tools: Vec<_> =
            tools.filter(|(name, tool)| tool.rules.check_scope(name, scope).is_ok()).collect();
        for (name, _) in tools.iter().filter(|(_, tool)| !tool.rules.is_trusted) {
            self.sources.insert(format!("the results of `{name}`"));
            holder.depends_on_untrusted = true;
        }
        let is_tainted = holder.tainted_by.is_some();
        // A plan or a guest can select from any handle, a document's included.
        let looks_inside =
            [Import::Selection, Import::Ask].iter().any(|it| access.imports.contains(it));
        holder.depends_on_untrusted |= looks_inside && !self.sources.is_empty();
        // A child acts on its parent's input too.
        holder.depends_on_untrusted |=
            is_tainted || self.path.len() > 1 && !self.sources.is_empty();

        let mut used = Vec::from_iter(access.can_unseal().then(|| UNSEAL.to_owned()));
        let mut outlets = Vec::new();
        for (name, tool) in tools {
            used.extend([format!("tool:{name}"), tool.rules.effect.capability().to_owned()]);
            outlets.extend(Outlet::of_tool(config, name, scope));
        }
        used.extend(access.folders("read").iter().map(|name| format!("files:{name}:read")));
        for name in access.folders("write").into_iter().filter(|_| scope.allows("effect:write")) {
            used.extend([format!("files:{name}:write"), "effect:write".to_owned()]);
            outlets.extend(Outlet::of_folder(config, name));
        }
        let through = [Import::Model, Import::Ask, Import::Planner];
        for name in
            BTreeSet::from_iter(through.into_iter().flat_map(|it| access.slots(Kind::Model, it)))
        {
            used.push(format!("model:{name}"));
            outlets.extend(Outlet::of_model(config, name));
        }
        let plain = [Import::Log, Import::Clock, Import::Random, Import::Wasi, Import::Selection]
            .into_iter();
        used.extend(
            plain.filter(|it| access.imports.contains(it)).map(|it| it.capability().to_owned()),
        );
        holder.used.extend(used.iter().filter_map(|capability| capability.parse().ok()));

        outlets.into_iter().for_each(|outlet| self.add_ways(access, holder, outlet));
    }

    fn add_ways(&mut self, access: &Access<'_>, holder: &Holder, outlet: Outlet) {
        let (grant, has_sources) = (access.grant, !self.sources.is_empty());
        if holder.tainted_by.is_some() {
            self.ways.push(outlet.clone().way(&self.sources, &self.path, Carried::Text, true));
            // An agent that starts sealed can also call before it reads anything, and nobody is asked then.
            let starts_sealed =
                grant.definition.content() == Content::Sealed && grant.provenance.taint().is_none();
            if !starts_sealed || outlet.approval != Approval::WhenTainted {
                return;
            }
        }
        let carries = match () {
            // The child that `ask` starts reads the text, and has the plan's model.
            () if has_sources
                && outlet.sink == Sink::RemoteModel
                && access.imports.contains(&Import::Ask) =>
            {
                Carried::Text
            }
            () if has_sources && outlet.takes_handles => Carried::Handles,
            () if holder.depends_on_untrusted => Carried::ClosedValues,
            () => return,
        };
        self.ways.push(outlet.way(&self.sources, &self.path, carries, false));
    }
}

/// The children that an agent can request: those in its group, and those that its code can ask for.
fn requests(access: &Access<'_>) -> Vec<Child> {
    let grant = access.grant;
    let declared: Vec<_> =
        grant.definition.group.iter().flat_map(|group| group.children()).collect();
    let is_given = |child: &&Child| grant.bound_name(&format!("agent:{}", child.agent)).is_some();
    // A prompt agent's model is not offered the agents that its group already starts.
    let free = access.slots(Kind::Agent, Import::Children).into_iter();
    let free =
        free.filter(|name| declared.iter().all(|child| child.agent != *name)).map(Child::new);
    let all = declared.iter().copied().filter(is_given).cloned().chain(free);
    all.filter(|_| grant.delegates()).collect()
}
