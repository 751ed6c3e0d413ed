//! Runs a job on many inputs concurrently, and returns the results in input order.

use std::convert::Infallible;
use std::num::NonZeroUsize;
use std::sync::Arc;

use lazaret_core::json;
use lazaret_engine::{join, spawn_owned};
use lazaret_kernel::BatchSignals;
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, watch};
use tokio_util::task::AbortOnDropHandle;

use crate::{Input, Job, Report};

/// How many results may wait behind a slow input before the batch waits too.
const WAITING_RESULTS: usize = 4_096;

/// The limit on the memory that those waiting results take.
const WAITING_BYTES: usize = 64 << 20;

/// The limit while they wait only for the caller to take them. Running further ahead would gain nothing.
const UNTAKEN_BYTES: usize = 1 << 20;

/// The limit on the size of all inputs in progress. Reading a file takes about four times its size in memory.
const BYTES_IN_PROGRESS: u32 = 128 << 20;

/// The most that one input counts for, so that any input can start and small ones can pass it.
const MOST_FOR_ONE_INPUT: u32 = BYTES_IN_PROGRESS / 4 * 3;

/// After reading this many bytes in one go, the feeder waits until all of those inputs have started.
const BYTES_AHEAD: usize = 512 << 10;

/// How many extra inputs may start, beyond the concurrency limit, while calls are failing. They let the batch
/// tell a real outage from a few inputs that always fail.
const SPARE_INPUTS: usize = 12;

/// The results of [`Job::run_all`], in input order. Dropping this cancels the rest.
#[derive(Debug)]
pub struct Reports {
    started: mpsc::Receiver<RunningInput>,
    current: Option<RunningInput>,
    feeder: Option<std::thread::JoinHandle<()>>,
    _starter: AbortOnDropHandle<Option<Infallible>>,
    waiting: watch::Sender<Waiting>,
    signals: Arc<BatchSignals>,
}

/// The results that the caller has not taken yet.
#[derive(Debug, Default)]
struct Waiting {
    bytes: usize,
    /// Whether the caller has taken a result, and has not had to wait for one since.
    is_caller_busy: bool,
}

impl Waiting {
    fn has_room(&self) -> bool {
        self.bytes < if self.is_caller_busy { UNTAKEN_BYTES } else { WAITING_BYTES }
    }
}

/// A task that returns an input's result, and that result's size in memory.
type RunningInput = AbortOnDropHandle<(Report, usize)>;

impl Job {
    /// Runs the agent on each input, with at most `at_once` of them in progress.
    ///
    /// Inputs are taken and read only as there is room, so memory does not grow with their number.
    /// Fewer are in progress if they would come to more than 128 MiB.
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    pub fn run_all<I>(&self, inputs: I, at_once: NonZeroUsize) -> Reports
    where
        I: IntoIterator<Item = Input, IntoIter: Send + 'static>,
    {
        // `run_all` promises a result for every input, so it ignores its runs' signals to stop the batch.
        self.start_batch(inputs.into_iter(), at_once, NonZeroUsize::MIN, Arc::default())
    }

    /// Like [`run_all`](Self::run_all), but reads up to `ahead` small inputs in advance, since waking a
    /// thread for each one is costly compared with processing a short mail.
    ///
    /// It starts no further input once an outage has lasted too long, a key is rejected or a disk is full.
    #[doc(hidden)]
    pub fn run_until_stopped(
        &self,
        inputs: impl Iterator<Item = Input> + Send + 'static,
        at_once: NonZeroUsize,
        ahead: NonZeroUsize,
    ) -> Reports {
        self.start_batch(inputs, at_once, ahead, self.admitted().signals().clone())
    }

    fn start_batch(
        &self,
        inputs: impl Iterator<Item = Input> + Send + 'static,
        at_once: NonZeroUsize,
        ahead: NonZeroUsize,
        signals: Arc<BatchSignals>,
    ) -> Reports {
        let at_once = at_once.get().min(u16::MAX.into());
        let (to_start, loaded) = mpsc::channel(ahead.get());
        let (to_report, started) = mpsc::channel(at_once + WAITING_RESULTS);
        let (job, executor, waiting) =
            (self.clone(), Handle::current(), watch::Sender::new(Waiting::default()));
        // Listing and reading files blocks, as may the caller's iterator. This thread is not the
        // executor's, so that one stuck on standard input cannot keep the executor from stopping.
        let feeder = std::thread::spawn(move || _ = job.feed(inputs, &to_start, &executor));
        let room = InputSlots::new(at_once, &signals);
        let starting = self.clone().start_each(loaded, room, to_report, waiting.clone());
        let starting = signals.stopped.clone().run_until_cancelled_owned(starting);
        let _starter = spawn_owned(async { starting.await? });
        Reports { started, current: None, feeder: Some(feeder), _starter, waiting, signals }
    }

    /// Reads inputs into `queue`, half of its capacity at a time. Returns when the inputs or the batch end.
    fn feed(
        &self,
        mut inputs: impl Iterator<Item = Input>,
        queue: &mpsc::Sender<Input>,
        executor: &Handle,
    ) -> Option<Infallible> {
        let free_places = |count| executor.block_on(queue.reserve_many(count)).ok();
        loop {
            let mut bytes = 0;
            for place in free_places(queue.max_capacity().div_ceil(2))? {
                let input = self.load(inputs.next()?);
                bytes += input.bytes_in_memory();
                place.send(input);
                if bytes > BYTES_AHEAD {
                    break;
                }
            }
            if bytes > BYTES_AHEAD {
                free_places(queue.max_capacity())?;
            }
        }
    }

    async fn start_each(
        self,
        mut inputs: mpsc::Receiver<Input>,
        room: InputSlots,
        started: mpsc::Sender<RunningInput>,
        waiting: watch::Sender<Waiting>,
    ) -> Option<Infallible> {
        let mut watched = waiting.subscribe();
        loop {
            let in_progress = room.take().await?;
            watched.wait_for(Waiting::has_room).await.ok()?;
            let (place, input) = (started.reserve().await.ok()?, inputs.recv().await?);
            let in_progress = (in_progress, room.take_bytes(&input).await);
            if room.signals.stopped.is_cancelled() {
                return None;
            }
            let (job, waiting) = (self.clone(), waiting.clone());
            place.send(spawn_owned(async move {
                let report = match input.resumes {
                    Some(run) => Box::pin(job.resume(run, input)).await,
                    None => job.run(input).await,
                };
                let bytes =
                    report.outcome.as_ref().map_or(0, |answer| json::footprint(answer.output()));
                waiting.send_modify(|waiting| waiting.bytes += bytes);
                drop(in_progress);
                (report, bytes)
            }));
        }
    }
}

/// Limits how many inputs are in progress at once, and how large they are together.
struct InputSlots {
    usual: Arc<Semaphore>,
    spare: Arc<Semaphore>,
    bytes: Arc<Semaphore>,
    signals: Arc<BatchSignals>,
}

impl InputSlots {
    fn new(at_once: usize, signals: &Arc<BatchSignals>) -> Self {
        let [usual, spare, bytes] = [at_once, SPARE_INPUTS, BYTES_IN_PROGRESS as usize]
            .map(|count| Arc::new(Semaphore::new(count)));
        Self { usual, spare, bytes, signals: signals.clone() }
    }

    /// An input that is wanted to test an outage does not wait for the ones that the outage holds up.
    async fn take_bytes(&self, input: &Input) -> Option<OwnedSemaphorePermit> {
        let bytes = u32::try_from(input.bytes_in_memory()).unwrap_or(u32::MAX);
        tokio::select! {
            biased;
            room = self.bytes.clone().acquire_many_owned(bytes.min(MOST_FOR_ONE_INPUT)) => room.ok(),
            spare = self.take_spare() => Some(spare),
        }
    }

    async fn take_spare(&self) -> OwnedSemaphorePermit {
        loop {
            self.signals.input_wanted.notified().await;
            if let Ok(place) = self.spare.clone().try_acquire_owned() {
                return place;
            }
        }
    }

    async fn take(&self) -> Option<OwnedSemaphorePermit> {
        tokio::select! {
            biased;
            place = self.usual.clone().acquire_owned() => place.ok(),
            place = self.take_spare() => Some(place),
        }
    }
}

impl Reports {
    /// Why no further input was started, if the batch was stopped.
    #[doc(hidden)]
    pub fn stopped_by(&self) -> Option<&str> {
        self.signals.cause.get().map(String::as_str)
    }

    /// The next input's result, or `None` after the last. Dropping the future loses no result.
    ///
    /// # Panics
    ///
    /// If the iterator of inputs or the task's `on_report` panicked, so that a partial batch never looks
    /// complete.
    pub async fn next(&mut self) -> Option<Report> {
        if self.current.is_none() {
            self.current = self.started.recv().await;
        }
        let Some(running) = &mut self.current else {
            // After a stop the feeder may still be waiting for standard input.
            if let Err(panic) = self.feeder.take().filter(|_| self.stopped_by().is_none())?.join() {
                std::panic::resume_unwind(panic);
            }
            return None;
        };
        if !running.is_finished() {
            self.waiting.send_modify(|waiting| waiting.is_caller_busy = false);
        }
        let finished = join(running).await;
        self.current = None;
        // A run catches its own panics, so this one is from `on_report`.
        let (report, bytes) =
            finished.unwrap_or_else(|it| std::panic::resume_unwind(it.into_panic()));
        self.waiting.send_modify(|waiting| {
            *waiting = Waiting { bytes: waiting.bytes - bytes, is_caller_busy: true }
        });
        Some(report)
    }
}
