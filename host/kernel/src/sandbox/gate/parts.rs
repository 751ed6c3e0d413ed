//! The `lazaret:agent/parts` import, through which a reader returns attachments and archive members.

use lazaret_core::{Code, Failure, Limits};
use wasmtime::component::{Resource, ResourceType};
use wasmtime::{Result, StoreContextMut};

use super::checkpoint::pass;
use super::interface::Interface;
use super::{Gate, PageCollector, pixels};
use crate::policy::Import;
use crate::report::{declared_failure, input_too_large};

/// A file that a reader found inside its document. Its name, type and content are untrusted.
#[derive(Default)]
pub(crate) struct FilePart {
    pub(crate) name: Option<String>,
    pub(crate) content_type: String,
    pub(crate) charset: Option<String>,
    pub(crate) inline: bool,
    pub(crate) size: u64,
    pub(crate) bytes: Vec<u8>,
    pub(crate) failure: Option<Failure>,
}

/// Collects the parts from one reader run, and counts parts and bytes for the whole input against the limits.
#[derive(Default)]
pub(crate) struct PartCollector {
    limits: Limits,
    pub(crate) parts: Vec<FilePart>,
    /// Present only while a reader that gives pixels runs.
    pub(crate) pages: Option<Box<PageCollector>>,
    count: u64,
    expanded: u64,
}

impl PartCollector {
    pub(crate) fn new(limits: Limits) -> Self {
        Self { limits, ..Self::default() }
    }

    pub(crate) fn room(&self) -> u64 {
        self.limits.expanded_size.0.saturating_sub(self.expanded)
    }

    /// Counts bytes extracted from the input against `expanded_size`.
    pub(crate) fn expand(&mut self, bytes: u64) -> Result<(), Failure> {
        if bytes > self.room() {
            return Err(self.too_expanded());
        }
        self.expanded += bytes;
        Ok(())
    }

    pub(crate) fn too_expanded(&self) -> Failure {
        let message = format!(
            "the input expands to more than {}; raise `expanded_size` under [limits]",
            self.limits.expanded_size
        );
        Failure::new(Code::LimitExceeded, message)
    }

    /// Returns the part if it may grow by `more` bytes to `size`. Otherwise fails that part alone.
    fn admits(&mut self, index: usize, size: u64, more: u64) -> Option<&mut FilePart> {
        let refusal = match () {
            () if size > self.limits.input_size.0 => Some(input_too_large(self.limits.input_size)),
            () if more > self.room() => Some(self.too_expanded()),
            () => None,
        };
        let part = self.parts.get_mut(index)?;
        part.size = part.size.max(size);
        if refusal.is_some() {
            (part.failure, part.bytes) = (refusal, Vec::new());
        }
        part.failure.is_none().then_some(part)
    }
}

type PartHandle = Resource<FilePart>;

pub(super) fn link(interface: &mut Interface<'_>) -> Result<()> {
    interface.resource("part", ResourceType::host::<FilePart>(), |_, _| Ok(()))?;
    interface.func_wrap_async("hand-pixels", |store, (sheet, rgb)| {
        Box::new(pixels::hand(store, sheet, rgb))
    })?;
    interface.func_wrap("[constructor]part", begin)?;
    interface.func_wrap(
        "[method]part.announce",
        |mut store, (part, size): (PartHandle, u64)| {
            Ok((pass(&mut store, Import::Parts, 0)?
                .parts
                .admits(part.rep() as usize, size, size)
                .is_some(),))
        },
    )?;
    interface.func_wrap(
        "[method]part.write",
        |mut store, (part, bytes): (PartHandle, Vec<u8>)| {
            let (collector, index, more) = (
                &mut pass(&mut store, Import::Parts, bytes.len())?.parts,
                part.rep() as usize,
                bytes.len() as u64,
            );
            let size = collector.parts.get(index).map_or(0, |part| part.bytes.len() as u64) + more;
            let is_taken =
                collector.admits(index, size, more).map(|part| part.bytes.extend(bytes)).is_some();
            Ok((is_taken && collector.expand(more).is_ok(),))
        },
    )?;
    interface.func_wrap("[method]part.give-up", |mut store, (part, code): (PartHandle, String)| {
        let context = pass(&mut store, Import::Parts, code.len())?;
        if let Some(part) = context.parts.parts.get_mut(part.rep() as usize) {
            let failure = declared_failure(context.run.grant.definition.manifest(), code);
            (part.failure, part.bytes) = (Some(failure), Vec::new());
        }
        Ok(())
    })
}

fn begin(
    mut store: StoreContextMut<'_, Gate>,
    (name, content_type, charset, inline): (Option<String>, String, Option<String>, bool),
) -> Result<(PartHandle,)> {
    let bytes = name.iter().chain(&charset).chain([&content_type]).map(String::len).sum();
    let collector = &mut pass(&mut store, Import::Parts, bytes)?.parts;
    if collector.count >= collector.limits.parts.0 {
        let message = format!(
            "the input has more than {} attachments and members; raise `parts` under [limits]",
            collector.limits.parts
        );
        return Err(Failure::new(Code::LimitExceeded, message).into());
    }
    collector.count += 1;
    // The first 1 KiB of metadata is free, so that a part is still listed once `expanded_size` is used up.
    collector.expand(bytes.saturating_sub(1_024) as u64)?;
    collector.parts.push(FilePart { name, content_type, charset, inline, ..FilePart::default() });
    Ok((Resource::new_own(u32::try_from(collector.parts.len() - 1)?),))
}
