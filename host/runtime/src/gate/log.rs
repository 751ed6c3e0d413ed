//! `lazaret:agent/log`.

use super::checkpoint::pass;
use super::{Import, Interface};

pub(super) fn link(interface: &mut Interface<'_>) -> wasmtime::Result<()> {
    interface.func_wrap("write", |mut store, (line,): (String,)| {
        let node = &pass(&mut store, Import::Log, line.len())?.node;
        node.log(node.grant.name(), &line);
        Ok(())
    })
}
