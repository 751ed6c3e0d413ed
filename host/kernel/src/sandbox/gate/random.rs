//! The `lazaret:agent/random` import: random bytes from the operating system.

use lazaret_core::{Code, Failure};

use super::checkpoint::pass;
use super::interface::Interface;
use crate::policy::Import;

pub(super) fn link(interface: &mut Interface<'_>) -> wasmtime::Result<()> {
    interface.func_wrap("bytes", |mut store, (count,): (u32,)| {
        pass(&mut store, Import::Random, count as usize)?;
        let mut bytes = vec![0_u8; count as usize];
        getrandom::fill(&mut bytes)
            .map_err(|_| Failure::new(Code::HostFailed, "the system gave no random bytes"))?;
        Ok((bytes,))
    })
}
