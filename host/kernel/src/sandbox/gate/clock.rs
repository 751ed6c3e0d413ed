//! The `lazaret:agent/clock` import: the wall-clock time.

use std::time::SystemTime;

use super::checkpoint::pass;
use super::interface::Interface;
use crate::policy::Import;
use crate::report::unix_ms;

pub(super) fn link(interface: &mut Interface<'_>) -> wasmtime::Result<()> {
    interface.func_wrap("now", |mut store, (): ()| {
        pass(&mut store, Import::Clock, 0)?;
        // Milliseconds only: a finer clock would help timing attacks on other sandboxes.
        Ok((unix_ms(SystemTime::now()),))
    })
}
