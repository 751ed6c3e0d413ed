//! The thread that writes for a whole runtime. It commits in groups, in the order that it was told.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use rusqlite::{Connection, TransactionBehavior};

use super::page::Page;
use super::{Trouble, database};
use crate::{Error, lock};

/// How long a page that nobody waits for may wait for others.
const LINGER: Duration = Duration::from_millis(100);

/// Why a page of a tree was not written. None of its later ones is, so the journal never has a gap
/// with more after it.
pub(super) type Loss = Arc<OnceLock<Error>>;

pub(crate) struct Writer {
    pub(super) path: PathBuf,
    shared: Arc<(Mutex<Queue>, Condvar)>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Queue {
    pages: Vec<(Page, Loss)>,
    /// Each is called once the pages before it are written or lost.
    waiting: Vec<Box<dyn FnOnce() + Send>>,
    needs_the_disk: bool,
    is_closed: bool,
}

impl Writer {
    /// This blocks.
    pub(crate) fn open(path: &Path) -> Result<Self, Error> {
        let mut database = database::open(path).map_err(|trouble| trouble.about(path))?;
        let shared = Arc::<(Mutex<Queue>, Condvar)>::default();
        let (theirs, place) = (shared.clone(), path.to_owned());
        let thread = std::thread::Builder::new()
            .name("lazaret-journal".to_owned())
            .spawn(move || serve(&mut database, &place, &theirs.0, &theirs.1))
            .map_err(|error| Trouble::from(error).about(path))?;
        Ok(Self { path: path.to_owned(), shared, thread: Some(thread) })
    }

    pub(super) fn add(&self, page: Page, loss: &Loss) {
        let mut queue = lock(&self.shared.0);
        queue.pages.push((page, loss.clone()));
        if queue.pages.len() == 1 {
            self.shared.1.notify_one();
        }
    }

    /// A committed page outlives the process. One that is on the disk also outlives a power cut.
    pub(super) async fn commit(&self, page: Page, loss: &Loss, needs_the_disk: bool) {
        let (done, written) = tokio::sync::oneshot::channel();
        self.wake(|queue| {
            queue.pages.push((page, loss.clone()));
            queue.waiting.push(Box::new(|| _ = done.send(())));
            queue.needs_the_disk |= needs_the_disk;
        });
        if written.await.is_err() {
            loss.get_or_init(|| Error::in_file(&self.path, "the journal's thread has ended"));
        }
    }

    /// Waits for all that has been added. This blocks.
    pub(crate) fn flush(&self) {
        let (done, written) = std::sync::mpsc::channel();
        self.wake(|queue| queue.waiting.push(Box::new(move || _ = done.send(()))));
        _ = written.recv();
    }

    fn wake(&self, change: impl FnOnce(&mut Queue)) {
        change(&mut lock(&self.shared.0));
        self.shared.1.notify_one();
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.wake(|queue| queue.is_closed = true);
        _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Queue {
    fn can_wait(&mut self) -> bool {
        self.waiting.is_empty() && !self.is_closed
    }
}

fn serve(database: &mut Connection, path: &Path, queue: &Mutex<Queue>, woken: &Condvar) {
    let (mut last_error, mut is_damaged) = (None, false);
    loop {
        let idle =
            woken.wait_while(lock(queue), |queue| queue.pages.is_empty() && queue.can_wait());
        let lingered = woken.wait_timeout_while(
            idle.unwrap_or_else(PoisonError::into_inner),
            LINGER,
            Queue::can_wait,
        );
        let group = std::mem::take(&mut *lingered.unwrap_or_else(PoisonError::into_inner).0);
        let (pages, losses): (Vec<_>, Vec<_>) =
            group.pages.into_iter().filter(|(_, loss)| loss.get().is_none()).unzip();
        if !is_damaged && !pages.is_empty() {
            let trouble = write(database, pages, group.needs_the_disk).err();
            is_damaged = trouble.as_ref().is_some_and(Trouble::is_damage);
            let error = trouble.map(|trouble| trouble.about(path));
            if let Some(error) = error.as_ref().filter(|_| error != last_error) {
                tracing::warn!("{error}; the runs that it misses can make no write");
            }
            last_error = error;
        }
        if let Some(error) = &last_error {
            losses.iter().for_each(|loss| _ = loss.set(error.clone()));
        }
        group.waiting.into_iter().for_each(|wake| wake());
        if group.is_closed {
            return;
        }
    }
}

fn write(database: &mut Connection, pages: Vec<Page>, needs_the_disk: bool) -> Result<(), Trouble> {
    database.pragma_update(None, "synchronous", if needs_the_disk { "FULL" } else { "NORMAL" })?;
    let transaction = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
    Page::write_all(pages, &transaction)?;
    Ok(transaction.commit()?)
}
