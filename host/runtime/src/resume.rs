//! Goes on with a recorded tree: it is run again from its start, and each call that had finished is
//! answered from the journal. That brings back its taint, its handles and its ledger.

use std::sync::Arc;

use crate::front::{Narrowing, Order};
use crate::input::Body;
use crate::journal::kept::{self, Job};
use crate::journal::{CallId, Journal};
use crate::task::Resumption;
use crate::{Agent, Document, Error, Input, Report, RunId, Runtime, Schema, Task, Usd};

impl Runtime {
    /// Goes on with a [recorded](Task::record) run that is suspended, or whose process died.
    ///
    /// It has what this runtime's config grants, and no more than it had. While a write of it is
    /// unconfirmed, nothing runs and the result is `outcome_unknown`: see [`Journal::settle`].
    ///
    /// It is an error if the run has ended, or is being run right now.
    pub async fn resume(&self, run: RunId) -> Result<Report, Error> {
        self.go_on(run, None, None).await
    }

    /// Approves or refuses a call that [waits](Journal::approvals), and resumes its run.
    pub async fn answer(&self, call: CallId, is_approved: bool) -> Result<Report, Error> {
        self.go_on(call.run(), Some((call, is_approved)), None).await
    }

    /// Resumes the order's run, after giving any answer, within what its caller now holds.
    #[doc(hidden)]
    pub async fn resume_ordered(
        &self,
        order: Arc<Order>,
        answer: Option<(CallId, bool)>,
        narrowing: Narrowing,
    ) -> Result<Report, Error> {
        self.go_on(order.id, answer, Some((order, narrowing))).await
    }

    async fn go_on(
        &self,
        run: RunId,
        answer: Option<(CallId, bool)>,
        front: Option<(Arc<Order>, Narrowing)>,
    ) -> Result<Report, Error> {
        let (runtime, has_front) = (self.clone(), front.is_some());
        let claiming = self.with_journal(move |journal| {
            let (job, mut past) = journal.claim(run)?;
            if !has_front && job.narrowings.iter().any(|it| it.needs_its_front) {
                return Err(Error::new(
                    "its token has a budget, which only the service keeps; answer it there, with a token that has `approves`",
                ));
            }
            let task = runtime.recorded_task(journal, &job)?;
            if let Some((call, is_approved)) = answer {
                journal.answer(&mut past, call, is_approved)?;
            }
            Ok((task, job, past))
        });
        let (mut task, Job { source, documents, scope, .. }, past) = claiming.await?;
        task.resumes = Some(Resumption { past: Arc::new(past), scope });
        let (order, narrowing) = front.unzip();
        task.narrowings.extend(narrowing);
        let restored = |it: kept::Document| Document {
            name: it.name,
            bytes: it.bytes.0,
            marking: it.marking,
            is_trusted: it.is_trusted,
        };
        let body = Body::Loaded(documents.map(|all| all.into_iter().map(restored).collect()));
        let job = self.prepare(task).await.map_err(|error| {
            Error::new(format_args!("{error}; any answer is kept, so put that right and go on with `lazaret resume {run}`"))
        })?;
        Ok(job.run_under(Input { source, body }, order, drop).await)
    }

    fn recorded_task(&self, journal: &Journal, job: &Job) -> Result<Task, Error> {
        let mut task = match job.component {
            None => self.task(&job.agent)?,
            Some((digest, standing)) => {
                let bytes = journal.read(|database| kept::component(database, digest))?;
                let agent = Agent::from_bytes(&job.agent, bytes)?.with_standing(standing);
                Task::new(job.signature.as_deref().into_iter().fold(agent, Agent::signed))
            }
        };
        task.output_schema =
            job.output_schema.clone().map(Schema::new).transpose().map_err(Error::new)?;
        (task.model, task.batch) = (job.model.clone(), job.batch);
        task.narrowings = job.narrowings.clone();
        if let Some(batch) = job.batch {
            let spent = journal.read(|database| batch.spent(database))?;
            task = task.total_cost(Usd(batch.limit_micros)).already_spent(spent);
        }
        Ok(task.input(job.input.clone()).record())
    }
}
