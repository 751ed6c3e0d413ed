//! The interfaces that a guest can import, and the capability that each one needs.

use lazaret_core::capability::{DELEGATE, INERT_WASI, SELECT, UNSEAL};
use lazaret_core::{Capability, Kind};
use lazaret_engine::{package_interface, without_patch};

use super::{Grant, PlanSource};

/// The test console. No capability grants it, so an agent that imports it runs only in `lazaret test`.
pub(crate) const CONSOLE: &str = "lazaret:test/console";

/// The WASI packages that the host links, each with its linked interfaces.
pub(crate) const LINKED: [(&str, &[&str]); 6] = [
    (
        "cli",
        &[
            "environment",
            "exit",
            "stdin",
            "stdout",
            "stderr",
            "terminal-input",
            "terminal-output",
            "terminal-stdin",
            "terminal-stdout",
            "terminal-stderr",
        ],
    ),
    ("clocks", &["monotonic-clock", "wall-clock"]),
    ("filesystem", &["preopens", "types"]),
    ("io", &["error", "poll", "streams"]),
    ("random", &["insecure", "insecure-seed", "random"]),
    (
        "sockets",
        &[
            "instance-network",
            "ip-name-lookup",
            "network",
            "tcp",
            "tcp-create-socket",
            "udp",
            "udp-create-socket",
        ],
    ),
];

/// A host interface that a scope can grant to a guest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Import {
    Model,
    Tools,
    Files,
    Children,
    Sealed,
    Log,
    Clock,
    Random,
    Parts,
    Wasi,
    Selection,
    Ask,
    Compute,
    Planner,
}

impl Import {
    pub const ALL: [Self; 14] = [
        Self::Model,
        Self::Tools,
        Self::Files,
        Self::Children,
        Self::Sealed,
        Self::Log,
        Self::Clock,
        Self::Random,
        Self::Parts,
        Self::Wasi,
        Self::Selection,
        Self::Ask,
        Self::Compute,
        Self::Planner,
    ];

    pub(crate) fn interface(self) -> &'static str {
        match self {
            Self::Model => "model",
            Self::Tools => "tools",
            Self::Files => "files",
            Self::Children => "children",
            Self::Sealed => "sealed",
            Self::Log => "log",
            Self::Clock => "clock",
            Self::Random => "random",
            Self::Parts => "parts",
            Self::Wasi => "wasi",
            Self::Selection => "selection",
            Self::Ask => "ask",
            Self::Compute => "compute",
            Self::Planner => "planner",
        }
    }

    /// Whether it is in the package `lazaret:plan`, which only the plan guest may import.
    pub fn is_for_plans(self) -> bool {
        matches!(self, Self::Ask | Self::Compute | Self::Planner)
    }

    pub fn calls_a_model(self) -> bool {
        matches!(self, Self::Model | Self::Ask | Self::Planner)
    }

    /// The capability that this import needs, as written in error messages.
    pub fn capability(self) -> &'static str {
        match self {
            Self::Model | Self::Ask | Self::Planner => "model:NAME",
            Self::Selection | Self::Compute => SELECT,
            Self::Tools => "tool:NAME",
            Self::Files => "files:NAME:read",
            Self::Children => DELEGATE,
            Self::Sealed => UNSEAL,
            Self::Wasi => INERT_WASI,
            _ => self.interface(),
        }
    }

    pub fn is_granted_by(self, capability: &Capability) -> bool {
        match self {
            Self::Model | Self::Ask | Self::Planner => capability.name_of(Kind::Model).is_some(),
            Self::Tools => capability.name_of(Kind::Tool).is_some(),
            Self::Files => capability.name_of(Kind::Files).is_some(),
            _ => capability.as_str() == self.capability(),
        }
    }

    /// Whether an agent would put a capability to use through this import.
    pub fn serves(self, capability: &Capability) -> bool {
        self.is_granted_by(capability)
            || match self {
                Self::Tools => capability.as_str().starts_with("effect:"),
                Self::Files => capability.as_str() == "effect:write",
                Self::Children => capability.name_of(Kind::Agent).is_some(),
                _ => false,
            }
    }

    pub fn is_granted(self, grant: &Grant) -> bool {
        let is_in_scope = || grant.scope.capabilities().iter().any(|it| self.is_granted_by(it));
        match (self, grant.definition.plan()) {
            (Self::Ask, Some(_)) | (Self::Planner, Some(PlanSource::Planner(_))) => {
                grant.has_a_model()
            }
            (Self::Ask | Self::Planner, _) | (Self::Compute, None) => false,
            _ => is_in_scope(),
        }
    }
}

pub fn import_named(name: &str) -> Option<Import> {
    if is_linked_wasi(name) {
        return Some(Import::Wasi);
    }
    let of_plans = name.strip_prefix("lazaret:plan/").and_then(|it| without_patch(it, "@0.1."));
    let interface = of_plans.or_else(|| package_interface(name))?;
    let mut others = Import::ALL.into_iter().filter(|import| *import != Import::Wasi);
    others.find(|it| it.interface() == interface && it.is_for_plans() == of_plans.is_some())
}

pub(crate) fn is_linked_wasi(name: &str) -> bool {
    let path = name.strip_prefix("wasi:").and_then(|name| without_patch(name, "@0.2."));
    path.and_then(|path| path.split_once('/')).is_some_and(|(package, interface)| {
        LINKED.iter().any(|(name, all)| *name == package && all.contains(&interface))
    })
}
