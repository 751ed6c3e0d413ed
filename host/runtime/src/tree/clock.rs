//! A tree's clock. It shows the time since the input began, and can be stopped.

use std::pin::Pin;
use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use crate::lock;

const FAR_OFF: Duration = Duration::from_secs(365 * 86_400);

pub(crate) struct Clock(Mutex<Hands>);

struct Hands {
    started: Instant,
    /// What it shows while it is stopped, and how many are stopping it.
    stopped: Option<(Duration, usize)>,
}

struct Stopping<'a>(&'a Clock);

impl Clock {
    pub(super) fn start() -> Self {
        Self(Mutex::new(Hands { started: Instant::now(), stopped: None }))
    }

    pub(crate) fn now(&self) -> Duration {
        lock(&self.0).shown()
    }

    /// The soonest that it can show this time.
    pub(crate) fn instant(&self, time: Duration) -> Instant {
        let (hands, time) = (lock(&self.0), time.min(FAR_OFF));
        match hands.stopped {
            Some((shown, _)) => Instant::now() + time.saturating_sub(shown),
            None => hands.started + time,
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
        let _stopping = Stopping::new(self);
        work.await
    }

    /// Sets it back to an earlier time, for a wait that turned out to be no fault of the input's.
    pub(crate) fn rewind_to(&self, time: Duration) {
        let mut hands = lock(&self.0);
        let time = time.min(hands.shown());
        hands.started = Instant::now() - time;
        hands.stopped = hands.stopped.map(|(_, count)| (time, count));
    }
}

impl Hands {
    fn shown(&self) -> Duration {
        self.stopped.map_or_else(|| self.started.elapsed(), |(shown, _)| shown)
    }
}

impl<'a> Stopping<'a> {
    fn new(clock: &'a Clock) -> Self {
        let mut hands = lock(&clock.0);
        hands.stopped = Some((hands.shown(), hands.stopped.map_or(0, |(_, count)| count) + 1));
        Self(clock)
    }
}

impl Drop for Stopping<'_> {
    fn drop(&mut self) {
        let mut hands = lock(&self.0.0);
        hands.started = Instant::now() - hands.shown();
        hands.stopped =
            hands.stopped.map(|(shown, count)| (shown, count - 1)).filter(|it| it.1 > 0);
    }
}
