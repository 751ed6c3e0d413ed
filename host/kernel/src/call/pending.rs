//! Runs a tool or folder call as a separate task, so that the guest can keep running.

use std::sync::Arc;

use lazaret_core::{Effect, Failure};
use lazaret_engine::join;
use tokio::task::JoinHandle;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::report::{CallError, RecoverableError, host_failed};
use crate::run::Run;

/// A call that has begun. Dropping it abandons a read, and leaves a write to finish.
pub(crate) enum PendingCall<T> {
    Refused(RecoverableError),
    Read(AbortOnDropHandle<Result<T, CallError>>),
    Write(JoinHandle<Result<T, CallError>>),
}

impl<T: Send + 'static> PendingCall<T> {
    /// Spawns `work` as a task. The run cannot end until that task does.
    pub(crate) fn begin(
        run: &Arc<Run>,
        effect: Effect,
        work: impl Future<Output = Result<T, CallError>> + Send + 'static,
    ) -> Result<Self, Failure> {
        let mut state = run.state();
        run.accepts_work(&state)?;
        let work_guard = run.begin_work(&mut state, effect.changes_things());
        drop(state);
        let task = async move {
            let done = work.await;
            if let Err(CallError::Fatal(failure)) = &done {
                work_guard.fail(|| failure.clone());
            }
            done
        };
        let task = tokio::spawn(task.in_current_span());
        Ok(if effect.changes_things() {
            Self::Write(task)
        } else {
            Self::Read(AbortOnDropHandle::new(task))
        })
    }

    /// Waits for the call. The guest gets the inner error; the outer ends the run.
    pub(crate) async fn end(self) -> Result<Result<T, RecoverableError>, Failure> {
        let joined = match self {
            Self::Refused(error) => return Ok(Err(error)),
            Self::Read(task) => join(task).await,
            Self::Write(task) => join(task).await,
        };
        match joined.map_err(|_| host_failed())? {
            Ok(result) => Ok(Ok(result)),
            Err(CallError::Recoverable(error)) => Ok(Err(error)),
            Err(CallError::Fatal(failure)) => Err(failure),
        }
    }
}
