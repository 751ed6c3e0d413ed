//! The WebAssembly engine, its pool of sandboxes and its compiled code.

mod cache;
mod compiler;
mod key;
mod loader;
mod memory;
mod precompiled;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use lazaret_core::{Error, ErrorKind, Failure};
use serde::{Deserialize, Serialize};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use wasmparser::WasmFeatures;
use wasmtime::component::Component;
use wasmtime::{Enabled, PoolingAllocationConfig};

use self::cache::Cache;
use self::compiler::Compiler;
pub use self::compiler::{CompileLimits, serve_as_compiler};
use self::loader::Loader;
pub use self::memory::MemoryMeter;
pub use self::precompiled::write_precompiled;
use crate::Agent;
use crate::agent::FEATURES;

/// How long a guest runs before its deadline is checked and other runs get the thread.
const TICK: Duration = Duration::from_millis(5);

const MIN_SLOTS: usize = 256;
const MAX_SLOTS: usize = 4_096;
const TABLES_PER_SLOT: u32 = 2;

/// The limit on each of a component's memories, tables and core instances.
pub const MAX_PARTS: u32 = 128;
const MAX_TABLE_ELEMENTS: usize = 1 << 17;

/// How the operator wants the engine set up.
#[derive(Clone, Copy, Default)]
pub struct EngineSettings {
    pub sandboxes: usize,
    pub compile_limits: CompileLimits,
    /// Backtraces contain names that the guest chose, so they are enabled only for the agent's author.
    pub backtrace_frames: usize,
}

/// Lazaret's data and cache folders. The cache key is in `data`, so the cache need not be private.
#[derive(Debug, Clone)]
pub struct Home {
    pub data: PathBuf,
    pub cache: PathBuf,
}

pub struct Engine {
    pub wasm: wasmtime::Engine,
    loader: Loader,
    /// Wasmtime's pool fails when it is full, so runs wait on this semaphore first.
    slots: Arc<Semaphore>,
    pub capacity: usize,
    pub is_pooled: bool,
}

/// How linear memories are allocated. Compiled code is specific to one layout.
#[derive(Clone, Copy, Serialize, Deserialize)]
enum Layout {
    Pooled,
    OnDemand,
}

/// Why an agent could not be loaded.
#[derive(Clone)]
pub enum LoadError {
    Invalid(Error),
    /// The compiler reached its limit on memory.
    TooCostly(Failure),
    /// The compiler timed out. The cause may just be a busy machine.
    TimedOut(Failure),
    /// It compiled, but has more memories, tables or instances than a sandbox holds.
    TooLarge,
}

impl Engine {
    pub fn new(settings: EngineSettings, home: Option<Home>) -> Result<Self, Error> {
        let EngineSettings { sandboxes, compile_limits, backtrace_frames } = settings;
        let (slots, frames) =
            (sandboxes.clamp(MIN_SLOTS, MAX_SLOTS), NonZeroUsize::new(backtrace_frames));
        let start = |layout, mut settings: wasmtime::Config| {
            wasmtime::Engine::new(settings.wasm_backtrace_max_frames(frames)).map(|it| (it, layout))
        };
        let started = start(Layout::Pooled, pooled(slots as u32)).or_else(|_| {
            tracing::warn!("there is too little address space for a pool of sandboxes, so each is made on demand, more slowly");
            start(Layout::OnDemand, on_demand())
        });
        let (wasm, layout) = started.map_err(|error| {
            ErrorKind::System
                .because(format_args!("cannot start the WebAssembly engine: {error:#}"))
        })?;
        start_ticker(&wasm)?;
        let compiler = Compiler { engine: wasm.clone(), layout, limits: compile_limits };
        Ok(Self {
            loader: Loader::new(Cache::new(compiler, home), compile_limits.time.0),
            wasm,
            slots: Arc::new(Semaphore::new(slots)),
            capacity: slots,
            is_pooled: matches!(layout, Layout::Pooled),
        })
    }

    /// An agent's compiled code. Callers that ask at the same time share one compilation.
    pub async fn load(&self, agent: &Agent) -> Result<Arc<Component>, LoadError> {
        self.loader.load(agent).await
    }

    /// Checks that the cache is writable, and returns its folder.
    pub fn check_cache(&self) -> std::io::Result<&std::path::Path> {
        self.loader.cache.check()
    }

    /// Waits until the pool has room for a component that takes this many slots.
    pub async fn room_for(&self, slots: u32) -> Option<OwnedSemaphorePermit> {
        self.slots.clone().acquire_many_owned(slots).await.ok()
    }

    pub fn free_slots(&self) -> usize {
        self.slots.available_permits()
    }
}

/// How many of the pool's slots a component takes, or `None` if no sandbox can hold it.
pub fn slots_for(component: &Component) -> Option<u32> {
    let needs = component.resources_required()?;
    let fits = needs.num_memories.max(needs.num_tables) <= MAX_PARTS;
    fits.then(|| needs.num_memories.max(needs.num_tables.div_ceil(TABLES_PER_SLOT)).max(1))
}

impl Layout {
    /// The Wasmtime settings needed to compile for this layout, without allocating a pool.
    fn settings(self) -> wasmtime::Config {
        match self {
            Self::Pooled => common(),
            Self::OnDemand => on_demand(),
        }
    }
}

fn common() -> wasmtime::Config {
    let mut config = wasmtime::Config::new();
    config.wasm_features(WasmFeatures::all(), false).wasm_features(FEATURES, true);
    // Fuel measures work, and epochs enforce the deadline. Yielding on fuel alone would make guests about 8%
    // faster, but transcoding a string between two components takes time and no fuel.
    config.consume_fuel(true).epoch_interruption(true);
    config.cranelift_nan_canonicalization(true);
    config.generate_address_map(false);
    config
}

fn pooled(slots: u32) -> wasmtime::Config {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(slots).total_stacks(slots).total_memories(slots);
    pool.total_tables(slots * TABLES_PER_SLOT).total_core_instances(slots * MAX_PARTS);
    pool.max_core_instances_per_component(MAX_PARTS);
    pool.max_memories_per_component(MAX_PARTS).max_memories_per_module(MAX_PARTS);
    pool.max_tables_per_component(MAX_PARTS).max_tables_per_module(MAX_PARTS);
    pool.table_elements(MAX_TABLE_ELEMENTS).max_component_instance_size(16 << 20);
    // Wiping just the pages that a run touched is far cheaper than faulting them all in again.
    pool.linear_memory_keep_resident(2 << 20)
        .table_keep_resident(64 << 10)
        .pagemap_scan(Enabled::Auto);
    let mut config = common();
    config.allocation_strategy(pool);
    config
}

/// Bounds are checked in code, so a memory takes little more address space than its size.
fn on_demand() -> wasmtime::Config {
    let mut config = common();
    config
        .memory_reservation(0)
        .memory_reservation_for_growth(16 << 20)
        .memory_guard_size(64 << 10);
    config
}

/// Advances the epoch on a dedicated thread, because spinning guests may occupy every executor thread.
fn start_ticker(engine: &wasmtime::Engine) -> Result<(), Error> {
    let engine = engine.weak();
    let tick = move || {
        while engine.upgrade().inspect(wasmtime::Engine::increment_epoch).is_some() {
            std::thread::sleep(TICK);
        }
    };
    let started = std::thread::Builder::new().name("lazaret-ticker".to_owned()).spawn(tick);
    started
        .map(drop)
        .map_err(|error| ErrorKind::System.because(format_args!("cannot start a thread: {error}")))
}
