//! The commands that work on the journal. Only those that resume a run or use NATS read a config.

mod args;
mod page;
mod quotas;
mod replay;
mod resume;
mod runs;
mod show;
mod upkeep;

use std::process::ExitCode;

use lazaret::journal::Journal;
use lazaret::{Config, Runtime};

pub(crate) use self::args::{Command, parse_time};

pub(crate) fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Runs(args) => runs::list(&open()?, args),
        Command::Show(args) => show::show(&open()?, &args),
        Command::Audit(command) => upkeep::audit(&open()?, command),
        Command::Replay(args) => replay::replay(&args),
        Command::Approvals { json } => resume::approvals(&open()?, json),
        Command::Approve(args) => resume::answer(&open()?, &args, true),
        Command::Deny(args) => resume::answer(&open()?, &args, false),
        Command::Resume { run, resume } => resume::resume(&open()?, run, &resume),
        Command::Settle(args) => resume::settle(&open()?, &args),
        Command::Quotas(args) => quotas::run(&open()?, &args),
        Command::Prune { before } => upkeep::prune(&open()?, before),
        Command::Erase(args) => upkeep::erase(&open()?, &args),
    }
}

fn open() -> anyhow::Result<Journal> {
    Ok(Runtime::new(Config::default())?.journal()?)
}
