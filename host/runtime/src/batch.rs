//! Many inputs at once, with results in input order.

use std::num::NonZeroUsize;
use std::sync::Arc;

use lazaret_core::json;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, mpsc, watch};
use tracing::Instrument;

use crate::owned::Owned;
use crate::{Input, Job, Report};

/// How many results may wait behind a slow input before the batch waits too.
const WAITING_RESULTS: usize = 4_096;

/// The same, by the memory that they take.
const WAITING_BYTES: usize = 64 << 20;

/// The results of [`Job::run_all`], in input order. Dropping this cancels the rest.
#[derive(Debug)]
pub struct Reports {
    started: mpsc::Receiver<Running>,
    current: Option<Running>,
    feeder: Option<std::thread::JoinHandle<()>>,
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
        let at_once = at_once.get().min(u16::MAX.into());
        let (sender, started) = mpsc::channel(at_once + WAITING_RESULTS);
        let (job, inputs, executor, span) =
            (self.clone(), inputs.into_iter(), Handle::current(), tracing::Span::current());
        let (waiting_bytes, mut waiting) = watch::channel(0);
        let counter = waiting_bytes.clone();
        // Listing and reading files blocks, as may the caller's iterator. This thread is not the
        // executor's, so that one stuck on standard input cannot keep the executor from stopping.
        let feeder = std::thread::spawn(move || {
            let room = Arc::new(Semaphore::new(at_once));
            for Input { source, body } in inputs {
                let ready = async {
                    let permit = room.clone().acquire_owned().await.ok()?;
                    tokio::select! {
                        _ = waiting.wait_for(|bytes| *bytes < WAITING_BYTES) => {}
                        () = sender.closed() => {}
                    }
                    Some((sender.reserve().await.ok()?, permit))
                };
                let Some((place, permit)) = executor.block_on(ready) else { return };
                let (input, job, counter) =
                    (Input { source, body: job.load(body) }, job.clone(), counter.clone());
                let run = async move {
                    let _in_progress = permit;
                    let report = job.run(input).await;
                    let bytes = report
                        .outcome
                        .as_ref()
                        .map_or(0, |answer| json::footprint(answer.output()));
                    counter.send_modify(|waiting| *waiting += bytes);
                    (report, bytes)
                };
                place.send(Owned(executor.spawn(run.instrument(span.clone()))));
            }
        });
        Reports { started, current: None, feeder: Some(feeder), waiting_bytes }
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
