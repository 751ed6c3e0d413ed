//! The life of one call to a tool or a folder: counted, timed and, if it writes, seen through.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use lazaret_core::capability::Effect;
use lazaret_core::outcome::{Caveat, Code, Failure};
use lazaret_core::spend_limit::Cost;

use crate::failures::host_failed;
use crate::journal::{CallRecord, Charge, Event, Payee};
use crate::outage::{Attempts, FailedAttempt, Retry, Symptom};
use crate::owned::{Detached, Owned};
use crate::told::RecoverableError;
use crate::tree::Run;

/// How long a write that has begun may go on after its run is stopped. The deadline still holds.
const GRACE: Duration = Duration::from_secs(2);

/// The journal keeps a failed call as its words alone, so these also mark one that took effect.
const DONE_BUT: &str = "did what was asked, so do not repeat the call, but";

/// An agent's message starts with this. The code stays `tool_failed`, which released guests test for.
const NOT_FOUND: &str = "not_found: ";

/// Why a call gave no result.
pub(crate) enum CallError {
    /// The agent is told, and goes on.
    Recoverable(RecoverableError),
    /// The run ends.
    Fatal(Failure),
}

/// What went wrong behind a call, in the host's words.
#[derive(Debug)]
pub(crate) enum BackendError {
    /// It did not happen, or the other side says that it failed.
    Failed(String),
    /// The other side works, and does not have what was asked for.
    NotFound(String),
    /// It did not happen, and the fault lies with the other side and not with the call.
    TurnedAway(Symptom, String),
    /// It may or may not have happened.
    Unconfirmed(String),
    /// It happened, and what came back cannot be used.
    BadResult(String),
}

/// A call that has begun. Dropping it abandons a read, and leaves a write to finish.
pub(crate) enum PendingCall<T> {
    Refused(RecoverableError),
    Read(Owned<Result<T, CallError>>),
    Write(Detached<Result<T, CallError>>),
}

impl<T: Send + 'static> PendingCall<T> {
    /// Starts `work` as a task of its own. The run does not end while that lives.
    pub(crate) fn begin(
        run: &Arc<Run>,
        effect: Effect,
        work: impl Future<Output = Result<T, CallError>> + Send + 'static,
    ) -> Result<Self, Failure> {
        let mut state = run.state();
        run.accepts_work(&state)?;
        let work_guard = run.begin_work(&mut state, effect.changes_things());
        drop(state);
        let task = Detached::spawn(async move {
            let done = work.await;
            if let Err(CallError::Fatal(failure)) = &done {
                work_guard.fail(|| failure.clone());
            }
            done
        });
        Ok(if effect.changes_things() { Self::Write(task) } else { Self::Read(Owned(task)) })
    }

    /// The outer failure ends the run.
    pub(crate) async fn end(self) -> Result<Result<T, RecoverableError>, Failure> {
        let joined = match self {
            Self::Refused(told) => return Ok(Err(told)),
            Self::Read(task) => task.await,
            Self::Write(task) => task.await,
        };
        match joined.map_err(|_| host_failed())? {
            Ok(result) => Ok(Ok(result)),
            Err(CallError::Recoverable(told)) => Ok(Err(told)),
            Err(CallError::Fatal(failure)) => Err(failure),
        }
    }
}

/// Counts one tool call against the run and each of its ancestors.
pub(crate) async fn count(run: &Run) -> Result<(), Failure> {
    run.within(Charge::open(run, Payee::Tool)).await??.settle(Cost::Known(0));
    Ok(())
}

/// Counts a call and makes it. `subject` names what is called, as in "the tool `refund`".
pub(crate) async fn perform<T>(
    record: &CallRecord,
    subject: &str,
    effect: Effect,
    work: impl Future<Output = Result<T, BackendError>>,
) -> Result<T, CallError> {
    let run = &record.run;
    record.begin().await?;
    count(run).await?;
    let done = if effect.changes_things() {
        finish_write(record, work).await?
    } else {
        run.within(work).await?
    };
    done.map_err(|backend_error| match backend_error {
        BackendError::Unconfirmed(cause) if effect.changes_things() => {
            let remedy = match run.recording() {
                Some(_) => record.id.how_to_settle(),
                None => "find out whether it took effect before running this again".to_owned(),
            };
            let message =
                format!("a write to {subject} began and was not confirmed ({cause}); {remedy}");
            let failure = Failure::new(Code::OutcomeUnknown, message);
            run.mark_write_unconfirmed(&failure);
            failure.into()
        }
        BackendError::BadResult(cause) if effect.changes_things() => done_but(subject, &cause),
        backend_error => backend_error.into_call_error(subject),
    })
}

/// Like [`perform`], for a read tool. A read is safe to repeat, so it can wait out an outage.
pub(crate) async fn read<T, Sending: Future<Output = Result<T, BackendError>>>(
    record: &CallRecord,
    subject: &str,
    send: impl Fn() -> Sending,
) -> Result<T, CallError> {
    let run = &record.run;
    record.begin().await?;
    let send = || {
        send().map(|sent| {
            let (symptom, backend_error) = match sent {
                Err(backend_error @ BackendError::TurnedAway(symptom, _)) => {
                    (symptom, backend_error)
                }
                Err(backend_error @ BackendError::Unconfirmed(_)) => {
                    (Symptom::Unavailable, backend_error)
                }
                answered => return (Ok(answered), Cost::Known(0)),
            };
            (
                Err(FailedAttempt {
                    symptom,
                    retry: Retry::Never,
                    message: backend_error.describe(subject),
                }),
                Cost::Known(0),
            )
        })
    };
    let attempts = Attempts::new(run, &record.target, Code::ToolFailed, 1);
    match run.within(attempts.send(|| Payee::Tool, send)).await?? {
        Ok(answered) => answered.map_err(|backend_error| backend_error.into_call_error(subject)),
        Err(failure) => {
            if failure.retryable {
                let message =
                    format!("`{}` had to do without a result: {}", run.name(), failure.message);
                run.tree().add_caveat(Caveat::new("tool_unavailable", message));
            }
            Err(CallError::Recoverable(failure.into()))
        }
    }
}

impl BackendError {
    /// For a status that is not a success.
    pub(crate) fn of_status(status: u16, cause: String) -> Self {
        match status {
            401 => Self::TurnedAway(Symptom::KeyDoubted, cause),
            403 => Self::TurnedAway(Symptom::Refused, cause),
            408 | 429 => Self::TurnedAway(Symptom::Unavailable, cause),
            400..=499 => Self::Failed(cause),
            // A redirect or a gateway's error can come after the work was done.
            _ => Self::Unconfirmed(cause),
        }
    }

    pub(crate) fn into_call_error(self, subject: &str) -> CallError {
        let mut told = RecoverableError::new(Code::ToolFailed, self.describe(subject));
        if let Self::NotFound(_) = self {
            told.words.insert_str(0, NOT_FOUND);
        }
        CallError::Recoverable(told)
    }

    fn describe(&self, subject: &str) -> String {
        let (Self::Failed(cause)
        | Self::NotFound(cause)
        | Self::TurnedAway(_, cause)
        | Self::Unconfirmed(cause)
        | Self::BadResult(cause)) = self;
        format!("{subject} gave no result: {cause}")
    }
}

async fn finish_write<T>(
    record: &CallRecord,
    work: impl Future<Output = Result<T, BackendError>>,
) -> Result<Result<T, BackendError>, Failure> {
    let run = &record.run;
    run.within(run.tree().clear_write(&record.target)).await??;
    record.begin_write().await?;
    run.check_running_in_time()?;
    run.tree().begin_write()?;
    let grace = async {
        run.stopped().await;
        tokio::time::sleep(GRACE).await;
    };
    let lost = |cause: &str| Err(BackendError::Unconfirmed(cause.to_owned()));
    let work = std::pin::pin!(work);
    Ok(tokio::select! {
        biased;
        done = run.tree().clock.before(run.until, work) => done.unwrap_or_else(|| lost("the run's time ran out")),
        () = grace => lost("the run was stopped"),
    })
}

pub(crate) fn unrecorded_write(error: impl std::fmt::Display) -> Failure {
    Failure::of_storage(format!("a write could not be recorded, so it was not made: {error}"))
}

pub(crate) fn done_but(subject: &str, cause: &str) -> CallError {
    failed(format!("{subject} {DONE_BUT} {cause}"))
}

pub(crate) fn failed(message: String) -> CallError {
    CallError::Recoverable(RecoverableError::new(Code::ToolFailed, message))
}

/// A call outside the scope. The agent may go on, and the result says that it was tried.
pub(crate) fn denied(run: &Run, message: String) -> RecoverableError {
    denied_with_remedy(run, message, "")
}

/// `remedy` follows the message for the operator, and the agent never sees it.
pub(crate) fn denied_with_remedy(run: &Run, message: String, remedy: &str) -> RecoverableError {
    run.audit(|| Event::Denied { reason: &message });
    let in_full = format!("{message}{remedy}");
    let caveat = format!("`{}` was denied a call: {in_full}", run.name());
    run.tree().add_caveat(Caveat::new("call_denied", caveat));
    RecoverableError { failure: Failure::new(Code::PermissionDenied, in_full), words: message }
}

impl CallError {
    /// Whether it is of a write that was made, and only lacks a result.
    pub(crate) fn took_effect(&self) -> bool {
        matches!(self, Self::Recoverable(told) if told.failure.code == Code::ToolFailed && told.words.contains(DONE_BUT))
    }

    pub(crate) fn failure(&self) -> Failure {
        match self {
            Self::Recoverable(RecoverableError { failure, .. }) | Self::Fatal(failure) => {
                failure.clone()
            }
        }
    }
}

impl From<RecoverableError> for CallError {
    fn from(told: RecoverableError) -> Self {
        Self::Recoverable(told)
    }
}

impl From<Failure> for CallError {
    fn from(failure: Failure) -> Self {
        Self::Fatal(failure)
    }
}
