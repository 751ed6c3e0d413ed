//! `lazaret:agent/log`.

use wasmtime::component::LinkerInstance;

use super::checkpoint::pass;
use super::{Gate, Import};

pub(super) fn link(interface: &mut LinkerInstance<'_, Gate>) -> wasmtime::Result<()> {
    interface.func_wrap("write", |mut store, (line,): (String,)| {
        let node = &pass(&mut store, Import::Log, line.len())?.node;
        node.log(node.grant.name(), &line);
        Ok(())
    })
}
