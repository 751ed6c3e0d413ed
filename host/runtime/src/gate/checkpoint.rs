//! What every call from a guest goes through.
//!
//! A run's state is private to this module, and [`pass`] is the only way for an import to reach it.
//! A refusal here ends the run: the guest never sees it.

use std::sync::Arc;

use lazaret_core::outcome::{Code, Failure};
use lazaret_core::schema::Schema;
use lazaret_core::units::{Count, Size};
use tokio::time::Instant;
use wasmtime::component::ResourceTable;
use wasmtime::{StoreContextMut, Trap};

use super::{Import, Tray, Use};
use crate::admission::Admitted;
use crate::config::LogSink;
use crate::engine::MemoryMeter;
use crate::funds::Account;

/// Work inside the host is not metered, so each call pays this, and one unit for each byte.
const FUEL_PER_CALL: u64 = 1_000;

/// The host's side of one sandbox.
pub(crate) struct Gate {
    pub(crate) memory: MemoryMeter,
    run: Run,
    used: [Use; Import::ALL.len()],
}

/// What an import may work with, once its call has passed.
pub(crate) struct Run {
    pub(crate) admitted: Arc<Admitted>,
    pub(crate) account: Account,
    pub(crate) deadline: Instant,
    pub(crate) output_schemas: Arc<[Schema]>,
    pub(crate) log_sink: Option<LogSink>,
    pub(crate) resources: ResourceTable,
    pub(crate) parts: Tray,
    /// What last went wrong with a call that the guest survived. If it returns the same code, this
    /// is the run's failure, in the host's words.
    pub(crate) last_failure: Option<Failure>,
}

impl Gate {
    pub(crate) fn new(run: Run, memory: Size) -> Self {
        Self { memory: MemoryMeter::new(memory), run, used: Default::default() }
    }

    pub(crate) fn into_run(self) -> Run {
        self.run
    }
}

/// Lets one call through: checks the scope, counts `bytes` against the quota and debits fuel.
pub(super) fn pass<'a>(
    store: &'a mut StoreContextMut<'_, Gate>,
    import: Import,
    bytes: usize,
) -> wasmtime::Result<&'a mut Run> {
    let (interface, bytes) = (import.interface(), bytes as u64);
    tracing::trace!(import = interface, bytes, "host call");

    let gate = store.data_mut();
    if !import.is_in(&gate.run.admitted.scope) {
        return Err(Failure::new(
            Code::PermissionDenied,
            format!("the agent may not use `{interface}`"),
        )
        .into());
    }
    let (used, quota) = (&mut gate.used[import as usize], import.quota());
    *used = Use { calls: used.calls + 1, bytes: used.bytes.saturating_add(bytes) };
    let exceeded = |limit: String| {
        Failure::new(
            Code::LimitExceeded,
            format!("the agent went past {limit} through `{interface}`"),
        )
    };
    if used.calls > quota.calls {
        return Err(exceeded(format!("{} calls", Count(quota.calls))).into());
    }
    if used.bytes > quota.bytes {
        return Err(exceeded(Size(quota.bytes).to_string()).into());
    }

    let fuel = store.get_fuel()?.checked_sub(FUEL_PER_CALL + bytes);
    store.set_fuel(fuel.unwrap_or(0))?;
    fuel.ok_or(Trap::OutOfFuel)?;
    Ok(&mut store.data_mut().run)
}
