//! What a person can do about a run that went wrong: settle its write, or retry it.

use std::sync::Arc;

use lazaret::front::DocumentRow;
use lazaret::journal::{CallId, Finding, Retry};
use lazaret::{ErrorKind, Input, RunId};

use super::live::End;
use super::resume::Resumption;
use super::{LiveRun, Person, Service};
use crate::Spec;
use crate::refusal::{Kind, Refusal};

impl Service {
    /// Records whether an unconfirmed write took effect, and resumes its run if that was recorded.
    pub(crate) async fn settle(
        self: &Arc<Self>,
        person: &Person,
        run: RunId,
        call: CallId,
        finding: Finding,
    ) -> Result<Option<Arc<LiveRun>>, Refusal> {
        let owner = self.owner_for(&person.tenant, run).await?;
        let tree = self.in_journal(&owner, run).await?;
        if !person.tenant.settles(&owner.name) {
            return Err(Kind::Forbidden
                .because("to settle a write, a token needs its tenant in `approves`"));
        }
        if self.is_live(run) {
            return Err(
                Kind::Conflict.because("the run is under way, so its write may yet be confirmed")
            );
        }
        let by = person.name.clone();
        let settling = self.journal(move |journal| {
            let is_its_own = journal.tree_status(call.run())?.is_some_and(|it| it.run == run);
            is_its_own.then(|| refusable(journal.settle_as(call, finding, Some(&by)))).transpose()
        });
        let resumable = settling
            .await?
            .ok_or_else(|| Kind::NotFound.because("the run has no such write"))??;
        // If this fails, a sweep resumes it.
        Ok(resumable.and_then(|_| self.resume(&owner, &tree, Resumption::AfterSettling).ok()))
    }

    /// Gives a run's input to a new run, whose id this returns. Asking twice gives the same new run.
    pub(crate) async fn retry(
        self: &Arc<Self>,
        person: &Person,
        run: RunId,
    ) -> Result<RunId, Refusal> {
        let (owner, by) = (self.managed_owner(&person.tenant, run).await?, person.name.clone());
        owner.agent(&self.in_journal(&owner, run).await?.agent)?;
        let mut reservation = owner.capacity.reservation()?;
        reservation.join_queue()?;
        let Retry { new_run, job, digests } =
            self.journal(move |journal| refusable(journal.retry(run, Some(&by)))).await??;
        let documents = job.documents.map_err(|failure| {
            Kind::Conflict.because(format_args!("its input could not be read: {}", failure.message))
        })?;
        let input =
            Input::labelled(&job.source, documents.into_iter().map(DocumentRow::into_document));
        // The token may have lost rights since the first run.
        let mut narrowings = job.narrowings;
        narrowings.push(owner.narrowing.clone());
        let spec = Spec {
            input: job.input,
            output_schema: job.output_schema,
            record: true,
            mailbox: job.mailbox,
            ..Spec::named(&job.agent, job.model, narrowings)
        };
        let launched = self.launch(
            LiveRun::new(new_run, &owner, &job.agent, true),
            move |service, live| async move {
                let _place = reservation;
                match service.has_started(new_run).await? {
                    true => Ok(End::Repeats(new_run)),
                    false => service.run_here(&live, spec, input, digests).await,
                }
            },
        );
        match launched {
            Err(refusal) if refusal.kind == Kind::Conflict => Ok(new_run),
            launched => launched?.accepted().await,
        }
    }
}

/// Separates a request that the journal turns down from a journal that cannot be used.
fn refusable<T>(done: Result<T, lazaret::Error>) -> Result<Result<T, Refusal>, lazaret::Error> {
    match done {
        Err(error) if error.kind() == ErrorKind::Run => Ok(Err(Kind::Conflict.because(error))),
        done => done.map(Ok),
    }
}
