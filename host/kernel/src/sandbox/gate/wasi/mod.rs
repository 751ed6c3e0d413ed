//! `wasi:inert`: WASI 0.2 with no files, network, environment, real clock or real randomness.
//!
//! Each reply depends only on the guest's own calls, so a run can be replayed.

mod streams;
mod time;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use wasmtime::component::{Linker, ResourceTable};
use wasmtime::{CallHook, Store, Trap};
use wasmtime_wasi::p2::bindings::clocks::monotonic_clock;
use wasmtime_wasi::p2::pipe::ClosedInputStream;
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use self::streams::{FixedStream, GuestOutput};
use self::time::{Monotonic, Time, Timers};
use super::checkpoint::FUEL_PER_CALL;
use super::console::Console;
use crate::policy::Import;
use crate::sandbox::MAX_HANDLES;

/// One sandbox's WASI state, allocated on the first WASI call.
pub(crate) struct Inert {
    pub(super) console: Option<Arc<Console>>,
    context: Option<Box<WasiState>>,
}

struct WasiState {
    wasi: WasiCtx,
    table: ResourceTable,
    time: Time,
    pending_fuel: PendingFuel,
}

/// Fuel owed for the current WASI call. Wasmtime-wasi's functions cannot reach the store to debit it.
#[derive(Clone, Default)]
struct PendingFuel(Arc<AtomicU64>);

impl PendingFuel {
    fn add(&self, units: u64) {
        self.0.fetch_add(units, Ordering::Relaxed);
    }
}

pub(super) fn link<Host: WasiView + AsMut<Inert>>(
    linker: &mut Linker<Host>,
) -> wasmtime::Result<()> {
    wasmtime_wasi::p2::add_to_linker_async(linker)?;
    // Replace the stock timers, which sleep in real time even with a virtual clock.
    linker.allow_shadowing(true);
    monotonic_clock::add_to_linker::<Host, Monotonic>(linker, |host| {
        let WasiState { table, time, .. } = host.as_mut().charged();
        Timers { table, time }
    })?;
    linker.allow_shadowing(false);
    Ok(())
}

/// Installs a hook that debits each WASI call's fuel when the call returns.
pub(crate) fn meter<Host: AsMut<Inert>>(store: &mut Store<Host>) {
    store.call_hook(|mut store, hook| {
        let context = store.data_mut().as_mut().context.as_ref();
        let pending_fuel = context.filter(|_| matches!(hook, CallHook::ReturningFromHost));
        let Some(owed_fuel @ 1..) =
            pending_fuel.map(|it| it.pending_fuel.0.swap(0, Ordering::Relaxed))
        else {
            return Ok(());
        };
        let left = store.get_fuel()?.checked_sub(owed_fuel);
        store.set_fuel(left.unwrap_or(0))?;
        Ok(left.map(drop).ok_or(Trap::OutOfFuel)?)
    });
}

impl Inert {
    pub(crate) fn new(console: Option<Arc<Console>>) -> Self {
        Self { console, context: None }
    }

    pub(crate) fn for_one_call(&mut self) -> WasiCtxView<'_> {
        let WasiState { wasi, table, .. } = self.charged();
        WasiCtxView { ctx: wasi, table }
    }

    fn charged(&mut self) -> &mut WasiState {
        let context =
            self.context.get_or_insert_with(|| Box::new(WasiState::new(self.console.clone())));
        context.pending_fuel.add(FUEL_PER_CALL);
        context
    }
}

impl WasiState {
    fn new(console: Option<Arc<Console>>) -> Self {
        let (time, pending_fuel, mut table) =
            (Time::default(), PendingFuel::default(), ResourceTable::new());
        // A timer takes two entries.
        table.set_max_capacity(2 * MAX_HANDLES);
        let output = GuestOutput { console, pending_fuel: pending_fuel.clone() };
        let wasi = WasiCtx::builder()
            .stdin(ClosedInputStream)
            .stdout(output.clone())
            .stderr(output)
            .wall_clock(time.clone())
            .monotonic_clock(time.clone())
            .secure_random(FixedStream::new(1, &pending_fuel))
            .insecure_random(FixedStream::new(2, &pending_fuel))
            .insecure_random_seed(0)
            .max_random_size(Import::Wasi.quota().bytes)
            .allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .build();
        Self { wasi, table, time, pending_fuel }
    }
}
