//! One call to a tool: its scope, its arguments and its approval are checked, and then it is made.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use lazaret_core::capability::Kind;
use lazaret_core::outcome::{Code, Failure};
use lazaret_core::scope::Marking;
use lazaret_core::taint::{Provenance, Taint};
use lazaret_core::text::listed;
use serde_json::{Map, Value};
use tracing::Instrument;

use super::toolbox::{ReadyTool, Route};
use super::{Call, Fault, Function};
use crate::approval::ApprovalRequest;
use crate::checking::check;
#[cfg(test)]
use crate::containment::Defence;
use crate::document::SharedDocument;
use crate::effect::{self, BackendError, CallError, PendingCall, denied};
use crate::journal::CallRecord;
use crate::outage::Symptom;
use crate::owned::Owned;
use crate::told::{Offer, RecoverableError};
use crate::tree::{Run, Step};
use crate::{Size, Timeout};

/// A tool's result, which no agent has been handed yet.
pub(crate) struct ToolResult {
    from: Arc<ReadyTool>,
    result: Value,
    provenance: Provenance,
    document: Option<SharedDocument>,
}

impl ToolResult {
    /// The JSON that `caller` is handed.
    pub(crate) fn seen_by(self, caller: &Run) -> Result<String, Failure> {
        // Only now, so that documents are in the guest's order and not in that of the replies.
        caller.state().documents.extend(self.document.map(Arc::new));
        Ok(caller.receive(&self.result, &self.from.classes, &self.provenance)?.to_string())
    }
}

/// The tools that a run may call.
pub(crate) fn offers(run: &Run) -> Vec<Offer> {
    let offer = |(slot, name): (&str, &str)| {
        let ready = run.tree().runtime().toolbox().get(name)?;
        ready.tool.check_scope(name, &run.grant.scope).ok()?;
        Some(Offer::new(slot, &ready.description, Some(&ready.input_schema)))
    };
    run.grant.slots(Kind::Tool).filter_map(offer).collect()
}

/// Begins a call to the tool that the agent knows as `slot`.
pub(crate) fn begin(
    run: &Arc<Run>,
    slot: &str,
    arguments: String,
) -> Result<PendingCall<ToolResult>, Failure> {
    let (id, name) = (run.next_call(), run.grant.bound_name(&format!("tool:{slot}")));
    let Some(ready) = name.and_then(|name| run.tree().runtime().toolbox().get(name)) else {
        if run
            .tree()
            .runtime()
            .config()
            .tools
            .get(slot)
            .is_some_and(|it| it.effect.changes_things())
        {
            run.tree().note_refused_write(&format!("tool:{slot}"));
        }
        // The name is the guest's text, so the refusal does not repeat it.
        let given = listed(run.grant.slots(Kind::Tool).map(|(_, name)| name));
        return Ok(PendingCall::Refused(denied(
            run,
            format!("it was not given that tool; it has {given}"),
        )));
    };
    let (caller, effect, span) =
        (run.clone(), ready.tool.effect, tracing::info_span!("tool", name));
    // What the run reads after this cannot have shaped the call.
    let taint = run.taint();
    let record = CallRecord::new(
        run,
        id,
        format!("tool:{}", ready.name),
        Some(effect),
        &[arguments.as_bytes()],
    );
    let work = async move {
        let done = ready.call(&record, &taint, &arguments).await;
        let result = || done.as_ref().map(|it| it.result.to_string()).map_err(CallError::failure);
        caller.note(|| Step::Called { name: ready.name.clone(), result: result() });
        record.end(&done, |fetched| fetched.result.clone()).await;
        done
    };
    PendingCall::begin(run, effect, work.instrument(span))
}

impl ReadyTool {
    async fn call(
        self: &Arc<Self>,
        record: &CallRecord,
        taint: &Provenance,
        text: &str,
    ) -> Result<ToolResult, CallError> {
        let (run, name, tool) = (&record.run, &self.name, &self.tool);
        if let Some(result) = record.recalled()? {
            let lost = |cause: &str| effect::done_but(&format!("the tool `{name}`"), cause);
            let result = result.ok_or_else(|| lost("its result was lost"))?;
            let result = self.checked_result(run, result.clone()).await;
            let result = result.map_err(|_| lost("its result does not fit its schema"))?;
            let (account, sealed) = self.labels(run, text).await?;
            return Ok(self.fetched(run, result, account, [taint, &sealed]));
        }
        tool.check_scope(name, &run.grant.scope).map_err(|message| denied(run, message))?;
        let checked = self.check(run, text).await?;
        record.would_send(|| checked.arguments());
        let request = ApprovalRequest {
            record,
            tool: name,
            table: &format!("tools.{name}"),
            approval: tool.approval,
            is_risky: tool.effect.changes_things() || tool.sends_data_out,
            taint: taint.taint(),
        };
        request.clear(|| checked.arguments().clone().into()).await?;

        let (account, sealed) = (checked.account.clone(), checked.provenance.clone());
        let result = self.send(record, checked.spend(record)).await?;
        Ok(self.fetched(run, result, account, [taint, &sealed]))
    }

    fn fetched(
        self: &Arc<Self>,
        _run: &Run,
        result: Value,
        account: Option<String>,
        [taint, sealed]: [&Provenance; 2],
    ) -> ToolResult {
        let (name, tool) = (&self.name, &self.tool);
        let marking = Marking {
            account,
            classification: tool.classification.clone(),
            shared: tool.is_shared,
        };
        // A tool can echo its arguments, so its result is no cleaner than they were.
        let mut provenance = taint.clone();
        provenance.absorb(sealed);
        #[cfg(test)]
        if _run.lacks(Defence::Echoes) {
            provenance = Provenance::default();
        }
        // A run of any account can call a tool that names none.
        let shared = tool.is_shared || tool.account_argument.is_none();
        let own = (!tool.is_trusted).then(|| Taint::Tool(name.clone()));
        provenance.absorb(&Provenance::new(own, Some(Marking { shared, ..marking.clone() })));
        let document = tool
            .as_document
            .then(|| SharedDocument::fetched(name, &result.to_string(), marking, &provenance));
        ToolResult { from: self.clone(), result, provenance, document }
    }

    /// Whatever can fail before a write leaves is done first, so that no doubt comes of it.
    async fn send(
        &self,
        record: &CallRecord,
        arguments: Map<String, Value>,
    ) -> Result<Value, CallError> {
        let (run, effect) = (&record.run, self.tool.effect);
        let subject = format!("the tool `{}`", self.name);
        if let Route::Http(endpoint) = &self.route
            && let Err(why) = endpoint.request(arguments.clone())
        {
            let message = format!("the input for `{}` was refused: {why}", self.name);
            return Err(RecoverableError::new(Code::InvalidInput, message).into());
        }
        if !effect.changes_things() {
            let send = || async {
                let sending = self.prepare(record, arguments.clone()).await?;
                self.checked_result(run, sending.await?).await
            };
            return effect::read(record, &subject, send).await;
        }
        let sending = run.within(self.prepare(record, arguments)).await?;
        let sending = sending.map_err(|backend_error| backend_error.into_call_error(&subject))?;
        effect::perform(record, &subject, effect, async {
            self.checked_result(run, sending.await?).await
        })
        .await
    }

    /// Connects and encodes. Nothing is sent until what it gives is awaited.
    async fn prepare<'a>(
        &'a self,
        record: &'a CallRecord,
        arguments: Map<String, Value>,
    ) -> Result<Sending<'a>, BackendError> {
        let (run, id, tool) = (&record.run, record.id, &self.tool);
        Ok(match &self.route {
            Route::Function(function) => {
                let call = Call { run: run.id, id, arguments: arguments.into() };
                Box::pin(in_time(tool.timeout, function.clone().call(call)))
            }
            Route::Http(endpoint) => {
                let request = endpoint.request(arguments).map_err(BackendError::Failed)?;
                let request = match tool.effect.changes_things() {
                    true => request.header("Idempotency-Key", id.to_string()),
                    false => request,
                };
                Box::pin(in_time(
                    tool.timeout,
                    super::endpoint::send(request, tool.max_result_size),
                ))
            }
            Route::Mcp { link, name } => {
                let session = link.session().await.map_err(|cause| {
                    run.log(&self.name, &cause);
                    unreachable("its server")
                })?;
                Box::pin(link.call(session, record, tool, name, arguments))
            }
        })
    }

    async fn checked_result(&self, run: &Run, result: Value) -> Result<Value, BackendError> {
        let (text, limit) = (result.to_string(), self.tool.max_result_size);
        if text.len() > limit.bytes() {
            return Err(BackendError::BadResult(too_large(limit)));
        }
        let checked =
            check(text, self.tool.output_schema.iter().cloned().collect(), run.deadline()).await;
        checked
            .and_then(|it| it.map_err(|no| no.into_failure(Code::ToolFailed, "its result")))
            .map_err(|failure| BackendError::BadResult(failure.message))
    }
}

type Sending<'a> = BoxFuture<'a, Result<Value, BackendError>>;

impl Function {
    async fn call(self, call: Call) -> Result<Value, BackendError> {
        match Owned::spawn(async move { (self.0)(call).await }).await {
            Ok(Ok(result)) => Ok(result),
            Ok(Err(Fault::Failed(cause))) => Err(BackendError::Failed(cause.to_owned())),
            Ok(Err(Fault::NotFound(cause))) => Err(BackendError::NotFound(cause.to_owned())),
            Ok(Err(Fault::Unconfirmed(cause))) => Err(BackendError::Unconfirmed(cause.to_owned())),
            Err(_) => Err(BackendError::Unconfirmed("it panicked".to_owned())),
        }
    }
}

async fn in_time(
    limit: Duration,
    work: impl Future<Output = Result<Value, BackendError>>,
) -> Result<Value, BackendError> {
    tokio::time::timeout(limit, work).await.unwrap_or_else(|_| Err(too_slow(limit)))
}

pub(super) fn unreachable(subject: &str) -> BackendError {
    BackendError::TurnedAway(Symptom::Unavailable, format!("{subject} cannot be reached"))
}

pub(super) fn too_slow(limit: Duration) -> BackendError {
    BackendError::Unconfirmed(format!(
        "it did not answer within its `timeout` of {}",
        Timeout(limit)
    ))
}

pub(super) fn too_large(limit: Size) -> String {
    format!("its result is larger than the `max_result_size` of {limit}")
}
