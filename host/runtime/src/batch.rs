//! Many inputs at once, with results in input order.

use std::convert::Infallible;
use std::num::NonZeroUsize;
use std::sync::Arc;

use lazaret_core::json;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, mpsc, watch};

use crate::owned::Owned;
use crate::{Input, Job, Report};

/// How many results may wait behind a slow input before the batch waits too.
const WAITING_RESULTS: usize = 4_096;

/// The same, by the memory that they take.
const WAITING_BYTES: usize = 64 << 20;

/// Once this much is read in one go, no more is until all of it has started.
const BYTES_AHEAD: usize = 512 << 10;

/// The results of [`Job::run_all`], in input order. Dropping this cancels the rest.
#[derive(Debug)]
pub struct Reports {
    started: mpsc::Receiver<Running>,
    current: Option<Running>,
    feeder: Option<std::thread::JoinHandle<()>>,
    _starter: Owned<Option<Infallible>>,
    waiting_bytes: watch::Sender<usize>,
}

/// It gives a result, and the bytes that the result takes.
type Running = Owned<(Report, usize)>;

impl Job {
    /// Runs the agent on each input, with at most `at_once` of them in progress.
    ///
    /// Inputs are taken and read only as there is room, so memory does not grow with their number.
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    pub fn run_all<I>(&self, inputs: I, at_once: NonZeroUsize) -> Reports
    where
        I: IntoIterator<Item = Input, IntoIter: Send + 'static>,
    {
        self.run_reading_ahead(inputs.into_iter(), at_once, NonZeroUsize::MIN)
    }

    /// As [`run_all`](Self::run_all), with up to `ahead` small inputs read before their turn. Waking
    /// a thread to read each one is costly beside a short mail.
    #[doc(hidden)]
    pub fn run_reading_ahead(
        &self,
        inputs: impl Iterator<Item = Input> + Send + 'static,
        at_once: NonZeroUsize,
        ahead: NonZeroUsize,
    ) -> Reports {
        let at_once = at_once.get().min(u16::MAX.into());
        let (to_start, loaded) = mpsc::channel(ahead.get());
        let (to_report, started) = mpsc::channel(at_once + WAITING_RESULTS);
        let (job, executor, waiting_bytes) =
            (self.clone(), Handle::current(), watch::Sender::new(0));
        // Listing and reading files blocks, as may the caller's iterator. This thread is not the
        // executor's, so that one stuck on standard input cannot keep the executor from stopping.
        let feeder = std::thread::spawn(move || _ = job.feed(inputs, &to_start, &executor));
        let starter = Owned::spawn(self.clone().start_each(
            loaded,
            at_once,
            to_report,
            waiting_bytes.clone(),
        ));
        Reports { started, current: None, feeder: Some(feeder), _starter: starter, waiting_bytes }
    }

    /// Fills half of the queue at a time. It is `None` at the end of the inputs or of the batch.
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
        at_once: usize,
        started: mpsc::Sender<Running>,
        waiting_bytes: watch::Sender<usize>,
    ) -> Option<Infallible> {
        let (room, mut waiting) = (Arc::new(Semaphore::new(at_once)), waiting_bytes.subscribe());
        loop {
            let in_progress = room.clone().acquire_owned().await.ok()?;
            waiting.wait_for(|bytes| *bytes < WAITING_BYTES).await.ok()?;
            let (place, input) = (started.reserve().await.ok()?, inputs.recv().await?);
            let (job, waiting_bytes) = (self.clone(), waiting_bytes.clone());
            place.send(Owned::spawn(async move {
                let report = job.run(input).await;
                let bytes =
                    report.outcome.as_ref().map_or(0, |answer| json::footprint(answer.output()));
                waiting_bytes.send_modify(|waiting| *waiting += bytes);
                drop(in_progress);
                (report, bytes)
            }));
        }
    }
}

impl Reports {
    /// The next input's result, or `None` after the last. Dropping the future loses no result.
    ///
    /// # Panics
    ///
    /// If the iterator of inputs did, rather than pass off a part of the batch as all of it.
    pub async fn next(&mut self) -> Option<Report> {
        if self.current.is_none() {
            self.current = self.started.recv().await;
        }
        let Some(running) = &mut self.current else {
            if let Err(panic) = self.feeder.take()?.join() {
                std::panic::resume_unwind(panic);
            }
            return None;
        };
        let finished = running.await;
        self.current = None;
        // A run contains its own panics, so a task fails only when the executor is shutting down.
        let (report, bytes) = finished.ok()?;
        self.waiting_bytes.send_modify(|waiting| *waiting -= bytes);
        Some(report)
    }
}
