//! Resumes recorded runs, after an approval, a denial or an interruption.

use std::sync::Arc;

use futures_util::FutureExt;
use lazaret::Spend;
use lazaret::front::Outage;
use lazaret::journal::{CallId, TreeStatus, Waiting};

use super::live::End;
use super::{LiveRun, Service};
use crate::refusal::{Kind, Refusal};
use crate::tenant::Tenant;

pub(super) enum Resumption {
    /// Started by a sweep. Holds the outage that the run probes, if any.
    BySweep(Option<Outage>),
    WithAnswer(CallId, bool),
    ToCancel,
}

impl Service {
    pub(super) fn owner(&self, tree_status: &TreeStatus) -> Option<&Arc<Tenant>> {
        self.tenants.iter().find(|tenant| tree_status.caller.as_ref() == Some(&tenant.name))
    }

    /// The calls that `approver` may answer, oldest first.
    pub(crate) async fn approvals(
        &self,
        approver: &Tenant,
    ) -> Result<Vec<(Waiting, TreeStatus)>, Refusal> {
        if approver.approves.is_empty() {
            return Err(Kind::Forbidden
                .because("approving is a right of its own; a token gets it with `approves`"));
        }
        let approves = approver.approves.clone();
        self.journal(move |journal| {
            let mut all = Vec::new();
            for waiting in journal.approvals()? {
                let tree_status = journal.tree_status(waiting.run)?;
                let tree_status = tree_status
                    .filter(|it| it.caller.as_ref().is_some_and(|it| approves.contains(it)));
                all.extend(tree_status.map(|tree_status| (waiting, tree_status)));
            }
            Ok(all)
        })
        .await
    }

    /// Stores the answer, and resumes the run as the tenant that started it. Returns the run's id.
    pub(crate) async fn answer(
        self: &Arc<Self>,
        approver: &Tenant,
        call: Option<CallId>,
        is_approved: bool,
    ) -> Result<lazaret::RunId, Refusal> {
        let mut all = self.approvals(approver).await?.into_iter();
        let found = all.find(|(waiting, _)| Some(waiting.call) == call);
        let found = found.as_ref().and_then(|(waiting, tree_status)| {
            Some((waiting.call, tree_status, self.owner(tree_status)?))
        });
        let (call, tree_status, owner) =
            found.ok_or_else(|| Kind::NotFound.because("no such call waits for an answer"))?;
        let run = self
            .resume(owner, tree_status, Resumption::WithAnswer(call, is_approved))?
            .accepted()
            .await?;
        tracing::info!(%call, approver = approver.name, is_approved, "answered");
        Ok(run)
    }

    /// Resumes a run. It was admitted to the queue when it was accepted, so it needs no reservation now.
    pub(super) fn resume(
        self: &Arc<Self>,
        owner: &Arc<Tenant>,
        tree_status: &TreeStatus,
        why: Resumption,
    ) -> Result<Arc<LiveRun>, Refusal> {
        let mut live = LiveRun::new(tree_status.run, owner, &tree_status.agent, true);
        let spend = tree_status
            .result
            .as_ref()
            .and_then(|line| serde_json::from_value(line["spend"].clone()).ok());
        live.spent_before = spend.unwrap_or_default();
        let is_by_sweep = matches!(why, Resumption::BySweep(_));
        let (answer, probes) = match why {
            Resumption::BySweep(probes) => (None, probes),
            Resumption::WithAnswer(call, is_approved) => (Some((call, is_approved)), None),
            Resumption::ToCancel => {
                live.cancellation.cancel();
                (None, None)
            }
        };
        self.launch(live, move |service, live| async move {
            let (runtime, narrowing) = (service.runtime().clone(), live.tenant.narrowing.clone());
            let resume = |ticket| {
                async move { runtime.resume_with_ticket(ticket, answer, narrowing).await }.boxed()
            };
            let resumed = service.with_ticket(&live, Vec::new(), probes.as_ref(), resume).await;
            let refusal = |error: &lazaret::Error| {
                let cause = service.runtime().without_config_path(error);
                Kind::Conflict.because(format_args!("the run cannot go on: {cause}"))
            };
            let should_log = !is_by_sweep
                || service.note_if_stuck(live.id, resumed.as_ref().map_err(refusal)).await;
            if let Some(error) = resumed.as_ref().err().filter(|_| should_log) {
                tracing::warn!(run = %live.id, cause = %error, "it cannot go on");
            }
            let report = resumed.map_err(|error| refusal(&error))?;
            service.metrics.count_spend(report.bookkeeping.waived, Spend::default());
            Ok(End::Result(Arc::new(report)))
        })
    }
}
