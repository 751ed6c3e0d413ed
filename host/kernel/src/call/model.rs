//! A call to a model.

use std::num::NonZeroU16;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use lazaret_core::{Cost, Kind, Usd};
use lazaret_engine::blocking;
use serde::Deserialize;
use serde_json::{Value, json};
use tracing::Instrument;

use super::callee::Callee;
use super::expected::SchemaMismatch;
use super::outage::Slots;
use super::pipeline::{CallKind, execute};
use super::proposal::Proposal;
use super::record::CallRecord;
use super::{Expected, ModelBackend, ModelRequest, ModelTurn, Permit, Prompt, Sent, SharedBreaker};
use crate::policy::Approval;
use crate::report::{CallError, host_failed};
use crate::run::Run;

/// A model that agents can call.
pub struct ReadyModel {
    callee: Arc<Callee>,
    backend: Arc<dyn ModelBackend>,
}

struct ModelCall(Box<dyn ModelRequest>);

impl ReadyModel {
    /// `concurrent` caps how many requests to this model are in flight at once.
    pub fn new(
        name: &str,
        backend: Arc<dyn ModelBackend>,
        concurrent: Option<NonZeroU16>,
        breaker: Option<Arc<SharedBreaker>>,
    ) -> Self {
        let callee = Callee::new(Kind::Model, name, Approval::Never);
        Self {
            callee: Arc::new(Callee { breaker, slots: Slots::new(concurrent), ..callee }),
            backend,
        }
    }

    pub(crate) fn takes_pictures(&self) -> bool {
        self.backend.takes_pictures()
    }

    /// Calls the model. Returns its reply, and the mismatch if the reply fails the prompt's schema.
    pub(crate) async fn call(
        &self,
        mut prompt: Prompt,
        run: &Arc<Run>,
    ) -> Result<(ModelTurn, Option<SchemaMismatch>), CallError> {
        let (backend, expected) = (self.backend.clone(), prompt.expected.clone());
        // Schema work recurses, so it runs off the guest's small fiber stack. A call answered from
        // the journal is prepared too, because only the prepared request can decode the answer.
        let preparing = blocking(move || {
            let instruction = prompt.expected.as_ref().map(Expected::instruction);
            instruction.iter().for_each(|instruction| prompt.instruct(instruction));
            backend.prepare(prompt)
        });
        let call = ModelCall(preparing.await.map_err(|_| host_failed())??);
        let record = CallRecord::new(run, run.next_call(), &self.callee, None, &[]);
        let span = tracing::info_span!("model", name = self.callee.name);
        let mut turn = execute(record, &call).instrument(span).await?;

        let Some(expected) = expected.filter(|_| turn.tool_calls.is_empty()) else {
            return Ok((turn, None));
        };
        let run = run.clone();
        let fit = move || expected.fit(&mut turn.text, &*call.0, &run).map(|found| (turn, found));
        Ok(blocking(fit).await.map_err(|_| host_failed())??)
    }
}

impl CallKind for ModelCall {
    type Checked = ();
    type Reply = ModelTurn;

    async fn recall(&self, _: &CallRecord, stored: Option<&Value>) -> Result<ModelTurn, CallError> {
        Ok(stored.and_then(|it| ModelTurn::deserialize(it).ok()).ok_or_else(host_failed)?)
    }

    /// A guest can build a request only for a model in its grant, and any prompt is allowed.
    async fn check(&self, _: &CallRecord) -> Result<(Proposal, ()), CallError> {
        Ok(Default::default())
    }

    fn worst_case(&self) -> u64 {
        self.0.worst_case()
    }

    async fn send(&self, permit: Permit, record: &CallRecord, (): &()) -> Sent<ModelTurn> {
        let (reply, cost) = self.0.send(permit).await;
        let excess =
            if let Cost::Known(cost) = cost { cost.saturating_sub(self.worst_case()) } else { 0 };
        if excess > record.callee.margin.fetch_max(excess, Ordering::Relaxed) {
            tracing::warn!(
                "cost overrun: a call to {} cost {} above its worst case, so later calls reserve that much more; \
                 check that its server honours the cap on output tokens",
                record.callee.subject(),
                Usd(excess)
            );
        }
        (reply, cost)
    }

    fn to_stored(reply: &ModelTurn) -> Value {
        json!(reply)
    }
}
