//! The host imports, which are a guest's only access to anything outside its sandbox.
//!
//! This file links the imports and sets their quotas. `checkpoint` enforces scope and quota,
//! `interface` records each call on the tape, and each other module implements one import.

mod checkpoint;
mod children;
mod clock;
pub(crate) mod console;
mod files;
mod interface;
mod log;
mod model;
mod parts;
mod pixels;
mod plan;
mod random;
mod sealed;
mod selection;
mod tools;
pub(crate) mod wasi;

use lazaret_core::Size;
use wasmtime::component::Linker;

pub(crate) use self::checkpoint::Gate;
use self::interface::{Interface, LinkTarget};
pub(crate) use self::parts::{FilePart, PartCollector};
pub(crate) use self::pixels::{PageCollector, SeenPage};
pub(crate) use self::wasi::Inert;
use super::tape::Playback;
use crate::policy::Import;

/// A count of calls and bytes for one import: either its quota, or the usage so far.
#[derive(Clone, Copy, Default)]
struct Use {
    calls: u64,
    bytes: u64,
}

impl Import {
    pub(crate) fn link(self, linker: &mut Linker<Gate>) -> wasmtime::Result<()> {
        match self {
            Self::Wasi => wasi::link(linker),
            _ => self.define(LinkTarget::Live(linker.instance(&self.full_name())?)),
        }
    }

    pub(crate) fn link_for_playback(self, linker: &mut Linker<Playback>) -> wasmtime::Result<()> {
        match self {
            // WASI replies depend only on the guest's own calls, so the tape does not store them.
            Self::Wasi => wasi::link(linker),
            _ => self.define(LinkTarget::Playback(linker.instance(&self.full_name())?)),
        }
    }

    fn full_name(self) -> String {
        let package = if self.is_for_plans() { "plan" } else { "agent" };
        format!("lazaret:{package}/{}@0.1.0", self.interface())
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
            Self::Selection => selection::link(&mut interface),
            Self::Ask => plan::link_ask(&mut interface),
            Self::Compute => plan::link_compute(&mut interface),
            Self::Planner => plan::link_planner(&mut interface),
            Self::Wasi => wasmtime::bail!("WASI is many interfaces"),
        }
    }

    fn quota(self) -> Use {
        let (calls, bytes) = match self {
            Self::Model => (10_000, Size::mib(32)),
            Self::Tools | Self::Children | Self::Ask | Self::Compute => (100_000, Size::mib(32)),
            Self::Selection => (2_000_000, Size::mib(64)),
            Self::Planner => (16, Size::mib(32)),
            Self::Files => (100_000, Size::mib(256)),
            Self::Sealed => (10_000, Size::mib(1)),
            Self::Log => (1_000, Size::kib(64)),
            Self::Clock => (10_000, Size(0)),
            Self::Random => (10_000, Size::mib(1)),
            // WASI has no outside effects, so only fuel limits it. The size applies to a single call.
            Self::Wasi => (u64::MAX, Size::mib(1)),
            // The import itself enforces the operator's limits on parts, across the whole input.
            Self::Parts => (u64::MAX, Size(u64::MAX)),
        };
        Use { calls, bytes: bytes.0 }
    }
}

/// The most that one valid call to any of these imports can pass.
pub(crate) fn largest_argument(imports: &[Import]) -> Size {
    let largest = |import: &Import| match import {
        Import::Parts => pixels::LARGEST_CALL,
        _ => Size(import.quota().bytes),
    };
    imports.iter().map(largest).max().unwrap_or(Size(0))
}
