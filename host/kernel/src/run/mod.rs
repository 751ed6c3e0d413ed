//! The state of a running agent, and of the tree of runs that one input gives.
//!
//! A [`Run`] is one agent's run. Its grant never changes, and only this module can change its taint
//! or its handles. A [`Tree`] holds what the runs of one input share, such as the ledger and the clock.

mod charge;
mod checking;
mod child_limits;
mod clock;
mod context;
mod conversation;
mod documents;
mod ending;
mod evidence;
mod facts;
mod findings;
mod fuel_lease;
mod funds;
mod handles;
mod journal;
mod lifecycle;
mod observer;
mod output;
mod pictures;
mod recording;
mod revealed;
mod sealed_json;
mod sealing;
mod selection;
mod ticket;
mod tree;
mod work;
mod writes;

use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::{Duration, SystemTime};

use lazaret_core::family::{RunIndex, RunTree};
use lazaret_core::ledger::Ledger;
use lazaret_core::manifest::Content;
use lazaret_core::{Budget, Code, Escaped, Failure, Outcome, Provenance, Setting, lock};
use lazaret_engine::Sha;
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub(crate) use self::charge::{Charge, Payee, Receipt};
pub(crate) use self::checking::{check_json, checked};
pub(crate) use self::child_limits::{ChildLimits, ChildSlot, PoolReservation};
pub use self::context::BatchSignals;
pub(crate) use self::context::{Environment, JobContext, Launcher};
pub use self::conversation::{ModelTurn, ProviderState, ToolCall, Turn};
pub(crate) use self::documents::SharedDocument;
pub(crate) use self::facts::GatheredFacts;
pub(crate) use self::findings::{EndedBranch, Findings, RaceResult};
pub(crate) use self::fuel_lease::FuelLease;
pub(crate) use self::funds::{Account, JobBudget};
pub use self::handles::HANDLE_PREFIX;
use self::handles::HandleTable;
pub(crate) use self::handles::OpenedHandles;
pub(crate) use self::journal::Durability;
pub use self::observer::{Checkpoint, Decision, Observer, TreeView};
pub(crate) use self::output::{check_output, output_too_large};
pub(crate) use self::pictures::HeldPicture;
pub use self::pictures::Picture;
use self::recording::Recording;
use self::revealed::Revealed;
pub(crate) use self::selection::{ClosedSchema, NOT_FOUND};
pub use self::ticket::{Progress, RunTicket};
pub use self::tree::TreeStart;
pub(crate) use self::tree::{Allowance, Tree};
pub(crate) use self::work::WorkGuard;
pub(crate) use self::writes::SOME_FOLDER;
use crate::policy::{Grant, LogLine, PlanFile, Policy};
use crate::report::{CallId, Denial, RunId, Step, Verdict, Way, cancelled};

pub(crate) struct Run {
    pub(crate) id: RunId,
    pub(crate) grant: Arc<Grant>,
    pub(crate) account: Account,
    /// The run's deadline, on the tree's clock.
    pub(crate) until: Duration,
    pub(crate) started: SystemTime,
    /// `None` for a root.
    pub(crate) origin: Option<Box<Origin>>,
    handles: Mutex<HandleTable>,
    /// How many documents it started with. Any later one is a tool's result.
    pub(crate) documents_given: usize,
    /// Whether its input is free of a stranger's text, whatever its documents hold.
    pub(crate) has_trusted_input: bool,
    /// A child token of the parent's, so that cancellation reaches descendants and never siblings.
    token: CancellationToken,
    state: Mutex<LiveState>,
    changed: Notify,
}

/// A child's link to its parent, and how the child was started.
pub(crate) struct Origin {
    pub(crate) parent: Weak<Run>,
    pub(crate) parent_id: RunId,
    pub(crate) member: RunIndex,
    pub(crate) depth: u32,
    pub(crate) way: Way,
    /// The child's name in messages. Never written by a guest.
    pub(crate) name: String,
    pub(crate) tool_call: Option<String>,
    /// For a follow-up: the run that began the conversation.
    pub(crate) follows: Option<RunId>,
    pub(crate) assumptions_sha256: Option<String>,
    pub(crate) withheld: usize,
    /// Whether a resume restarts the child. False if the embedding program started it or an ancestor.
    pub(crate) is_repeatable: bool,
}

#[derive(Default)]
pub(crate) struct LiveState {
    pub(crate) documents: Vec<Arc<SharedDocument>>,
    /// The provenance of all that the run has read.
    provenance: Provenance,
    /// The provenance of sealed text that the run put in its output without reading it.
    passed_on: Provenance,
    revealed: Revealed,
    /// A prompt agent's turns, up to its latest answer. Only a child's are kept.
    pub(crate) conversation: Option<Arc<[Turn]>>,
    /// A planner's input, if its model may see it.
    pub(crate) trusted_input: Option<String>,
    /// The plan file that it runs. After a resume this is the recorded one, which may have been edited since.
    pub(crate) plan_file: Option<Arc<PlanFile>>,
    /// The latest plan that its model wrote.
    pub(crate) written_plan: Option<String>,
    pub(crate) has_sent_a_write: bool,
    /// The children's results that make up a supervisor's output, unless it has an output schema.
    pub(crate) findings: Option<Arc<Findings>>,
    pub(crate) children: Vec<Arc<Run>>,
    pub(crate) transcript: Vec<Step>,
    pub(crate) denials: Vec<Denial>,
    /// This counter and the next four start at zero with the run. The journal uses them as row keys.
    pub(crate) denials_queued: u64,
    pub(crate) exchanges: u64,
    calls: u64,
    pub(crate) sequential_children: u64,
    lines: u64,
    pub(crate) verdict: Option<Verdict>,
    /// Whether the parent has seen this run's outcome, or does not need to.
    pub(crate) is_accounted_for: bool,
    pub(crate) outcome: Option<Outcome>,
    is_closed: bool,
    stopped_by: Option<Failure>,
    unconfirmed_write: Option<Failure>,
    work_count: usize,
    required_work_count: usize,
}

/// What a run holds when it starts.
#[derive(Default)]
pub(crate) struct RunStart {
    pub(crate) documents: Vec<Arc<SharedDocument>>,
    pub(crate) handles: HandleTable,
    /// The provenance of the run's input, including the taint of the run that wrote it.
    pub(crate) provenance: Provenance,
    revealed: Revealed,
    conversation: Option<Arc<[Turn]>>,
}

impl Run {
    /// A run with no parent: the input's agent, or one of its readers.
    pub(crate) fn root(
        tree: &Arc<Tree>,
        grant: &Arc<Grant>,
        share: Allowance,
        documents: Vec<Arc<SharedDocument>>,
    ) -> Result<Arc<Self>, Failure> {
        let limits = &grant.limits;
        let budget = Budget { fuel: share.fuel(tree).min(limits.fuel.0), ..limits.into() };
        let account = Account::open(tree, Ledger::ROOT, budget)?;
        let (until, start) =
            (share.until.min(limits.timeout.0), RunStart { documents, ..RunStart::default() });
        Ok(Arc::new(Self::new(tree.id, grant.clone(), account, until, start)))
    }

    /// Creates a child run. Its deadline is capped at this run's.
    pub(crate) fn child(
        &self,
        (id, origin): (RunId, Origin),
        grant: Grant,
        account: Account,
        until: Duration,
        start: RunStart,
    ) -> Arc<Self> {
        let mut child = Self::new(id, Arc::new(grant), account, until.min(self.until), start);
        child.origin = Some(Box::new(origin));
        // A child that ended before the resume is only replayed. It must reach the same outcome, so its
        // parent's cancellation does not reach it.
        if child.recorded_end().is_none() {
            child.token = self.token.child_token();
        }
        child.restore_from_history();
        Arc::new(child)
    }

    /// Restores a resumed run's spend and its queue of denials.
    pub(crate) fn restore_from_history(&self) {
        if self.origin.is_none() {
            lock(&self.tree().ledger).carry(self.account.id, self.tree().ticket.carried);
        }
        if let Some(history) = self.history() {
            lock(&self.tree().ledger).carry(self.account.id, history.rows.spend(self.id));
            let mut state = self.state();
            state.denials = history.rows.denials_for(self.id);
            state.denials_queued = state.denials.len() as u64;
        }
    }

    pub(crate) fn is_repeatable(&self) -> bool {
        self.origin.as_ref().is_none_or(|origin| origin.is_repeatable)
    }

    fn new(
        id: RunId,
        grant: Arc<Grant>,
        account: Account,
        until: Duration,
        start: RunStart,
    ) -> Self {
        let RunStart { mut documents, mut handles, mut provenance, revealed, conversation } = start;
        if documents.len() > 1 && grant.definition.takes_one_document() {
            documents.retain(|held| !held.is_earlier);
        }
        let inherited = revealed.provenance(&grant);
        let has_trusted_input =
            [&provenance, &grant.provenance, &inherited].iter().all(|it| it.taint().is_none());
        if let Some(recording) = account.tree.recording() {
            handles.derive_from(Sha::of(&[&recording.history.seed.0, &id.bytes()]));
        }
        if grant.definition.content() != Content::Sealed {
            documents.iter().for_each(|held| provenance.absorb(&held.provenance));
        }
        provenance.absorb(&grant.provenance);
        provenance.absorb(&inherited);
        Self {
            id,
            grant,
            account,
            until,
            started: SystemTime::now(),
            origin: None,
            handles: Mutex::new(handles),
            documents_given: documents.len(),
            has_trusted_input,
            token: CancellationToken::new(),
            state: Mutex::new(LiveState {
                documents,
                provenance,
                revealed,
                conversation,
                ..LiveState::default()
            }),
            changed: Notify::new(),
        }
    }

    pub(crate) fn tree(&self) -> &Arc<Tree> {
        &self.account.tree
    }

    pub(crate) fn policy(&self) -> &Policy {
        self.tree().policy()
    }

    /// Returns the next call id. Refused calls use one too, so ids repeat on resume.
    pub(crate) fn next_call(&self) -> CallId {
        let mut state = self.state();
        state.calls += 1;
        CallId { run: self.id, number: state.calls }
    }

    /// Locks the run's state. Lock order: never lock a parent's state while holding its child's.
    pub(crate) fn state(&self) -> MutexGuard<'_, LiveState> {
        lock(&self.state)
    }

    pub(crate) fn name(&self) -> &str {
        self.origin.as_ref().map_or(self.grant.name(), |origin| &origin.name)
    }

    pub(crate) fn way(&self) -> Way {
        self.origin.as_ref().map_or(Way::Root, |origin| origin.way)
    }

    /// The earliest instant at which the run can time out. Pausing the tree's clock moves it later.
    pub(crate) fn deadline(&self) -> Instant {
        self.tree().clock.instant(self.until)
    }

    pub(crate) fn time_left(&self) -> Duration {
        self.until.saturating_sub(self.tree().clock.now())
    }

    pub(crate) fn is_out_of_time(&self) -> bool {
        self.tree().clock.now() >= self.until
    }

    pub(crate) fn is_follow_up(&self) -> bool {
        self.origin.as_ref().is_some_and(|origin| origin.follows.is_some())
    }

    pub(crate) fn depth(&self) -> u32 {
        self.origin.as_ref().map_or(0, |origin| origin.depth)
    }

    pub(crate) fn member(&self) -> RunIndex {
        self.origin.as_ref().map_or(RunTree::ROOT, |origin| origin.member)
    }

    /// This run, and then its ancestors.
    pub(crate) fn lineage(self: &Arc<Self>) -> impl Iterator<Item = Arc<Self>> {
        std::iter::successors(Some(self.clone()), |run| run.origin.as_ref()?.parent.upgrade())
    }

    /// Adds a step to the transcript, if transcripts are enabled or the tree is recorded.
    pub(crate) fn note(&self, step: impl FnOnce() -> Step) {
        let is_kept = self.policy().keeps_transcripts;
        if !is_kept && self.recording().is_none() {
            return;
        }
        let (step, mut state) = (step(), self.state());
        for line in self.recording().into_iter().flat_map(|_| step.lines()) {
            self.append(|page| page.put_row(self.id, state.lines, || line));
            state.lines += 1;
        }
        state.transcript.extend(is_kept.then_some(step));
    }

    /// Sends an agent's or a tool's text to the operator's log only, with control characters escaped.
    pub(crate) fn log(&self, agent: &str, text: &str) {
        if let Some(sink) = &self.policy().log_sink {
            sink(&LogLine { run: self.id, agent, text: &Escaped(text).to_string() });
        }
    }

    /// Stops this run with `cause`, and cancels its descendants. Only the first cause is kept.
    pub(crate) fn stop(&self, cause: Failure) {
        if !self.token.is_cancelled() {
            self.state().stopped_by.get_or_insert(cause);
            self.token.cancel();
        }
    }

    pub(crate) fn cancel(&self) {
        if self.recorded_end().is_none() {
            self.stop(cancelled());
        }
    }

    /// Stops this run after a write with an unknown outcome. It and every ancestor will end with `failure`.
    pub(crate) fn mark_write_unconfirmed(self: &Arc<Self>, failure: &Failure) {
        self.recording().into_iter().for_each(Recording::interrupt);
        for run in self.lineage() {
            run.state().unconfirmed_write.get_or_insert_with(|| failure.clone());
        }
        self.stop(failure.clone());
    }

    pub(crate) async fn stopped(&self) {
        self.token.cancelled().await;
    }

    /// Returns an error with the cause if the run has been stopped.
    pub(crate) fn check_running(&self) -> Result<(), Failure> {
        self.check(&self.state())
    }

    /// Like [`check_running`](Self::check_running), but also fails if the deadline has passed.
    pub(crate) fn check_running_in_time(&self) -> Result<(), Failure> {
        self.check_running()?;
        if self.is_out_of_time() { Err(self.deadline_failure()) } else { Ok(()) }
    }

    fn check(&self, state: &LiveState) -> Result<(), Failure> {
        match state.unconfirmed_write.as_ref().or(state.stopped_by.as_ref()) {
            Some(cause) => Err(cause.clone()),
            None if self.token.is_cancelled() => {
                let halt = self.recording().and_then(Recording::halt).cloned();
                Err(halt.unwrap_or_else(|| Failure::new(Code::Cancelled, "its parent ended first")))
            }
            None => Ok(()),
        }
    }

    /// Awaits `work`, but drops it and fails if the run is stopped or times out first.
    pub(crate) async fn within<T>(&self, work: impl Future<Output = T>) -> Result<T, Failure> {
        let stopped = || self.check_running().err().unwrap_or_else(|| self.deadline_failure());
        if self.token.is_cancelled() {
            return Err(stopped());
        }
        let work = pin!(work);
        tokio::select! {
            biased;
            done = self.tree().clock.before(self.until, work) => done.ok_or_else(|| self.deadline_failure()),
            () = self.stopped() => Err(stopped()),
        }
    }

    pub(crate) fn deadline_failure(&self) -> Failure {
        let limit = self.grant.limits.timeout;
        let time = match self.way() {
            Way::Root => limit.to_string(),
            Way::Verifier => format!("its `verifier_timeout`, or its part of {limit}"),
            _ => format!("its part of {limit}"),
        };
        let remedy = match limit == self.tree().job.limits.timeout {
            true => &format!("raise it with {}", Setting::Timeout),
            false => "that is the `timeout` in an agent's own `limits`",
        };
        Failure::new(Code::Deadline, format!("it did not finish within {time}; {remedy}"))
    }
}
