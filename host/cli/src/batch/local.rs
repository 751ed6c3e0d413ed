//! A batch whose inputs run in this process.

use std::io;
use std::num::NonZeroUsize;
use std::sync::Arc;

use lazaret::{Job, Report, Reports, Runtime, Size, Task};

use super::runner::{Results, Runner};
use crate::args::RunArgs;
use crate::resume::{Pending, Sidecar};

/// How many small inputs are read ahead.
pub(crate) const READ_AHEAD: NonZeroUsize = NonZeroUsize::new(128).unwrap();

pub(crate) struct Local {
    runtime: Runtime,
    task: Task,
    job: Job,
}

impl Local {
    /// Prepares the task, so that its errors are reported before any file is created.
    pub(crate) async fn new(runtime: &Runtime, task: Task) -> anyhow::Result<Self> {
        Ok(Self { job: runtime.prepare(task.clone()).await?, runtime: runtime.clone(), task })
    }
}

impl Runner for Local {
    type Results = Reports;

    fn input_size(&self) -> Size {
        self.job.input_size()
    }

    async fn keep_notes(&mut self, sidecar: &Arc<Sidecar>) -> anyhow::Result<()> {
        anyhow::ensure!(
            sidecar.remote_batch().is_none(),
            "this batch was sent to workers, so go on with it with --nats"
        );
        let [for_spend, for_starts, for_writes, for_results] = [(); 4].map(|()| sidecar.clone());
        let may_write = self.job.may_write();
        let task = (self.task.clone().already_spent(sidecar.spent()))
            .on_spend(move |total| for_spend.record_spend(total))
            .before_start(move |report| for_starts.note_start(report, may_write))
            .before_write(move |report| for_writes.note_fallback_result(report))
            // If this write fails, a resume after a kill uses the run's previous sidecar entry.
            .on_report(move |report| _ = for_results.keep(report));
        self.job = self.runtime.prepare(task).await?;
        Ok(())
    }

    fn start(
        self,
        inputs: impl Iterator<Item = Pending> + Send + 'static,
        args: &RunArgs,
    ) -> Reports {
        let at_once = args.jobs.unwrap_or_else(|| default_jobs(self.job.calls_a_model()));
        self.job.run_until_stopped(inputs.map(|(input, _)| input), at_once, READ_AHEAD)
    }
}

impl Results for Reports {
    async fn next(&mut self) -> io::Result<Option<Report>> {
        Ok(Reports::next(self).await)
    }

    fn stopped_by(&self) -> Option<String> {
        Reports::stopped_by(self).map(str::to_owned)
    }

    async fn abandon(self) {}
}

/// Twice the cores, so that a run that waits briefly leaves no core idle. At least 8 if it calls a model.
pub(crate) fn default_jobs(calls_a_model: bool) -> NonZeroUsize {
    let cores = std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN).get();
    NonZeroUsize::new((2 * cores).max(if calls_a_model { 8 } else { 0 }))
        .unwrap_or(NonZeroUsize::MIN)
}
