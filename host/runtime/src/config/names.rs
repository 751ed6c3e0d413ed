//! Finds what the config's names refer to, and checks that each refers to something.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use lazaret_backends::{Folder, Model, Tool};
use lazaret_core::capability::SELECT;
use lazaret_core::plan::{Builtin, VARIABLES, python_name};
use lazaret_core::text::{NAME_RULE, is_name};
use lazaret_core::{Capability, Kind, excerpt, suggestion};
use lazaret_kernel::{Definition, table_name};

use crate::{Agent, Config, Error};

/// The tools that a prompt agent's model is offered if the agent has a folder.
const FILE_TOOLS: [&str; 3] = ["list_files", "read_file", "write_file"];

/// Those that it is offered with `text:select`.
const SELECT_TOOLS: [&str; 3] = ["select", "items", "reveal"];

impl Config {
    /// Like [`Policy::definition`], with an error that suggests the nearest name.
    pub(crate) fn definition(&self, name: &str) -> Result<Arc<Definition>, Error> {
        match self.unknown(Kind::Agent, name).filter(|_| !self.policy.agents.is_empty()) {
            Some(fault) => Err(self.policy.error(fault)),
            None => self.policy.definition(name),
        }
    }

    /// The configured agents that can be descendants of this one, sorted by name.
    pub(crate) fn descendants_of(&self, definition: &Definition) -> Vec<Arc<Definition>> {
        let (mut found, mut pending) = (BTreeMap::new(), vec![definition]);
        while let Some(parent) = pending.pop() {
            let wanted = parent.wants().unwrap_or_default();
            let wanted = wanted.iter().filter_map(|capability| capability.name_of(Kind::Agent));
            for name in wanted.chain(children_of(parent)) {
                let child = self.policy.agents.get(name);
                let new =
                    child.filter(|child| found.insert(&child.name, Arc::clone(child)).is_none());
                pending.extend(new.map(|child| &**child));
            }
        }
        found.into_values().collect()
    }

    pub(crate) fn model_named(&self, name: &str) -> Result<&Model, Error> {
        self.models.get(name).ok_or_else(|| self.policy.error(self.missing(Kind::Model, name)))
    }

    pub(crate) fn tool_named(&self, name: &str) -> Result<&Tool, Error> {
        self.tools.get(name).ok_or_else(|| self.policy.error(self.missing(Kind::Tool, name)))
    }

    pub(crate) fn folder_named(&self, name: &str) -> Result<&Folder, Error> {
        self.folders.get(name).ok_or_else(|| self.policy.error(self.missing(Kind::Files, name)))
    }

    /// Checks every name in the config. This runs after parsing, since the embedding program can add more.
    pub(crate) fn check(&self) -> Result<(), Error> {
        self.check_own_names()?;
        let mut named = self.listed_in_file.iter().filter_map(Capability::subject);
        if let Some(fault) = named.find_map(|(kind, name)| self.unknown(kind, name)) {
            return Err(self.policy.error(format_args!("[scope]: {fault}")));
        }
        for (name, tool) in &self.tools {
            if let Some(server) = tool.server().filter(|server| !self.servers.contains_key(*server))
            {
                let near = suggestion(server, self.servers.keys().map(String::as_str));
                let fault = format_args!(
                    "there is no server `{0}`; define [servers.{0}]{near}",
                    excerpt(server)
                );
                return Err(self.policy.error_under(Kind::Tool, name, fault));
            }
        }
        for (name, definition) in &self.policy.agents {
            if let Some(fault) = named_by_operator(definition)
                .find_map(|(kind, name)| self.unknown(kind, name))
                .or_else(|| clash_with_own_tools(definition))
                .or_else(|| clash_in_python(definition))
            {
                return Err(self.policy.error_under(Kind::Agent, name, fault));
            }
        }
        self.check_mailboxes()?;
        self.check_rules()?;
        self.check_for_cycles()
    }

    fn check_mailboxes(&self) -> Result<(), Error> {
        for (name, mailbox) in &self.mailboxes {
            let earlier = self
                .mailboxes
                .range::<String, _>(..name)
                .find(|(_, it)| it.folder_id() == mailbox.folder_id());
            let twice = earlier
                .map(|(other, _)| format!("it watches the same folder as [mailboxes.{other}]"));
            if let Some(fault) = self.unknown(Kind::Agent, &mailbox.agent).or(twice) {
                return Err(self.policy.error(format_args!("[mailboxes.{name}]: {fault}")));
            }
        }
        for (name, reply) in
            self.tools.iter().filter_map(|(name, tool)| Some((name, tool.reply()?)))
        {
            let fault = match (self.mailboxes.get(&reply.mailbox), excerpt(&reply.mailbox)) {
                (None, named) => {
                    let near =
                        suggestion(&reply.mailbox, self.mailboxes.keys().map(String::as_str));
                    format!("there is no mailbox `{named}`; define [mailboxes.{named}]{near}")
                }
                (Some(mailbox), named) if !reply.is_draft && !mailbox.has_smtp() => {
                    format!(
                        "set `smtp` under [mailboxes.{named}] to send replies, or `draft = true` here"
                    )
                }
                _ => continue,
            };
            return Err(self.policy.error_under(Kind::Tool, name, fault));
        }
        Ok(())
    }

    /// Checks tool and agent names. A model sees both in one list, so they must be unique and suit every
    /// provider.
    fn check_own_names(&self) -> Result<(), Error> {
        let tools = self.tools.keys().map(|name| (Kind::Tool, name));
        for (kind, name) in tools.chain(self.policy.agents.keys().map(|name| (Kind::Agent, name))) {
            let fault = match name.as_str() {
                name if !is_name(name) => NAME_RULE,
                name if name.contains('.') => {
                    "providers refuse a `.` in the name of a tool or an agent"
                }
                "background_child" | "delegate" => "this name is reserved",
                name if Agent::builtin_names().any(|builtin| builtin == name) => {
                    "a built-in agent has this name"
                }
                name if kind == Kind::Tool && self.policy.agents.contains_key(name) => {
                    "an agent has the same name"
                }
                _ => continue,
            };
            return Err(self.policy.error_under(kind, name, fault));
        }
        Ok(())
    }

    /// Repeatedly removes agents that have no remaining children. Any agents left over lead to a cycle.
    fn check_for_cycles(&self) -> Result<(), Error> {
        let mut left: BTreeMap<&str, BTreeSet<&str>> = self
            .policy
            .agents
            .iter()
            .map(|(name, definition)| (name.as_str(), children_of(definition)))
            .collect();
        loop {
            let leaves: Vec<_> =
                left.keys().copied().filter(|name| next(&left, name).is_none()).collect();
            if leaves.is_empty() {
                break;
            }
            leaves.iter().for_each(|leaf| _ = left.remove(leaf));
        }
        let mut path = Vec::new();
        for name in std::iter::successors(left.keys().next().copied(), |name| next(&left, name)) {
            if let Some(start) = path.iter().position(|earlier| *earlier == name) {
                let cycle = path.split_off(start).join(" → ");
                return Err(self.policy.error_under(
                    Kind::Agent,
                    name,
                    format_args!("there is a cycle: {cycle} → {name}"),
                ));
            }
            path.push(name);
        }
        Ok(())
    }

    fn names(&self, kind: Kind) -> Vec<&str> {
        match kind {
            Kind::Model => self.models.keys().map(String::as_str).collect(),
            Kind::Tool => self.tools.keys().map(String::as_str).collect(),
            Kind::Files => self.folders.keys().map(String::as_str).collect(),
            Kind::Agent => self
                .policy
                .agents
                .keys()
                .map(String::as_str)
                .chain(Agent::builtin_names())
                .collect(),
        }
    }

    pub(super) fn unknown(&self, kind: Kind, name: &str) -> Option<String> {
        (!self.names(kind).contains(&name)).then(|| self.missing(kind, name))
    }

    fn missing(&self, kind: Kind, name: &str) -> String {
        let thing = if kind == Kind::Files { "folder" } else { kind.prefix() };
        let (near, name) = (suggestion(name, self.names(kind)), excerpt(name));
        format!(
            "there is no {thing} `{name}`; define [{}.{name}] in lazaret.toml{near}",
            table_name(kind)
        )
    }
}

/// The names that the operator wrote, which must exist. Unknown names in a manifest are just not granted.
fn named_by_operator(definition: &Definition) -> impl Iterator<Item = (Kind, &str)> {
    let declared = definition.group.iter().flat_map(|group| group.children());
    let lists =
        definition.allow.iter().chain(declared.clone().filter_map(|child| child.allow.as_ref()));
    let bound = definition
        .bind
        .iter()
        .flat_map(|(kind, slots)| slots.values().map(|name| (*kind, name.as_str())));
    (lists.flatten().filter_map(Capability::subject))
        .chain(definition.model.as_deref().map(|name| (Kind::Model, name)))
        .chain(declared.map(|child| (Kind::Agent, child.agent.as_str())))
        .chain(bound)
}

/// The tools and the agents that an agent asks for.
fn callees(wanted: &BTreeSet<Capability>) -> impl Iterator<Item = (&'static str, &str)> {
    let named = wanted.iter().filter_map(Capability::subject);
    named.filter(|it| matches!(it.0, Kind::Tool | Kind::Agent)).map(|it| (it.0.prefix(), it.1))
}

fn clash_with_own_tools(definition: &Definition) -> Option<String> {
    let wanted = definition.wants().filter(|_| definition.is_prompt())?;
    let has_a_folder = wanted.iter().any(|it| it.name_of(Kind::Files).is_some());
    callees(&wanted).find_map(|(kind, name)| {
        let has = match name {
            _ if has_a_folder && FILE_TOOLS.contains(&name) => "a folder",
            _ if wanted.contains(SELECT) && SELECT_TOOLS.contains(&name) => "`text:select`",
            _ => return None,
        };
        Some(format!("it has {has}, so the name `{name}` is reserved; rename that {kind}"))
    })
}

fn clash_in_python(definition: &Definition) -> Option<String> {
    let (wanted, mut taken) = (definition.plan().and(definition.wants())?, BTreeSet::new());
    callees(&wanted).find_map(|(kind, name)| {
        let function = python_name(name);
        let is_reserved = Builtin::named(&function)
            .is_some_and(|it| it.is_given(&wanted, definition.model.is_some()))
            || VARIABLES.contains(&&*function);
        (is_reserved || !taken.insert(function.clone())).then(|| {
            format!("its plan already has the name `{function}`; rename the {kind} `{name}`")
        })
    })
}

fn children_of(definition: &Definition) -> BTreeSet<&str> {
    named_by_operator(definition)
        .filter(|(kind, _)| *kind == Kind::Agent)
        .map(|(_, name)| name)
        .collect()
}

/// A child of `name` that is still in `left`.
fn next<'a>(left: &BTreeMap<&str, BTreeSet<&'a str>>, name: &str) -> Option<&'a str> {
    left.get(name)?.iter().copied().find(|child| left.contains_key(child))
}
