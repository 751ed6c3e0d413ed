//! What the kernel has stored about each tree, and the trait through which it stores that.
//!
//! The serde names in this module are the journal's format, so none of them can be changed.

mod event;
mod history;
mod page;
mod rows;
mod tape;
mod wire;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use lazaret_core::Error;

pub(crate) use self::event::StartedEvent;
pub use self::event::{ApprovalAnswer, Event, PRUNED, UNFINISHED};
pub use self::history::{History, StoredRows};
pub use self::page::{ListChange, Page, PageChange};
pub(crate) use self::rows::{Amounts, DenialRow, EndRow, RaceRow};
pub use self::rows::{
    CallRow, CallState, ChargeRow, ChildRow, DocumentRow, JobRow, QuestionRow, ResultRow, Row,
    Rows, TranscriptRow,
};
pub(crate) use self::tape::GuestCall;
pub use self::tape::{Exchange, GuestExit, TapeEnd, TapeStart};
pub use self::wire::Bytes;
pub(crate) use self::wire::Wire;

pub(crate) use self::wire::as_record;

/// Stores one tree's pages, in the order in which they are given.
pub trait RowStore: Send + Sync {
    /// Only a recorded tree has a history. It is empty unless the tree is being resumed.
    fn history(&self) -> Option<Arc<History>>;

    /// Queues a page, and does not wait for it.
    fn add(&self, page: Page);

    /// Queues a page, and waits until it would survive the death of the process.
    fn commit(&self, page: Page, commit: Commit) -> BoxFuture<'_, Result<(), Error>>;

    /// It is an error if any of the tree's pages has been dropped.
    fn check(&self) -> Result<(), Error>;

    /// Whether a page that was added now would not be written at once.
    fn is_failing(&self) -> bool;

    /// Waits until the store has tried to write at all, so that `is_failing` is known.
    fn first_attempt(&self) -> BoxFuture<'_, ()>;

    /// Lets another process take a recorded tree.
    fn release(&self, has_ended: bool);
}

/// What a caller waits for.
#[derive(Clone, Copy)]
pub struct Commit {
    /// Whether the page must also outlive a power cut.
    pub needs_the_disk: bool,
    /// Whether to drop the page if it cannot be written now. Otherwise it stays in the queue.
    pub is_now_or_never: bool,
}
