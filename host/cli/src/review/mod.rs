//! The reviewer's commands: `inspect`, `diff`, `lock` and `check`.

mod diff;
mod page;
mod picture;
mod sarif;
mod sheet;
mod surroundings;
mod text;
mod ways;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, Subcommand};
use lazaret::review::{self, CheckFinding, CompanyPolicy, Policies, Renewed, Rule};
use lazaret::{Agent, Config, Runtime, Task};
use lazaret_service::Settings;
use serde::Serialize;

use self::sheet::Sheet;
use crate::config::{ConfigArg, DEFAULT_CONFIG, config_file};
use crate::diagnostics::say;
use crate::output::{json_line, print, shown, write_whole};
use crate::run::{execute, named_task};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Show what an agent, or a whole config, can do. No code of it is run
    #[command(after_help = "Examples:\n  lazaret inspect vendor.wasm\n  \
        lazaret inspect extract --schema order.json\n  lazaret inspect lazaret.toml --html review.html")]
    Inspect(Inspect),
    /// Say whether a new agent, config or lock allows more than an old one
    #[command(
        after_help = "Examples:\n  lazaret diff sorter.wasm registry.example/acme/sorter:2.0.0\n  \
        lazaret diff old.lock lazaret.lock --markdown\n\n\
        Exit status: 0 it can do the same or less, 1 it can do more, 2 error."
    )]
    Diff(diff::Diff),
    /// Record the config as reviewed. Runs then refuse whatever departs from it
    Lock(Lock),
    /// Test the config against its lock and the company policies, and find what cannot run
    #[command(after_help = "Exit status: 0 it passes, 1 it does not, 2 error.")]
    Check(Check),
}

#[derive(Args)]
pub(crate) struct Inspect {
    /// A built-in, an agent from the config, a .wasm file, or a .toml config [default: the config]
    agent: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Write one self-contained page
    #[arg(long, value_name = "FILE", conflicts_with = "json")]
    html: Option<PathBuf>,
    /// Print the functions that a plan can call as a Python stub, for an editor
    #[arg(long, requires = "agent", conflicts_with_all = ["json", "html"])]
    stub: bool,
    /// A JSON Schema that the output must fit
    #[arg(long, value_name = "FILE", requires = "agent")]
    schema: Option<PathBuf>,
    #[command(flatten)]
    config: ConfigArg,
}

#[derive(Args)]
pub(crate) struct Lock {
    /// Components that may also be run by their path. Those in the old lock stay
    #[arg(value_name = "FILE.wasm")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    config: ConfigArg,
}

#[derive(Args)]
pub(crate) struct Check {
    /// Write the findings as SARIF, to FILE or else to standard output
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "-")]
    sarif: Option<PathBuf>,
    /// Do not ask servers whether their pinned tools are as they were
    #[arg(long)]
    offline: bool,
    #[command(flatten)]
    config: ConfigArg,
}

pub(crate) fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Inspect(args) => inspect(&args),
        Command::Diff(args) => diff::run(&args),
        Command::Lock(args) => lock(&args),
        Command::Check(args) => check(&args),
    }
}

fn inspect(args: &Inspect) -> anyhow::Result<ExitCode> {
    if let Some(agent) = args.agent.as_deref().filter(|agent| !has_extension(agent, "toml")) {
        let runtime = Runtime::new(args.config.load()?)?;
        let task = named_task(&runtime, agent, args.schema.as_deref(), Agent::load_for_review)?;
        if args.stub {
            let stub = review::stub(&runtime, &task)?;
            return print(|out| out.write_all(stub.as_bytes()));
        }
        let inspection = runtime.inspect(&task)?;
        return present(args, (&runtime, Some(&task)), &inspection, Sheet::of_agent(&inspection));
    }
    anyhow::ensure!(!args.stub, "--stub needs the name of an agent that is a plan");
    let Some(file) = args.agent.clone().or_else(|| config_file(args.config.config.as_deref()))
    else {
        anyhow::bail!("there is no lazaret.toml here; name an agent or a config");
    };
    let title = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let runtime = Runtime::new(args.config.load_other(&file)?)?;
    let survey = review::survey(&runtime)?;
    present(args, (&runtime, None), &survey, Sheet::of_config(&title, &survey))
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|it| it.eq_ignore_ascii_case(extension))
}

#[derive(Serialize)]
struct Inspected<'a, T> {
    #[serde(flatten)]
    data: &'a T,
    policies: &'a [CompanyPolicy],
    breaches: &'a [String],
}

fn present(
    args: &Inspect,
    (runtime, task): (&Runtime, Option<&Task>),
    data: &impl Serialize,
    mut sheet: Sheet,
) -> anyhow::Result<ExitCode> {
    let (policies, breaches) = (runtime.policies()?, &runtime.describe_breaches(task)?);
    sheet.add_policies(in_force(policies), breaches);
    match &args.html {
        Some(file) => write_whole(file, page::Page(&sheet).to_string()).map(|()| ExitCode::SUCCESS),
        None if args.json => print(|out| {
            json_line::write(out, &Inspected { data, policies: policies.all(), breaches })
        }),
        None => print(|out| text::write(out, &sheet)),
    }
}

/// Says which policies are in force.
pub(crate) fn in_force(policies: &Policies) -> String {
    let each =
        policies.all().iter().map(|it| format!("{} (sha256 {})", shown(&it.file), it.sha256));
    match Vec::from_iter(each).as_slice() {
        [] => "none is in force".to_owned(),
        [only] => format!("{only} is in force"),
        all => format!("{} are in force", all.join(" and ")),
    }
}

fn lock(args: &Lock) -> anyhow::Result<ExitCode> {
    let config = args.config.load()?;
    let runtime = Runtime::new(config.clone())?;
    let Renewed { path, text, accepted } =
        execute(&runtime, review::renew_lock(&runtime, &args.files))??;
    write_whole(&path, text)?;
    accepted.iter().for_each(|change| say(format_args!("accepted: {change}")));
    say(format_args!("{}: written; commit it with the config", shown(&path)));

    // A new lock does not cure these errors, so report them before CI does.
    let errors = errors(config).unwrap_or_else(|error| vec![format!("{error:#}")]);
    errors
        .iter()
        .for_each(|error| say(format_args!("warning: `lazaret check` will fail: {error}")));
    Ok(ExitCode::SUCCESS)
}

fn errors(config: Config) -> anyhow::Result<Vec<String>> {
    Ok(findings(config, true)?
        .into_iter()
        .filter(|it| sarif::level(it.rule) == "error")
        .map(|it| it.message)
        .collect())
}

fn findings(config: Config, is_offline: bool) -> anyhow::Result<Vec<CheckFinding>> {
    config.policies()?;
    let (settings, runtime) = (Settings::of(&config), Runtime::new(config)?);
    // Why a service could not start with this config.
    let faults = settings.map_or_else(|error| vec![error], |settings| settings.faults(&runtime));
    let faults =
        Vec::from_iter(faults.iter().map(|error| lazaret::Error::new(format_args!("{error:#}"))));
    Ok(execute(&runtime, review::check(&runtime, faults, is_offline))??)
}

fn check(args: &Check) -> anyhow::Result<ExitCode> {
    let is_printed = args.sarif.as_deref() == Some(Path::new("-"));
    let save = |findings: &[CheckFinding]| {
        let mut file = args.sarif.iter().filter(|_| !is_printed);
        file.try_for_each(|file| write_whole(file, format!("{:#}\n", sarif::log(findings))))
    };
    let checked = args.config.load().and_then(|config| findings(config, args.offline));
    // A CI job uploads the file whatever the exit status is.
    let findings = checked.or_else(|error| {
        let file = args.config.config.as_deref().unwrap_or(Path::new(DEFAULT_CONFIG));
        save(&[CheckFinding::of_error(file, &format!("{error:#}"))]).and(Err(error))
    })?;
    save(&findings)?;
    if is_printed {
        print(|out| json_line::write(out, &sarif::log(&findings)))?;
    } else {
        print(|out| {
            for CheckFinding { rule, message, file, line } in &findings {
                writeln!(out, "{}:{line}: {}: {message}", shown(file), sarif::level(*rule))?;
            }
            writeln!(out, "{}", verdict(&findings))
        })?;
    }
    Ok(ExitCode::from(u8::from(findings.iter().any(|it| sarif::level(it.rule) == "error"))))
}

/// The findings are sorted, with the gravest first.
fn verdict(findings: &[CheckFinding]) -> &'static str {
    match findings.first().map(|it| it.rule) {
        Some(Rule::Breach(_)) => "A policy does not allow this.",
        Some(Rule::CannotRun) => "This config cannot run.",
        Some(Rule::NoLock) => "Nothing has been reviewed yet.",
        Some(rule) if sarif::level(rule) == "error" => "This is not what was reviewed.",
        _ if findings.iter().any(|it| matches!(it.rule, Rule::OldLock | Rule::UnpinnedServer)) => {
            "All that the lock covers is as it was reviewed."
        }
        _ => "All is as it was reviewed.",
    }
}
