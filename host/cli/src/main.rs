//! The `lazaret` command: a thin front on the `lazaret` crate.

mod approve;
mod args;
mod batch;
mod build;
mod diagnostics;
mod inspect;
mod journal;
mod output;
mod resume;
mod run;

use std::process::ExitCode;

use clap::Parser;

use crate::args::{Cli, Command};

/// A usage or configuration error. No work was done.
const USAGE_ERROR: u8 = 2;

fn main() -> ExitCode {
    let command = Cli::parse().command;
    let done = diagnostics::install().and_then(|()| match command {
        Command::Run(args) => run::run(*args),
        Command::Inspect(args) => inspect::inspect(&args),
        Command::Build(args) => build::build(&args),
        Command::Journal(command) => journal::run(command),
    });
    done.unwrap_or_else(|error| {
        diagnostics::say(format_args!("error: {error:#}"));
        ExitCode::from(USAGE_ERROR)
    })
}
