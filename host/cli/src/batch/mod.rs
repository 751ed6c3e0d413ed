//! Drives one batch: inputs in, results out, until it ends or is stopped.

mod local;
mod remote;
mod runner;

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use futures_util::FutureExt;
use lazaret::{Input, Report, Runtime, Size, Splitting, Task};
use lazaret_core::text::{Escaped, counted};

pub(crate) use self::local::{Local, READ_AHEAD, default_jobs};
pub(crate) use self::remote::Remote;
use self::runner::{Results, Runner};
use crate::args::{RunArgs, STDIN};
use crate::diagnostics::{self, PROGRESS, say};
use crate::output::{Format, Output, Totals, trace};
use crate::resume::{self, ResultFile};
use crate::saved_plan;
use crate::signals::{INTERRUPTED, first_stop_signal};

/// Waking for each result is costly when inputs are small. After `UNBATCHED_RESULTS` results, the writer waits
/// `BATCHING_DELAY` so that it can handle several at once.
const UNBATCHED_RESULTS: u64 = 16;
const BATCHING_DELAY: Duration = Duration::from_millis(2);

enum Destination {
    Stdout(Output),
    File(Box<ResultFile>),
}

enum End {
    Complete,
    /// Stopped by a signal.
    Interrupted,
    /// Stopped by this error, which would fail every further input too.
    Stopped(String),
}

pub(crate) async fn run(
    mut runner: impl Runner,
    runtime: &Runtime,
    task: &Task,
    args: &RunArgs,
) -> anyhow::Result<ExitCode> {
    let (mut destination, planner, splitting) = match &args.out {
        None => (
            Destination::Stdout(Output::to_stdout(Format::choose(args, task)?)),
            None,
            args.splitting(),
        ),
        Some(path) => {
            let (file, planner) = ResultFile::open(path, runtime, task, args)?;
            runner.keep_notes(&file.sidecar).await?;
            let splitting = file.splitting;
            (Destination::File(Box::new(file)), Some(planner), splitting)
        }
    };

    let (done, unanswered) = planner.as_ref().map(resume::Planner::rows).unwrap_or_default();
    let (mut totals, limit) = (Totals::after(done, unanswered), runner.input_size());
    let all = || inputs(limit, splitting, args);
    let can_be_counted = args.paths.iter().all(|path| path.is_dir() || path.is_file());
    diagnostics::show_progress(done, can_be_counted.then(all));
    let stop = first_stop_signal()?;
    let mut results = match planner {
        Some(planner) => runner.start(planner.pending(all(), limit), args),
        None => runner.start(all().map(|input| (input, None)), args),
    };
    let mut written_plan = None;
    let keep_plan = |report: &Report| {
        if written_plan.is_none() && report.outcome.is_ok() {
            written_plan.clone_from(&report.written_plan);
        }
    };
    let end = tokio::select! {
        biased;
        () = stop => Ok(End::Interrupted),
        end = write_all(&mut results, &mut destination, &mut totals, args.trace, keep_plan) => end,
    };
    results.abandon().await;
    PROGRESS.finish_and_clear();
    let status = conclude(end.and_then(|end| destination.close().map(|()| end)), &totals, args);
    let saved = match (&args.save_plan, written_plan) {
        (Some(file), Some(plan)) => saved_plan::save(file, &plan.source, plan.is_tainted),
        (Some(_), None) => Err(anyhow::anyhow!("no plan was saved, since no run answered")),
        (None, _) => Ok(()),
    };
    let saved = saved.inspect_err(|error| say(format_args!("error: {error:#}")));
    Ok(if saved.is_err() && status == ExitCode::SUCCESS { ExitCode::FAILURE } else { status })
}

fn conclude(end: io::Result<End>, totals: &Totals, args: &RunArgs) -> ExitCode {
    let remedy = if args.out.is_some() { " Add --resume to go on." } else { "" };
    let so_far = if totals.is_empty() { String::new() } else { format!("{totals}\n") };
    match end {
        Ok(End::Complete) => {
            if io::stderr().is_terminal() || totals.is_empty() {
                say(totals);
            }
            if args.out.is_some() && totals.retryable > 0 {
                let inputs = counted(totals.retryable, "input");
                say(format_args!(
                    "{inputs} failed for a cause that may pass. Add --resume to try again."
                ));
            }
            return if totals.all_answered() { ExitCode::SUCCESS } else { ExitCode::FAILURE };
        }
        Ok(End::Interrupted) => {
            say(format_args!("{so_far}Interrupted.{remedy}"));
            return ExitCode::from(INTERRUPTED);
        }
        Ok(End::Stopped(cause)) => {
            let remedy = match args.out {
                Some(_) => "When that is put right, add --resume to go on.",
                None => {
                    "Inputs without a result were not run. With --out FILE, --resume can go on with a stopped batch."
                }
            };
            say(format_args!(
                "{so_far}error: the batch was stopped: {}\n{remedy}",
                Escaped(&cause)
            ));
        }
        // A closed pipe, as with `| head`, needs no message.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
        Err(error) => {
            say(format_args!(
                "error: cannot write the results, so the batch was stopped: {error}.{remedy}"
            ));
        }
    }
    ExitCode::FAILURE
}

async fn write_all(
    results: &mut impl Results,
    destination: &mut Destination,
    totals: &mut Totals,
    is_traced: bool,
    mut on_result: impl FnMut(&Report),
) -> io::Result<End> {
    let mut written = 0;
    loop {
        // Flush whenever no result is ready, so that buffering hardly delays the reader.
        let next = match results.next().now_or_never() {
            Some(next) => next,
            None => {
                if written > UNBATCHED_RESULTS {
                    tokio::time::sleep(BATCHING_DELAY).await;
                }
                destination.flush()?;
                results.next().await
            }
        }?;
        if let Destination::File(file) = destination {
            file.write_known(totals)?;
        }
        let Some(result) = next else {
            return Ok(results.stopped_by().map_or(End::Complete, End::Stopped));
        };
        totals.add(&result);
        on_result(&result);
        written += 1;
        if is_traced {
            destination.flush()?;
            say(format_args!("{:#}", trace(&result)));
        }
        match destination {
            Destination::Stdout(output) => output.write(&result),
            Destination::File(file) => file.write(&result, totals),
        }?;
        PROGRESS.set_position(totals.count());
    }
}

impl Destination {
    fn flush(&mut self) -> io::Result<()> {
        match self {
            Self::Stdout(output) => output.flush(),
            Self::File(file) => file.flush(),
        }
    }

    fn close(self) -> io::Result<()> {
        match self {
            Self::Stdout(mut output) => output.flush(),
            Self::File(file) => file.close(),
        }
    }
}

/// With no path, the agent runs once, on its `--input` alone.
pub(crate) fn inputs(
    limit: Size,
    splitting: Splitting,
    args: &RunArgs,
) -> impl Iterator<Item = Input> + Send + use<> {
    let alone = args.paths.is_empty().then(|| Input::documents("", []));
    let named = args.paths.clone().into_iter().flat_map(
        move |path| -> Box<dyn Iterator<Item = Input> + Send> {
            if path.as_os_str() == STDIN {
                Box::new(Input::split(STDIN.to_owned(), io::stdin(), limit, splitting))
            } else {
                Box::new(Input::walk(path, limit, splitting))
            }
        },
    );
    let ours: Vec<PathBuf> = args
        .out
        .iter()
        .flat_map(|out| [out.clone(), resume::sidecar_path(out), resume::lines_path(out)])
        .collect();
    let is_ours = move |path: &Path| ours.iter().any(|own| is_same_file(own, path));
    alone.into_iter().chain(named.filter(move |input| !input.path().is_some_and(&is_ours)))
}

/// Names are compared first, which spares most inputs a call to the file system.
pub(crate) fn is_same_file(one: &Path, other: &Path) -> bool {
    one.file_name() == other.file_name() && one.canonicalize().ok() == other.canonicalize().ok()
}
