//! Turns a request into a run, in this process or on a worker.

use std::pin::pin;
use std::sync::Arc;

use futures_util::FutureExt;
use lazaret::front::{Availability, Narrowing};
use lazaret::{Input, Report, RunId, Spend, lock};
use lazaret_core::schema::OrderedJson;
use serde_json::{Value, json};

use super::live::End;
use super::{LiveRun, Service, Stage, nats_is_down};
use crate::nats::{NatsClient, Submission};
use crate::refusal::{Kind, Refusal};
use crate::tenant::{Reservation, Tenant};
use crate::{Front, Spec, Upload, digest};

/// A caller's request to run an agent.
pub(crate) struct Request {
    pub(crate) agent: String,
    pub(crate) upload: Upload,
    pub(crate) input: Value,
    pub(crate) output_schema: Option<OrderedJson>,
    pub(crate) model: Option<String>,
    pub(crate) narrowing: Narrowing,
    pub(crate) key: Option<Vec<u8>>,
    /// Whether the caller wants the run's id now, and will fetch the result later.
    pub(crate) wants_id: bool,
}

/// Two digests of an `Idempotency-Key`. `alone` covers tenant and key, and `in_full` adds the request.
#[derive(Clone, Copy)]
pub(super) struct Key {
    alone: [u8; 32],
    in_full: [u8; 32],
}

impl Request {
    fn key(&self, tenant: &Tenant) -> Option<Key> {
        let alone = digest([&b"key"[..], tenant.name.as_bytes(), self.key.as_deref()?]);
        let choices =
            json!([self.agent, self.input, self.output_schema, self.model, self.narrowing])
                .to_string();
        let documents =
            self.upload.documents.iter().flat_map(|(name, bytes)| [name.as_bytes(), bytes]);
        Some(Key {
            alone,
            in_full: digest([&alone, choices.as_bytes()].into_iter().chain(documents)),
        })
    }
}

impl Service {
    /// Starts a run. The returned value reports whether it was accepted, and later its result.
    pub(crate) fn start(
        self: &Arc<Self>,
        tenant: &Arc<Tenant>,
        mut reservation: Reservation,
        request: Request,
    ) -> Result<Arc<LiveRun>, Refusal> {
        let may_ask = tenant.agent(&request.agent)?.may_ask;
        let held = std::slice::from_ref(&tenant.narrowing);
        self.runtime().check_within(held, &request.narrowing).map_err(|excess| {
            Kind::ScopeExceeded
                .because(format_args!("{excess}, and a request can only narrow what its token has"))
        })?;
        reservation.join_queue()?;
        // A parent process answers approvals while the run goes on, so that run need not be stored.
        let may_wait = may_ask && self.front != Front::Parent;
        let is_stored = may_wait || request.wants_id || request.key.is_some();
        self.launch(
            LiveRun::new(RunId::fresh(), tenant, &request.agent, is_stored),
            move |service, live| async move {
                let _place = reservation;
                // Runs that may need approval stay in this process, since approvers query its journal.
                let link = service.link.as_ref().filter(|_| !may_ask);
                let Some(key) = request.key(&live.tenant) else {
                    return service.dispatch(&live, request, None, link).await;
                };
                let alone = lock(&service.keys).entry(key.alone).or_default().clone();
                let mut guard = Some(alone.lock_owned().await);
                let mut work = pin!(service.dispatch(&live, request, Some(key), link));
                let early = tokio::select! {
                    end = &mut work => Some(end),
                    _ = live.accepted() => None,
                };
                guard.take();
                lock(&service.keys).retain(|_, lock| Arc::strong_count(lock) > 1);
                match early {
                    Some(end) => end,
                    None => work.await,
                }
            },
        )
    }

    async fn dispatch(
        &self,
        live: &LiveRun,
        request: Request,
        key: Option<Key>,
        link: Option<&NatsClient>,
    ) -> Result<End, Refusal> {
        let Request { agent, upload, input, output_schema, model, mut narrowing, .. } = request;
        let accounts = narrowing.accounts.as_ref().or(live.tenant.narrowing.accounts.as_ref());
        narrowing.documents.account =
            accounts.filter(|all| all.len() == 1).and_then(|all| all.first().cloned());
        narrowing.allows_verified_sender = live.tenant.narrowing.allows_verified_sender;
        let mut narrowings = self.narrowings_of(&live.tenant, link.is_some());
        narrowings.push(narrowing);
        let record = live.is_stored && link.is_none();
        let spec = Spec {
            input,
            output_schema,
            record,
            ..Spec::named(&agent, model.or(self.model.clone()), narrowings)
        };
        match link {
            None => self.run_once(live, spec, upload, key).await,
            Some(link) => self.send(link, live, spec, upload, key).await,
        }
    }

    /// A worker has a config of its own, so it is held to this one's scope and limits too.
    pub(super) fn narrowings_of(&self, tenant: &Tenant, is_for_a_worker: bool) -> Vec<Narrowing> {
        let own = is_for_a_worker.then(|| self.runtime().as_narrowing());
        own.into_iter().chain([tenant.narrowing.clone()]).collect()
    }

    /// Validates the caller's input and schema on a blocking thread, since that can be slow.
    async fn vetted(&self, spec: &Spec) -> Result<lazaret::Task, Refusal> {
        let (runtime, spec) = (self.runtime().clone(), spec.clone());
        let vetting = tokio::task::spawn_blocking(move || {
            let task = spec.task(&runtime, None)?;
            runtime.check_task(&task)?;
            anyhow::Ok(task)
        });
        vetting.await.map_err(|_| Refusal::stopping())?.map_err(|error| {
            let message = format!("{error:#}")
                .replace("--input", "input")
                .replace("--schema FILE", "a form's `schema`");
            Kind::InvalidInput.because(message.trim_start_matches("invalid_input: "))
        })
    }

    /// Runs here, unless the key belongs to an earlier run.
    async fn run_once(
        &self,
        live: &LiveRun,
        spec: Spec,
        upload: Upload,
        key: Option<Key>,
    ) -> Result<End, Refusal> {
        if let Some(Key { alone, in_full }) = key {
            let found = self
                .journal(move |journal| {
                    Ok((journal.find_by_digest(alone)?, journal.find_by_digest(in_full)?))
                })
                .await?;
            if let (Some(earlier), with_same_request) = found {
                return repeats(earlier, with_same_request == Some(earlier));
            }
        }
        let digests = key.iter().flat_map(|key| [key.alone, key.in_full]).collect();
        self.run_here(live, spec, upload.into(), digests).await
    }

    /// A recorded run can later be found by each of `digests`.
    pub(super) async fn run_here(
        &self,
        live: &LiveRun,
        spec: Spec,
        input: Input,
        digests: Vec<[u8; 32]>,
    ) -> Result<End, Refusal> {
        self.check_audit()?;
        let job = match self.prepared.known(&spec) {
            Some(job) => job,
            None => match self.prepared.prepare(&spec, self.vetted(&spec).await?).await {
                Ok(job) => job,
                Err(error) => return Err(self.cannot_prepare(&spec, &error)),
            },
        };
        let probes = match job.availability() {
            Availability::Up => None,
            Availability::Probe(outage) => Some(outage),
            Availability::Down(outage) => return Err(Refusal::during(outage)),
        };
        let run = |ticket| async move { job.run_with_ticket(input, ticket).await }.boxed();
        let report = self.with_ticket(live, digests, probes.as_ref(), run).await;
        self.metrics.count_spend(report.bookkeeping.waived, Spend::default());
        match (&report.outcome, live.stage()) {
            (Err(failure), Stage::Arriving) if failure.retryable => {
                self.metrics.count_spend(report.spend, Spend::default());
                Err(probes.map_or_else(|| Refusal::outage("the journal", failure), Refusal::during))
            }
            _ => Ok(End::Result(Arc::new(report))),
        }
    }

    /// The agent was checked at startup, so either the journal or the request is at fault.
    fn cannot_prepare(&self, spec: &Spec, error: &lazaret::Error) -> Refusal {
        match self.runtime().journal_fault() {
            Some(fault) if spec.record || self.runtime().requires_audit() => {
                Refusal::outage("the journal", fault)
            }
            _ => Kind::InvalidInput.because(self.runtime().without_config_path(error)),
        }
    }

    pub(super) async fn send(
        &self,
        link: &NatsClient,
        live: &LiveRun,
        spec: Spec,
        upload: Upload,
        key: Option<Key>,
    ) -> Result<End, Refusal> {
        self.check_health()?;
        drop(self.vetted(&spec).await?);
        link.check_size(&spec).map_err(|error| Kind::TooLarge.because(error))?;
        let mut run = live.id;
        if let Some(Key { alone, in_full }) = key {
            let is_same;
            (run, is_same) = link.bind_key(alone, in_full, run).await.map_err(nats_is_down)?;
            if !is_same {
                return repeats(run, false);
            }
        }
        let (caller, budget) = (Some(live.tenant.name.clone()), live.tenant.budget());
        let submission = Submission { run, spec, caller, budget, keeps_tree: live.is_stored };
        // A repeated request is submitted too, in case the first sender died before queueing the job.
        let may_be_sent = |error| match key {
            Some(_) => nats_is_down(error),
            None => nats_is_down(error).unsafe_to_repeat(),
        };
        let awaited = link.submit(submission, upload).await.map_err(may_be_sent)?;
        if run != live.id {
            return repeats(run, true);
        }
        live.stage.send_replace(Stage::Sent);
        let report = link.result(awaited, &live.cancellation).await.map_err(may_be_sent)?;
        let report = Arc::new(report);
        if live.is_stored {
            self.list_result(&live.tenant, report.clone(), true).await;
        }
        Ok(End::Result(report))
    }

    /// Puts a result that this process did not run in the list of runs.
    pub(super) async fn list_result(
        &self,
        tenant: &Arc<Tenant>,
        report: Arc<Report>,
        on_worker: bool,
    ) {
        let (runtime, tenant) = (self.runtime().clone(), tenant.clone());
        let listing = tokio::task::spawn_blocking(move || {
            let list = |outline| runtime.list_result(outline, &tenant.name, &report, on_worker);
            if let Some(Err(error)) = tenant.agents.get(&report.agent).map(list) {
                tracing::warn!(run = %report.run, cause = %error, "it is missing from the list of runs");
            }
        });
        _ = listing.await;
    }
}

fn repeats(earlier: RunId, is_same_request: bool) -> Result<End, Refusal> {
    match is_same_request {
        true => Ok(End::Repeats(earlier)),
        false => Err(Kind::KeyReused.because("this Idempotency-Key was used for another request")),
    }
}
