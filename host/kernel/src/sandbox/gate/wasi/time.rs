//! A virtual clock that starts at zero and advances only on the guest's calls. A sleep takes no real time.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use lazaret_core::lock;
use wasmtime::component::{HasData, Resource, ResourceTable};
use wasmtime_wasi::p2::bindings::clocks::monotonic_clock;
use wasmtime_wasi::p2::{DynFuture, DynPollable, Pollable, subscribe};
use wasmtime_wasi::{HostMonotonicClock, HostWallClock};

/// Each reading moves the clock, so that a loop which waits for a later time comes to an end.
const TICK_NANOSECONDS: u64 = 1_000;

#[derive(Clone, Default)]
pub(super) struct Time(Arc<Mutex<TimeState>>);

#[derive(Default)]
struct TimeState {
    now: u64,
    /// The due times of the timers that the current call is waiting on.
    awaited: BTreeSet<u64>,
}

impl HostMonotonicClock for Time {
    fn resolution(&self) -> u64 {
        TICK_NANOSECONDS
    }

    fn now(&self) -> u64 {
        let mut state = lock(&self.0);
        state.now = state.now.saturating_add(TICK_NANOSECONDS);
        state.now
    }
}

impl HostWallClock for Time {
    fn resolution(&self) -> Duration {
        Duration::from_nanos(TICK_NANOSECONDS)
    }

    fn now(&self) -> Duration {
        Duration::from_nanos(HostMonotonicClock::now(self))
    }
}

pub(super) struct Monotonic;

impl HasData for Monotonic {
    type Data<'a> = Timers<'a>;
}

pub(super) struct Timers<'a> {
    pub(super) table: &'a mut ResourceTable,
    pub(super) time: &'a Time,
}

impl monotonic_clock::Host for Timers<'_> {
    fn now(&mut self) -> wasmtime::Result<u64> {
        Ok(HostMonotonicClock::now(self.time))
    }

    fn resolution(&mut self) -> wasmtime::Result<u64> {
        Ok(TICK_NANOSECONDS)
    }

    fn subscribe_instant(&mut self, due: u64) -> wasmtime::Result<Resource<DynPollable>> {
        let timer = self.table.push(Timer { due, time: self.time.clone() })?;
        subscribe(self.table, timer)
    }

    fn subscribe_duration(&mut self, length: u64) -> wasmtime::Result<Resource<DynPollable>> {
        let due = lock(&self.time.0).now.saturating_add(length);
        self.subscribe_instant(due)
    }
}

struct Timer {
    due: u64,
    time: Time,
}

/// Keeps a timer's due time in `awaited` until the guest's call returns, even after the timer fires.
struct Awaited<'a>(&'a Timer);

impl Awaited<'_> {
    fn timer(&self) -> &Timer {
        self.0
    }
}

impl Drop for Awaited<'_> {
    fn drop(&mut self) {
        lock(&self.0.time.0).awaited.remove(&self.0.due);
    }
}

impl Pollable for Timer {
    /// A second poll means that nothing was ready, so the clock jumps to the earliest awaited timer.
    fn ready<'timer: 'future, 'future>(&'timer mut self) -> DynFuture<'future> {
        lock(&self.time.0).awaited.insert(self.due);
        let (awaited, mut has_waited) = (Awaited(self), false);
        Box::pin(std::future::poll_fn(move |context| {
            let timer = awaited.timer();
            let mut state = lock(&timer.time.0);
            let first = state.awaited.first().filter(|_| has_waited);
            state.now =
                first.map_or(0, |first| *first).max(state.now.saturating_add(TICK_NANOSECONDS));
            if timer.due <= state.now {
                return Poll::Ready(());
            }
            has_waited = true;
            context.waker().wake_by_ref();
            Poll::Pending
        }))
    }
}
