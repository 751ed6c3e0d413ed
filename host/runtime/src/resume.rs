//! Resumes a recorded tree: it runs again from the start, and each call that had finished is answered from
//! the journal. That restores its taint, its handles and its ledger.

use std::sync::Arc;

use lazaret_journal::{Decision, Journal};
use lazaret_kernel::{
    ApprovalVerdict, CallId, DocumentRow, JobRow, JobSpec, Narrowing, Resumption, RunTicket,
};

use crate::input::InputBody;
use crate::prepare::Purpose;
use crate::{
    Agent, Code, Error, ErrorKind, Failure, Input, Job, Report, RunId, Runtime, Schema, Setting,
    Task, Usd,
};

/// The front end or batch that resumes a run. A direct call to `resume` or `answer` has none.
enum Resumer {
    Front(Arc<RunTicket>, Box<Narrowing>),
    /// The input only supplies the digests. The documents come from the journal.
    Batch(Job, Box<Input>),
}

impl Job {
    /// Resumes a run of an earlier process as a part of this job's batch. If that cannot be done now,
    /// as when another process has the run, its result is `suspended`.
    pub(crate) async fn resume(&self, run: RunId, input: Input) -> Report {
        let (source, content_sha256) =
            (input.source.clone(), input.digests.as_ref().map(|it| it.content));
        let resumed =
            self.0.runtime.resume_run(run, None, Some(Resumer::Batch(self.clone(), input.into())));
        resumed.await.unwrap_or_else(|error| {
            let failure =
                Failure::new(Code::Suspended, format!("it could not be resumed: {error}"));
            let mut report =
                Report::new(&source, run, self.admitted().grant().name(), Err(failure));
            (report.bookkeeping.content_sha256, report.bookkeeping.is_resumable) =
                (content_sha256, true);
            report
        })
    }
}

impl Runtime {
    /// Resumes a [recorded](Task::record) run that is suspended, or whose process died.
    ///
    /// The run gets what this runtime's config grants, and never more than it had before. While one of its
    /// writes is unconfirmed, nothing runs and the result is `outcome_unknown`: see [`Journal::settle`].
    ///
    /// Fails if the run has ended, or is running right now.
    pub async fn resume(&self, run: RunId) -> Result<Report, Error> {
        self.resume_run(run, None, None).await
    }

    /// Approves or refuses a call that [waits](Journal::approvals), and resumes its run.
    pub async fn answer(&self, call: CallId, is_approved: bool) -> Result<Report, Error> {
        let verdict =
            if is_approved { ApprovalVerdict::Approve } else { ApprovalVerdict::Deny(None) };
        let by = Some(self.config().policy.approver_name().to_owned());
        self.resume_run(call.run(), Some(Decision { call, verdict, by }), None).await
    }

    /// Resumes the ticket's run for a front end, after recording `answer` if there is one. `narrowing` limits
    /// the run to its caller's current permissions.
    #[doc(hidden)]
    pub async fn resume_with_ticket(
        &self,
        ticket: Arc<RunTicket>,
        answer: Option<Decision>,
        narrowing: Narrowing,
    ) -> Result<Report, Error> {
        self.resume_run(ticket.id, answer, Some(Resumer::Front(ticket, narrowing.into()))).await
    }

    async fn resume_run(
        &self,
        run: RunId,
        answer: Option<Decision>,
        resumer: Option<Resumer>,
    ) -> Result<Report, Error> {
        let (mut ticket, mut narrowing, mut batch, mut digests) = (None, None, None, None);
        match resumer {
            Some(Resumer::Front(front, within)) => {
                (ticket, narrowing) = (Some(front), Some(*within))
            }
            Some(Resumer::Batch(job, input)) => (batch, digests) = (Some(job), input.digests),
            None => {}
        }
        let runtime = self.clone();
        let claiming = self.with_journal(move |journal| {
            // A denial is recorded under any policy. The run then stops where it is prepared.
            if !answer.as_ref().is_some_and(|it| matches!(it.verdict, ApprovalVerdict::Deny(_))) {
                runtime.check_policies()?;
            }
            let (job, mut history, claim) = journal.claim(run)?;
            if narrowing.is_none() && job.narrowings.iter().any(|it| it.needs_its_front) {
                return Err(ErrorKind::Run.because(
                    "its token has a budget, which only the service keeps; answer it there, with a token that has `approves`",
                ));
            }
            let counts_here = runtime.kernel().environment.shared_quotas.get().is_none();
            if job.shares_quotas && runtime.has_quotas() && counts_here {
                return Err(ErrorKind::Run.because(format_args!("its quotas are counted in NATS, so it can go on only with {}", Setting::Nats)));
            }
            let mut task = runtime.recorded_task(journal, &job)?;
            task.spec.narrowings.extend(narrowing);
            let resumption = Resumption { scope: job.scope.clone(), is_in_the_audit: answer.is_some() };
            task.spec.resumes = Some(resumption);
            if let Some(answer) = answer {
                let (scope, digests) = (runtime.root_grant(&task)?.scope, &runtime.config().policy.digests);
                journal.answer(&mut history, answer, &scope, digests)?;
            }
            Ok((task, job, (Arc::new(history), Arc::new(claim))))
        });
        let (mut task, JobRow { source, documents, .. }, claimed) = claiming.await?;
        if let Some(job) = &batch {
            let JobSpec { total_cost, batch, .. } = *job.admitted().spec();
            (task.spec.total_cost, task.spec.batch) = (total_cost, batch);
            task.hooks = job.0.hooks.clone();
        }
        let body = InputBody::Loaded(
            documents.map(|all| all.into_iter().map(DocumentRow::into_document).collect()),
        );
        let job = self.prepare_for(task, Purpose::Resume(claimed, batch.as_ref())).await.map_err(|error| {
            error.kind().because(format_args!("{error}; any answer is kept, so put that right and go on with `lazaret resume {run}`"))
        })?;
        let input = job.loaded(Input { digests, ..Input::new(source, body) }, ticket).await;
        Ok(job.admitted().run(input, drop).await)
    }

    fn recorded_task(&self, journal: &Journal, job: &JobRow) -> Result<Task, Error> {
        let mut task = match job.component {
            None => self.task(&job.agent)?,
            Some((digest, trust_level)) => {
                let bytes = journal.component(digest)?;
                let agent = Agent::from_bytes(&job.agent, bytes)?.with_trust_level(trust_level);
                Task::new(job.signature.as_deref().into_iter().fold(agent, Agent::signed))
            }
        };
        task.spec.output_schema =
            job.output_schema.clone().map(Schema::from_ordered).transpose().map_err(Error::new)?;
        (task.spec.model, task.spec.batch) = (job.model.clone(), job.batch);
        (task.spec.narrowings, task.spec.mailbox) = (job.narrowings.clone(), job.mailbox.clone());
        (task.spec.each_attachment, task.spec.is_evaluation) =
            (job.each_attachment, job.is_evaluation);
        if let Some(batch) = job.batch {
            let spent = journal.spent_by(batch.id)?;
            task = task.total_cost(Usd(batch.limit_micros)).already_spent(spent);
        }
        Ok(task.input(job.input.clone()).record())
    }
}
