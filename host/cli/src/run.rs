//! `lazaret run`: builds a config and a task from the flags, and runs the batch.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, ensure};
use lazaret::text_file::read_instructions;
use lazaret::{Agent, Runtime, Task};
use lazaret_service::Settings;

use crate::approve;
use crate::args::{RunArgs, STDIN};
use crate::batch::{self, Local, Remote};
use crate::config::{config, config_file};
use crate::output::{Format, shown};
use crate::{resume, saved_plan};

pub(crate) fn run(mut args: RunArgs) -> anyhow::Result<ExitCode> {
    args.grants.config = config_file(args.grants.config.as_deref());
    let can_ask =
        approve::has_terminal() && !args.paths.iter().any(|path| path.as_os_str() == STDIN);
    let mut config =
        config(&args.grants, can_ask)?.sandboxes(args.jobs.map_or(0, NonZeroUsize::get));
    if args.trace {
        config = config.keep_transcripts();
    }
    let settings = args.nats.as_ref().map(|_| Settings::of(&config)).transpose()?;
    let runtime = Runtime::new(if args.no_journal { config.without_journal() } else { config })?;
    let task = task(&runtime, &args)?;
    check_paths(&args)?;
    Format::choose(&args, &task)?;
    if let Some(file) = &args.save_plan {
        let is_planner = runtime.inspect(&task)?.plan.is_some_and(|plan| plan.is_planner);
        ensure!(is_planner, "--save-plan needs an agent with `planner = true`");
        saved_plan::check_place(file)?;
    }
    args.out.as_deref().map(|out| resume::check(out, args.resumes())).transpose()?;
    execute(&runtime, async {
        match args.nats.as_ref().zip(settings) {
            None => {
                batch::run(Local::new(&runtime, task.clone()).await?, &runtime, &task, &args).await
            }
            Some((urls, settings)) => {
                let remote = Remote::new(&runtime, &task, &args, urls, &settings).await?;
                batch::run(remote, &runtime, &task, &args).await
            }
        }
    })?
}

/// Runs `work` on a new executor, and then stops the tool servers and flushes the journal.
pub(crate) fn execute<T>(runtime: &Runtime, work: impl Future<Output = T>) -> anyhow::Result<T> {
    let executor = tokio::runtime::Runtime::new().context("cannot start the executor")?;
    let done = executor.block_on(work);
    runtime.stop_tool_servers();
    // After an interruption, abandoned runs get only a moment to record their end in the audit.
    executor.shutdown_timeout(Duration::from_millis(200));
    runtime.flush_journal();
    if runtime.journal_fault().is_some() {
        tracing::warn!(
            "the journal was still failing at the end, so the audit lacks the latest runs"
        );
    }
    Ok(done)
}

/// A bare word is never a file, so a file named `triage` in the current folder cannot stand in for it.
pub(crate) fn agent_name(agent: &Path) -> Option<&str> {
    agent.to_str().filter(|name| !name.contains(['.', '/', '\\']))
}

pub(crate) fn named_task(
    runtime: &Runtime,
    agent: &Path,
    schema: Option<&Path>,
    load: impl FnOnce(&Path) -> Result<Agent, lazaret::Error>,
) -> anyhow::Result<Task> {
    let task = match agent_name(agent) {
        Some(name) => runtime.task(name)?,
        None => Task::new(load(agent)?),
    };
    Ok(schema.into_iter().try_fold(task, Task::output_schema_file)?)
}

pub(crate) fn task(runtime: &Runtime, args: &RunArgs) -> anyhow::Result<Task> {
    let mut task =
        named_task(runtime, &args.agent, args.schema.as_deref(), |file| Agent::load(file))?;
    if let Some(input) = &args.input {
        task = match input.strip_prefix('@') {
            Some(file) => task.input_file(file)?,
            None => task.input(
                lazaret_core::json::parse(input)
                    .context("--input is not JSON (write @FILE to read a file)")?,
            ),
        };
    }
    if let Some(text) = &args.instructions {
        ensure!(
            agent_name(&args.agent) == Some("extract"),
            "--instructions is for `extract`; an agent of the config has `instructions` or `instructions_file`"
        );
        ensure!(
            args.input.is_none(),
            "--instructions is the whole input of `extract`, so leave out --input"
        );
        let from_file =
            text.strip_prefix('@').map(|file| read_instructions(Path::new(file))).transpose()?;
        task = task.input(serde_json::json!({"instructions": from_file.as_ref().unwrap_or(text)}));
    }
    if args.each_attachment {
        task = task.each_attachment();
    }
    if args.record {
        task = task.record().noting(args.grants.to_stored_flags()?);
    }
    if let Some(name) = &args.grants.model {
        task = task.model(name);
    }
    if let Some(limit) = args.total_cost {
        task = task.total_cost(limit);
    }
    Ok(task)
}

/// Fails if none of the paths exists, which suggests a typo. Otherwise a missing path gets a failed result.
pub(crate) fn check_paths(args: &RunArgs) -> anyhow::Result<()> {
    let is_stdin = |path: &&PathBuf| path.as_os_str() == STDIN;
    ensure!(
        args.paths.iter().filter(is_stdin).count() <= 1,
        "standard input can be read only once, so give `-` once"
    );
    let builtin = agent_name(&args.agent).filter(|name| Agent::builtin(name).is_ok());
    match (args.paths.first(), builtin) {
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
