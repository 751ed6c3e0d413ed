//! A way from untrusted content to an outside effect, and what is at its end.

use std::collections::BTreeSet;

use lazaret_backends::Tool;
use lazaret_core::{Effect, Kind, Scope};
use lazaret_kernel::{Approval, takes_undeclared_arguments};
use serde::Serialize;
use serde_json::{Value, json};

use super::record::pruned;
use crate::Config;

/// A route from untrusted content to a write, or to data leaving the machine.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct TextRoute {
    /// The untrusted content in the tree.
    pub sources: BTreeSet<String>,
    /// The agents on the route, from the root to the one that acts.
    pub path: Vec<String>,
    /// The form in which the content reaches the acting agent.
    pub carries: Carried,
    /// The capability that the route ends in.
    pub capability: String,
    /// The kind of effect that the capability has.
    pub sink: Sink,
    /// The host, the command or the folder at its end, if the config names one.
    pub destination: Option<String>,
    /// Whether the route exists only if the agent is granted more than it is now.
    pub if_granted: bool,
    /// Whether it is what a policy calls an `unguarded-write`.
    pub is_unguarded_write: bool,
    /// Whether a person is asked first.
    pub needs_approval: bool,
    /// What else the host holds a call to.
    #[serde(flatten)]
    pub guards: Guards,
}

/// The operator's limits on a tool's calls, each as the lock has it.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Guards {
    /// The bounds on its arguments, with their origins.
    pub bounds: Option<Value>,
    /// Its rules.
    pub rules: Option<Value>,
    /// Its quotas.
    pub quotas: Option<Value>,
    /// The argument that must name one of the agent's accounts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account_argument: Option<String>,
    /// Who can get its mail, if it is a reply: its `mailbox`, `draft`, `unverified_senders` and `contact_forms`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply: Option<Value>,
    /// The arguments of a write that take no handle, and that nothing holds. `*` is any that its schema does not list.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub free_arguments: Vec<String>,
}

/// What an attacker controls at the end of a route.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Carried {
    /// The agent has read the text, and may be following instructions in it.
    Text,
    /// The agent cannot read the text, but can pass it to a tool by handle, and acts on closed values.
    Handles,
    /// The agent acts on closed values, which the attacker chose.
    ClosedValues,
}

/// The kind of effect that a route ends in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Sink {
    /// Data changes, or a message is sent.
    Write,
    /// Something is done on a machine.
    Host,
    /// A tool's arguments reach someone else.
    DataOut,
    /// A prompt goes to a model on another machine.
    RemoteModel,
}

impl TextRoute {
    /// Two ways with the same ending differ only in the agents above the one that acts.
    pub(super) fn ending(&self) -> impl Ord + use<> {
        let guards = (self.needs_approval, self.guards.free_arguments.clone());
        (self.path.last().cloned(), self.capability.clone(), self.carries, guards)
    }
}

/// A tool, a folder or a model through which something changes, or data leaves.
#[derive(Clone)]
pub(super) struct Outlet {
    capability: String,
    pub(super) sink: Sink,
    destination: Option<String>,
    pub(super) approval: Approval,
    /// Whether a handle can reach it, if only with a person's approval.
    pub(super) takes_handles: bool,
    takes_handles_unasked: bool,
    guards: Guards,
}

impl Outlet {
    /// One that the config does not define, so that nothing is known of its guards.
    pub(super) fn unknown(capability: String, sink: Sink) -> Self {
        let (destination, guards) = Default::default();
        Self {
            capability,
            sink,
            destination,
            approval: Approval::Never,
            takes_handles: false,
            takes_handles_unasked: false,
            guards,
        }
    }

    fn defined(
        config: &Config,
        (kind, name): (Kind, &str),
        capability: String,
        sink: Sink,
    ) -> Self {
        let destination = config.destination(kind, name).map(|it| it.to_string());
        Self { destination, ..Self::unknown(capability, sink) }
    }

    /// `None` unless the model is on another machine.
    pub(super) fn of_model(config: &Config, name: &str) -> Option<Self> {
        config.models.get(name).filter(|model| model.is_remote())?;
        Some(Self::defined(config, (Kind::Model, name), format!("model:{name}"), Sink::RemoteModel))
    }

    pub(super) fn of_folder(config: &Config, name: &str) -> Option<Self> {
        let approval = config.folders.get(name)?.approval;
        let guards = Guards {
            free_arguments: vec!["path".to_owned(), "content".to_owned()],
            ..Guards::default()
        };
        let outlet =
            Self::defined(config, (Kind::Files, name), format!("files:{name}:write"), Sink::Write);
        Some(Self { approval, guards, ..outlet })
    }

    /// `None` if the tool only looks things up.
    pub(super) fn of_tool(config: &Config, name: &str, scope: &Scope) -> Option<Self> {
        let tool @ Tool { rules, .. } = config.tools.get(name)?;
        let sink = match rules.effect {
            Effect::Read => rules.sends_data_out.then_some(Sink::DataOut)?,
            Effect::Write => Sink::Write,
            _ => Sink::Host,
        };
        let takes_handles_unasked = !rules.handle_arguments().is_empty();
        Some(Self {
            approval: rules.approval,
            takes_handles: takes_handles_unasked
                || rules.approval == Approval::Always
                || rules.has_rules_that_ask(),
            takes_handles_unasked,
            guards: Guards::of(tool, scope),
            ..Self::defined(config, (Kind::Tool, name), format!("tool:{name}"), sink)
        })
    }

    /// The way to it from the last agent on `path`.
    pub(super) fn way(
        self,
        sources: &BTreeSet<String>,
        path: &[String],
        carries: Carried,
        is_tainted: bool,
    ) -> TextRoute {
        let needs_approval = self.approval == Approval::Always
            || self.approval == Approval::WhenTainted && is_tainted;
        let carries_text =
            carries == Carried::Text || carries == Carried::Handles && self.takes_handles_unasked;
        let Self { capability, sink, destination, guards, .. } = self;
        TextRoute {
            sources: sources.clone(),
            path: path.to_owned(),
            carries,
            capability,
            sink,
            destination,
            if_granted: false,
            is_unguarded_write: carries_text
                && !needs_approval
                && !guards.free_arguments.is_empty(),
            needs_approval,
            guards,
        }
    }
}

impl Guards {
    fn of(tool: &Tool, scope: &Scope) -> Self {
        let reviewed = tool.reviewed();
        let [bounds, rules, quotas] = ["bounds", "rules", "quotas"].map(|key| {
            Some(pruned(reviewed[key].clone())).filter(|it| !it.is_null() && *it != json!({}))
        });
        let keys = ["mailbox", "draft", "unverified_senders", "contact_forms"];
        let reply = tool
            .rules
            .reply
            .as_ref()
            .map(|_| Value::from_iter(keys.map(|key| (key, reviewed[key].clone()))));
        // A schema that only a server has could allow anything.
        let others =
            tool.rules.input_schema.as_ref().is_none_or(takes_undeclared_arguments).then_some("*");
        let free = tool.rules.free_arguments(scope).into_iter().chain(others);
        let free_arguments =
            free.filter(|_| tool.rules.effect.changes_things()).map(str::to_owned).collect();
        let account_argument =
            tool.rules.account_argument.clone().filter(|_| scope.accounts().is_some());
        Self { bounds, rules, quotas, account_argument, reply, free_arguments }
    }
}
