//! Records one call to a model, a tool or a folder in the journal and the audit log.
//!
//! Guests are deterministic, so a call has the same id each time its run executes. A resumed run
//! uses that id to get the stored result instead of repeating the call.

use std::sync::{Arc, Mutex, OnceLock};

use lazaret_core::{Code, Effect, Failure, Kind, Provenance, lock};
use lazaret_engine::Sha;
use serde_json::{Map, Value};
use tokio::sync::OwnedRwLockReadGuard;

use super::callee::Callee;
use super::proposal::{Author, Objection};
use crate::report::{CallError, CallId, unrecorded_write};
use crate::run::{Durability, Run};
use crate::store::{
    Amounts, CallRow, CallState, Event, ModelUsage, Page, QuotaCharge, QuotaClaim, SharedQuotas,
};

pub(crate) struct CallRecord {
    pub(crate) run: Arc<Run>,
    pub(crate) id: CallId,
    pub(super) callee: Arc<Callee>,
    /// The run's taint when it made the call. What the run reads later cannot have influenced the call.
    pub(super) taint: Provenance,
    /// The callee as a capability, such as `tool:refund`.
    pub(crate) target: String,
    /// `None` for a model call.
    effect: Option<Effect>,
    /// For a write, its sequence number among the tree's write attempts.
    write_attempt: Option<u64>,
    request_sha256: Sha,
    /// The digest of the arguments as they are sent, with handles replaced by their text.
    arguments_sha256: OnceLock<Sha>,
    progress: Mutex<CallProgress>,
    /// What a model's backend has reported of the attempt that is under way.
    pub(super) usage: Arc<Mutex<ModelUsage>>,
}

#[derive(Default)]
struct CallProgress {
    amounts: Amounts,
    bytes: u64,
    claim: Option<Arc<QuotaClaim>>,
    keeps_quotas: bool,
    is_recalled: bool,
    is_live: bool,
    is_writing: bool,
    _under_way: Option<OwnedRwLockReadGuard<()>>,
}

impl CallRecord {
    pub(crate) fn new(
        run: &Arc<Run>,
        id: CallId,
        callee: &Arc<Callee>,
        effect: Option<Effect>,
        arguments: &[&[u8]],
    ) -> Self {
        let mut target = format!("{}:{}", callee.kind.prefix(), callee.name);
        if let (Kind::Files, Some(effect)) = (callee.kind, effect) {
            target = format!("{target}:{}", access(effect));
        }
        let request_sha256 = run.recording().map(|_| Sha::of(arguments)).unwrap_or_default();
        Self {
            run: run.clone(),
            id,
            callee: callee.clone(),
            taint: run.taint(),
            target,
            effect,
            write_attempt: effect
                .filter(|effect| effect.changes_things())
                .map(|_| run.tree().begin_write_attempt()),
            request_sha256,
            arguments_sha256: OnceLock::new(),
            progress: Mutex::default(),
            usage: Arc::default(),
        }
    }

    /// Returns the stored result if the call finished before a resume, and fails if the request
    /// differs now. The inner `None` is a write that the operator settled without a result.
    pub(crate) fn recalled(&self) -> Result<Option<Option<&Value>>, CallError> {
        let call = self.run.history().and_then(|history| history.rows.calls.get(&self.id.key()));
        let Some(call) = call.filter(|call| !matches!(call.state, CallState::Unmade)) else {
            return Ok(None);
        };
        lock(&self.progress).is_recalled = true;
        let is_same = call.target == self.target && call.request_sha256 == self.request_sha256;
        match &call.state {
            CallState::Answered(result) if is_same => Ok(Some(Some(result))),
            CallState::Made if is_same => Ok(Some(None)),
            CallState::Failed(error) if is_same => Err(error.clone().into()),
            _ => Err(self.run.diverge("makes another call than it did").into()),
        }
    }

    /// What an approver put in place of the call's arguments, if anyone did.
    pub(super) fn changed_arguments(&self) -> Option<&Map<String, Value>> {
        let question = self.run.history()?.rows.questions.get(&self.id.key())?;
        question.changed_arguments.as_ref().filter(|_| question.target == self.target)
    }

    pub(super) fn is_write(&self) -> bool {
        self.write_attempt.is_some()
    }

    /// Whether it changes something, or sends data out.
    pub(super) fn is_risky(&self) -> bool {
        self.is_write() || self.callee.sends_data_out
    }

    /// The tool's name, or a folder's capability.
    pub(super) fn tool_name(&self) -> &str {
        if self.callee.kind == Kind::Tool { &self.callee.name } else { &self.target }
    }

    /// Stores the digest of the arguments, for the audit log.
    pub(super) fn set_arguments_digest(&self, arguments: &Value) {
        if self.run.tree().journal.is_some() {
            self.arguments_sha256.get_or_init(|| Sha::of_json(arguments));
        }
    }

    pub(crate) fn arguments_sha256(&self) -> Sha {
        self.arguments_sha256.get().copied().unwrap_or_default()
    }

    pub(crate) fn adds_to_totals(&self, amounts: Amounts) {
        lock(&self.progress).amounts = amounts;
    }

    pub(crate) fn add_bytes(&self, bytes: usize) {
        lock(&self.progress).bytes += bytes as u64;
    }

    /// Marks the call as in progress, just before it is charged and sent. Waits if the tree is
    /// being suspended.
    pub(crate) async fn begin(&self) -> Result<(), Failure> {
        let under_way = match self.run.recording().filter(|_| self.run.is_repeatable()) {
            Some(recording) => Some(self.run.within(recording.admit_call()).await??),
            None => None,
        };
        let mut progress = lock(&self.progress);
        (progress.is_live, progress._under_way) = (true, under_way);
        Ok(())
    }

    /// Takes the write's quotas and flushes its intent to disk. If either fails, it must not be sent.
    pub(crate) async fn store_intent(&self, charges: Vec<QuotaCharge>) -> Result<(), CallError> {
        let claim = (!charges.is_empty()).then(|| Arc::new(QuotaClaim::new(self.id, charges)));
        lock(&self.progress).claim.clone_from(&claim);
        let (tree, shared) = (self.run.tree(), self.shared_quotas());
        if let Some((shared, claim)) = shared.zip(claim.as_ref()) {
            tree.clock.stopped_for(shared.take(claim)).await.map_err(unrecorded_write)?;
            self.deny_if_refused(claim)?;
        }
        let claim = claim.filter(|_| shared.is_none());
        let Some(journal) = &tree.journal else {
            let message = || {
                format!(
                    "`{}` has a quota, and there is no journal to count it in",
                    self.callee.name
                )
            };
            return claim.map_or(Ok(()), |_| Err(self.refuse(Objection::new(message()))));
        };
        let (call, target, arguments_sha256) = (self.id, &*self.target, self.arguments_sha256());
        lock(&self.progress).is_writing = true;
        lock(&journal.writes_in_doubt).insert(call);
        let page = claim.iter().cloned().fold(journal.page(), Page::taking_quotas);
        let page = page.audit(self.run.id, &Event::WriteBegan { call, target, arguments_sha256 });
        let page = self.put_row(page, || CallState::Begun);
        tree.store(page, Durability::SurvivesPowerCut).await.map_err(unrecorded_write)?;
        claim.iter().try_for_each(|claim| self.deny_if_refused(claim))
    }

    /// Stops the tree, so that a write which its server cannot take now is made after a resume. The agent is
    /// not told: it could only give up, and the write would then be lost.
    pub(super) async fn defer(&self, cause: &str) -> CallError {
        let (run, message) = (&self.run, self.callee.failure_message(cause));
        let Some(recording) = run.recording().filter(|_| run.is_repeatable()) else {
            return run.postpone(Failure::new(Code::ToolFailed, message).retryable_if(true)).into();
        };
        // The suspension waits for each call that is under way or approved.
        lock(&self.progress)._under_way = None;
        recording.finish_approved_call(self.id);
        let message = format!("{message}; {}", run.tree().id.how_to_resume());
        let suspending = run.tree().clock.stopped_for(run.suspend(message));
        run.within(suspending).await.unwrap_or_else(|stopped| stopped).into()
    }

    /// Notes that the write was made, or may have been in part, so its quotas are not given back.
    pub(crate) fn keep_quotas(&self) {
        lock(&self.progress).keeps_quotas = true;
    }

    fn shared_quotas(&self) -> Option<&Arc<dyn SharedQuotas>> {
        self.run.tree().job.environment.shared_quotas.get()
    }

    fn deny_if_refused(&self, claim: &QuotaClaim) -> Result<(), CallError> {
        let refused =
            claim.refused().and_then(|index| Some((claim.charges.get(index)?, index + 1)));
        refused.map_or(Ok(()), |(charge, number)| {
            Err(self.refuse(Objection::of_quota(&charge.quota, number, "would go over")))
        })
    }

    /// Denies a call that has begun and was not sent.
    fn refuse(&self, objection: Objection) -> CallError {
        let mut progress = lock(&self.progress);
        (progress.is_live, progress.is_writing) = (false, false);
        drop(progress);
        objection.deny(&self.run, &self.callee.name, &[], Author::Agent)
    }

    /// Stores the call's result and audit entry. A write with an unknown outcome stays marked as in doubt.
    pub(crate) async fn end<T>(
        self,
        done: &Result<T, CallError>,
        as_json: impl FnOnce(&T) -> Value,
    ) {
        if let Some(attempt) = self.write_attempt {
            self.run.tree().end_write_attempt(attempt, &self.target, done.as_ref().err());
        }
        let failure = done.as_ref().err().map(CallError::failure);
        // These two codes are given only before anything is sent.
        let is_refusal =
            |it: &Failure| matches!(it.code, Code::InvalidInput | Code::PermissionDenied);
        if self.is_write() && !failure.as_ref().is_some_and(is_refusal) {
            self.run.state().has_sent_a_write = true;
        }
        // A write in doubt keeps its quotas until an operator settles it.
        let is_in_doubt = failure.as_ref().is_some_and(|it| it.code == Code::OutcomeUnknown);
        let mut claim = lock(&self.progress).claim.take().filter(|_| !is_in_doubt);
        let gives_back = !lock(&self.progress).keeps_quotas;
        if let Some(shared) = self.shared_quotas()
            && let Some(claim) = claim.take()
            && let Err(error) =
                self.run.tree().clock.stopped_for(shared.settle(&claim, gives_back)).await
        {
            tracing::warn!("the call {} stays counted in its quotas: {error}", self.id);
        }
        let Some(journal) =
            self.run.tree().journal.as_ref().filter(|_| !lock(&self.progress).is_recalled)
        else {
            return;
        };
        let page =
            claim.iter().fold(journal.page(), |page, _| page.settling_quotas(self.id, gives_back));
        let page = self.audit(page, failure.as_ref());
        let page = match done {
            Ok(result) => self.put_row(page, || CallState::Answered(as_json(result))),
            Err(CallError::Recoverable(error)) => {
                self.put_row(page, || CallState::Failed(error.clone()))
            }
            Err(CallError::Fatal(_)) if is_in_doubt => return journal.add(page),
            Err(CallError::Fatal(_)) => self.put_row(page, || CallState::Unmade),
        };
        lock(&journal.writes_in_doubt).remove(&self.id);
        // The error can be ignored: storing the tree's next intent would fail too, which blocks that write.
        _ = self.run.tree().store(page, Durability::SurvivesKill).await;
    }

    fn put_row(&self, page: Page, state: impl FnOnce() -> CallState) -> Page {
        page.put_row(self.id.run, self.id.number, || {
            let progress = lock(&self.progress);
            CallRow {
                target: self.target.clone(),
                request_sha256: self.request_sha256,
                amounts: progress.amounts.clone(),
                bytes: progress.bytes,
                is_write: progress.is_writing,
                state: state(),
            }
        })
    }

    /// Adds one audit entry for a call that was sent, or that failed before it was sent.
    fn audit(&self, page: Page, failure: Option<&Failure>) -> Page {
        let was_live = std::mem::take(&mut lock(&self.progress).is_live);
        let (call, target, code) = (self.id, &*self.target, failure.map(|it| &it.code));
        let event = match (self.effect.filter(|_| was_live).map(Effect::capability), failure) {
            (Some(effect), _) => Event::Called {
                call,
                target,
                effect,
                arguments_sha256: self.arguments_sha256(),
                code,
            },
            // Denials and approval questions have their own entries. A cancellation is logged for the run.
            (None, Some(Failure { code, message: reason, .. }))
                if !matches!(code, Code::PermissionDenied | Code::Suspended | Code::Cancelled) =>
            {
                Event::CallFailed { call: Some(call), target: Some(target), code, reason }
            }
            (None, _) => return page,
        };
        page.audit(self.run.id, &event)
    }
}

impl Drop for CallRecord {
    fn drop(&mut self) {
        let CallProgress { is_live, is_writing, .. } = *lock(&self.progress);
        if is_live {
            let code = if is_writing { Code::OutcomeUnknown } else { Code::Cancelled };
            self.run.append(|page| self.audit(page, Some(&Failure::new(code, ""))));
        }
        if let Some(recording) = self.run.recording() {
            recording.finish_approved_call(self.id);
        }
    }
}

/// The last part of a folder's capability.
pub(super) fn access(effect: Effect) -> &'static str {
    if effect.changes_things() { "write" } else { "read" }
}
