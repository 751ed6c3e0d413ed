//! The `lazaret:agent/sealed` import: exchanges a handle for its sealed text.

use super::checkpoint::{pass, return_to_guest};
use super::interface::Interface;
use crate::policy::Import;

pub(super) fn link(interface: &mut Interface<'_>) -> wasmtime::Result<()> {
    interface.func_wrap("unseal", |mut store, (handle,): (String,)| {
        let text = pass(&mut store, Import::Sealed, handle.len())?.run.unseal(&handle);
        Ok((return_to_guest(&mut store, text, String::len)?,))
    })
}
