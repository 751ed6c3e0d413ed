//! Resumes recorded runs, after an approval, a denial or an interruption.

use std::sync::Arc;

use futures_util::FutureExt;
use lazaret::Spend;
use lazaret::front::Outage;
use lazaret::journal::{Decision, TreeStatus};

use super::live::End;
use super::{LiveRun, Service};
use crate::refusal::{Kind, Refusal};
use crate::tenant::Tenant;

pub(super) enum Resumption {
    /// Started by a sweep. Holds the outage that the run probes, if any.
    BySweep(Option<Outage>),
    WithAnswer(Decision),
    AfterSettling,
    ToCancel,
}

impl Service {
    pub(super) fn owner(&self, tree_status: &TreeStatus) -> Option<&Arc<Tenant>> {
        self.tenant(tree_status.caller.as_ref()?)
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
            Resumption::WithAnswer(decision) => (Some(decision), None),
            Resumption::AfterSettling => (None, None),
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
