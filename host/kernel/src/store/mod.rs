//! The journal's row and event types, and the [`RowStore`] trait through which the kernel writes them.
//!
//! The serde names in this module are the journal's format, so none of them can be changed.

mod event;
mod evidence;
mod history;
mod page;
mod quota;
mod rows;
mod tape;
mod wire;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use lazaret_core::Error;

pub(crate) use self::event::StartedEvent;
pub use self::event::{ApprovalAnswer, Event, ModelUsage, PRUNED, UNFINISHED};
pub use self::evidence::{CallSummary, Evidence, ShownDocument, ShownText};
pub use self::history::{History, StoredRows};
pub use self::page::{ListChange, Page, PageChange};
pub use self::quota::{QuotaCharge, QuotaClaim, QuotaFilter, QuotaRow, QuotaUsage, SharedQuotas};
pub(crate) use self::rows::{Amounts, DenialRow, EndRow, RaceRow};
pub use self::rows::{
    ApprovalVerdict, CallRow, CallState, ChargeRow, ChildRow, DocumentRow, JobRow, QuestionRow,
    ResultRow, Row, Rows, SummaryRow, TranscriptRow,
};
pub(crate) use self::tape::GuestCall;
pub use self::tape::{Exchange, GuestExit, TapeEnd, TapeStart};
pub use self::wire::Bytes;
pub(crate) use self::wire::Wire;

pub(crate) use self::wire::as_record;

/// Stores one tree's pages, in the order in which they are given.
pub trait RowStore: Send + Sync {
    /// The tree's stored rows: `None` unless the tree is recorded, and empty unless it is being resumed.
    fn history(&self) -> Option<Arc<History>>;

    /// Queues a page, and does not wait for it.
    fn add(&self, page: Page);

    /// Queues a page, and waits until it would survive the death of the process.
    fn commit(&self, page: Page, commit: Commit) -> BoxFuture<'_, Result<(), Error>>;

    /// Returns an error if any of the tree's pages has been dropped.
    fn check(&self) -> Result<(), Error>;

    /// Whether writes are failing now, so that a new page would have to wait in the queue.
    fn is_failing(&self) -> bool;

    /// Waits for the store's first write attempt, after which `is_failing` is meaningful.
    fn first_attempt(&self) -> BoxFuture<'_, ()>;

    /// Releases this process's claim on a recorded tree, so that another process can resume it.
    fn release(&self, has_ended: bool);
}

/// Options for [`RowStore::commit`].
#[derive(Clone, Copy)]
pub struct Commit {
    /// Whether the page must be synced to disk, to survive a power cut.
    pub needs_the_disk: bool,
    /// Whether to drop the page if it cannot be written now. Otherwise it stays in the queue.
    pub drop_on_failure: bool,
}
