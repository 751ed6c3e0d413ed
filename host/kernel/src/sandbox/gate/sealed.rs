//! The `lazaret:agent/sealed` import: exchanges a handle for its sealed text.

use super::checkpoint::{hand_back, pass};
use super::interface::Interface;
use crate::policy::Import;

pub(super) fn link(interface: &mut Interface<'_>) -> wasmtime::Result<()> {
    interface.func_wrap("unseal", |mut store, (handle,): (String,)| {
        let text = pass(&mut store, Import::Sealed, handle.len())?.run.unseal(&handle);
        Ok((hand_back(&mut store, text, String::len)?,))
    })
}
