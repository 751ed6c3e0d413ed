//! The `lazaret:agent/log` import: writes a line to the operator's log.

use super::checkpoint::pass;
use super::interface::Interface;
use crate::policy::Import;

pub(super) fn link(interface: &mut Interface<'_>) -> wasmtime::Result<()> {
    interface.func_wrap("write", |mut store, (line,): (String,)| {
        let run = &pass(&mut store, Import::Log, line.len())?.run;
        run.log(run.grant.name(), &line);
        Ok(())
    })
}
