//! `lazaret run`.

use std::io;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use futures_util::FutureExt;
use lazaret::{Agent, Config, Input, Job, Reports, Runtime, Task};

use crate::args::RunArgs;
use crate::diagnostics::say;
use crate::output::{self, Output, shown};

const DEFAULT_CONFIG: &str = "lazaret.toml";
const STDIN: &str = "-";

pub(crate) fn run(args: RunArgs) -> anyhow::Result<ExitCode> {
    let runtime = Runtime::new(config(&args)?)?;
    let task = task(&args)?;
    check_paths(&args)?;
    args.out.as_deref().map(output::check_unused).transpose()?;

    let executor = tokio::runtime::Runtime::new().context("cannot start the executor")?;
    let code = executor.block_on(async {
        let job = runtime.prepare(task).await?;
        let mut output = Output::open(&args, inputs(&args))?;
        let reports = job.run_all(inputs(&args), args.jobs.unwrap_or_else(|| default_jobs(&job)));
        Ok(match write_all(reports, &mut output).await {
            Ok(()) => output.finish(),
            Err(error) => output.abandon(&error),
        })
    });
    // After a broken pipe, runs that nobody will see are not waited for.
    executor.shutdown_background();
    code
}

fn config(args: &RunArgs) -> anyhow::Result<Config> {
    let file =
        args.config.as_deref().or(Some(Path::new(DEFAULT_CONFIG)).filter(|file| file.exists()));
    let mut config = file.map(Config::load).transpose()?.unwrap_or_default();
    for capability in &args.allow {
        config = config.allow(capability.trim()).context("--allow")?;
    }
    if let Some(name) = &args.model {
        config = config
            .allow(&format!("model:{name}"))
            .context("--model takes the NAME of a [models.NAME] in the config")?;
    }
    let limits = &mut config.limits;
    limits.fuel = args.fuel.unwrap_or(limits.fuel);
    limits.memory = args.memory.unwrap_or(limits.memory);
    limits.timeout = args.timeout.unwrap_or(limits.timeout);
    limits.cost = args.max_cost.or(limits.cost);
    let config = config.sandboxes(args.jobs.map_or(0, NonZeroUsize::get));
    Ok(config.on_log(|line| say(format_args!("log {} {}: {}", line.run, line.agent, line.text))))
}

/// A bare word is never a file, so a file named `triage` in the current folder cannot stand in for it.
fn builtin_name(agent: &Path) -> Option<&str> {
    agent.to_str().filter(|name| !name.contains(['.', '/', '\\']))
}

fn task(args: &RunArgs) -> anyhow::Result<Task> {
    let mut task = Task::new(
        builtin_name(&args.agent).map_or_else(|| Agent::load(&args.agent), Agent::builtin)?,
    );
    if let Some(file) = &args.schema {
        task = task.output_schema_file(file)?;
    }
    if let Some(input) = &args.input {
        task = match input.strip_prefix('@') {
            Some(file) => task.input_file(file)?,
            None => task.input(
                lazaret_core::json::parse(input)
                    .context("--input is not JSON (write @FILE to read a file)")?,
            ),
        };
    }
    if let Some(name) = &args.model {
        task = task.model(name);
    }
    if let Some(limit) = args.total_cost {
        task = task.total_cost(limit);
    }
    Ok(task)
}

/// One missing path among others gets its result line. If none is there, the command is mistyped.
fn check_paths(args: &RunArgs) -> anyhow::Result<()> {
    let is_stdin = |path: &&PathBuf| path.as_os_str() == STDIN;
    ensure!(
        args.paths.iter().filter(is_stdin).count() <= 1,
        "standard input can be read only once, so give `-` once"
    );
    match (args.paths.first(), builtin_name(&args.agent)) {
        (None, Some(name)) => anyhow::bail!(
            "`{name}` needs something to read; give a file, a folder, or - for standard input"
        ),
        (Some(first), _)
            if !args
                .paths
                .iter()
                .any(|path| is_stdin(&path) || path.symlink_metadata().is_ok()) =>
        {
            anyhow::bail!("{}: there is no such file or folder", shown(first))
        }
        _ => Ok(()),
    }
}

/// With no path, the agent runs once, on its `--input` alone.
fn inputs(args: &RunArgs) -> impl Iterator<Item = Input> + Send + 'static {
    let alone = args.paths.is_empty().then(|| Input::documents("", []));
    let named =
        args.paths.clone().into_iter().flat_map(|path| -> Box<dyn Iterator<Item = Input> + Send> {
            if path.as_os_str() == STDIN {
                Box::new(std::iter::once(Input::stdin()))
            } else {
                Box::new(lazaret::walk(path))
            }
        });
    let out = args.out.clone();
    let is_the_result_file = move |input: &Input| {
        let same_name = input
            .path()
            .zip(out.as_deref())
            .filter(|(path, out)| path.file_name() == out.file_name());
        same_name.is_some_and(|(path, out)| path.canonicalize().ok() == out.canonicalize().ok())
    };
    alone.into_iter().chain(named.filter(move |input| !is_the_result_file(input)))
}

/// Twice the cores, so that the next file is read while this one runs.
fn default_jobs(job: &Job) -> NonZeroUsize {
    let cores = std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN).get();
    NonZeroUsize::new((2 * cores).max(if job.calls_a_model() { 8 } else { 0 }))
        .unwrap_or(NonZeroUsize::MIN)
}

async fn write_all(mut reports: Reports, output: &mut Output) -> io::Result<()> {
    loop {
        // Results are buffered only while more are ready, so a reader never waits for one.
        let next = match reports.next().now_or_never() {
            Some(next) => next,
            None => {
                output.flush()?;
                reports.next().await
            }
        };
        match next {
            Some(report) => output.write(&report)?,
            None => return output.flush(),
        }
    }
}
