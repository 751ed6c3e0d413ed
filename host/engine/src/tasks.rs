//! Helpers that run work on another Tokio task or on a blocking thread.

use lazaret_core::{Error, ErrorKind};
use tokio::task::JoinError;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

/// Waits for a task, and returns an error only if it panicked.
///
/// An executor that shuts down cancels its tasks one by one. A run must not record that as a failure, so on
/// cancellation this future stays pending until it is dropped too.
pub async fn join<T>(task: impl Future<Output = Result<T, JoinError>>) -> Result<T, JoinError> {
    match task.await {
        Err(error) if error.is_cancelled() => std::future::pending().await,
        joined => joined,
    }
}

/// Starts a task that is aborted when its handle is dropped.
pub fn spawn_owned<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> AbortOnDropHandle<T> {
    AbortOnDropHandle::new(tokio::spawn(work.in_current_span()))
}

/// Runs `work` as a task, so that it has a full stack and a panic in it harms nobody else.
pub fn run_as_task<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> impl Future<Output = Result<T, JoinError>> {
    join(spawn_owned(work))
}

/// Runs `work` on a thread where it may block.
pub fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> impl Future<Output = Result<T, JoinError>> {
    join(tokio::task::spawn_blocking(work))
}

/// Like [`blocking`], for set-up work that can fail.
pub async fn try_blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    blocking(work).await.map_err(|panic| ErrorKind::System.because(panic))?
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
        let running = spawn_owned(std::future::pending::<()>());
        executor.shutdown_background();
        assert!(running.is_finished());
        assert!(join(running).now_or_never().is_none() && blocking(|| ()).now_or_never().is_none());
    }
}
