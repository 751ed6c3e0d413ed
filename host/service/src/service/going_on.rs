//! Recorded runs that go on: after an answer, or after a restart.

use std::sync::Arc;

use futures_util::FutureExt;
use lazaret::journal::{CallId, Filter, Standing, Waiting};

use lazaret::lock;
use serde_json::Value;

use super::live::End;
use super::{Live, Service};
use crate::refusal::{Kind, Refusal};
use crate::tenant::Tenant;

pub(super) enum Resumption {
    AfterRestart,
    WithAnswer(CallId, bool),
    ToCancel,
}

impl Service {
    fn owner(&self, standing: &Standing) -> Option<&Arc<Tenant>> {
        self.tenants.iter().find(|tenant| standing.caller.as_ref() == Some(&tenant.name))
    }

    /// The calls that `approver` may answer, oldest first.
    pub(crate) async fn approvals(
        &self,
        approver: &Tenant,
    ) -> Result<Vec<(Waiting, Standing)>, Refusal> {
        if approver.approves.is_empty() {
            return Err(Kind::Forbidden
                .because("approving is a right of its own; a token gets it with `approves`"));
        }
        let approves = approver.approves.clone();
        self.journal(move |journal| {
            let mut all = Vec::new();
            for waiting in journal.approvals()? {
                let standing = journal.standing(waiting.run)?;
                let standing = standing
                    .filter(|it| it.caller.as_ref().is_some_and(|it| approves.contains(it)));
                all.extend(standing.map(|standing| (waiting, standing)));
            }
            Ok(all)
        })
        .await
    }

    /// Stores the answer, and lets the run go on as its owner's. Gives that run.
    pub(crate) async fn answer(
        self: &Arc<Self>,
        approver: &Tenant,
        call: Option<CallId>,
        is_approved: bool,
    ) -> Result<lazaret::RunId, Refusal> {
        let mut all = self.approvals(approver).await?.into_iter();
        let found = all.find(|(waiting, _)| Some(waiting.call) == call);
        let found = found
            .as_ref()
            .and_then(|(waiting, standing)| Some((waiting.call, standing, self.owner(standing)?)));
        let (call, standing, owner) =
            found.ok_or_else(|| Kind::NotFound.because("no such call waits for an answer"))?;
        let run = self
            .resume(owner, standing, Resumption::WithAnswer(call, is_approved))?
            .accepted()
            .await?;
        tracing::info!(%call, approver = approver.name, is_approved, "answered");
        Ok(run)
    }

    /// Goes on with the recorded runs that were under way when this service last stopped.
    pub(crate) async fn take_up_unfinished(self: &Arc<Self>) -> Result<(), Refusal> {
        let config = self.prepared.note["config"].clone();
        let unfinished = self.journal(move |journal| {
            let (mut filter, mut all) = (Filter::default(), Vec::new());
            filter.status = Some("unfinished".to_owned());
            for summary in journal.runs(&filter)?.into_iter().rev() {
                let standing = journal
                    .standing(summary.run)?
                    .filter(|it| it.is_recorded && it.caller.is_some());
                // A home can have other services, whose runs are not this one's to take.
                let Some(standing) = standing else { continue };
                let theirs = &journal.note(summary.run)?["config"];
                let real = |path: &Value| std::fs::canonicalize(path.as_str()?).ok();
                match *theirs == config || real(theirs).is_some_and(|it| Some(it) == real(&config)) {
                    true => all.push(standing),
                    false => tracing::warn!(run = %summary.run, "it was begun under another config file, so it is left unfinished"),
                }
            }
            Ok(all)
        });
        for standing in unfinished.await? {
            match self.owner(&standing) {
                Some(owner) => drop(self.resume(owner, &standing, Resumption::AfterRestart)?),
                None => {
                    tracing::warn!(run = %standing.run, "its token is gone, so it is left unfinished")
                }
            }
        }
        Ok(())
    }

    /// It had a place when it was accepted, and so needs none now.
    pub(super) fn resume(
        self: &Arc<Self>,
        owner: &Arc<Tenant>,
        standing: &Standing,
        why: Resumption,
    ) -> Result<Arc<Live>, Refusal> {
        let mut live = Live::new(standing.run, owner, &standing.agent, true);
        let spend = standing
            .result
            .as_ref()
            .and_then(|line| serde_json::from_value(line["spend"].clone()).ok());
        live.spent_before = spend.unwrap_or_default();
        let is_after_restart = matches!(why, Resumption::AfterRestart);
        let answer = match why {
            Resumption::AfterRestart => None,
            Resumption::WithAnswer(call, is_approved) => Some((call, is_approved)),
            Resumption::ToCancel => {
                live.cancellation.cancel();
                None
            }
        };
        self.launch(live, move |service, live| async move {
            let (runtime, narrowing) = (service.runtime().clone(), live.tenant.narrowing.clone());
            let resume = |order| {
                async move { runtime.resume_ordered(order, answer, narrowing).await }.boxed()
            };
            match service.under_order(&live, Vec::new(), resume).await {
                Ok(report) => Ok(End::Result(Arc::new(report.into()))),
                Err(error) => {
                    tracing::warn!(run = %live.id, cause = %error, "it cannot go on");
                    let cause = service.runtime().without_config_path(&error);
                    let refusal =
                        Kind::Conflict.because(format_args!("the run cannot go on: {cause}"));
                    if is_after_restart {
                        lock(&service.stuck).insert(live.id, refusal.clone());
                    }
                    Err(refusal)
                }
            }
        })
    }
}
