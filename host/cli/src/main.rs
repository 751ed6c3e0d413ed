//! The `lazaret` command: a thin front on the `lazaret` crate.

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod address_space;
mod approve;
mod args;
mod author;
mod batch;
mod diagnostics;
mod journal;
mod output;
mod publish;
mod resume;
mod review;
mod run;
mod serve;
mod setup;
mod signals;

use std::process::ExitCode;

use clap::Parser;

use crate::args::{Cli, Command};

/// A usage or configuration error. No work was done.
const USAGE_ERROR: u8 = 2;

fn main() -> ExitCode {
    lazaret::serve_as_compiler();
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    address_space::conserve();
    lazaret::Setting::use_names(args::flag_for);
    let command = Cli::parse().command;
    let done =
        diagnostics::install(matches!(command, Command::Serve(_))).and_then(|()| match command {
            Command::Run(args) => run::run(*args),
            Command::Serve(command) => serve::run(command),
            Command::Setup(command) => setup::run(command),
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
