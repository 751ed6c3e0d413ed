//! Asks a person to approve a call. This comes after every other check, so approval adds no authority.

use std::sync::Arc;
use std::time::SystemTime;

use lazaret_core::{Kind, Taint, Timeout};
use lazaret_engine::run_as_task;
use serde_json::Value;

use super::callee::Callee;
use super::proposal::Proposal;
use super::record::CallRecord;
use crate::policy::{Approval, BackgroundPolicy, Question, table_name};
use crate::report::{CallError, Denial, Way, unix_ms};
use crate::run::Run;
use crate::store::{ApprovalAnswer, DenialRow, Event, Page, QuestionRow};

/// Caps the queue of denials, in case the parent never reads it.
const MAX_QUEUED_DENIALS: usize = 64;

/// After this many refused or expired requests for one input, no more are made: an agent must not
/// be able to wear the approver down.
const MAX_REFUSALS: u32 = 3;

/// A call that needs approval.
struct ApprovalRequest<'a> {
    record: &'a CallRecord,
    /// The tool's name, or a folder's capability.
    tool: &'a str,
    proposal: &'a Proposal,
}

/// Why a call was not approved.
struct Unapproved {
    cause: String,
    /// The approver's own words. The agent could pass them on to a customer, so it is not told them.
    reason: Option<String>,
}

impl From<String> for Unapproved {
    fn from(cause: String) -> Self {
        Self { cause, reason: None }
    }
}

/// `Always` covers every tool call and folder write. `WhenTainted` covers a tainted run's writes, and its
/// calls that send data out. A call with an objection needs approval whatever the tool's `approval` says.
pub(super) fn needs_approval(record: &CallRecord, proposal: &Proposal) -> bool {
    let Callee { kind, approval, .. } = &*record.callee;
    let is_always = *approval == Approval::Always && (*kind == Kind::Tool || record.is_risky());
    is_always || taint_that_counts(record).is_some() || !proposal.objections.is_empty()
}

fn taint_that_counts(record: &CallRecord) -> Option<&Taint> {
    record
        .taint
        .taint()
        .filter(|_| record.is_risky() && record.callee.approval == Approval::WhenTainted)
}

/// Returns `Ok` if the call needs no approval or is approved.
pub(super) async fn require_approval(
    record: &CallRecord,
    proposal: Proposal,
) -> Result<(), CallError> {
    if !needs_approval(record, &proposal) {
        return Ok(());
    }
    let (Callee { kind, name, .. }, taint, tool) =
        (&*record.callee, taint_that_counts(record), record.tool_name());
    let request = ApprovalRequest { record, tool, proposal: &proposal };
    let Err(Unapproved { cause: lack, reason }) = Box::pin(request.ask()).await? else {
        return Ok(());
    };
    let (subject, remedy) = taint.map_or_else(Default::default, |taint| {
        let (remedy, table) = (taint.remedy(), table_name(*kind));
        let exemption = format!("exempt it with `approval = \"never\"` under [{table}.{name}]");
        (" in a tainted run", format!(". It was tainted by {taint}: {remedy}; or {exemption}"))
    });
    let remedy = reason.map_or(remedy, |reason| format!(". The approver's reason: {reason}"));
    let mut message = format!("`{tool}` needs approval{subject}, and {lack}");
    message.extend(proposal.objections.iter().map(|it| format!("; {}", it.message)));
    let rule = proposal.objections.iter().find_map(|it| it.rule.as_deref());
    Err(record.run.deny_by_rule(message, rule, &remedy).into())
}

impl ApprovalRequest<'_> {
    /// Reuses a stored answer, asks the approver, or suspends the tree. The inner error says why
    /// the call is not approved.
    async fn ask(&self) -> Result<Result<(), Unapproved>, CallError> {
        let (run, arguments) = (&self.record.run, self.proposal.arguments.clone());
        if let Some(in_background) = run.lineage().find(|run| run.way() == Way::Background) {
            self.queue_denial(&in_background, arguments);
            return Ok(Err("a run in the background cannot ask".to_owned().into()));
        }
        let tree = run.tree();
        let asked =
            run.history().and_then(|history| history.rows.questions.get(&self.record.id.key()));
        let asked = asked.filter(|it| it.target == self.record.target && it.is_about(&arguments));
        match asked.map(|it| (it.is_approved, it.has_expired())) {
            Some((Some(false), _)) => {
                let reason = asked.and_then(|it| it.denied_because.clone());
                return Ok(Err(Unapproved { cause: "it was refused".to_owned(), reason }));
            }
            Some((_, true)) => {
                self.audit(ApprovalAnswer::Expired);
                return Ok(Err("the question expired".to_owned().into()));
            }
            Some((Some(true), _)) => return Ok(Ok(())),
            _ => {}
        }
        let policy = tree.policy();
        let can_wait = run.recording().is_some() && run.is_repeatable();
        if policy.approver.is_none() && !can_wait {
            return Ok(Err("there is nobody to ask".to_owned().into()));
        }
        if run.is_out_of_time() {
            return Err(run.deadline_failure().into());
        }
        let question = Question {
            source: tree.source.clone(),
            run: run.id,
            agent: run.name().to_owned(),
            tool: self.tool.to_owned(),
            arguments,
            tainted_by: self.record.taint.taint().map(Taint::to_string),
            reasons: self.proposal.reasons(),
            expires_in: policy.approval_timeout(),
        };
        let no_more =
            || format!("{MAX_REFUSALS} were not given for this input, so no more are asked for");
        let Some(approver) = policy.approver.clone() else {
            if *tree.refusals.lock().await >= MAX_REFUSALS {
                return Ok(Err(no_more().into()));
            }
            let (tool, call) = (self.tool, self.record.id);
            let calls_shown = asked.is_none().then(|| run.count_kept_calls());
            if asked.is_none() {
                self.leave_for_later(question);
            }
            // If the approver's change to this call was refused, it is still listed as approved. Take it off
            // that list, or the suspension would wait for it.
            run.recording().inspect(|recording| recording.finish_approved_call(call));
            let message = format!(
                "a call to `{tool}` waits for `lazaret approve {call}` or `lazaret deny {call}`"
            );
            let suspended = run.within(tree.clock.stopped_for(run.suspend(message))).await;
            // Store the evidence again if other calls have ended since, so that the approver sees them.
            if calls_shown != Some(run.count_kept_calls()) {
                run.append(|page| self.with_evidence(page));
            }
            return Err(suspended?.into());
        };
        let asking = async {
            let mut refusals = tree.refusals.lock().await;
            if *refusals >= MAX_REFUSALS {
                return Err(no_more());
            }
            let answering = run_as_task(async move { approver(question).await });
            let (answer, given) =
                match tokio::time::timeout(policy.approval_timeout(), answering).await {
                    Ok(Ok(true)) => (ApprovalAnswer::Approved, Ok(())),
                    Ok(_) => (ApprovalAnswer::Refused, Err("it was refused".to_owned())),
                    Err(_) => (
                        ApprovalAnswer::Expired,
                        Err(format!("nobody answered in {}", Timeout(policy.approval_timeout()))),
                    ),
                };
            self.audit(answer);
            *refusals += u32::from(given.is_err());
            given
        };
        Ok(run.within(tree.clock.stopped_for(asking)).await?.map_err(Unapproved::from))
    }

    /// Reports the denied call to the background run's parent. The parent can read it but cannot approve it.
    fn queue_denial(&self, in_background: &Arc<Run>, arguments: Value) {
        if let Some(parent) = in_background.lineage().nth(1)
            && parent.policy().background == Some(BackgroundPolicy::Parent)
            && let state = &mut *parent.state()
            && state.denials.len() < MAX_QUEUED_DENIALS
        {
            let (run, tool) = (self.record.run.id, self.tool.to_owned());
            let kept = || DenialRow { run, tool: tool.clone(), arguments: arguments.clone() };
            parent.append(|page| page.put_row(parent.id, state.denials_queued, kept));
            state.denials_queued += 1;
            state.denials.push(Denial { run, tool, arguments });
        }
    }

    /// Stores the question in the journal, for `lazaret approve` or `lazaret deny` to answer.
    fn leave_for_later(&self, question: Question) {
        let Question { source, agent, tool, arguments, tainted_by, reasons, .. } = question;
        let (run, (id, number)) = (&self.record.run, self.record.id.key());
        let expires_unix_ms = QuestionRow::expiry(run.policy().suspension_timeout());
        let (target, objections) = (self.record.target.clone(), &self.proposal.objections);
        let question = QuestionRow {
            target,
            source,
            agent,
            tool,
            arguments,
            tainted_by,
            reasons,
            expires_unix_ms,
            is_approved: None,
            rules: objections.iter().filter_map(|it| it.rule.clone()).collect(),
            asked_unix_ms: Some(unix_ms(SystemTime::now())),
            answered_by: None,
            denied_because: None,
            changed_arguments: None,
        };
        run.append(|page| self.with_evidence(page.put_row(id, number, || question)));
        self.audit(ApprovalAnswer::Waiting);
    }

    fn with_evidence(&self, page: Page) -> Page {
        let (Proposal { sealed_arguments, reply, .. }, (id, number)) =
            (self.proposal, self.record.id.key());
        let recipient = reply.as_ref().map(|it| it.to.clone());
        page.put_row(id, number, || self.record.run.evidence(sealed_arguments.clone(), recipient))
    }

    fn audit(&self, answer: ApprovalAnswer) {
        let (CallRecord { run, id, target, .. }, arguments_sha256) =
            (self.record, self.record.arguments_sha256());
        let is_a_decision = matches!(answer, ApprovalAnswer::Approved | ApprovalAnswer::Refused);
        let by = is_a_decision.then(|| run.policy().approver_name());
        run.audit(|| Event::Approval { call: *id, target, arguments_sha256, answer, by });
    }
}
