//! Tasks, and waiting for them.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::task::{JoinError, JoinHandle};
use tracing::Instrument;

/// A task that goes on when this is dropped. It gives an error only if it panics.
///
/// An executor that shuts down cancels its tasks one by one. A run that took that for a failure would
/// record it as its result, so it waits to be dropped too.
#[derive(Debug)]
pub(crate) struct Detached<T>(Option<JoinHandle<T>>);

/// A task that is aborted when this is dropped.
#[derive(Debug)]
pub(crate) struct Owned<T>(pub(crate) Detached<T>);

/// Runs `work` on a thread where it may block.
pub(crate) fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Detached<T> {
    Detached(Some(tokio::task::spawn_blocking(work)))
}

impl<T: Send + 'static> Detached<T> {
    pub(crate) fn spawn(work: impl Future<Output = T> + Send + 'static) -> Self {
        Self(Some(tokio::spawn(work.in_current_span())))
    }
}

impl<T: Send + 'static> Owned<T> {
    pub(crate) fn spawn(work: impl Future<Output = T> + Send + 'static) -> Self {
        Self(Detached::spawn(work))
    }
}

impl<T> Future for Detached<T> {
    type Output = Result<T, JoinError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let Some(task) = &mut self.0 else { return Poll::Pending };
        let joined = ready!(Pin::new(task).poll(context));
        self.0 = None;
        if joined.as_ref().is_err_and(JoinError::is_cancelled) {
            Poll::Pending
        } else {
            Poll::Ready(joined)
        }
    }
}

impl<T> Future for Owned<T> {
    type Output = Result<T, JoinError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.0).poll(context)
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        self.0.0.iter().for_each(JoinHandle::abort);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_shutdown_is_no_failure_of_a_task() {
        let executor = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let handle = executor.handle().clone();
        let _inside = handle.enter();
        let mut running = Detached::spawn(std::future::pending::<()>());
        executor.shutdown_background();
        for task in [&mut running, &mut blocking(|| ())] {
            assert!((&mut *task).now_or_never().is_none() && task.0.is_none());
        }
    }
}
