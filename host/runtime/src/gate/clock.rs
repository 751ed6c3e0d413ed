//! `lazaret:agent/clock`.

use std::time::SystemTime;

use super::checkpoint::pass;
use super::{Import, Interface};

pub(super) fn link(interface: &mut Interface<'_>) -> wasmtime::Result<()> {
    interface.func_wrap("now", |mut store, (): ()| {
        pass(&mut store, Import::Clock, 0)?;
        // Milliseconds, since a finer clock helps to time what other sandboxes do.
        Ok((SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64,))
    })
}
