//! Runs one component once, in a fresh Wasmtime store that is dropped afterwards.

mod failures;
mod gate;
mod linker;
mod tape;

use std::pin::pin;
use std::sync::Arc;

use lazaret_core::{Code, Failure, Outcome, Size, excerpt};
use lazaret_engine::{Agent, EXPORT, MemoryMeter};
use wasmtime::component::{
    Component, ComponentExportIndex, ComponentType, InstancePre, Linker, Lower,
};
use wasmtime::{Store, UpdateDeadline};

use self::failures::why_stopped;
pub(crate) use self::gate::{FilePart, PageCollector, PartCollector, SeenPage};
use self::gate::{Gate, Inert};
pub(crate) use self::linker::{Admission, Linked};
pub(crate) use self::tape::Recorder;
pub use self::tape::{PlaybackResult, Tape, engine_version};
use crate::call::Callees;
use crate::policy::is_linked_wasi;
use crate::report::{declared_failure, host_failed};
use crate::run::{Run, check_output};
use crate::sandbox::gate::{console, wasi};

pub(crate) const MAX_HANDLES: usize = 2_000;

/// Wasmtime saves a running guest's fuel count only at a call or when it yields. This bounds what
/// a loop that is ended by its deadline can leave uncounted.
const FUEL_BETWEEN_SAVES: u64 = 10_000_000;

/// A document in the form that the guest receives.
#[derive(ComponentType, Lower)]
#[component(record)]
pub(crate) struct GuestDocument<'a> {
    pub(crate) name: &'a str,
    pub(crate) bytes: &'a [u8],
}

/// A component that passed the policy checks, and is compiled and linked. Live runs require one.
pub struct Sandbox {
    pub agent: Agent,
    callees: Arc<Callees>,
    pub(crate) entry: EntryPoint<Gate>,
    pub pool_slots: u32,
    /// The most bytes that a valid call to any of its imports can pass.
    pub(crate) largest_argument: Size,
    /// The engine shares compiled code for as long as anyone holds this.
    pub(crate) _code: Arc<Component>,
}

/// A linked component and its exported `run` function.
pub(crate) struct EntryPoint<Host: 'static> {
    code: InstancePre<Host>,
    run: ComponentExportIndex,
    imports_wasi: bool,
}

/// A store that returns its unused fuel to the run's account when dropped, even mid-call.
struct MeteredStore(Store<Gate>);

impl Drop for MeteredStore {
    fn drop(&mut self) {
        Gate::put_back_fuel(&mut self.0);
    }
}

impl Sandbox {
    /// Runs the agent once and checks its output. Files that it returns through `parts` go to `collector`.
    pub(crate) async fn run(
        &self,
        run: &Arc<Run>,
        input: &str,
        documents: &[GuestDocument<'_>],
        collector: &mut PartCollector,
    ) -> Outcome {
        let returned = {
            let _room = run.within(run.room(self.pool_slots)).await?.ok_or_else(host_failed)?;
            let gate = Gate::new(run, &self.callees, std::mem::take(collector));
            let mut store = MeteredStore(Store::new(self.entry.code.engine(), gate));
            // Dropping the call ends the guest wherever it is: computing, or waiting in the host.
            let returned = run.within(pin!(self.call(&mut store.0, run, (input, documents)))).await;
            let (fuel, gate) = (store.0.get_fuel().unwrap_or(0), store.0.data_mut());
            if let Some(recorder) = gate.recorder.take() {
                recorder.end(returned.as_ref().ok(), fuel);
            }
            *collector = gate.take_parts();
            // If the guest fails after getting a retryable error, assume that error was the cause.
            let is_retryable = gate.had_retryable_error();
            match returned? {
                Ok(Ok(output)) => Ok(output),
                // The error code is untrusted guest text. It is only compared with known codes, never shown.
                Ok(Err(code)) => Err(gate.error(&code).unwrap_or_else(|| {
                    declared_failure(self.agent.manifest(), code).retryable_if(is_retryable)
                })),
                Err(error) => {
                    console::show_backtrace(run, &error);
                    let failure = why_stopped(run, &error, gate.was_cost_capped());
                    let has_panicked = failure.code == Code::Trap;
                    Err(failure.retryable_if(is_retryable && has_panicked))
                }
            }
        };
        check_output(run, returned?).await
    }

    async fn call(
        &self,
        store: &mut Store<Gate>,
        run: &Arc<Run>,
        arguments: (&str, &[GuestDocument<'_>]),
    ) -> wasmtime::Result<Result<String, String>> {
        Gate::refuel(&mut *store).await?;
        store.data_mut().recorder = Recorder::begin(run, self, arguments, store.get_fuel()?);
        self.entry.call(store, arguments, self.most_in_one_call(run)).await
    }

    pub(crate) fn most_in_one_call(&self, run: &Run) -> Size {
        run.grant.limits.output_size.max(self.largest_argument)
    }
}

impl<Host: AsMut<MemoryMeter> + AsMut<Inert> + Send + 'static> EntryPoint<Host> {
    /// The linker has no stubs, so this checks the imports again, on the compiled code.
    pub(crate) fn new(
        linker: &Linker<Host>,
        component: &Component,
        agent: &Agent,
    ) -> Result<Self, String> {
        let code =
            linker.instantiate_pre(component).map_err(|error| excerpt(&format!("{error:#}")))?;
        let interface = component.get_export_index(None, EXPORT);
        let run =
            interface.and_then(|interface| component.get_export_index(Some(&interface), "run"));
        let run = run.ok_or_else(|| format!("its `{EXPORT}` has no function `run`"))?;
        Ok(Self { code, run, imports_wasi: agent.imports().any(is_linked_wasi) })
    }

    /// Sets the store's limits, instantiates the component and calls `run`. The caller must set the
    /// fuel first.
    pub(crate) async fn call(
        &self,
        store: &mut Store<Host>,
        arguments: (&str, &[GuestDocument<'_>]),
        most_in_one_call: Size,
    ) -> wasmtime::Result<Result<String, String>> {
        // A start function runs during instantiation, so every limit is set first.
        store.fuel_async_yield_interval(Some(FUEL_BETWEEN_SAVES))?;
        store.limiter(|host| AsMut::<MemoryMeter>::as_mut(host));
        if self.imports_wasi {
            wasi::meter(store);
        }
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(|_| {
            Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now())))
        });
        store.set_max_component_handles(MAX_HANDLES);
        store.set_hostcall_fuel(most_in_one_call.bytes());

        let instance = self.code.instantiate_async(&mut *store).await?;
        let run = instance
            .get_typed_func::<(&str, &[GuestDocument<'_>]), (Result<String, String>,)>(
                &mut *store,
                self.run,
            );
        let run = run.map_err(|_| {
            Failure::new(
                Code::GuestFailed,
                "the agent's `run` does not have the type in the contract",
            )
        })?;
        Ok(run.call_async(store, arguments).await?.0)
    }
}
