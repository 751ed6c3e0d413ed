//! The author's commands: `new`, `build` and `test`.

mod case;
mod differences;
mod subject;
mod test;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail};
use clap::{Args, Subcommand, ValueEnum};
use lazaret::{Agent, Config, Inspection, Runtime, Task, review};
use lazaret_toolchain::{Language, Purpose};

use crate::config::DEFAULT_CONFIG;
use crate::diagnostics::say;
use crate::output::{shown, write_whole};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Start an agent of your own, with a sample and tests
    #[command(after_help = "Example:\n  lazaret new mail-sorter --lang python")]
    New(New),
    /// Build an agent into one .wasm file that carries its manifest and imports no WASI
    #[command(after_help = "Example:\n  lazaret build mail-sorter --out mail-sorter.wasm")]
    Build(Build),
    /// Run an agent's cases.toml in the sandbox, with scripted models and tools
    #[command(after_help = "Exit status: 0 all cases passed, 1 some did not, 2 error.")]
    Test(test::Test),
}

#[derive(Args)]
pub(crate) struct New {
    /// A folder that is new or empty. The agent is named after it
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// What to write it in
    #[arg(long, ignore_case = true)]
    lang: Lang,
}

#[derive(Clone, Copy, ValueEnum)]
enum Lang {
    Rust,
    #[value(alias = "py")]
    Python,
    #[value(alias = "javascript")]
    Js,
    /// A few lines of Python that need no build
    Plan,
}

#[derive(Args)]
pub(crate) struct Build {
    /// The folder with the agent's Cargo.toml, agent.py or agent.js
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Where to write the component
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

pub(crate) fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::New(args) => new(&args),
        Command::Build(args) => build(&args),
        Command::Test(args) => test::test(&args),
    }
}

fn new(args: &New) -> anyhow::Result<ExitCode> {
    let language = match args.lang {
        Lang::Rust => Language::Rust,
        Lang::Python => Language::Python,
        Lang::Js => Language::JavaScript,
        Lang::Plan => return new_plan(&args.folder),
    };
    let install = language.install_command();
    let folder = shown(&args.folder);
    let name = lazaret_toolchain::create(&args.folder, language).context(folder.clone())?;
    say(format_args!(
        "{folder}: it holds the agent `{name}`. In that folder, run:\n  {install}\n  lazaret test\n  \
         lazaret build . --out {name}.wasm\n  lazaret run {name}.wasm samples/refund.eml"
    ));
    Ok(ExitCode::SUCCESS)
}

fn new_plan(folder: &Path) -> anyhow::Result<ExitCode> {
    let name = lazaret_toolchain::create_plan(folder).with_context(|| shown(folder))?;
    let runtime = Runtime::new(Config::load(folder.join(DEFAULT_CONFIG))?)?;
    // Pyright takes the names in a file with this name as built-ins.
    write_whole(&folder.join("__builtins__.pyi"), review::stub(&runtime, &runtime.task(&name)?)?)?;
    say(format_args!(
        "{}: it holds the plan `{name}`. In that folder, run:\n  lazaret test\n  lazaret inspect {name}",
        shown(folder)
    ));
    Ok(ExitCode::SUCCESS)
}

fn build(args: &Build) -> anyhow::Result<ExitCode> {
    let agent = built(&args.folder, Purpose::Shipping)?;
    write_whole(&args.out, agent.bytes())?;
    let imports = agent.imports().collect::<Vec<_>>().join(", ");
    say(format_args!(
        "{}: the agent `{}` imports {}",
        shown(&args.out),
        agent.name(),
        if imports.is_empty() { "nothing" } else { &imports }
    ));
    Ok(ExitCode::SUCCESS)
}

/// Builds an agent, and checks that its manifest asks for every capability that it imports.
fn built(folder: &Path, purpose: Purpose) -> anyhow::Result<Agent> {
    let build = || {
        let component = Language::of(folder)?.build(folder, purpose)?;
        let agent = Agent::from_bytes("agent", component).context("the agent is not fit to run")?;
        let Inspection { imports, capabilities, .. } = inspected(&agent)?;
        for import in imports
            .iter()
            .filter(|it| purpose == Purpose::Shipping || !it.name.starts_with("lazaret:test/"))
        {
            let name = &import.name;
            let Some(needed) = &import.capability else {
                bail!("it imports `{name}`, which no capability can grant")
            };
            if capabilities.iter().any(|it| it.capability == *needed && it.is_asked != Some(true)) {
                bail!(
                    "it imports `{name}`, and its manifest does not ask for that; add `{needed}` to its `capabilities`"
                );
            }
        }
        let asked = capabilities.iter().filter(|it| it.is_asked == Some(true));
        warn_of_idle_capabilities(&Vec::from_iter(asked.map(|it| it.capability.as_str())));
        Ok(agent)
    };
    build().with_context(|| shown(folder))
}

/// Some capabilities work only beside another, and without it every call would be denied.
fn warn_of_idle_capabilities(asked: &[&str]) {
    for capability in asked {
        let needed: &[_] = match capability.split(':').collect::<Vec<_>>()[..] {
            ["tool", _] => &["effect:read", "effect:write", "effect:host"],
            ["files", _, "write"] => &["effect:write"],
            ["agent", _] => &["agent:delegate"],
            _ => continue,
        };
        if !needed.iter().any(|it| asked.contains(it)) {
            say(format_args!(
                "warning: it asks for `{capability}`, and cannot use that without `{}`; add it to its `capabilities`",
                needed.join("` or `")
            ));
        }
    }
}

fn inspected(agent: &Agent) -> anyhow::Result<Inspection> {
    Ok(Runtime::new(Config::default())?.inspect(&Task::new(agent.clone()))?)
}
