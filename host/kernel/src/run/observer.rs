//! Hooks for code outside the kernel to watch a tree and refuse its steps. They cannot grant anything.

use std::io;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use lazaret_core::{Failure, Usd};

use super::{RunTicket, Tree};
use crate::report::Report;

/// An error refuses the step, and ends the run.
pub type Decision<'a> = BoxFuture<'a, Result<(), Failure>>;

/// A job can have one observer, and so can a [`RunTicket`]. No kernel state is locked during a call.
pub trait Observer: Send + Sync {
    /// Called once the tree is in the journal, before it does anything. The tree's clock is paused meanwhile.
    fn before_start(&self) -> Decision<'_> {
        async { Ok(()) }.boxed()
    }

    /// Called before a call is made, with `worst_case` already reserved. Never concurrent within one tree.
    fn before_spend<'a>(&'a self, tree: TreeView<'a>, worst_case: u64) -> Decision<'a>;

    /// A reservation of `worst_case` has been replaced by the real cost. This must not block.
    fn after_spend(&self, _tree: TreeView<'_>, _worst_case: u64) {}

    /// A write to `target` is about to be entered in the journal.
    fn before_write<'a>(&'a self, _target: &'a str) -> Decision<'a> {
        async { Ok(()) }.boxed()
    }

    /// Passes the result to report if the process dies from now on. An error stops the next step.
    fn checkpoint(&self, _at: Checkpoint, _result: Report) -> BoxFuture<'_, io::Result<()>> {
        async { Ok(()) }.boxed()
    }

    /// The tree has ended, and its caller gets `report` once this is done.
    fn ended<'a>(&'a self, _report: &'a Report) -> BoxFuture<'a, ()> {
        async {}.boxed()
    }
}

/// The points at which the result to report after a crash changes.
#[derive(Debug, Clone, Copy)]
pub enum Checkpoint {
    /// A recorded tree is about to be written to the journal.
    BeforeRecording,
    /// The tree is about to make its first write, or could be resumed and then make one.
    BeforeWriting,
}

/// What an [`Observer`] can see of a tree.
#[derive(Clone, Copy)]
pub struct TreeView<'a>(pub(super) &'a Tree);

impl<'a> TreeView<'a> {
    pub fn ticket(self) -> &'a RunTicket {
        &self.0.ticket
    }

    /// What all of the job's inputs have spent and reserved.
    pub fn job_total(self) -> Usd {
        self.0.job.budget.committed()
    }
}

impl Tree {
    pub(crate) fn observers(&self) -> impl Iterator<Item = &Arc<dyn Observer>> {
        self.job.observer.iter().chain(&self.ticket.observer)
    }

    pub(crate) async fn before_start(&self) -> Result<(), Failure> {
        for observer in self.observers() {
            self.unless_cancelled(self.clock.stopped_for(observer.before_start())).await?;
        }
        Ok(())
    }

    pub(crate) async fn before_write(&self, target: &str) -> Result<(), Failure> {
        for observer in self.observers() {
            observer.before_write(target).await?;
        }
        Ok(())
    }

    pub(super) async fn checkpoint(&self, at: Checkpoint, result: Failure) -> io::Result<()> {
        for observer in self.observers() {
            observer.checkpoint(at, self.report(Err(result.clone()))).await?;
        }
        Ok(())
    }
}
