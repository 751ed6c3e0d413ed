//! The journal's writer thread, one per runtime. It commits pages in groups, in the order they were queued.
//!
//! While the journal is full, locked or cannot be opened, pages wait in a bounded queue and the thread keeps
//! trying.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use lazaret_core::text::counted;
use lazaret_core::{Error, lock};
use lazaret_kernel::{Commit, Event, Page};
use tokio::sync::oneshot;

use crate::claim::Claim;
use crate::connection::WriterConnection;
use crate::database::PATIENCE;
use crate::error::JournalError;

/// How long the thread gathers pages into a group when no caller is waiting for a commit.
const LINGER: Duration = Duration::from_millis(100);

/// The pause between attempts while the journal is failing.
const RETRY: Duration = Duration::from_millis(250);

/// While the journal is failing, a new tree's pages are dropped once the queue holds this much. Trees that
/// already have pages may fill it to twice this size, so that most of them stay complete.
const MAX_QUEUED_BYTES: usize = 4 << 20;

pub struct Writer {
    pub(super) path: PathBuf,
    shared: Arc<SharedQueue>,
    thread: Option<JoinHandle<()>>,
}

/// The writer's state for one tree.
#[derive(Default)]
pub(crate) struct TreeQueueState {
    /// Why one of the tree's pages was dropped. All later pages are dropped too, so its log never has a gap.
    pub(super) loss: OnceLock<Error>,
    has_pages: AtomicBool,
    /// No other process may resume a recorded tree while pages of it are queued.
    pub(super) claim: OnceLock<Arc<Claim>>,
}

#[derive(Default)]
struct SharedQueue {
    queue: Mutex<Queue>,
    woken: Condvar,
}

#[derive(Default)]
struct Queue {
    pages: Vec<Queued>,
    flushes: Vec<Flush>,
    /// The size of `pages`, plus the pages that the thread has taken and not yet written.
    bytes: usize,
    /// How many trees have lost pages since the last `Dropped` audit entry.
    dropped_trees: u64,
    has_waiters: bool,
    is_closed: bool,
    has_been_tried: bool,
    fault: Option<WriterFault>,
}

struct Queued {
    page: Page,
    sender: Arc<TreeQueueState>,
    waiter: Option<(Commit, oneshot::Sender<Result<(), Error>>)>,
}

/// A callback to run after the next write attempt. With `is_patient`, it waits out another process's lock.
struct Flush {
    is_patient: bool,
    done: Box<dyn FnOnce() + Send>,
}

struct WriterFault {
    error: Error,
    since: Instant,
    is_open: bool,
}

impl Writer {
    /// Starts the writer thread. If the journal cannot be opened now, the thread retries later. This blocks.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let (mut store, shared) = (WriterConnection::new(path), Arc::<SharedQueue>::default());
        if let Err(error) = store.open() {
            let mut queue = lock(&shared.queue);
            queue.has_been_tried = true;
            queue.fault = Some(WriterFault {
                error: error.about(path),
                since: Instant::now(),
                is_open: false,
            });
        }
        let mut thread =
            WriterThread { store, shared: shared.clone(), pages: Vec::new(), flushes: Vec::new() };
        let thread = std::thread::Builder::new()
            .name("lazaret-journal".to_owned())
            .spawn(move || while thread.write_next_group() {})
            .map_err(|error| JournalError::from(error).about(path))?;
        Ok(Self { path: path.to_owned(), shared, thread: Some(thread) })
    }

    /// Why the journal is failing, if it is.
    pub fn fault(&self) -> Option<Error> {
        self.queue().fault.as_ref().map(|fault| fault.error.clone())
    }

    /// Like `fault`, but only if the journal cannot even be opened.
    pub fn fault_in_opening(&self) -> Option<Error> {
        self.queue().fault.as_ref().filter(|it| !it.is_open).map(|fault| fault.error.clone())
    }

    /// Waits for the very first attempt to write, so that [`fault`](Self::fault) is known.
    pub(crate) async fn first_attempt(&self) {
        if !self.queue().has_been_tried {
            let (done, tried) = oneshot::channel();
            self.after_next_attempt(false, move || _ = done.send(()));
            _ = tried.await;
        }
    }

    pub(super) fn add(&self, page: Page, sender: &Arc<TreeQueueState>) {
        let mut queue = self.queue();
        queue.push(Queued { page, sender: sender.clone(), waiter: None });
        if queue.pages.len() == 1 {
            self.shared.woken.notify_one();
        }
    }

    /// Queues a page and waits until it is committed, after which it survives a crash of the process.
    pub(super) async fn commit(
        &self,
        page: Page,
        sender: &Arc<TreeQueueState>,
        commit: Commit,
    ) -> Result<(), Error> {
        let (done, written) = oneshot::channel();
        self.wake(|queue| {
            queue.push(Queued { page, sender: sender.clone(), waiter: Some((commit, done)) })
        });
        let has_ended = || Error::in_file(&self.path, "the journal's thread has ended");
        written.await.unwrap_or_else(|_| Err(sender.loss.get_or_init(has_ended).clone()))
    }

    /// Blocks until all queued pages are written. Returns at once if the journal is failing.
    pub fn catch_up(&self) {
        if self.fault().is_none() {
            self.wait(false);
        }
    }

    /// Blocks for one more attempt to write all queued pages, waiting out another process's lock.
    pub fn flush(&self) {
        self.wait(true);
    }

    fn wait(&self, is_patient: bool) {
        let (done, tried) = std::sync::mpsc::channel();
        self.after_next_attempt(is_patient, move || _ = done.send(()));
        _ = tried.recv();
    }

    fn after_next_attempt(&self, is_patient: bool, done: impl FnOnce() + Send + 'static) {
        self.wake(|queue| queue.flushes.push(Flush { is_patient, done: Box::new(done) }));
    }

    fn wake(&self, change: impl FnOnce(&mut Queue)) {
        let mut queue = self.queue();
        change(&mut queue);
        queue.has_waiters = true;
        self.shared.woken.notify_one();
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        lock(&self.shared.queue)
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.wake(|queue| queue.is_closed = true);
        _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Queue {
    fn push(&mut self, queued: Queued) {
        let Queued { page, sender, .. } = &queued;
        let is_known = sender.has_pages.swap(true, Ordering::Relaxed);
        let limit = MAX_QUEUED_BYTES * if is_known { 2 } else { 1 };
        if let Some(WriterFault { error, .. }) = self.fault.as_ref().filter(|_| self.bytes > limit)
        {
            self.dropped_trees += u64::from(sender.loss.set(error.clone()).is_ok());
        }
        if sender.loss.get().is_none() {
            self.bytes += page.bytes();
            self.pages.push(queued);
        }
    }
}

struct WriterThread {
    store: WriterConnection,
    shared: Arc<SharedQueue>,
    /// Taken from the queue, and not yet written.
    pages: Vec<Queued>,
    flushes: Vec<Flush>,
}

impl WriterThread {
    /// Writes one group of pages. Returns false once the writer is closed and has nothing left to retry.
    fn write_next_group(&mut self) -> bool {
        let (is_closed, is_failing, dropped_trees) = self.take_group();
        self.discard(|it| it.sender.loss.get().is_some());
        let gap = (dropped_trees > 0)
            .then(|| Page::new(None, false).audit(None, &Event::Dropped { runs: dropped_trees }));
        let mut commits = self.pages.iter().filter_map(|it| it.waiter.as_ref());
        let needs_the_disk = commits.any(|(commit, _)| commit.needs_the_disk);
        let pages = Vec::from_iter(self.pages.iter().map(|it| &it.page).chain(&gap));
        let written = match pages.is_empty() && !is_failing {
            true => Ok(()),
            false => self.store.write(&pages, needs_the_disk),
        };
        let is_waiting_for_a_lock = match written {
            Ok(()) => {
                self.succeed(dropped_trees);
                false
            }
            Err(error) => self.fail(error),
        };
        let over = self.flushes.extract_if(.., |it| !(it.is_patient && is_waiting_for_a_lock));
        over.for_each(|flush| (flush.done)());
        !is_closed || is_waiting_for_a_lock
    }

    fn take_group(&mut self) -> (bool, bool, u64) {
        let SharedQueue { queue, woken } = &*self.shared;
        let is_idle = |it: &mut Queue| it.pages.is_empty() && !it.has_waiters && it.fault.is_none();
        let queue = woken.wait_while(lock(queue), is_idle).unwrap_or_else(PoisonError::into_inner);
        let pause = if queue.fault.is_some() { RETRY } else { LINGER };
        let lingered = woken.wait_timeout_while(queue, pause, |queue| !queue.has_waiters);
        let (mut queue, _) = lingered.unwrap_or_else(PoisonError::into_inner);
        self.pages.append(&mut queue.pages);
        self.flushes.append(&mut queue.flushes);
        queue.has_waiters = false;
        (queue.is_closed, queue.fault.is_some(), queue.dropped_trees)
    }

    fn succeed(&mut self, dropped_trees: u64) {
        let mut queue = lock(&self.shared.queue);
        let was_failing = queue.fault.take().is_some();
        queue.has_been_tried |= !self.pages.is_empty();
        queue.dropped_trees -= dropped_trees;
        drop(queue);
        if was_failing {
            let missing = counted(dropped_trees, "run");
            tracing::warn!("the journal can be written again; it lacks entries of {missing}");
        }
        let waiters = Vec::from_iter(self.pages.iter_mut().filter_map(|it| it.waiter.take()));
        // Drop the pages before waking the waiters, so that the queue no longer holds their trees' claims.
        self.discard(|_| true);
        waiters.into_iter().for_each(|(_, done)| _ = done.send(Ok(())));
    }

    /// Handles a failed write. Returns whether callers keep waiting, as they do for a while on a lock.
    fn fail(&mut self, error: JournalError) -> bool {
        let (is_locked, is_refused) = (error.is_lock(), error.is_permanent());
        let error = error.about(self.store.path());
        let mut queue = lock(&self.shared.queue);
        let earlier = queue.fault.as_ref().map(|fault| fault.since);
        let since = earlier.unwrap_or_else(Instant::now);
        queue.fault =
            Some(WriterFault { error: error.clone(), since, is_open: self.store.is_open() });
        queue.has_been_tried = true;
        let keeps_waiting = is_locked && since.elapsed() < PATIENCE;
        for Queued { sender, waiter, .. } in self.pages.iter_mut().filter(|_| !keeps_waiting) {
            let waiter = waiter.take();
            if waiter.as_ref().is_some_and(|(commit, _)| commit.drop_on_failure) {
                _ = sender.loss.set(error.clone());
            } else if is_refused {
                queue.dropped_trees += u64::from(sender.loss.set(error.clone()).is_ok());
            }
            waiter.into_iter().for_each(|(_, done)| _ = done.send(Err(error.clone())));
        }
        drop(queue);
        if earlier.is_none() {
            tracing::warn!(
                "{error}; until that passes, runs are not audited and can make no write"
            );
        }
        keeps_waiting
    }

    fn discard(&mut self, is_over: impl Fn(&Queued) -> bool) {
        let bytes: usize =
            self.pages.extract_if(.., |it| is_over(it)).map(|it| it.page.bytes()).sum();
        lock(&self.shared.queue).bytes -= bytes;
    }
}
