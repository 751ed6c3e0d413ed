//! Implements the kernel's `Observer` by calling the hooks of a [`Task`](crate::Task).

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, mpsc};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use lazaret_engine::blocking;
use lazaret_kernel::{Checkpoint, Decision, Observer, TreeView};
use tokio::sync::oneshot;

use crate::{Failure, Report, Usd, lock};

type Hook<T> = Arc<dyn Fn(T) -> io::Result<()> + Send + Sync>;
type CheckpointHook = Arc<dyn Fn(&Report) -> io::Result<()> + Send + Sync>;
type ReportHook = Arc<dyn Fn(&Report) + Send + Sync>;

#[derive(Clone, Default)]
pub(crate) struct Hooks {
    pub(crate) on_spend: Option<Arc<SpendHook>>,
    pub(crate) before_start: Option<CheckpointHook>,
    pub(crate) before_write: Option<CheckpointHook>,
    pub(crate) on_report: Option<ReportHook>,
}

/// Calls the `on_spend` hook on its own thread, so that it may block and still gets the totals in order.
pub(crate) struct SpendHook {
    hook: Hook<Usd>,
    /// The thread starts with the first total.
    queue: Mutex<Option<mpsc::Sender<QueuedTotal>>>,
}

/// A total and its reply channel. An entry with no total only waits for the earlier entries.
type QueuedTotal = (Option<Usd>, oneshot::Sender<io::Result<()>>);

impl SpendHook {
    pub(crate) fn new(hook: Hook<Usd>) -> Arc<Self> {
        Arc::new(Self { hook, queue: Mutex::default() })
    }

    /// Queues the job's current total at once. The returned future only waits for the hook to finish.
    fn send(&self, tree: Option<TreeView<'_>>) -> impl Future<Output = io::Result<()>> + use<> {
        let (mut queue, (done, reply)) = (lock(&self.queue), oneshot::channel());
        if tree.is_some() && queue.is_none() {
            let (hook, (sender, totals)) = (self.hook.clone(), mpsc::channel::<QueuedTotal>());
            let call_for_each = move || {
                for (total, done) in totals {
                    // A panic drops `done`, which fails that one call.
                    let called = catch_unwind(AssertUnwindSafe(|| total.map_or(Ok(()), &*hook)));
                    _ = called.map(|result| done.send(result));
                }
            };
            *queue = std::thread::Builder::new().spawn(call_for_each).ok().map(|_| sender);
        }
        // The total is read under the lock, so a later one is never queued before an earlier one.
        _ = queue.as_ref().map(|queue| queue.send((tree.map(TreeView::job_total), done)));
        reply.map(|reply| reply.unwrap_or_else(|_| Err(io::Error::other("`on_spend` panicked"))))
    }
}

impl Observer for Hooks {
    fn before_spend<'a>(&'a self, tree: TreeView<'a>, worst_case: u64) -> Decision<'a> {
        Box::pin(async move {
            let Some(hook) = self.on_spend.as_ref().filter(|_| worst_case > 0) else {
                return Ok(());
            };
            hook.send(Some(tree)).await.map_err(|error| {
                let cause = "the spend could not be recorded, so nothing was sent";
                Failure::of_storage(format!("{cause}: {error}"))
            })
        })
    }

    /// Does not wait for the hook. If this update is lost, the stored total still has the reservation.
    fn after_spend(&self, tree: TreeView<'_>, worst_case: u64) {
        self.on_spend.iter().filter(|_| worst_case > 0).for_each(|it| drop(it.send(Some(tree))));
    }

    fn checkpoint(&self, at: Checkpoint, result: Report) -> BoxFuture<'_, io::Result<()>> {
        let hook = match at {
            Checkpoint::BeforeRecording => self.before_start.clone(),
            Checkpoint::BeforeWriting => self.before_write.clone(),
        };
        Box::pin(async move {
            let Some(hook) = hook else { return Ok(()) };
            blocking(move || hook(&result)).await.map_err(io::Error::other)?
        })
    }

    fn ended<'a>(&'a self, report: &'a Report) -> BoxFuture<'a, ()> {
        // Before any await, so that a caller who drops the run cannot lose the report.
        self.on_report.iter().for_each(|hook| hook(report));
        Box::pin(async move {
            if let Some(hook) = &self.on_spend {
                _ = hook.send(None).await;
            }
        })
    }
}
