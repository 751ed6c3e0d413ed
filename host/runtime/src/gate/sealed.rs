//! `lazaret:agent/sealed`.

use wasmtime::component::LinkerInstance;

use super::checkpoint::{hand_back, pass};
use super::{Gate, Import};

pub(super) fn link(interface: &mut LinkerInstance<'_, Gate>) -> wasmtime::Result<()> {
    interface.func_wrap("unseal", |mut store, (handle,): (String,)| {
        let text = pass(&mut store, Import::Sealed, handle.len())?.node.unseal(&handle);
        Ok((hand_back(&mut store, text, String::len)?,))
    })
}
