//! The `lazaret` command: a thin wrapper around the `lazaret` crate.

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod address_space;
mod approve;
mod args;
mod author;
mod batch;
mod config;
mod diagnostics;
mod eval;
mod help;
mod journal;
mod output;
#[cfg(unix)]
mod parent;
mod publish;
mod resume;
mod review;
mod run;
mod saved_plan;
mod serve;
mod setup;
mod signals;
mod watch;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

/// A usage or configuration error. No work was done.
const USAGE_ERROR: u8 = 2;

const EXAMPLES: &str = "\
Examples:
  lazaret run triage inbox/                    sort a folder of mail, with no model
  lazaret run read message.eml --json          see one message as agents see it
  lazaret run triage - --no-split < message    read one message from standard input
  lazaret run extract inbox/ --schema order.json --model default --max-cost 0.01
                                               have a model fill in your schema
  lazaret run triage archive.mbox --out sorted.csv --resume
                                               make a table, going on after any interruption
  lazaret run desk inbox/ --trace              run [agents.desk], and watch its children
  lazaret run desk inbox/ --record             keep all that it takes to replay and resume
  lazaret run ./agent.wasm inbox/ --allow clock --out results.jsonl
                                               run a third party's agent

Exit status: 0 all inputs answered, 1 some did not, 2 usage or configuration error.";

const START_HERE: &str = "\
New here? Start with docs/tutorials, in the checkout or the release archive.
docs/architecture.md has a glossary.";

/// Runs agents on untrusted content, each in a fresh, metered WebAssembly sandbox.
#[derive(Parser)]
#[command(name = "lazaret", version, after_help = format!("{EXAMPLES}\n\n{START_HERE}"))]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run an agent on each input, and give one checked result for each
    #[command(after_help = EXAMPLES)]
    Run(Box<args::RunArgs>),
    /// Score an agent against labels, with none of its writes made
    Eval(Box<eval::EvalArgs>),
    /// Run a mailbox's agent on each new mail
    Watch(Box<watch::WatchArgs>),
    #[command(flatten)]
    Serve(serve::Command),
    #[command(flatten)]
    Review(review::Command),
    #[command(flatten)]
    Author(author::Command),
    #[command(flatten)]
    Publish(publish::Command),
    #[command(flatten)]
    Journal(journal::Command),
    #[command(flatten)]
    Setup(setup::Command),
}

fn main() -> ExitCode {
    lazaret::serve_as_compiler();
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    address_space::limit_malloc_arenas();
    lazaret::Setting::use_names(args::flag_for);
    let matches = help::grouped(Cli::command()).get_matches();
    let Cli { command } = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let done = diagnostics::install(matches!(&command, Command::Serve(it) if !it.has_a_parent()))
        .and_then(|()| match command {
            Command::Run(args) => run::run(*args),
            Command::Eval(args) => eval::run(*args),
            Command::Watch(args) => watch::run(*args),
            Command::Serve(command) => serve::run(command),
            Command::Setup(command) => setup::run(command, Cli::command),
            Command::Review(command) => review::run(command),
            Command::Author(command) => author::run(command),
            Command::Publish(command) => publish::run(command),
            Command::Journal(command) => journal::run(command),
        });
    done.unwrap_or_else(|error| {
        diagnostics::say(format_args!("error: {error:#}"));
        ExitCode::from(USAGE_ERROR)
    })
}
