//! The steps that every call takes, in order. This is the only code that makes a [`Permit`].

mod permit;

use std::pin::pin;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::FutureExt;
use lazaret_core::{Caveat, Code, Cost, Failure, Kind, lock};
use serde_json::{Value, json};

pub use self::permit::Permit;
use super::approval::{needs_approval, require_approval};
use super::outage::{Attempts, FailedAttempt};
use super::proposal::Proposal;
use super::record::CallRecord;
use super::{BackendError, Retry, Sent, Symptom};
use crate::report::{CallError, host_failed, written_without_result};
use crate::run::{Charge, Payee, Run};
use crate::store::{Event, QuotaCharge};

/// How long a write in flight may continue after its run is stopped. The deadline still applies.
const GRACE: Duration = Duration::from_secs(2);

/// The steps that differ between a model, a tool and a folder.
pub(super) trait CallKind {
    /// What `check` found out, and the later steps need.
    type Checked;
    type Reply;

    /// Rebuilds a reply from the journal on resume. `stored` may be `None` for a write that a person settled.
    async fn recall(
        &self,
        record: &CallRecord,
        stored: Option<&Value>,
    ) -> Result<Self::Reply, CallError>;

    /// Checks the call against the run's grant and the operator's rules.
    async fn check(&self, record: &CallRecord) -> Result<(Proposal, Self::Checked), CallError>;

    /// Runs after approval, and does whatever can fail before the request is sent.
    async fn prepare(&self, _: &CallRecord, _: &mut Self::Checked) -> Result<(), CallError> {
        Ok(())
    }

    /// The reply that an evaluation gives in place of making the call.
    async fn pretend(&self, _: &CallRecord, _: Self::Checked) -> Result<Self::Reply, CallError> {
        Err(host_failed().into())
    }

    /// The most that one attempt can cost, in millionths of a dollar.
    fn worst_case(&self) -> u64 {
        0
    }

    /// Makes one attempt.
    async fn send(
        &self,
        permit: Permit,
        record: &CallRecord,
        checked: &Self::Checked,
    ) -> Sent<Self::Reply>;

    /// A reply as the journal stores it.
    fn to_stored(reply: &Self::Reply) -> Value;
}

/// Takes a call through every step, and records its result in the journal.
pub(super) async fn execute<C: CallKind>(
    record: CallRecord,
    call: &C,
) -> Result<C::Reply, CallError> {
    let result = steps(&record, call).await;
    record.end(&result, C::to_stored).await;
    result
}

async fn steps<C: CallKind>(record: &CallRecord, call: &C) -> Result<C::Reply, CallError> {
    if let Some(stored) = record.recalled()? {
        return call.recall(record, stored).await;
    }
    let (mut proposal, mut checked) = call.check(record).await?;
    let charges = std::mem::take(&mut proposal.charges);
    record.set_arguments_digest(&proposal.arguments);
    if record.is_risky() && record.run.tree().job.spec.is_evaluation {
        Box::pin(withhold(record, proposal)).await?;
        return Box::pin(call.pretend(record, checked)).await;
    }
    require_approval(record, proposal).await?;
    call.prepare(record, &mut checked).await?;
    record.begin().await?;

    let send = || call.send(Permit::new(record), record, &checked);
    if record.is_write() {
        return Box::pin(write(record, charges, send)).await;
    }
    let reading = Box::pin(read(record, call.worst_case(), send));
    match record.callee.kind {
        // A model call runs inside its guest, and is dropped with the guest when the run stops.
        Kind::Model => reading.await,
        _ => record.run.within(reading).await?,
    }
}

/// Notes a call that has passed its checks. Nobody is asked, no quota is taken, and no permit is made.
async fn withhold(record: &CallRecord, proposal: Proposal) -> Result<(), Failure> {
    let (CallRecord { run, id, target, .. }, arguments_sha256) =
        (record, record.arguments_sha256());
    count_tool_call(run).await?;
    run.audit(|| Event::Withheld { call: *id, target, arguments_sha256 });
    let would_ask = needs_approval(record, &proposal);
    let call = json!({"tool": record.tool_name(), "arguments": proposal.arguments, "needs_approval": would_ask});
    lock(&run.tree().withheld_calls).push(call);
    Ok(())
}

/// Sends a call that changes nothing. It is safe to repeat, so it can be retried and can wait out an outage.
async fn read<T, Sending: Future<Output = Sent<T>>>(
    CallRecord { run, callee, usage, .. }: &CallRecord,
    worst_case: u64,
    send: impl Fn() -> Sending,
) -> Result<T, CallError> {
    let (name, margin) = (&*callee.name, &callee.margin);
    let payee = || match callee.kind {
        Kind::Model => {
            Payee::Model { name, worst_case, margin: margin.load(Ordering::Relaxed), usage }
        }
        _ => Payee::Tool,
    };
    let Some(breaker) = &callee.breaker else {
        let _slot = callee.slots.take(run).await;
        let charge = Charge::open(run, payee()).await?;
        let (reply, cost) = send().await;
        charge.settle(cost);
        return reply.map_err(|error| callee.call_error(run, error));
    };
    let attempt = || {
        send().map(|(reply, cost)| {
            let (symptom, retry, cause) = match reply {
                Err(BackendError::ServiceFault(symptom, retry, cause)) => (symptom, retry, cause),
                Err(BackendError::Unconfirmed(cause)) => {
                    (Symptom::Unavailable, Retry::Never, cause)
                }
                answered => return (Ok(answered), cost),
            };
            (Err(FailedAttempt { symptom, retry, message: callee.failure_message(&cause) }), cost)
        })
    };
    match Attempts::new(run, callee, breaker).send(payee, attempt).await? {
        Ok(answered) => answered.map_err(|error| callee.call_error(run, error)),
        Err(failure) => {
            if failure.retryable && callee.kind == Kind::Tool {
                let message =
                    format!("`{}` had to do without a result: {}", run.name(), failure.message);
                run.tree().add_caveat(Caveat::new("tool_unavailable", message));
            }
            Err(CallError::Recoverable(failure.into()))
        }
    }
}

/// Sends a write at most once. If there is a journal, the intent must reach the disk first.
async fn write<T, Sending: Future<Output = Sent<T>>>(
    record: &CallRecord,
    charges: Vec<QuotaCharge>,
    send: impl FnOnce() -> Sending,
) -> Result<T, CallError> {
    let (run, tree, callee) = (&record.run, record.run.tree(), &record.callee);
    count_tool_call(run).await?;
    run.within(tree.before_write(&record.target)).await??;
    record.store_intent(charges).await?;
    run.check_running_in_time()?;
    tree.begin_write().await?;

    let grace = run.stopped().then(|()| tokio::time::sleep(GRACE));
    let lost = |cause: &str| Err(BackendError::Unconfirmed(cause.to_owned()));
    let sending = pin!(send());
    let reply = tokio::select! {
        biased;
        sent = tree.clock.before(run.until, sending) => sent.map_or_else(|| lost("the run's time ran out"), |(reply, _)| reply),
        () = grace => lost("the run was stopped"),
    };
    if matches!(reply, Ok(_) | Err(BackendError::BadResult(_) | BackendError::Reported(_))) {
        record.keep_quotas();
    }
    if let Err(BackendError::Deferred(cause)) = &reply {
        return Err(record.defer(cause).await);
    }
    reply.map_err(|error| match error {
        BackendError::Unconfirmed(cause) => {
            let remedy = match run.recording() {
                Some(_) => record.id.how_to_settle(),
                None => "find out whether it took effect before running this again".to_owned(),
            };
            let subject = callee.subject();
            let message =
                format!("a write to {subject} began and was not confirmed ({cause}); {remedy}");
            let failure = Failure::new(Code::OutcomeUnknown, message);
            run.mark_write_unconfirmed(&failure);
            failure.into()
        }
        BackendError::BadResult(cause) => written_without_result(&callee.subject(), &cause),
        error => callee.call_error(run, error),
    })
}

/// Counts one tool call against the run and each of its ancestors.
async fn count_tool_call(run: &Run) -> Result<(), Failure> {
    run.within(Charge::open(run, Payee::Tool)).await??.settle(Cost::Known(0));
    Ok(())
}
