//! Checks and makes tool calls, and labels their results with provenance.

use std::sync::Arc;

use lazaret_core::schema::Shape;
use lazaret_core::{Caveat, Code, Cost, Failure, Kind, Marking, Provenance, Schema, Taint, listed};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tracing::Instrument;
use wasmtime::component::{ComponentType, Lower};

use super::arguments::CheckedArguments;
use super::pipeline::{CallKind, execute};
use super::proposal::{Objection, Proposal};
use super::record::CallRecord;
use super::{BackendError, Callees, PendingCall, Permit, ReadyTool, Sent, result_too_large};
use crate::report::{CallError, RecoverableError, Step, written_without_result};
use crate::run::{Run, SharedDocument, check_json};
use crate::store::as_record;

const NO_ARGUMENTS: &str = r#"{"type":"object","properties":{},"additionalProperties":false}"#;

/// A tool or an agent, described for a model.
#[derive(ComponentType, Lower, Serialize, Deserialize)]
#[component(record)]
pub(crate) struct Offer {
    pub(crate) name: String,
    pub(crate) description: String,
    #[component(name = "input-schema")]
    pub(crate) input_schema: String,
}

as_record!(Offer);

/// A tool's result, before it is sealed and handed to an agent.
pub(crate) struct ToolResult {
    from: Arc<ReadyTool>,
    result: Value,
    provenance: Provenance,
    document: Option<SharedDocument>,
}

struct CallToTool {
    tool: Arc<ReadyTool>,
    /// The arguments as the guest wrote them.
    text: String,
}

impl Offer {
    pub(crate) fn new(name: &str, description: &str, schema: Option<&Schema>) -> Self {
        let input_schema =
            schema.map_or_else(|| NO_ARGUMENTS.to_owned(), |it| it.as_ordered().to_string());
        Self { name: name.to_owned(), description: description.to_owned(), input_schema }
    }

    pub(crate) fn size(&self) -> usize {
        self.name.len() + self.description.len() + self.input_schema.len()
    }
}

impl ToolResult {
    /// Returns the JSON that `caller` may see, and updates the caller's taint and documents.
    pub(crate) fn seen_by(self, caller: &Run) -> Result<String, Failure> {
        // Added here, so that documents are in the order the guest collects results, not the order
        // of arrival.
        caller.state().documents.extend(self.document.map(Arc::new));
        Ok(caller.receive(&self.result, &self.from.classes, &self.provenance)?.to_string())
    }
}

/// The tools that a run may call.
pub(crate) fn offers(run: &Run, callees: &Callees) -> Vec<Offer> {
    let offer = |(slot, name): (&str, &str)| {
        let tool = callees.tools.get(name)?;
        tool.rules.check_scope(name, &run.grant.scope).ok()?;
        Some(Offer::new(slot, &tool.description, Some(&tool.input_schema)))
    };
    run.grant.slots(Kind::Tool).filter_map(offer).collect()
}

/// Begins a call to the tool that the agent knows as `slot`.
pub(crate) fn begin(
    run: &Arc<Run>,
    callees: &Callees,
    slot: &str,
    text: String,
) -> Result<PendingCall<ToolResult>, Failure> {
    let (id, name) = (run.next_call(), run.grant.bound_name(&format!("tool:{slot}")));
    let Some(tool) = name.and_then(|name| callees.tools.get(name)) else {
        if run.policy().tool_effects.get(slot).is_some_and(|effect| effect.changes_things()) {
            run.tree().note_refused_write(&format!("tool:{slot}"));
        }
        // The name is the guest's text, so the refusal does not repeat it.
        let given = listed(run.grant.slots(Kind::Tool).map(|(_, name)| name));
        let message = format!("it was not given that tool; it has {given}");
        return Ok(PendingCall::Refused(run.deny(message)));
    };
    let (caller, effect) = (run.clone(), tool.rules.effect);
    let record = CallRecord::new(run, id, &tool.callee, Some(effect), &[text.as_bytes()]);
    let work = async move {
        let (call, changed) =
            (CallToTool { tool, text }, record.changed_arguments().cloned().map(Value::from));
        let done = execute(record, &call).await;
        if let Ok(ToolResult { result, provenance, .. }) = &done {
            caller.tree().keep_result(&call.tool.callee.name, result, provenance);
        }
        let result = done.as_ref().map(|it| &it.result).map_err(CallError::failure);
        caller.keep_call(
            (&call.tool.callee.name, effect.changes_things()),
            (&call.text, changed),
            result,
        );
        let result = || done.as_ref().map(|it| it.result.to_string()).map_err(CallError::failure);
        caller.note(|| Step::Called { name: call.tool.callee.name.clone(), result: result() });
        done
    };
    PendingCall::begin(run, effect, work.instrument(tracing::info_span!("tool", name)))
}

impl CallKind for CallToTool {
    type Checked = CheckedArguments;
    type Reply = ToolResult;

    async fn recall(
        &self,
        record: &CallRecord,
        stored: Option<&Value>,
    ) -> Result<ToolResult, CallError> {
        let lost = |cause: &str| written_without_result(&record.callee.subject(), cause);
        let result = stored.ok_or_else(|| lost("its result was lost"))?;
        let result = self.checked_result(&record.run, result.clone()).await;
        let result = result.map_err(|_| lost("its result does not fit its schema"))?;
        let (account, sealed) =
            self.tool.labels(&record.run, &self.text, record.changed_arguments()).await?;
        Ok(self.labelled(result, account, [&record.taint, &sealed]))
    }

    async fn check(&self, record: &CallRecord) -> Result<(Proposal, CheckedArguments), CallError> {
        let CallRecord { run, callee, .. } = record;
        self.tool.rules.check_scope(&callee.name, &run.grant.scope).map_err(|why| run.deny(why))?;
        let Some(changed) = record.changed_arguments() else {
            return self.tool.check(run, &self.text, None).await;
        };
        match self.tool.check(run, &self.text, Some(changed)).await {
            // An approver's invalid change must not end the call, so the question is asked again.
            Err(CallError::Recoverable(refusal)) => {
                let (mut proposal, checked) = self.tool.check(run, &self.text, None).await?;
                let message = format!("an approver's change was refused: {}", refusal.words);
                proposal.objections.insert(0, Objection::new(message));
                Ok((proposal, checked))
            }
            checked => checked.inspect(|_| {
                let message =
                    format!("an approver changed the arguments of a call to `{}`", callee.name);
                run.tree().add_caveat(Caveat::new("call_changed", message));
            }),
        }
    }

    async fn prepare(
        &self,
        record: &CallRecord,
        checked: &mut CheckedArguments,
    ) -> Result<(), CallError> {
        let (CallRecord { run, callee, .. }, backend) = (record, &self.tool.backend);
        checked.keep_claim(record);
        backend.check(checked.arguments()).map_err(|why| {
            let message = format!("the input for `{}` was refused: {why}", callee.name);
            RecoverableError::new(Code::InvalidInput, message)
        })?;
        if record.is_write() {
            let connected = run.within(backend.connect()).await?;
            checked.session = match connected.inspect_err(|cause| run.log(&callee.name, cause)) {
                Ok(session) => session,
                // A reply to mail is put off until its server is back, and does not fail.
                Err(_) if checked.reply.is_some() => {
                    return Err(record.defer("its server cannot be reached").await);
                }
                Err(_) => {
                    return Err(callee.call_error(run, BackendError::unreachable("its server")));
                }
            };
        }
        Ok(())
    }

    async fn pretend(
        &self,
        record: &CallRecord,
        mut checked: CheckedArguments,
    ) -> Result<ToolResult, CallError> {
        checked.keep_claim(record);
        let (shape, mut echo) =
            (Shape::of(self.tool.rules.output_schema.as_ref()), checked.arguments().clone());
        let result = match shape.is_unknown() {
            true => {
                echo.insert("ok".to_owned(), true.into());
                echo.into()
            }
            false => shape.example(&echo.into()),
        };
        let unfit = |_| {
            let cause = "an evaluation could not make up a result; give its `output_schema` some `examples`";
            written_without_result(&record.callee.subject(), cause)
        };
        let result = self.checked_result(&record.run, result).await.map_err(unfit)?;
        Ok(self.labelled(result, checked.account.clone(), [&record.taint, &checked.provenance]))
    }

    async fn send(
        &self,
        permit: Permit,
        record: &CallRecord,
        checked: &CheckedArguments,
    ) -> Sent<ToolResult> {
        let sending = async {
            let (session, arguments) = (checked.session.clone(), checked.arguments().clone());
            let permit = permit.for_reply(checked.reply.clone());
            let result = self.tool.backend.send(permit, session, arguments).await?;
            let result = self.checked_result(&record.run, result).await?;
            Ok(self.labelled(result, checked.account.clone(), [&record.taint, &checked.provenance]))
        };
        (sending.await, Cost::Known(0))
    }

    fn to_stored(reply: &ToolResult) -> Value {
        reply.result.clone()
    }
}

impl CallToTool {
    async fn checked_result(&self, run: &Run, result: Value) -> Result<Value, BackendError> {
        let (text, limit) = (result.to_string(), self.tool.rules.max_result_size);
        if text.len() > limit.bytes() {
            return Err(BackendError::BadResult(result_too_large(limit)));
        }
        let checked = check_json(
            text,
            self.tool.rules.output_schema.iter().cloned().collect(),
            run.deadline(),
        )
        .await;
        checked
            .and_then(|it| it.map_err(|no| no.into_failure(Code::ToolFailed, "its result")))
            .map_err(|failure| BackendError::BadResult(failure.message))
    }

    /// Attaches a result's provenance: its taint, account and classification.
    fn labelled(
        &self,
        result: Value,
        account: Option<String>,
        [taint, sealed]: [&Provenance; 2],
    ) -> ToolResult {
        let (name, tool) = (&self.tool.callee.name, &self.tool.rules);
        let marking = Marking {
            account,
            classification: tool.classification.clone(),
            shared: tool.is_shared,
        };
        // A tool can echo its arguments, so the result inherits their taint and labels.
        let mut provenance = taint.clone();
        provenance.absorb(sealed);
        // A tool with no account argument is callable from any account, so its result counts as shared.
        let shared = tool.is_shared || tool.account_argument.is_none();
        let own = (!tool.is_trusted).then(|| Taint::Tool(name.clone()));
        provenance.absorb(&Provenance::new(own, Some(Marking { shared, ..marking.clone() })));
        let document = tool
            .as_document
            .then(|| SharedDocument::fetched(name, &result.to_string(), marking, &provenance));
        ToolResult { from: self.tool.clone(), result, provenance, document }
    }
}
