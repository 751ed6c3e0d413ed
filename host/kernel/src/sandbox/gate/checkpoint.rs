//! The checks on every call to a `lazaret:agent` import: scope, quota and fuel.
//!
//! `Gate`'s context is private to this module, so an import can reach the run only through
//! [`pass`]. A refusal here ends the run: the guest never sees it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use lazaret_core::{Code, Count, Failure, Size};
use lazaret_engine::{MemoryMeter, run_as_task};
use serde::{Deserialize, Serialize};
use wasmtime::component::{ComponentType, Lower, Resource, ResourceTable};
use wasmtime::{AsContextMut, Result, StoreContextMut, Trap};
use wasmtime_wasi::{WasiCtxView, WasiView};

use super::console::Console;
use super::{Inert, PartCollector, Use};
use crate::call::Callees;
use crate::plan::{PlanFault, Planner};
use crate::policy::Import;
use crate::report::{RecoverableError, host_failed};
use crate::run::{ClosedSchema, FuelLease, NOT_FOUND, Run, output_too_large};
use crate::sandbox::tape::Recorder;
use crate::store::{Wire, as_record};

/// Host work is not metered, so each import call costs this much fuel, plus one unit per byte.
pub(super) const FUEL_PER_CALL: u64 = 1_000;

pub(super) type Store<'a> = StoreContextMut<'a, Gate>;

/// The host's side of one sandbox.
pub(crate) struct Gate {
    memory: MemoryMeter,
    wasi: Inert,
    /// Present only if the tree is recorded.
    pub(crate) recorder: Option<Box<Recorder>>,
    context: ImportContext,
    fuel_lease: Option<FuelLease>,
    used: [Use; Import::ALL.len()],
}

/// The state that an import can use, once [`pass`] has allowed the call.
pub(super) struct ImportContext {
    pub(super) run: Arc<Run>,
    pub(super) callees: Arc<Callees>,
    pub(super) resources: ResourceTable,
    pub(super) parts: PartCollector,
    /// The ids of the pictures that a model has been shown.
    pub(super) pictures_sent: BTreeSet<Arc<str>>,
    /// The schemas that `reveal` has compiled, by their text.
    pub(super) closed_schemas: HashMap<String, Arc<ClosedSchema>>,
    pub(super) planner: Planner,
    /// The latest recoverable failure returned to the guest, by code. If the guest exits with one
    /// of these codes, the run ends with that failure and its host-written message.
    error: BTreeMap<String, Failure>,
}

/// A recoverable error in the form that the guest receives.
#[derive(ComponentType, Lower, Serialize, Deserialize)]
#[component(record)]
pub(super) struct GuestFailure {
    code: String,
    message: String,
}

as_record!(GuestFailure);

impl ImportContext {
    /// Converts an error for the guest, and remembers its failure in `error`.
    pub(super) fn guest_error(
        &mut self,
        RecoverableError { failure, words }: RecoverableError,
    ) -> GuestFailure {
        let code = failure.code.to_string();
        // A plan knows such a failure only as `not_found`, whatever its code.
        if words.starts_with(NOT_FOUND) {
            self.error.insert(NOT_FOUND.to_owned(), failure.clone());
        }
        self.error.insert(code.clone(), failure);
        GuestFailure { code, message: words }
    }
}

impl Gate {
    pub(crate) fn new(run: &Arc<Run>, callees: &Arc<Callees>, parts: PartCollector) -> Self {
        let context = ImportContext {
            run: run.clone(),
            callees: callees.clone(),
            resources: ResourceTable::new(),
            parts,
            pictures_sent: BTreeSet::new(),
            closed_schemas: HashMap::new(),
            planner: Planner::default(),
            error: BTreeMap::new(),
        };
        Self {
            memory: MemoryMeter::new(run.grant.limits.memory),
            wasi: Inert::new(Console::of(run)),
            context,
            recorder: None,
            fuel_lease: None,
            used: Default::default(),
        }
    }

    pub(crate) async fn refuel(mut store: impl AsContextMut<Data = Self>) -> Result<()> {
        let run = store.as_context().data().context.run.clone();
        let fuel_lease = FuelLease::fill(&run).await?;
        let mut store = store.as_context_mut();
        store.set_fuel(fuel_lease.fuel())?;
        store.data_mut().fuel_lease = Some(fuel_lease);
        Ok(())
    }

    pub(crate) fn put_back_fuel(mut store: impl AsContextMut<Data = Self>) {
        let mut store = store.as_context_mut();
        if let Some(fuel_lease) = store.data_mut().fuel_lease.take() {
            fuel_lease.put_back(store.get_fuel().unwrap_or(0));
        }
    }

    /// Whether the guest's fuel was capped by the cost budget rather than by the fuel limit.
    pub(crate) fn was_cost_capped(&self) -> bool {
        self.fuel_lease.as_ref().is_some_and(|fuel_lease| fuel_lease.is_cost_capped)
    }

    pub(crate) fn take_parts(&mut self) -> PartCollector {
        std::mem::take(&mut self.context.parts)
    }

    /// Whether any failure in `error` is retryable.
    pub(crate) fn had_retryable_error(&self) -> bool {
        self.context.error.values().any(|failure| failure.retryable)
    }

    /// The failure that a guest means by the error that it returned, unless that is a code of its own.
    pub(crate) fn error(&mut self, returned: &str) -> Option<Failure> {
        let ImportContext { run, error, .. } = &mut self.context;
        let Some(fault) = run.grant.definition.plan().and_then(|_| PlanFault::parse(returned))
        else {
            return error.remove(returned);
        };
        let code = fault.code.as_deref().map(|it| if it == "not_found" { NOT_FOUND } else { it });
        let uncaught = code.and_then(|code| error.remove(code));
        Some(fault.into_failure(run, uncaught))
    }
}

impl AsMut<MemoryMeter> for Gate {
    fn as_mut(&mut self) -> &mut MemoryMeter {
        &mut self.memory
    }
}

impl AsMut<Inert> for Gate {
    fn as_mut(&mut self) -> &mut Inert {
        &mut self.wasi
    }
}

impl WasiView for Gate {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        self.wasi.for_one_call()
    }
}

/// Records the start of an import call on the tape, if there is one.
pub(super) fn enter(store: &mut Store<'_>, function: &str, arguments: &impl Wire) -> Result<()> {
    let fuel = store.get_fuel()?;
    let recorder = store.data_mut().recorder.as_mut();
    Ok(recorder.map_or(Ok(()), |recorder| recorder.enter(function, arguments, fuel))?)
}

/// Records the reply on the tape, if there is one. A resumed guest may get the recorded reply instead.
pub(super) fn leave<R: Wire>(store: &mut Store<'_>, function: &str, reply: R) -> Result<R> {
    let fuel = store.get_fuel()?;
    match &mut store.data_mut().recorder {
        Some(recorder) => Ok(recorder.leave(function, reply, fuel)?),
        None => Ok(reply),
    }
}

/// The reply that this call got before the tree was resumed.
pub(super) fn recalled<R: Wire>(store: &Store<'_>) -> Option<R> {
    R::from_json(store.data().recorder.as_ref()?.recalled_reply()?)
}

/// Like `pass`, for arguments that the host parses. Their size is capped at `output_size`.
pub(super) fn pass_to_parse(
    store: &mut Store<'_>,
    import: Import,
    bytes: usize,
    if_too_large: &str,
) -> Result<Arc<Run>> {
    let run = pass(store, import, bytes)?.run.clone();
    if bytes > run.grant.limits.output_size.bytes() {
        return Err(output_too_large(&run, if_too_large).into());
    }
    Ok(run)
}

/// Lets one call through: checks the scope, counts `bytes` against the quota and debits fuel.
pub(super) fn pass<'a>(
    store: &'a mut Store<'_>,
    import: Import,
    bytes: usize,
) -> Result<&'a mut ImportContext> {
    let interface = import.interface();
    tracing::trace!(import = interface, bytes, "host call");

    let gate = store.data_mut();
    if !import.is_granted(&gate.context.run.grant) {
        let message = format!("the agent may not use `{interface}`");
        return Err(Failure::new(Code::PermissionDenied, message).into());
    }
    let (used, quota) = (&mut gate.used[import as usize], import.quota());
    *used = Use { calls: used.calls + 1, bytes: used.bytes.saturating_add(bytes as u64) };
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
    debit(store, FUEL_PER_CALL + bytes as u64)?;
    Ok(&mut store.data_mut().context)
}

/// Returns a result to the guest. The operator's limits already bound its size, so it costs fuel
/// but no quota.
pub(super) fn return_to_guest<T>(
    store: &mut Store<'_>,
    result: Result<T, RecoverableError>,
    size: impl FnOnce(&T) -> usize,
) -> Result<Result<T, GuestFailure>> {
    debit(store, result.as_ref().map_or_else(|error| error.words.len(), size) as u64)?;
    Ok(result.map_err(|error| store.data_mut().context.guest_error(error)))
}

pub(super) fn debit(store: &mut Store<'_>, units: u64) -> Result<()> {
    let held = store.get_fuel()?;
    if let Some(recorder) = &mut store.data_mut().recorder {
        recorder.charge(units.min(held));
    }
    let fuel = held.checked_sub(units);
    store.set_fuel(fuel.unwrap_or(0))?;
    Ok(fuel.map(drop).ok_or(Trap::OutOfFuel)?)
}

/// Awaits `work`. Meanwhile the guest's unused fuel goes back to the run's account, where children
/// can use it.
pub(super) async fn wait<T>(store: &mut Store<'_>, work: impl Future<Output = T>) -> Result<T> {
    let run = store.data().context.run.clone();
    run.check_running()?;
    Gate::put_back_fuel(&mut *store);
    let done = work.await;
    run.check_running()?;
    Gate::refuel(store).await.map(|()| done)
}

/// Like [`wait`], for work that needs more stack than a guest's fiber has. Its failure ends the run.
pub(super) async fn wait_off_fiber<T: Send + 'static>(
    store: &mut Store<'_>,
    work: impl Future<Output = Result<T, Failure>> + Send + 'static,
) -> Result<T> {
    let done = wait(store, async { run_as_task(work).await }).await?;
    Ok(done.map_err(|_| host_failed())??)
}

/// The destructor of one of an import's resources.
pub(super) fn release<T: 'static>(import: Import) -> impl Fn(Store<'_>, u32) -> Result<()> {
    move |mut store, index| {
        pass(&mut store, import, 0)?.resources.delete(Resource::<T>::new_own(index))?;
        Ok(())
    }
}
