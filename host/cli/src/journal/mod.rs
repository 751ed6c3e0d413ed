//! The commands that work on the journal. Only those that resume a run read a config.

mod args;
mod going_on;
mod page;
mod replay;
mod runs;
mod show;
mod upkeep;
mod wording;

use std::process::ExitCode;

use lazaret::journal::Journal;
use lazaret::{Config, Runtime};

pub(crate) use self::args::Command;

pub(crate) fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Runs(args) => runs::list(&open()?, args),
        Command::Show(args) => show::show(&open()?, &args),
        Command::Audit(command) => upkeep::audit(&open()?, &command),
        Command::Replay(args) => replay::replay(&args),
        Command::Approvals { json } => going_on::approvals(&open()?, json),
        Command::Approve(args) => going_on::answer(&open()?, &args, true),
        Command::Deny(args) => going_on::answer(&open()?, &args, false),
        Command::Resume { run, going_on } => going_on::resume(&open()?, run, &going_on),
        Command::Settle(args) => going_on::settle(&open()?, &args),
        Command::Prune { before } => upkeep::prune(&open()?, before),
        Command::Erase(args) => upkeep::erase(&open()?, &args),
    }
}

fn open() -> anyhow::Result<Journal> {
    Ok(Runtime::new(Config::default())?.journal()?)
}
