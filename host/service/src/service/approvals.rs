//! The calls that wait for a person, and that person's answers.

use std::sync::Arc;
use std::time::{Duration, Instant};

use lazaret::front::{ApprovalVerdict, Evidence};
use lazaret::journal::{Asked, CallId, Decision, TreeStatus};
use lazaret::{RunId, Status};

use super::resume::Resumption;
use super::{LiveRun, Origins, Service};
use crate::refusal::{Kind, Refusal};
use crate::tenant::Tenant;

/// How long an answer waits for a run that is busy, as with another person's answer.
const PATIENCE: Duration = Duration::from_secs(5);
const MAX_REASON: usize = 1_000;

/// Somebody who acts with a token's rights.
#[derive(Clone)]
pub(crate) struct Person {
    pub(crate) tenant: Arc<Tenant>,
    /// For the audit: the name that a proxy gave, or else the token's.
    pub(crate) name: String,
}

/// One question, with all that its approver may see.
pub(crate) struct Case {
    pub(crate) asked: Asked,
    /// The other questions of the same run.
    pub(crate) others: Vec<Asked>,
    pub(crate) tree: TreeStatus,
    /// `None` for an approver without `reads`, and for a question from version 0.1.0.
    pub(crate) evidence: Option<Evidence>,
}

impl From<Arc<Tenant>> for Person {
    fn from(tenant: Arc<Tenant>) -> Self {
        Self { name: tenant.name.clone(), tenant }
    }
}

impl Case {
    pub(crate) fn tenant(&self) -> &str {
        self.tree.caller.as_deref().unwrap_or_default()
    }

    /// Where each argument came from, if there is evidence to look in.
    pub(crate) fn origins(&self) -> Option<Origins> {
        let (arguments, evidence) = (&self.asked.question.arguments, self.evidence.as_ref()?);
        Some(tokio::task::block_in_place(|| Origins::of(arguments, evidence)))
    }
}

/// How a question was answered, if it no longer waits.
pub(crate) fn answer_to(Asked { question, is_open, .. }: &Asked) -> Option<String> {
    let verb = match (question.is_approved, &question.changed_arguments) {
        _ if *is_open => return None,
        (None, _) => return Some("its run went on or ended without an answer here".to_owned()),
        (Some(true), None) => "approved",
        (Some(true), Some(_)) => "changed and approved",
        (Some(false), _) => "denied",
    };
    let by = question.answered_by.as_deref().unwrap_or("somebody at the command line");
    Some(format!("{by} {verb} it"))
}

fn check_is_approver(tenant: &Tenant) -> Result<(), Refusal> {
    match tenant.approves.is_empty() {
        true => Err(Kind::Forbidden
            .because("approving is a right of its own; a token gets it with `approves`")),
        false => Ok(()),
    }
}

impl Service {
    /// The open questions that `approver` may answer, each with its tenant, oldest first. They are those of
    /// at most `runs` runs that started after `after`. The flag says whether there are more.
    pub(crate) async fn approvals(
        &self,
        approver: &Tenant,
        after: Option<RunId>,
        runs: usize,
    ) -> Result<(Vec<(Asked, String)>, bool), Refusal> {
        check_is_approver(approver)?;
        let tenants = approver.approves.clone();
        self.journal(move |journal| {
            let mut all = Vec::new();
            for tenant in tenants {
                let asked = journal.open_questions(Some(&tenant), after, runs.saturating_add(1))?;
                all.extend(asked.into_iter().map(|asked| (asked, tenant.clone())));
            }
            all.sort_by_key(|(asked, _)| asked.run);
            let kept: usize =
                all.chunk_by(|one, next| one.0.run == next.0.run).take(runs).map(<[_]>::len).sum();
            let has_more = kept < all.len();
            all.truncate(kept);
            Ok((all, has_more))
        })
        .await
    }

    /// How many runs wait for `approver`.
    pub(crate) async fn count_waiting(&self, approver: &Tenant) -> Result<u64, Refusal> {
        let tenants = approver.approves.clone();
        self.journal(move |journal| {
            tenants.iter().map(|it| journal.count(it, Status::Suspended.as_str())).sum()
        })
        .await
    }

    /// The error is the same whether there is no such question, or it is another tenant's.
    pub(crate) async fn case(
        &self,
        approver: &Arc<Tenant>,
        call: Option<CallId>,
        with_evidence: bool,
    ) -> Result<Case, Refusal> {
        check_is_approver(approver)?;
        let approver = approver.clone();
        let found = self.journal(move |journal| {
            let Some(call) = call else { return Ok(None) };
            let tree = journal.tree_status(call.run())?;
            let Some(tree) = tree
                .filter(|it| it.caller.as_ref().is_some_and(|it| approver.approves.contains(it)))
            else {
                return Ok(None);
            };
            let mut others = journal.questions(tree.run)?;
            let asked = others.extract_if(.., |it| it.call == call).next();
            let may_read =
                with_evidence && tree.caller.as_ref().is_some_and(|it| approver.reads.contains(it));
            let evidence = if may_read { journal.evidence(call)? } else { None };
            Ok(asked.map(|asked| Case { asked, others, tree, evidence }))
        });
        found.await?.ok_or_else(|| Kind::NotFound.because("no such call waits for an answer"))
    }

    /// Stores the answer, and resumes the run as the tenant that started it. Only the first answer counts.
    pub(crate) async fn answer(
        self: &Arc<Self>,
        person: &Person,
        call: Option<CallId>,
        verdict: ApprovalVerdict,
    ) -> Result<Arc<LiveRun>, Refusal> {
        if matches!(&verdict, ApprovalVerdict::Deny(Some(reason)) if reason.chars().count() > MAX_REASON)
        {
            return Err(Kind::InvalidInput
                .because(format_args!("a reason has {MAX_REASON} characters at most")));
        }
        let (started, is_approved) = (Instant::now(), !matches!(verdict, ApprovalVerdict::Deny(_)));
        let too_late = |outcome| {
            Kind::NotFound.because(format_args!(
                "the call no longer waits, since {outcome}; that answer stands"
            ))
        };
        loop {
            let case = self.case(&person.tenant, call, false).await?;
            answer_to(&case.asked).map_or(Ok(()), |outcome| Err(too_late(outcome)))?;
            let owner = self.owner(&case.tree).ok_or_else(Refusal::no_run)?;
            let decision = Decision {
                call: case.asked.call,
                verdict: verdict.clone(),
                by: Some(person.name.clone()),
            };
            let live = match self.resume(owner, &case.tree, Resumption::WithAnswer(decision)) {
                Err(refusal) if refusal.kind == Kind::Conflict && started.elapsed() < PATIENCE => {
                    tokio::time::sleep(Duration::from_millis(20)).await;
                    continue;
                }
                live => live?,
            };
            if let Err(refusal) = live.accepted().await {
                // Another process may have stored its answer in the meantime.
                let now = self.case(&person.tenant, call, false).await?;
                let is_anothers = now.asked.question.answered_by.as_ref() != Some(&person.name);
                return Err(answer_to(&now.asked)
                    .filter(|_| is_anothers)
                    .map_or(refusal, too_late));
            }
            tracing::info!(call = %case.asked.call, approver = person.name, is_approved, "answered");
            return Ok(live);
        }
    }
}
