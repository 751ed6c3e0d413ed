//! Logs what an agent prints. Only `lazaret test` shows this output or links the console import.

use std::sync::{Arc, Mutex};

use lazaret_core::{excerpt, lock};
use wasmtime::WasmBacktrace;
use wasmtime::component::Linker;

use super::{Gate, Inert};
use crate::policy::CONSOLE;
use crate::run::Run;

const MAX_LINE_BYTES: usize = 4_096;

/// Turns a stream of bytes into lines of the run's log.
pub(crate) struct Console {
    run: Arc<Run>,
    unfinished: Mutex<Vec<u8>>,
}

impl Console {
    pub(super) fn of(run: &Arc<Run>) -> Option<Arc<Self>> {
        let new = || Arc::new(Self { run: run.clone(), unfinished: Mutex::default() });
        run.policy().is_for_author.then(new)
    }

    pub(super) fn write(&self, bytes: &[u8]) {
        let mut line = lock(&self.unfinished);
        for byte in bytes {
            line.extend((*byte != b'\n').then_some(byte));
            if *byte == b'\n' || line.len() == MAX_LINE_BYTES {
                self.show(&std::mem::take(&mut *line));
            }
        }
    }

    fn show(&self, line: &[u8]) {
        self.run.log(self.run.grant.name(), &String::from_utf8_lossy(line));
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        let line = lock(&self.unfinished);
        if !line.is_empty() {
            self.show(&line);
        }
    }
}

pub(crate) fn link(linker: &mut Linker<Gate>) -> wasmtime::Result<()> {
    linker.instance(CONSOLE)?.func_wrap("write", |mut store, (bytes,): (Vec<u8>,)| {
        let wasi: &mut Inert = store.data_mut().as_mut();
        wasi.console.iter().for_each(|console| console.write(&bytes));
        Ok(())
    })
}

/// Logs the guest's backtrace. Errors have one only if the engine was configured for agent authors.
pub(crate) fn show_backtrace(run: &Run, error: &wasmtime::Error) {
    let frames = error.downcast_ref::<WasmBacktrace>().map(WasmBacktrace::frames);
    for frame in frames.unwrap_or_default() {
        let name = match frame.func_name() {
            Some(name) => format!("{:#}", rustc_demangle::demangle(name)),
            None => format!("function {}", frame.func_index()),
        };
        run.log(run.grant.name(), &format!("  at {}", excerpt(&name)));
    }
}
