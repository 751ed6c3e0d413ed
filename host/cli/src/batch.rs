//! Drives one batch: inputs in, results out, until it ends or is told to stop.

use std::io::{self, IsTerminal};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use lazaret::{Input, Job, Report, Reports, RunId, Runtime, Size, Spend, Status, Task};
use lazaret_service::Line;
use serde::Serialize;

use crate::args::RunArgs;
use crate::diagnostics::{self, PROGRESS, say};
use crate::output::{Format, Output, Totals, Twig, trace};
use crate::resume::{self, Earlier, ResultFile, Sidecar, Turns};
use crate::signals::{INTERRUPTED, told_to_stop};

pub(crate) const STDIN: &str = "-";

/// Waking for each result is costly beside a short mail, so after the first few they get a moment to gather.
const FEW: u64 = 16;
const GATHERING: Duration = Duration::from_millis(2);

/// How many small inputs are read before their turn.
const AHEAD: NonZeroUsize = NonZeroUsize::new(128).unwrap();

/// What runs a batch's inputs.
pub(crate) trait Runner {
    type Results: Results;

    /// The most that one input can be.
    fn input_size(&self) -> Size;

    /// From now on it notes in the sidecar what a resume must not repeat.
    async fn keep_notes(&mut self, sidecar: &Arc<Sidecar>) -> anyhow::Result<()>;

    /// An input comes with a run's id if it had been sent to the workers before a resume.
    fn start(
        self,
        inputs: impl Iterator<Item = (Input, Option<RunId>)> + Send + 'static,
        args: &RunArgs,
    ) -> Self::Results;
}

/// In the order of their inputs.
pub(crate) trait Results {
    type Result: Serialize + Into<Line>;

    /// Dropping the future loses no result.
    async fn next(&mut self) -> io::Result<Option<Self::Result>>;

    fn sum_up(result: &Self::Result) -> (Status, Spend);

    fn trace(result: &Self::Result) -> Option<Twig>;

    /// For a batch that ends early.
    async fn abandon(self);
}

/// Runs inputs in this process.
pub(crate) struct Local {
    runtime: Runtime,
    task: Task,
    job: Job,
}

impl Local {
    /// Whatever is wrong with the task comes out here, before a file is made.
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
        let [for_spend, for_writes, for_results] = [(); 3].map(|()| sidecar.clone());
        let task = (self.task.clone().already_spent(sidecar.spent()))
            .on_spend(move |total| for_spend.record_spend(total))
            .before_write(move |report| for_writes.keep_for_certain(report))
            // If a result cannot be kept, it is only paid for again after a kill.
            .on_report(move |report| _ = for_results.keep(report));
        self.job = self.runtime.prepare(task).await?;
        Ok(())
    }

    fn start(
        self,
        inputs: impl Iterator<Item = (Input, Option<RunId>)> + Send + 'static,
        args: &RunArgs,
    ) -> Reports {
        let at_once = args.jobs.unwrap_or_else(|| default_jobs(self.job.calls_a_model()));
        self.job.run_reading_ahead(inputs.map(|(input, _)| input), at_once, AHEAD)
    }
}

impl Results for Reports {
    type Result = Report;

    async fn next(&mut self) -> io::Result<Option<Report>> {
        Ok(Reports::next(self).await)
    }

    fn sum_up(report: &Report) -> (Status, Spend) {
        (report.status(), report.spend)
    }

    fn trace(report: &Report) -> Option<Twig> {
        Some(trace(report))
    }

    async fn abandon(self) {}
}

pub(crate) async fn run(
    mut runner: impl Runner,
    task: &Task,
    args: &RunArgs,
) -> anyhow::Result<ExitCode> {
    let (format, limit) = (Format::choose(args, task), runner.input_size());
    let (mut output, earlier, kept_open) = match &args.out {
        None => (Output::to_stdout(format), Earlier::default(), None),
        Some(path) => {
            let ResultFile { file, sidecar, earlier } =
                resume::open(path, args.resume, task, &format)?;
            runner.keep_notes(&sidecar).await?;
            (Output::to_file(file.try_clone()?, format)?, earlier, Some((file, sidecar)))
        }
    };

    let mut totals = Totals::after(earlier.count, earlier.unanswered);
    let can_be_counted = args.paths.iter().all(|path| path.is_dir() || path.is_file());
    diagnostics::show_progress(earlier.count, can_be_counted.then(|| inputs(limit, args)));
    let sidecar = kept_open.as_ref().map(|(_, sidecar)| sidecar.clone());
    let noted = inputs(limit, args).inspect(move |input| {
        if let Some(Err(error)) =
            sidecar.as_ref().map(|sidecar| sidecar.note_mailbox(input.source()))
        {
            tracing::warn!("a resume will not notice if an mbox has changed: {error}");
        }
    });
    let turns = Turns::default();
    let stop = told_to_stop()?;
    let mut results = runner.start(turns.clone().pending(noted, earlier), args);
    let written = tokio::select! {
        biased;
        () = stop => Ok(false),
        written = write_all(&mut results, &turns, &mut output, &mut totals, args.trace) => written.map(|()| true),
    };
    results.abandon().await;
    PROGRESS.finish_and_clear();

    let closed = written.and_then(|is_complete| {
        output.flush()?;
        if let Some((file, sidecar)) = kept_open.filter(|_| is_complete) {
            file.sync_all()?;
            sidecar.shrink()?;
        }
        Ok(is_complete)
    });
    Ok(conclude(closed, &totals, args))
}

fn conclude(closed: io::Result<bool>, totals: &Totals, args: &RunArgs) -> ExitCode {
    let remedy = if args.out.is_some() { " Add --resume to go on." } else { "" };
    match closed {
        Ok(true) if io::stderr().is_terminal() || totals.is_empty() => say(totals),
        Ok(true) => {}
        Ok(false) => {
            say(format_args!("{totals}\nInterrupted.{remedy}"));
            return ExitCode::from(INTERRUPTED);
        }
        Err(error) => {
            // A reader that has had enough, as `head` soon has, needs no message.
            if error.kind() != io::ErrorKind::BrokenPipe {
                say(format_args!(
                    "error: cannot write the results, so the batch was stopped: {error}.{remedy}"
                ));
            }
            return ExitCode::FAILURE;
        }
    }
    if totals.all_answered() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

async fn write_all<R: Results>(
    reports: &mut R,
    turns: &Turns,
    output: &mut Output,
    totals: &mut Totals,
    is_traced: bool,
) -> io::Result<()> {
    let mut written = 0;
    loop {
        // Results are buffered only while more are ready, so a reader hardly waits for one.
        let next = match reports.next().now_or_never() {
            Some(next) => next,
            None => {
                if written > FEW {
                    tokio::time::sleep(GATHERING).await;
                }
                output.flush()?;
                reports.next().await
            }
        }?;
        for kept in turns.kept_before_next() {
            totals.add_earlier(kept["status"] == "answered");
            output.write_line(&kept)?;
        }
        let Some(report) = next else { return Ok(()) };
        let (status, spend) = R::sum_up(&report);
        totals.add(status, spend);
        PROGRESS.inc(1);
        written += 1;
        if let Some(trace) = is_traced.then(|| R::trace(&report)).flatten() {
            output.flush()?;
            say(format_args!("{trace:#}"));
        }
        output.write(report)?;
    }
}

/// With no path, the agent runs once, on its `--input` alone.
fn inputs(limit: Size, args: &RunArgs) -> impl Iterator<Item = Input> + Send + use<> {
    let alone = args.paths.is_empty().then(|| Input::documents("", []));
    let named = args.paths.clone().into_iter().flat_map(
        move |path| -> Box<dyn Iterator<Item = Input> + Send> {
            if path.as_os_str() == STDIN {
                Box::new(Input::split(STDIN.to_owned(), io::stdin(), limit))
            } else {
                Box::new(Input::walk(path, limit))
            }
        },
    );
    let ours: Vec<PathBuf> =
        args.out.iter().flat_map(|out| [out.clone(), resume::sidecar_path(out)]).collect();
    let is_ours = move |path: &Path| {
        ours.iter().any(|own| {
            own.file_name() == path.file_name()
                && own.canonicalize().ok() == path.canonicalize().ok()
        })
    };
    alone.into_iter().chain(named.filter(move |input| !input.path().is_some_and(&is_ours)))
}

/// Twice the cores, so that one which waits for a moment idles none.
pub(crate) fn default_jobs(calls_a_model: bool) -> NonZeroUsize {
    let cores = std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN).get();
    NonZeroUsize::new((2 * cores).max(if calls_a_model { 8 } else { 0 }))
        .unwrap_or(NonZeroUsize::MIN)
}
