//! Replays a component against a tape. Import replies come from the tape, so a replay has no side effects.

use std::collections::VecDeque;

use lazaret_core::{Error, Limits, Size};
use lazaret_engine::{Agent, Engine, LoadError, MemoryMeter, Sha, slots_for};
use wasmtime::component::Linker;
use wasmtime::{Store, StoreContextMut, Trap};
use wasmtime_wasi::{WasiCtxView, WasiView};

use crate::policy::Import;
use crate::sandbox::gate::Inert;
use crate::sandbox::linker::unusable;
use crate::sandbox::{EntryPoint, GuestDocument};
use crate::store::{Exchange, GuestCall, GuestExit, TapeEnd, TapeStart, Wire};

pub struct Tape {
    pub opening: TapeStart,
    pub exchanges: VecDeque<Exchange>,
    pub closing: TapeEnd,
}

/// The host's side of a sandbox that is replayed.
pub(crate) struct Playback {
    memory: MemoryMeter,
    wasi: Inert,
    /// The recorded calls that have not been replayed yet.
    exchanges: VecDeque<Exchange>,
    closing: TapeEnd,
    step: u64,
    /// The call at which the guest diverged from the tape, or ran past its end.
    stopped_in: Option<GuestCall>,
    burnt: u64,
    /// The guest's fuel when the host last returned control to it.
    fuel: u64,
}

/// How a replay ended, and what the tape recorded at that point.
pub struct PlaybackResult {
    /// How many calls matched the tape.
    pub step: u64,
    pub recorded: GuestExit,
    pub replayed: GuestExit,
    pub fuel: u64,
}

impl Tape {
    /// A tape with no calls, on which a guest can only compute on `input`.
    pub(crate) fn empty(agent: &Agent, input: String) -> Self {
        let Limits { fuel, memory, output_size, .. } = Limits::default();
        let opening = TapeStart {
            engine: super::engine_version(),
            name: agent.name().to_owned(),
            component: Sha(agent.digest()),
            component_name: agent.name().to_owned(),
            imports: Vec::new(),
            input,
            documents: Vec::new(),
            schemas: Vec::new(),
            fuel: fuel.0,
            memory: memory.0,
            largest_argument: output_size.0,
            provenance: Default::default(),
        };
        let closing = TapeEnd { exchanges: 0, ending: GuestExit::Failed(String::new()), fuel: 0 };
        Self { opening, exchanges: VecDeque::new(), closing }
    }

    pub async fn play(self, engine: &Engine, agent: &Agent) -> Result<PlaybackResult, Error> {
        let Self { opening, mut exchanges, closing } = self;
        let unfit = |cause: &dyn std::fmt::Display| unusable(agent, cause);
        let component = engine.load(agent).await.map_err(|error| match error {
            LoadError::Invalid(error) => unfit(&error),
            LoadError::TooCostly(failure) | LoadError::TimedOut(failure) => unfit(&failure.message),
            LoadError::TooLarge => unfit(&"no sandbox can hold it"),
        })?;
        let mut linker = Linker::new(&engine.wasm);
        Import::ALL
            .into_iter()
            .try_for_each(|import| import.link_for_playback(&mut linker))
            .map_err(|error| unfit(&error))?;
        let entry = EntryPoint::new(&linker, &component, agent).map_err(|cause| unfit(&cause))?;
        let slots = slots_for(&component).ok_or_else(|| unfit(&"no sandbox can hold it"))?;
        let _room = engine.room_for(slots).await;

        // Drop calls past the tape's end, left by an earlier process that got further than the last one.
        exchanges.truncate(closing.exchanges.try_into().unwrap_or(usize::MAX));
        let memory = MemoryMeter::new(Size(opening.memory));
        let mut playback = Playback {
            memory,
            wasi: Inert::new(None),
            exchanges,
            closing,
            step: 0,
            stopped_in: None,
            burnt: 0,
            fuel: 0,
        };
        let fuel = playback.resume_with_fuel(opening.fuel);
        let mut store = Store::new(&engine.wasm, playback);
        store.set_fuel(fuel).map_err(|error| unfit(&error))?;
        let handed: Vec<_> = opening
            .documents
            .iter()
            .map(|(name, bytes)| GuestDocument { name, bytes: &bytes.0 })
            .collect();
        let returned =
            entry.call(&mut store, (&opening.input, &handed), Size(opening.largest_argument)).await;
        let left = store.get_fuel().unwrap_or(0);
        Ok(store.into_data().played(&returned, left))
    }
}

impl Playback {
    /// Answers any import call from the tape. Traps if the call is not the next one recorded.
    pub(crate) fn answer<R: Wire>(
        store: &mut StoreContextMut<'_, Self>,
        function: &str,
        arguments: &impl Wire,
    ) -> wasmtime::Result<R> {
        let (asked, left) = (GuestCall::new(function, arguments), store.get_fuel()?);
        let this = store.data_mut();
        let next = this.exchanges.front().filter(|next| next.asked == asked);
        let Some((reply, debit, fuel)) =
            next.and_then(|it| Some((R::from_json(&it.reply)?, it.debit, it.fuel)))
        else {
            this.stopped_in = Some(asked);
            return Err(Trap::Interrupt.into());
        };
        this.exchanges.pop_front();
        this.step += 1;
        this.burnt =
            this.burnt.saturating_add(this.fuel.saturating_sub(left)).saturating_add(debit);
        let fuel = this.resume_with_fuel(fuel);
        store.set_fuel(fuel).map(|()| reply)
    }

    /// Sets the fuel for the guest to continue with. One that was cut off gets just enough to reach
    /// that point.
    fn resume_with_fuel(&mut self, fuel: u64) -> u64 {
        self.fuel = if self.is_to_be_cut() {
            fuel.min(self.closing.fuel.saturating_sub(self.burnt))
        } else {
            fuel
        };
        self.fuel
    }

    fn is_to_be_cut(&self) -> bool {
        self.exchanges.is_empty() && self.closing.ending == GuestExit::Cut
    }

    fn played(
        mut self,
        returned: &wasmtime::Result<Result<String, String>>,
        left: u64,
    ) -> PlaybackResult {
        let was_cut = self.is_to_be_cut() && left == 0;
        let recorded = self
            .exchanges
            .pop_front()
            .map_or(self.closing.ending, |next| GuestExit::StoppedIn(next.asked, 0));
        let (replayed, debit) = match (self.stopped_in, &recorded) {
            _ if was_cut => (GuestExit::Cut, 0),
            (Some(asked), GuestExit::StoppedIn(same, debit)) if asked == *same => {
                (recorded.clone(), *debit)
            }
            (Some(asked), _) => (GuestExit::StoppedIn(asked, 0), 0),
            (None, _) => (GuestExit::of(returned), 0),
        };
        let fuel = self.burnt.saturating_add(self.fuel.saturating_sub(left)).saturating_add(debit);
        PlaybackResult { step: self.step, recorded, replayed, fuel }
    }
}

impl AsMut<MemoryMeter> for Playback {
    fn as_mut(&mut self) -> &mut MemoryMeter {
        &mut self.memory
    }
}

impl AsMut<Inert> for Playback {
    fn as_mut(&mut self) -> &mut Inert {
        &mut self.wasi
    }
}

impl WasiView for Playback {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        self.wasi.for_one_call()
    }
}
