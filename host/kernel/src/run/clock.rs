//! A tree's clock. It shows the time since the input began, and can be stopped.

use std::pin::Pin;
use std::sync::Mutex;
use std::time::Duration;

use lazaret_core::lock;
use tokio::time::Instant;

const FAR_OFF: Duration = Duration::from_secs(365 * 86_400);

pub(crate) struct Clock(Mutex<ClockState>);

struct ClockState {
    started: Instant,
    /// What it shows while it is stopped, and how many are stopping it.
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

    /// The soonest that it can show this time.
    pub(crate) fn instant(&self, time: Duration) -> Instant {
        let (state, time) = (lock(&self.0), time.min(FAR_OFF));
        match state.stopped {
            Some((shown, _)) => Instant::now() + time.saturating_sub(shown),
            None => state.started + time,
        }
    }

    /// Does `work`, unless the clock shows `time` first.
    pub(crate) async fn before<Work: Future>(
        &self,
        time: Duration,
        mut work: Pin<&mut Work>,
    ) -> Option<Work::Output> {
        loop {
            match tokio::time::timeout_at(self.instant(time), work.as_mut()).await {
                Ok(done) => return Some(done),
                Err(_) if self.now() >= time.min(FAR_OFF) => return None,
                Err(_) => {}
            }
        }
    }

    /// Waits for something that is no fault of the input's, such as a compiler or a person.
    pub(crate) async fn stopped_for<T>(&self, work: impl Future<Output = T>) -> T {
        let _pause = Pause::new(self);
        work.await
    }

    /// Sets it back to an earlier time, for a wait that turned out to be no fault of the input's.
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
