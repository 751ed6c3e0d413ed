//! Drives one batch: inputs in, results out, until it ends or is told to stop.

use std::io::{self, IsTerminal};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use futures_util::FutureExt;
use lazaret::{Input, Job, Reports, Runtime, Task};

use crate::args::RunArgs;
use crate::diagnostics::{self, PROGRESS, say};
use crate::output::{Format, Output, Totals, trace};
use crate::resume::{self, Earlier, ResultFile, Turns};

pub(crate) const STDIN: &str = "-";

/// What a shell reports for a program that Ctrl-C ended.
pub(crate) const INTERRUPTED: u8 = 130;

pub(crate) async fn run(
    runtime: &Runtime,
    mut task: Task,
    args: &RunArgs,
) -> anyhow::Result<ExitCode> {
    let format = Format::choose(args, &task);
    // Whatever is wrong with the task comes out before a file is made.
    let mut job = runtime.prepare(task.clone()).await?;
    let (mut output, earlier, kept_open) = match &args.out {
        None => (Output::to_stdout(format), Earlier::default(), None),
        Some(path) => {
            let ResultFile { file, sidecar, earlier } =
                resume::open(path, args.resume, &task, &format)?;
            let [for_spend, for_writes, for_results] = [(); 3].map(|()| sidecar.clone());
            task = task
                .already_spent(sidecar.spent())
                .on_spend(move |total| for_spend.record_spend(total))
                .before_write(move |report| for_writes.keep_for_certain(report));
            // If a result cannot be kept, it is only paid for again after a kill.
            job =
                runtime.prepare(task.on_report(move |report| _ = for_results.keep(report))).await?;
            (Output::to_file(file.try_clone()?, format)?, earlier, Some((file, sidecar)))
        }
    };

    let mut totals = Totals::after(earlier.count, earlier.unanswered);
    let can_be_counted = args.paths.iter().all(|path| path.is_dir() || path.is_file());
    diagnostics::show_progress(earlier.count, can_be_counted.then(|| inputs(&job, args)));
    let sidecar = kept_open.as_ref().map(|(_, sidecar)| sidecar.clone());
    let noted = inputs(&job, args).inspect(move |input| {
        if let Some(Err(error)) =
            sidecar.as_ref().map(|sidecar| sidecar.note_mailbox(input.source()))
        {
            tracing::warn!("a resume will not notice if an mbox has changed: {error}");
        }
    });
    let turns = Turns::default();
    let stop = told_to_stop()?;
    let mut reports = job.run_all(
        turns.clone().pending(noted, earlier),
        args.jobs.unwrap_or_else(|| default_jobs(&job)),
    );
    let written = tokio::select! {
        biased;
        () = stop => Ok(false),
        written = write_all(&mut reports, &turns, &mut output, &mut totals, args.trace) => written.map(|()| true),
    };
    drop(reports);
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

async fn write_all(
    reports: &mut Reports,
    turns: &Turns,
    output: &mut Output,
    totals: &mut Totals,
    is_traced: bool,
) -> io::Result<()> {
    loop {
        // Results are buffered only while more are ready, so a reader never waits for one.
        let next = match reports.next().now_or_never() {
            Some(next) => next,
            None => {
                output.flush()?;
                reports.next().await
            }
        };
        for kept in turns.kept_before_next() {
            totals.add_earlier(kept["status"] == "answered");
            output.write_line(&kept)?;
        }
        let Some(report) = next else { return Ok(()) };
        totals.add(&report);
        PROGRESS.inc(1);
        if is_traced {
            output.flush()?;
            say(format_args!("{:#}", trace(&report)));
        }
        output.write(&report)?;
    }
}

/// With no path, the agent runs once, on its `--input` alone.
fn inputs(job: &Job, args: &RunArgs) -> impl Iterator<Item = Input> + Send + use<> {
    let alone = args.paths.is_empty().then(|| Input::documents("", []));
    let job = job.clone();
    let named = args.paths.clone().into_iter().flat_map(
        move |path| -> Box<dyn Iterator<Item = Input> + Send> {
            if path.as_os_str() == STDIN {
                Box::new(job.split(STDIN, io::stdin()))
            } else {
                Box::new(job.walk(path))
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

/// Twice the cores, so that the next file is read while this one runs.
fn default_jobs(job: &Job) -> NonZeroUsize {
    let cores = std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN).get();
    NonZeroUsize::new((2 * cores).max(if job.calls_a_model() { 8 } else { 0 }))
        .unwrap_or(NonZeroUsize::MIN)
}

#[cfg(unix)]
pub(crate) fn told_to_stop() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    // Under `nohup` there is no terminal, and a hang-up is to be ignored.
    let hang_up = io::stderr().is_terminal().then(|| signal(SignalKind::hangup())).transpose()?;
    let hung_up = async move { hang_up?.recv().await };
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            Some(()) = hung_up => {}
        }
    })
}

#[cfg(not(unix))]
pub(crate) fn told_to_stop() -> io::Result<impl Future<Output = ()>> {
    Ok(tokio::signal::ctrl_c().map(drop))
}
