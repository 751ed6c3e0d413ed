//! One call by a run to a model, a tool or a folder, as the journal follows it.
//!
//! A guest is deterministic, so a call has the same number each time that its run is run. That is how
//! a resumed run is given what the call came to, in place of making it again.

use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, Mutex, OnceLock};

use lazaret_core::capability::Effect;
use serde::{Serialize, Serializer};
use serde_json::Value;
use tokio::sync::OwnedRwLockReadGuard;

use super::Event;
use super::page::Page;
use super::rows::{Amounts, CallRow, CallState};
use super::tree_journal::Durability;
use crate::effect::{CallError, unrecorded_write};
use crate::tree::Run;
use crate::{Code, Error, Failure, RunId, Sha, lock};

/// One call of one run, written `RUN.NUMBER`. It stays the same across a resume, and is the
/// idempotency key that a tool is given.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallId {
    run: RunId,
    number: u64,
}

pub(crate) struct CallRecord {
    pub(crate) run: Arc<Run>,
    pub(crate) id: CallId,
    /// As a capability, such as `tool:refund`.
    pub(crate) target: String,
    /// A model call has none.
    effect: Option<Effect>,
    /// For a write, its place among the tree's.
    write_attempt: Option<u64>,
    request_sha256: Sha,
    /// Of what the tool gets, which has its handles opened.
    arguments_sha256: OnceLock<Sha>,
    progress: Mutex<CallProgress>,
}

#[derive(Default)]
struct CallProgress {
    amounts: Amounts,
    bytes: u64,
    is_recalled: bool,
    is_live: bool,
    is_writing: bool,
    _under_way: Option<OwnedRwLockReadGuard<()>>,
}

impl CallRecord {
    pub(crate) fn new(
        run: &Arc<Run>,
        id: CallId,
        target: String,
        effect: Option<Effect>,
        arguments: &[&[u8]],
    ) -> Self {
        let request_sha256 = run.recording().map(|_| Sha::of(arguments)).unwrap_or_default();
        Self {
            run: run.clone(),
            id,
            target,
            effect,
            write_attempt: effect
                .filter(|effect| effect.changes_things())
                .map(|_| run.tree().begin_write_attempt()),
            request_sha256,
            arguments_sha256: OnceLock::new(),
            progress: Mutex::default(),
        }
    }

    /// What it came to in an earlier process, if it was finished then. A write that the operator
    /// settled may have no result.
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
            CallState::Failed(told) if is_same => Err(told.clone().into()),
            _ => Err(self.run.diverge("makes another call than it did").into()),
        }
    }

    pub(crate) fn would_send<T: Serialize>(&self, arguments: impl FnOnce() -> T) {
        if self.run.tree().journal.is_some() {
            self.arguments_sha256.get_or_init(|| Sha::of_json(&arguments()));
        }
    }

    pub(crate) fn arguments_sha256(&self) -> Sha {
        self.arguments_sha256.get().copied().unwrap_or_default()
    }

    pub(crate) fn adds_to_totals(&self, amounts: Amounts) {
        lock(&self.progress).amounts = amounts;
    }

    pub(crate) fn moves(&self, bytes: usize) {
        lock(&self.progress).bytes += bytes as u64;
    }

    /// Passes just before the call is counted and made. It waits while the tree is being suspended.
    pub(crate) async fn begin(&self) -> Result<(), Failure> {
        let under_way = match self.run.recording().filter(|_| self.run.is_repeatable()) {
            Some(recording) => Some(self.run.within(recording.admit_call()).await??),
            None => None,
        };
        let mut progress = lock(&self.progress);
        (progress.is_live, progress._under_way) = (true, under_way);
        Ok(())
    }

    /// Puts the intent to write on the disk. Unless that works, the write is not made.
    pub(crate) async fn begin_write(&self) -> Result<(), Failure> {
        let Some(journal) = &self.run.tree().journal else { return Ok(()) };
        let (call, target, arguments_sha256) = (self.id, &*self.target, self.arguments_sha256());
        lock(&self.progress).is_writing = true;
        lock(&journal.writes_in_doubt).insert(call);
        let page = journal
            .page()
            .audit(self.run.id, &Event::WriteBegan { call, target, arguments_sha256 });
        let page = self.put_row(page, || CallState::Begun);
        self.run.tree().store(page, Durability::PowerCut).await.map_err(unrecorded_write)
    }

    pub(crate) async fn end<T>(
        self,
        done: &Result<T, CallError>,
        as_json: impl FnOnce(&T) -> Value,
    ) {
        if let Some(attempt) = self.write_attempt {
            self.run.tree().end_write_attempt(attempt, &self.target, done.as_ref().err());
        }
        let Some(journal) =
            self.run.tree().journal.as_ref().filter(|_| !lock(&self.progress).is_recalled)
        else {
            return;
        };
        let failure = done.as_ref().err().map(CallError::failure);
        let page = self.audit(journal.page(), failure.as_ref());
        let page = match done {
            Ok(result) => self.put_row(page, || CallState::Answered(as_json(result))),
            Err(CallError::Recoverable(told)) => {
                self.put_row(page, || CallState::Failed(told.clone()))
            }
            Err(CallError::Fatal(failure)) if failure.code == Code::OutcomeUnknown => {
                return journal.add(page);
            }
            Err(CallError::Fatal(_)) => self.put_row(page, || CallState::Unmade),
        };
        lock(&journal.writes_in_doubt).remove(&self.id);
        // If this is lost, so is the tree's next intent, and that refuses its call.
        _ = self.run.tree().store(page, Durability::Kill).await;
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

    /// A call that was made gets one entry, and so does one that failed without being made.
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
            // A denial and a question have entries of their own, and a cancellation is the run's.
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

impl Run {
    /// It is taken while the guest waits, and so in the guest's order, even for a call that is refused.
    pub(crate) fn next_call(&self) -> CallId {
        let mut state = self.state();
        state.calls += 1;
        CallId { run: self.id, number: state.calls }
    }
}

impl CallId {
    /// The run that makes it.
    pub fn run(self) -> RunId {
        self.run
    }

    pub(crate) fn how_to_settle(self) -> String {
        format!("find out whether it took effect, and say so with `lazaret settle {self}`")
    }

    pub(crate) fn key(self) -> (RunId, u64) {
        (self.run, self.number)
    }

    pub(super) fn from_key((run, number): (RunId, u64)) -> Self {
        Self { run, number }
    }
}

impl fmt::Display for CallId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.run, self.number)
    }
}

impl FromStr for CallId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parse = |(run, number): (&str, &str)| {
            Some(Self { run: run.parse().ok()?, number: number.parse().ok()? })
        };
        (text.trim().split_once('.').and_then(parse))
            .ok_or_else(|| Error::new("a call is a run's id, a dot and a number"))
    }
}

impl Serialize for CallId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
