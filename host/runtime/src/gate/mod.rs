//! The one gate between a guest and the world.
//!
//! This file lists the imports, with the capability and the quota of each. `checkpoint` enforces
//! them, `interface` puts each call on the tape, and each of the other modules is one import.

mod checkpoint;
mod children;
mod clock;
pub(crate) mod console;
mod files;
mod interface;
mod log;
mod model;
mod parts;
mod random;
mod sealed;
mod tools;
pub(crate) mod wasi;

use lazaret_core::capability::{Capability, DELEGATE, INERT_WASI, Kind, UNSEAL};
use lazaret_core::scope::Scope;
use lazaret_core::units::Size;
use wasmtime::component::Linker;

pub(crate) use self::checkpoint::Gate;
use self::interface::{Interface, LinkTarget};
pub(crate) use self::parts::{FilePart, PartCollector};
use crate::tape::Playback;

/// An interface that a scope can map to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Import {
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
}

/// How much of one import a run may use.
#[derive(Clone, Copy, Default)]
struct Use {
    calls: u64,
    bytes: u64,
}

impl Import {
    pub(crate) const ALL: [Self; 10] = [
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
        }
    }

    /// The capability that it needs, as a person would be told.
    pub(crate) fn capability(self) -> &'static str {
        match self {
            Self::Model => "model:NAME",
            Self::Tools => "tool:NAME",
            Self::Files => "files:NAME:read",
            Self::Children => DELEGATE,
            Self::Sealed => UNSEAL,
            Self::Wasi => INERT_WASI,
            _ => self.interface(),
        }
    }

    pub(crate) fn is_granted_by(self, capability: &Capability) -> bool {
        match self {
            Self::Model => capability.name_of(Kind::Model).is_some(),
            Self::Tools => capability.name_of(Kind::Tool).is_some(),
            Self::Files => capability.name_of(Kind::Files).is_some(),
            _ => capability.as_str() == self.capability(),
        }
    }

    /// Whether an agent would put a capability to use through this import.
    pub(crate) fn serves(self, capability: &Capability) -> bool {
        self.is_granted_by(capability)
            || match self {
                Self::Tools => capability.as_str().starts_with("effect:"),
                Self::Files => capability.as_str() == "effect:write",
                Self::Children => capability.name_of(Kind::Agent).is_some(),
                _ => false,
            }
    }

    pub(crate) fn is_in(self, scope: &Scope) -> bool {
        scope.capabilities().iter().any(|capability| self.is_granted_by(capability))
    }

    pub(crate) fn link(self, linker: &mut Linker<Gate>) -> wasmtime::Result<()> {
        match self {
            Self::Wasi => wasi::link(linker),
            _ => self.define(LinkTarget::Live(linker.instance(&self.full_name())?)),
        }
    }

    pub(crate) fn link_for_playback(self, linker: &mut Linker<Playback>) -> wasmtime::Result<()> {
        match self {
            // Its answers follow from the guest's own calls, so a tape need not hold them.
            Self::Wasi => wasi::link(linker),
            _ => self.define(LinkTarget::Playback(linker.instance(&self.full_name())?)),
        }
    }

    fn full_name(self) -> String {
        format!("lazaret:agent/{}@0.1.0", self.interface())
    }

    fn define(self, linker: LinkTarget<'_>) -> wasmtime::Result<()> {
        let mut interface = Interface { import: self, linker };
        match self {
            Self::Model => model::link(&mut interface),
            Self::Tools => tools::link(&mut interface),
            Self::Files => files::link(&mut interface),
            Self::Children => children::link(&mut interface),
            Self::Sealed => sealed::link(&mut interface),
            Self::Log => log::link(&mut interface),
            Self::Clock => clock::link(&mut interface),
            Self::Random => random::link(&mut interface),
            Self::Parts => parts::link(&mut interface),
            Self::Wasi => wasmtime::bail!("WASI is many interfaces"),
        }
    }

    fn quota(self) -> Use {
        let (calls, bytes) = match self {
            Self::Model => (10_000, Size::mib(32)),
            Self::Tools | Self::Children => (100_000, Size::mib(32)),
            Self::Files => (100_000, Size::mib(256)),
            Self::Sealed => (10_000, Size::mib(1)),
            Self::Log => (1_000, Size::kib(64)),
            Self::Clock => (10_000, Size(0)),
            Self::Random => (10_000, Size::mib(1)),
            // It has no effect, so fuel alone bounds it. The size is that of one call.
            Self::Wasi => (u64::MAX, Size::mib(1)),
            // The operator's limits on parts hold for a whole input, and the import applies them.
            Self::Parts => (u64::MAX, Size(u64::MAX)),
        };
        Use { calls, bytes: bytes.0 }
    }
}

/// The most that one call to any of these could rightly hand over.
pub(crate) fn largest_argument(imports: &[Import]) -> Size {
    let bounded = imports.iter().filter(|import| **import != Import::Parts);
    Size(bounded.map(|import| import.quota().bytes).max().unwrap_or(0))
}
