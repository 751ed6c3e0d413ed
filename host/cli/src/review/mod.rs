//! The reviewer's commands: `inspect`, `diff`, `lock` and `check`.

mod page;
mod sarif;
mod sheet;
mod text;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, Subcommand};
use lazaret::review::{self, Change, CheckFinding, Renewed};
use lazaret::{Agent, Runtime};
use serde::Serialize;
use serde_json::json;

use self::sheet::Sheet;
use crate::config::{ConfigArg, config_file};
use crate::diagnostics::say;
use crate::output::{json_line, print, shown, write_whole};
use crate::run::{execute, named_task};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Show what an agent, or a whole config, can do. No code of it is run
    #[command(after_help = "Examples:\n  lazaret inspect vendor.wasm\n  \
        lazaret inspect extract --schema order.json\n  lazaret inspect lazaret.toml --html review.html")]
    Inspect(Inspect),
    /// Say whether a new agent can do more than an old one
    #[command(after_help = "Exit status: 0 it can do the same or less, 1 it can do more, 2 error.")]
    Diff(Diff),
    /// Record the config as reviewed. Runs then refuse whatever departs from it
    Lock(Lock),
    /// Test the config against its lock, and warn of grants that nothing uses
    #[command(after_help = "Exit status: 0 as reviewed, 1 not as reviewed, 2 error.")]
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
pub(crate) struct Diff {
    /// The agent that was reviewed
    old: PathBuf,
    /// The one that is to take its place
    new: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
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
        Command::Diff(args) => diff(&args),
        Command::Lock(args) => lock(&args),
        Command::Check(args) => check(&args),
    }
}

fn inspect(args: &Inspect) -> anyhow::Result<ExitCode> {
    let is_config =
        |path: &Path| path.extension().is_some_and(|it| it.eq_ignore_ascii_case("toml"));
    if let Some(agent) = args.agent.as_deref().filter(|agent| !is_config(agent)) {
        let runtime = Runtime::new(args.config.load()?)?;
        let task = named_task(&runtime, agent, args.schema.as_deref(), Agent::load_for_review)?;
        if args.stub {
            let stub = review::stub(&runtime, &task)?;
            return print(|out| out.write_all(stub.as_bytes()));
        }
        let inspection = runtime.inspect(&task)?;
        return present(args, &inspection, Sheet::of_agent(&inspection));
    }
    anyhow::ensure!(!args.stub, "--stub needs the name of an agent that is a plan");
    let Some(file) = args.agent.clone().or_else(|| config_file(args.config.config.as_deref()))
    else {
        anyhow::bail!("there is no lazaret.toml here; name an agent or a config");
    };
    let title = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let config = ConfigArg { config: Some(file), parent: args.config.parent.clone() }.load()?;
    let survey = review::survey(&Runtime::new(config)?)?;
    present(args, &survey, Sheet::of_config(&title, &survey))
}

fn present(args: &Inspect, data: &impl Serialize, sheet: Sheet) -> anyhow::Result<ExitCode> {
    match &args.html {
        Some(file) => write_whole(file, page::Page(&sheet).to_string()).map(|()| ExitCode::SUCCESS),
        None if args.json => print(|out| json_line::write(out, data)),
        None => print(|out| text::write(out, &sheet)),
    }
}

fn diff(args: &Diff) -> anyhow::Result<ExitCode> {
    let runtime = Runtime::new(args.config.load()?)?;
    let [old, new] =
        [&args.old, &args.new].map(|it| named_task(&runtime, it, None, |file| Agent::load(file)));
    let changes = review::diff(&runtime, &old?, &new?)?;
    let is_wider = changes.iter().any(|change| change.is_wider);
    print(|out| {
        if args.json {
            return json_line::write(out, &json!({"is_wider": is_wider, "changes": changes}));
        }
        changes.iter().try_for_each(|Change { message, .. }| writeln!(out, "{message}"))?;
        writeln!(
            out,
            "{} can do {} than {}.",
            shown(&args.new),
            if is_wider { "more" } else { "no more" },
            shown(&args.old)
        )
    })?;
    Ok(ExitCode::from(u8::from(is_wider)))
}

fn lock(args: &Lock) -> anyhow::Result<ExitCode> {
    let runtime = Runtime::new(args.config.load()?)?;
    let Renewed { path, text, accepted } =
        execute(&runtime, review::renew_lock(&runtime, &args.files))??;
    write_whole(&path, text)?;
    accepted.iter().for_each(|change| say(format_args!("accepted: {change}")));
    say(format_args!("{}: written; commit it with the config", shown(&path)));
    Ok(ExitCode::SUCCESS)
}

fn check(args: &Check) -> anyhow::Result<ExitCode> {
    let runtime = Runtime::new(args.config.load()?)?;
    let findings = execute(&runtime, review::check(&runtime, args.offline))??;
    let errors = findings.iter().filter(|it| sarif::level(it.rule) == "error").count();
    let log = sarif::log(&findings);
    if args.sarif.as_deref() == Some(Path::new("-")) {
        print(|out| json_line::write(out, &log))?;
    } else {
        args.sarif.iter().try_for_each(|file| write_whole(file, format!("{log:#}\n")))?;
        print(|out| {
            for CheckFinding { rule, message, file, line } in &findings {
                writeln!(out, "{}:{line}: {}: {message}", shown(file), sarif::level(*rule))?;
            }
            writeln!(
                out,
                "{}",
                if errors == 0 {
                    "All is as it was reviewed."
                } else {
                    "This is not what was reviewed."
                }
            )
        })?;
    }
    Ok(ExitCode::from(u8::from(errors > 0)))
}
