//! Checks and starts children. Every child, however it is requested, is started here.
//!
//! [`check_child`] computes a child's grant without starting it. [`start`] then starts a whole
//! group, or none of it.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use lazaret_core::capability::DELEGATE;
use lazaret_core::shares::{Part, Share};
use lazaret_core::{Ask, Budget, Caveat, Code, Failure, Kind, Outcome, listed, lock};
use tracing::Instrument;

use super::follow_up::{Followed, followed};
use super::handover::{ChildInput, Handover};
use super::recall::{EarlierChild, recall};
use super::wording::child_failed;
use crate::policy::{Child, ChildKey, Grant, GrantSource, NO_BACKGROUND_POLICY};
use crate::report::{RecoverableError, RunId, Step, Way, host_failed};
use crate::run::{Account, ChildSlot, FuelLease, Origin, Run, WorkGuard};
use crate::store::{EndRow, Event};

/// A child that is within its parent's scope and limits, and has not started.
pub(super) struct CheckedChild {
    pub(super) grant: Grant,
    pub(super) name: String,
    pub(super) handover: Handover,
    pub(super) weight: NonZeroU32,
    pub(super) assumptions_sha256: Option<String>,
    tool_call: Option<String>,
    follows: Option<RunId>,
    states_fuel: bool,
    within: Option<Duration>,
    ceiling: Option<Budget>,
    pub(super) place: ChildKey,
    /// Kept only in a resumed tree, where the request may be checked again under the child's earlier scope.
    pub(super) request: Option<Box<Child>>,
    pub(super) recalled: Option<EarlierChild>,
}

/// Checks that `parent` may start this agent, and derives the child's grant from the parent's.
pub(super) fn check_child(parent: &Run, request: &Child) -> Result<CheckedChild, Failure> {
    check_child_within(parent, request, None)
}

/// `had` is the scope that the child had before its tree was resumed.
pub(super) fn check_child_within(
    parent: &Run,
    request: &Child,
    had: Option<&Ask>,
) -> Result<CheckedChild, Failure> {
    let (tree, denied) = (parent.tree(), |message| Failure::new(Code::PermissionDenied, message));
    if !parent.grant.delegates() {
        return Err(denied(format!(
            "`{}` may not start children without `{DELEGATE}`",
            parent.name()
        )));
    }
    // The name may be untrusted guest text, so the refusal does not repeat it.
    let name = parent.grant.bound_name(&format!("agent:{}", request.agent)).ok_or_else(|| {
        let given = listed(parent.grant.slots(Kind::Agent).map(|(_, name)| name));
        denied(format!(
            "`{}` asked for an agent that it was not given; it has {given}",
            parent.name()
        ))
    })?;
    let definition = tree.policy().definition(name).map_err(|_| host_failed())?;
    let (mut source, followed) = (
        parent.grant.for_children(tree.job.spec.model.as_deref()),
        followed(parent, name, request),
    );
    if let Some(Ok(Followed { latest, .. })) = &followed {
        (source.scope, source.limits) = (&latest.grant.scope, &latest.grant.limits);
    }
    let narrower = had.map(|had| source.scope.narrow(had).scope);
    let source = GrantSource { scope: narrower.as_ref().unwrap_or(source.scope), ..source };
    let output = tree.job.environment.output_rules(&definition).map_err(|_| host_failed())?;
    let grant = Grant::new(source, &definition, request, output).map_err(|excess| {
        Failure::new(
            Code::LimitExceeded,
            format!("`{name}` was not started: {excess} of its parent"),
        )
    })?;
    Ok(CheckedChild::new(parent, request, grant, followed))
}

impl CheckedChild {
    /// `grant` must have been narrowed from the parent's.
    pub(super) fn new(
        parent: &Run,
        request: &Child,
        grant: Grant,
        followed: Option<Result<Followed, RecoverableError>>,
    ) -> Self {
        Self {
            name: request.name.as_deref().unwrap_or(grant.name()).to_owned(),
            follows: followed.iter().flatten().next().map(|it| it.first),
            handover: Handover::new(parent, request, &grant, followed),
            weight: request.weight.unwrap_or(NonZeroU32::MIN),
            assumptions_sha256: None,
            tool_call: request.tool_call.clone(),
            states_fuel: request.limits.fuel.or(grant.definition.limits.fuel).is_some(),
            within: request.within,
            ceiling: request.ceiling,
            place: request.place,
            request: parent
                .history()
                .and_then(|history| history.tree)
                .map(|_| Box::new(request.clone())),
            recalled: None,
            grant,
        }
    }

    /// Fails if the handles in its input could not be passed on.
    pub(super) fn unless_refused(mut self) -> Result<Self, RecoverableError> {
        self.handover.input.refusal.take().map_or(Ok(self), Err)
    }
}

/// Checks each request, and numbers the children that have no name of their own, as in `analyst#2`.
pub(super) fn check_numbered(
    parent: &Run,
    requests: &[Child],
) -> Result<Vec<CheckedChild>, Failure> {
    let numbered = |(request, number): (&Child, usize)| {
        let mut child = check_child(parent, request)?;
        if request.name.is_none() {
            child.name = format!("{}#{number}", child.name);
        }
        Ok(child)
    };
    requests.iter().zip(1..).map(numbered).collect()
}

/// Starts one child, which runs concurrently with its parent.
pub(crate) fn start_one(parent: &Arc<Run>, request: &Child, way: Way) -> Result<Arc<Run>, Failure> {
    let child = check_child(parent, request)?;
    if way == Way::Background && parent.policy().background.is_none() {
        return Err(Failure::new(Code::PermissionDenied, NO_BACKGROUND_POLICY));
    }
    let share = Share::Lone { states_fuel: child.states_fuel };
    start(parent, way, vec![(child, share)])?.pop().ok_or_else(host_failed)
}

/// Splits the budget among a group by weight. The share for the weight `spare` stays with the parent.
pub(super) fn divided(
    group: Vec<CheckedChild>,
    spare: Option<NonZeroU32>,
    share: fn(Part) -> Share,
) -> Vec<(CheckedChild, Share)> {
    let weights: Vec<_> = group.iter().map(|child| child.weight).chain(spare).collect();
    group.into_iter().zip(Part::each(&weights).map(share)).collect()
}

/// Reserves child slots and budget for the whole group, then spawns each child.
pub(super) fn start(
    parent: &Arc<Run>,
    way: Way,
    mut group: Vec<(CheckedChild, Share)>,
) -> Result<Vec<Arc<Run>>, Failure> {
    group.iter_mut().try_for_each(|(child, _)| recall(parent, child))?;
    let (tree, executor) = (parent.tree(), tokio::runtime::Handle::try_current());
    let executor =
        executor.map_err(|_| Failure::new(Code::HostFailed, "a child needs a Tokio runtime"))?;
    // While this lock is held, the parent cannot finish or fund other children.
    let mut state = parent.state();
    parent.accepts_work(&state)?;
    let child_limits = tree.child_limits.get().ok_or_else(host_failed)?;
    let slots = child_limits.take_slots(group.len(), parent.grant.limits.concurrent.0)?;
    // A helper starts no children, so it cannot be its own ancestor whatever its name.
    let unnamed = Arc::from("");
    let agents = group.iter().map(|(CheckedChild { grant, .. }, _)| {
        (if grant.definition.is_helper { &unnamed } else { grant.name() }, &grant.limits)
    });
    let agents = Vec::from_iter(agents);
    let members = (lock(&child_limits.family).add_children(parent.member(), &agents))
        .map_err(|bound| Failure::new(Code::LimitExceeded, bound.to_string()))?;
    let budgets = group.iter().map(|(child, share)| {
        let own = Budget::from(&child.grant.limits);
        match child.recalled {
            Some(EarlierChild { budget, .. }) => (None, own.within(budget)),
            None => (Some(*share), child.ceiling.map_or(own, |ceiling| own.within(ceiling))),
        }
    });
    let accounts = parent.account.fund(budgets)?;

    let mut started = Vec::with_capacity(group.len());
    for ((((child, _), slot), member), account) in
        group.into_iter().zip(slots).zip(members).zip(accounts)
    {
        let is_required =
            way == Way::Spawn || way == Way::Tool && !child.grant.definition.is_optional;
        let until = deadline(parent, &child, is_required || way == Way::Background);
        warn_of_withheld_documents(&account, &child);
        let origin = Origin {
            parent: Arc::downgrade(parent),
            parent_id: parent.id,
            member,
            depth: parent.depth() + 1,
            way,
            name: child.name,
            tool_call: child.tool_call,
            follows: child.follows,
            assumptions_sha256: child.assumptions_sha256,
            withheld: child.handover.withheld.len(),
            is_repeatable: parent.is_repeatable() && child.place != ChildKey::Anywhere,
        };
        let id = child.recalled.map_or_else(RunId::fresh, |it| it.id);
        let run = parent.child((id, origin), child.grant, account, until, child.handover.start);
        match child.recalled {
            None => run.audit_start(child.place, &child.handover.input.text),
            Some(it) if it.is_narrowed => run.audit(|| Event::Resumed {
                scope: &run.grant.scope,
                digests: &run.policy().digests,
            }),
            Some(_) => {}
        }
        run.state().is_accounted_for = matches!(way, Way::Alternative | Way::Verifier);
        state.children.push(run.clone());
        if tree.policy().keeps_transcripts {
            state.transcript.push(Step::Started(run.id));
        }
        let work_guard = parent.begin_work(&mut state, is_required);
        started.push(RunningChild { run, input: child.handover.input, slot, work_guard });
    }
    drop(state);

    let spawn = |child: RunningChild| {
        let run = child.run.clone();
        tree.job.environment.remember(&run);
        let span = tracing::info_span!("child", id = %run.id, agent = &**run.grant.name());
        executor.spawn(child.run().instrument(span));
        run
    };
    Ok(started.into_iter().map(spawn).collect())
}

/// The child's deadline. Unless `may_take_all`, the parent keeps the last tenth of its remaining
/// time, so that it can continue without the child.
fn deadline(parent: &Run, child: &CheckedChild, may_take_all: bool) -> Duration {
    let now = parent.tree().clock.now();
    let left = parent.until.saturating_sub(now);
    let offered = if may_take_all { left } else { left - left / 10 };
    now + offered.min(child.grant.limits.timeout.0).min(child.within.unwrap_or(offered))
}

/// Adds a caveat if withholding looks like a mistake: a withheld document has no account, or the
/// child got no documents at all. Withholding another account's documents is normal.
fn warn_of_withheld_documents(account: &Account, child: &CheckedChild) {
    let is_restricted = child.grant.scope.accounts().is_some();
    let Handover { withheld, start, .. } = &child.handover;
    let cause = if is_restricted && withheld.iter().any(|held| held.file.marking.is_unowned()) {
        "is restricted to accounts, so it was not given documents that have none; \
         give them an `account`, or mark them `shared`"
    } else if !withheld.is_empty() && start.documents.is_empty() {
        "was given no document, since each is outside its accounts or classifications"
    } else {
        return;
    };
    account.tree.add_caveat(Caveat::new("documents_withheld", format!("`{}` {cause}", child.name)));
}

/// A child, with what it holds for as long as it runs.
struct RunningChild {
    run: Arc<Run>,
    input: ChildInput,
    slot: ChildSlot,
    work_guard: WorkGuard,
}

impl RunningChild {
    async fn run(self) {
        let Self { run, input, slot, work_guard } = self;
        let outcome = run.run_to_end(work(&run, input)).await;
        run.audit_end(&outcome);
        // Publish last, so that whoever sees the outcome finds the slot free and a dependent parent stopped.
        drop(slot);
        if let Err(failure) = &outcome {
            work_guard.fail(|| child_failed(&run, failure));
        }
        run.publish(outcome);
        drop(work_guard);
    }
}

async fn work(run: &Arc<Run>, mut input: ChildInput) -> Outcome {
    // Reuse a failure from before the resume: a deadline or cancellation would not recur at the same point.
    if let Some(EndRow { failure: Some(failure), fuel }) = run.recorded_end() {
        run.mark_documents_read();
        Box::pin(FuelLease::burn(run, *fuel)).await;
        return Err(failure.clone());
    }
    let checked_input = async move {
        let refusal = input.fault(&run.grant.definition, run.deadline()).await?;
        refusal.map_or(Ok(input.text), |refusal| Err(refusal.failure))
    };
    run.tree().job.launcher.launch(run, Box::pin(checked_input)).await
}
