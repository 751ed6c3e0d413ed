//! `lazaret:agent/log`.

use lazaret_core::text::Escaped;
use wasmtime::component::LinkerInstance;

use super::checkpoint::pass;
use super::{Gate, Import};
use crate::LogLine;

pub(super) fn link(interface: &mut LinkerInstance<'_, Gate>) -> wasmtime::Result<()> {
    interface.func_wrap("write", |mut store, (line,): (String,)| {
        let run = pass(&mut store, Import::Log, line.len())?;
        if let Some(sink) = &run.log_sink {
            let text = Escaped(&line).to_string();
            sink(&LogLine {
                run: run.account.tree.id,
                agent: run.admitted.agent.name(),
                text: &text,
            });
        }
        Ok(())
    })
}
