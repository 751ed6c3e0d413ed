//! The life of one call to a tool or a folder: counted, timed and, if it writes, seen through.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use lazaret_core::capability::Effect;
use lazaret_core::outcome::{Caveat, Code, Failure};
use lazaret_core::purse::Cost;

use crate::failures::host_failed;
use crate::journal::{Charge, Event, Payee, Turn};
use crate::outage::{Attempts, Miss, Retry, Symptom};
use crate::owned::{Detached, Owned};
use crate::told::Told;
use crate::tree::Node;

/// How long a write that has begun may go on after its run is stopped. The deadline still holds.
const GRACE: Duration = Duration::from_secs(2);

/// The journal keeps a failed call as its words alone, so these also mark one that took effect.
const DONE_BUT: &str = "did what was asked, so do not repeat the call, but";

/// An agent's message starts with this. The code stays `tool_failed`, which released guests test for.
const NOT_FOUND: &str = "not_found: ";

/// Why a call gave no result.
pub(crate) enum Stop {
    /// The agent is told, and goes on.
    Told(Told),
    /// The run ends.
    Fatal(Failure),
}

/// What went wrong behind a call, in the host's words.
#[derive(Debug)]
pub(crate) enum Mishap {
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
pub(crate) enum Underway<T> {
    Refused(Told),
    Read(Owned<Result<T, Stop>>),
    Write(Detached<Result<T, Stop>>),
}

impl<T: Send + 'static> Underway<T> {
    /// Starts `work` as a task of its own. The run does not end while that lives.
    pub(crate) fn begin(
        node: &Arc<Node>,
        effect: Effect,
        work: impl Future<Output = Result<T, Stop>> + Send + 'static,
    ) -> Result<Self, Failure> {
        let mut state = node.state();
        node.accepts_work(&state)?;
        let duty = node.duty(&mut state, effect.changes_things());
        drop(state);
        let task = Detached::spawn(async move {
            let done = work.await;
            if let Err(Stop::Fatal(failure)) = &done {
                duty.fail(|| failure.clone());
            }
            done
        });
        Ok(if effect.changes_things() { Self::Write(task) } else { Self::Read(Owned(task)) })
    }

    /// The outer failure ends the run.
    pub(crate) async fn end(self) -> Result<Result<T, Told>, Failure> {
        let joined = match self {
            Self::Refused(told) => return Ok(Err(told)),
            Self::Read(task) => task.await,
            Self::Write(task) => task.await,
        };
        match joined.map_err(|_| host_failed())? {
            Ok(result) => Ok(Ok(result)),
            Err(Stop::Told(told)) => Ok(Err(told)),
            Err(Stop::Fatal(failure)) => Err(failure),
        }
    }
}

/// Counts one tool call against the run and each of its ancestors.
pub(crate) async fn count(node: &Node) -> Result<(), Failure> {
    node.within(Charge::open(node, Payee::Tool)).await??.settle(Cost::Known(0));
    Ok(())
}

/// Counts a call and makes it. `subject` names what is called, as in "the tool `refund`".
pub(crate) async fn perform<T>(
    turn: &Turn,
    subject: &str,
    effect: Effect,
    work: impl Future<Output = Result<T, Mishap>>,
) -> Result<T, Stop> {
    let node = &turn.node;
    turn.go_live().await?;
    count(node).await?;
    let done = if effect.changes_things() {
        see_through(turn, work).await?
    } else {
        node.within(work).await?
    };
    done.map_err(|mishap| match mishap {
        Mishap::Unconfirmed(cause) if effect.changes_things() => {
            let remedy = match node.recording() {
                Some(_) => turn.id.how_to_settle(),
                None => "find out whether it took effect before running this again".to_owned(),
            };
            let message =
                format!("a write to {subject} began and was not confirmed ({cause}); {remedy}");
            let failure = Failure::new(Code::OutcomeUnknown, message);
            node.lose_track_of_write(&failure);
            failure.into()
        }
        Mishap::BadResult(cause) if effect.changes_things() => done_but(subject, &cause),
        mishap => mishap.into_stop(subject),
    })
}

/// Like [`perform`], for a read tool. A read is safe to repeat, so it can wait out an outage.
pub(crate) async fn read<T, Sending: Future<Output = Result<T, Mishap>>>(
    turn: &Turn,
    subject: &str,
    send: impl Fn() -> Sending,
) -> Result<T, Stop> {
    let node = &turn.node;
    turn.go_live().await?;
    let send = || {
        send().map(|sent| {
            let (symptom, mishap) = match sent {
                Err(mishap @ Mishap::TurnedAway(symptom, _)) => (symptom, mishap),
                Err(mishap @ Mishap::Unconfirmed(_)) => (Symptom::Unavailable, mishap),
                answered => return (Ok(answered), Cost::Known(0)),
            };
            (
                Err(Miss { symptom, retry: Retry::Never, message: mishap.describe(subject) }),
                Cost::Known(0),
            )
        })
    };
    let attempts = Attempts::new(node, &turn.target, Code::ToolFailed, 1);
    match node.within(attempts.send(|| Payee::Tool, send)).await?? {
        Ok(answered) => answered.map_err(|mishap| mishap.into_stop(subject)),
        Err(failure) => {
            if failure.retryable {
                let message =
                    format!("`{}` had to do without a result: {}", node.name(), failure.message);
                node.tree().add_caveat(Caveat::new("tool_unavailable", message));
            }
            Err(Stop::Told(failure.into()))
        }
    }
}

impl Mishap {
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

    pub(crate) fn into_stop(self, subject: &str) -> Stop {
        let mut told = Told::new(Code::ToolFailed, self.describe(subject));
        if let Self::NotFound(_) = self {
            told.words.insert_str(0, NOT_FOUND);
        }
        Stop::Told(told)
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

async fn see_through<T>(
    turn: &Turn,
    work: impl Future<Output = Result<T, Mishap>>,
) -> Result<Result<T, Mishap>, Failure> {
    let node = &turn.node;
    node.within(node.tree().clear_write(&turn.target)).await??;
    turn.begin_write().await?;
    node.may_go_on_in_time()?;
    node.tree().begin_write()?;
    let grace = async {
        node.stopped().await;
        tokio::time::sleep(GRACE).await;
    };
    let lost = |cause: &str| Err(Mishap::Unconfirmed(cause.to_owned()));
    let work = std::pin::pin!(work);
    Ok(tokio::select! {
        biased;
        done = node.tree().clock.before(node.until, work) => done.unwrap_or_else(|| lost("the run's time ran out")),
        () = grace => lost("the run was stopped"),
    })
}

pub(crate) fn unrecorded_write(error: impl std::fmt::Display) -> Failure {
    Failure::of_storage(format!("a write could not be recorded, so it was not made: {error}"))
}

pub(crate) fn done_but(subject: &str, cause: &str) -> Stop {
    failed(format!("{subject} {DONE_BUT} {cause}"))
}

pub(crate) fn failed(message: String) -> Stop {
    Stop::Told(Told::new(Code::ToolFailed, message))
}

/// A call outside the scope. The agent may go on, and the result says that it was tried.
pub(crate) fn denied(node: &Node, message: String) -> Told {
    denied_with_remedy(node, message, "")
}

/// `remedy` follows the message for the operator, and the agent never sees it.
pub(crate) fn denied_with_remedy(node: &Node, message: String, remedy: &str) -> Told {
    node.audit(|| Event::Denied { reason: &message });
    let in_full = format!("{message}{remedy}");
    let caveat = format!("`{}` was denied a call: {in_full}", node.name());
    node.tree().add_caveat(Caveat::new("call_denied", caveat));
    Told { failure: Failure::new(Code::PermissionDenied, in_full), words: message }
}

impl Stop {
    /// Whether it is of a write that was made, and only lacks a result.
    pub(crate) fn took_effect(&self) -> bool {
        matches!(self, Self::Told(told) if told.failure.code == Code::ToolFailed && told.words.contains(DONE_BUT))
    }

    pub(crate) fn failure(&self) -> Failure {
        match self {
            Self::Told(Told { failure, .. }) | Self::Fatal(failure) => failure.clone(),
        }
    }
}

impl From<Told> for Stop {
    fn from(told: Told) -> Self {
        Self::Told(told)
    }
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Fatal(failure)
    }
}
