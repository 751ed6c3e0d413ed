//! Runs a mailbox's agent on one mail, in this process or on a worker.

use std::sync::Arc;
use std::time::Duration;

use lazaret::journal::RunState;
use lazaret::{Caveat, Input, Report, RunId, Spend, lock};
use serde::{Deserialize, Serialize};

use super::live::End;
use super::{LiveRun, Service};
use crate::refusal::{Kind, Refusal};
use crate::results::log_result;
use crate::tenant::Tenant;
use crate::{Spec, Upload};

/// How a mail is run, which decides what may be done after a crash. This is a stored format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RunMode {
    /// The run is resumed from the journal.
    Recorded,
    /// The agent cannot write, so the mail is simply run again.
    Unrecorded,
    /// The job is sent again under the same id, which runs it only once.
    OnWorkers,
}

pub(crate) struct MailRun {
    pub(crate) run: RunId,
    pub(crate) mode: RunMode,
    pub(crate) upload: Upload,
    pub(crate) caveats: Vec<Caveat>,
    /// Whether `run` is older than this attempt, so that something else could have started it.
    pub(crate) is_restart: bool,
    pub(crate) has_failed_alone: bool,
}

impl Service {
    /// How a mailbox's new mails are run.
    pub(crate) fn mode_for(&self, tenant: &Tenant, always_records: bool) -> RunMode {
        match &self.link {
            _ if tenant.agents.values().any(|agent| agent.may_ask) => RunMode::Recorded,
            Some(_) => RunMode::OnWorkers,
            None if always_records || tenant.agents.values().any(|it| it.may_write()) => {
                RunMode::Recorded
            }
            None => RunMode::Unrecorded,
        }
    }

    pub(crate) fn has_workers(&self) -> bool {
        self.link.is_some()
    }

    pub(crate) fn is_live(&self, run: RunId) -> bool {
        lock(&self.live_runs).contains_key(&run)
    }

    pub(crate) fn has_live_runs(&self) -> bool {
        !lock(&self.live_runs).is_empty()
    }

    /// Gives `None` if the run had already been started by something else.
    pub(crate) async fn run_mail(
        self: &Arc<Self>,
        tenant: &Arc<Tenant>,
        agent: &str,
        mail: MailRun,
    ) -> Result<Option<Arc<Report>>, Refusal> {
        let MailRun { run, mode, upload, caveats, is_restart, has_failed_alone } = mail;
        let spec = Spec {
            record: mode == RunMode::Recorded,
            mailbox: Some(tenant.name.clone()),
            ..Spec::named(
                agent,
                self.model.clone(),
                self.narrowings_of(tenant, mode == RunMode::OnWorkers),
            )
        };
        let launched =
            self.launch(LiveRun::new(run, tenant, agent, true), move |service, live| async move {
                if let Some(link) = service.link.as_ref().filter(|_| mode == RunMode::OnWorkers) {
                    let mut end = service.send(link, &live, spec, upload, None).await?;
                    if let End::Result(report) = &mut end {
                        Arc::make_mut(report).caveats.extend(caveats);
                    }
                    return Ok(end);
                }
                if is_restart && spec.record && service.has_started(run).await? {
                    return Ok(End::Repeats(run));
                }
                let input =
                    Input::from(upload).with_caveats(caveats).having_failed_alone(has_failed_alone);
                service.run_here(&live, spec, input, Vec::new()).await
            });
        match launched {
            Err(refusal) if refusal.kind == Kind::Conflict => Ok(None),
            launched => match launched?.end().await {
                End::Result(report) => Ok(Some(report)),
                End::Repeats(_) => Ok(None),
                End::Refused(refusal) => Err(refusal),
            },
        }
    }

    pub(super) async fn has_started(&self, run: RunId) -> Result<bool, Refusal> {
        Ok(self.journal(move |journal| journal.state(run)).await? != RunState::NeverStarted)
    }

    /// Counts, logs and lists the result of a mail that no agent was given.
    pub(crate) async fn report_unrun(&self, tenant: &Arc<Tenant>, report: Report) -> Arc<Report> {
        let report = Arc::new(report);
        self.metrics.count_result(&report, Spend::default(), Duration::ZERO);
        log_result(&report, Some(&tenant.name), Duration::ZERO);
        self.list_result(tenant, report.clone(), false).await;
        report
    }
}
