//! A tree's clock, which measures the time since the tree started and can be paused.

use std::pin::Pin;
use std::sync::Mutex;
use std::time::Duration;

use lazaret_core::lock;
use tokio::time::Instant;

const ONE_YEAR: Duration = Duration::from_secs(365 * 86_400);

pub(crate) struct Clock(Mutex<ClockState>);

struct ClockState {
    started: Instant,
    /// While paused: the frozen time, and the number of active pauses.
    stopped: Option<(Duration, usize)>,
}

struct Pause<'a>(&'a Clock);

impl Clock {
    pub(super) fn start() -> Self {
        Self(Mutex::new(ClockState { started: Instant::now(), stopped: None }))
    }

    pub(crate) fn now(&self) -> Duration {
        lock(&self.0).shown()
    }

    /// The earliest instant at which the clock can reach `time`.
    pub(crate) fn instant(&self, time: Duration) -> Instant {
        let (state, time) = (lock(&self.0), time.min(ONE_YEAR));
        match state.stopped {
            Some((shown, _)) => Instant::now() + time.saturating_sub(shown),
            None => state.started + time,
        }
    }

    /// Awaits `work`, or returns `None` if the clock reaches `time` first.
    pub(crate) async fn before<Work: Future>(
        &self,
        time: Duration,
        mut work: Pin<&mut Work>,
    ) -> Option<Work::Output> {
        loop {
            match tokio::time::timeout_at(self.instant(time), work.as_mut()).await {
                Ok(done) => return Some(done),
                Err(_) if self.now() >= time.min(ONE_YEAR) => return None,
                Err(_) => {}
            }
        }
    }

    /// Awaits `work` with the clock paused. For delays that the input did not cause, such as an approval.
    pub(crate) async fn stopped_for<T>(&self, work: impl Future<Output = T>) -> T {
        let _pause = Pause::new(self);
        work.await
    }

    /// Sets the clock back, to refund a delay that turned out not to be caused by the input.
    pub(crate) fn rewind_to(&self, time: Duration) {
        let mut state = lock(&self.0);
        let time = time.min(state.shown());
        state.started = Instant::now() - time;
        state.stopped = state.stopped.map(|(_, count)| (time, count));
    }
}

impl ClockState {
    fn shown(&self) -> Duration {
        self.stopped.map_or_else(|| self.started.elapsed(), |(shown, _)| shown)
    }
}

impl<'a> Pause<'a> {
    fn new(clock: &'a Clock) -> Self {
        let mut state = lock(&clock.0);
        state.stopped = Some((state.shown(), state.stopped.map_or(0, |(_, count)| count) + 1));
        Self(clock)
    }
}

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.0.0);
        state.started = Instant::now() - state.shown();
        state.stopped =
            state.stopped.map(|(shown, count)| (shown, count - 1)).filter(|it| it.1 > 0);
    }
}
