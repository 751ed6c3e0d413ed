//! The commands that set Lazaret up: `init`, `setup`, `doctor`, `completions` and `manual`.

mod ocr;

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail};
use clap::Subcommand;
use console::style;
use lazaret::{Config, Diagnosis, Runtime};
use lazaret_core::text::Escaped;
use lazaret_service::Settings;

use crate::config::{ConfigArg, DEFAULT_CONFIG, config_file};
use crate::output::{print, replace, shown, unwritable};
use crate::review::in_force;
use crate::run::execute;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Write a commented config to start from
    Init {
        /// Where to write it
        #[arg(default_value = DEFAULT_CONFIG)]
        file: PathBuf,
    },
    /// Install an optional part of Lazaret
    #[command(subcommand)]
    Setup(Optional),
    /// Check the config, policies, keys, models and machine, and say what to change
    #[command(
        after_help = "No model is paid without --call. Exit status: 0 all is well, 1 something is not."
    )]
    Doctor {
        #[command(flatten)]
        config: ConfigArg,
        /// Also send each model a tiny tool call, which is billed, and print any error in full
        #[arg(long)]
        call: bool,
    },
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the manual's pages into a folder
    #[command(hide = true)]
    Manual { folder: PathBuf },
    /// Replace FILE with a copy of this program that has the built-in agents compiled
    #[command(hide = true)]
    Precompile { file: PathBuf },
}

#[derive(Subcommand)]
pub(crate) enum Optional {
    /// Install the models that read scans and photos (31 MB)
    Ocr {
        /// Take them from this copy of the `rapidocr` 3.10.0 wheel, and download nothing
        #[arg(long, value_name = "FILE")]
        from: Option<PathBuf>,
    },
}

pub(crate) fn run(
    command: Command,
    cli_definition: fn() -> clap::Command,
) -> anyhow::Result<ExitCode> {
    match command {
        Command::Init { file } => init(&file),
        Command::Setup(Optional::Ocr { from }) => ocr::install(from),
        Command::Doctor { config, call } => doctor(&config, call),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut cli_definition(), "lazaret", &mut script);
            print(|out| out.write_all(&script))
        }
        Command::Precompile { file } => {
            let replaced = replace(&file, lazaret::write_precompiled);
            replaced
                .with_context(|| format!("{}: cannot replace it", shown(&file)))
                .map(|_| ExitCode::SUCCESS)
        }
        Command::Manual { folder } => {
            std::fs::create_dir_all(&folder)
                .and_then(|()| clap_mangen::generate_to(cli_definition(), &folder))
                .with_context(|| shown(&folder))?;
            Ok(ExitCode::SUCCESS)
        }
    }
}

fn init(file: &Path) -> anyhow::Result<ExitCode> {
    let file = if file.is_dir() { file.join(DEFAULT_CONFIG) } else { file.to_owned() };
    match File::create_new(&file).and_then(|mut new| new.write_all(include_bytes!("starter.toml")))
    {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!("{}: it exists, and is left as it is", shown(&file))
        }
        written => written.with_context(|| unwritable(&file))?,
    }
    print(|out| writeln!(out, "Wrote {}. Edit it, and then run `lazaret doctor`.", shown(&file)))
}

fn doctor(args: &ConfigArg, calls_models: bool) -> anyhow::Result<ExitCode> {
    let found = |subject: &str, state: anyhow::Result<String>| Diagnosis {
        subject: subject.to_owned(),
        state: state.map_err(|error| format!("{error:#}")),
    };
    let file = config_file(args.config.as_deref()).map(|file| shown(&file));
    let loaded = args.load().and_then(|config| Ok((Settings::of(&config)?, Runtime::new(config)?)));
    // If the config is broken, use the default one so that the machine is still checked.
    let (runtime, mut findings) = match loaded {
        Err(error) => {
            let runtime = Runtime::new(Config::default().with_policies(&args.policy))?;
            let config = runtime.policies().is_ok().then(|| found("config", Err(error)));
            (runtime, Vec::from_iter(config))
        }
        Ok((settings, runtime)) => {
            let config = found(
                "config",
                Ok(file.unwrap_or("there is none here; `lazaret init` writes one".to_owned())),
            );
            let tokens = settings.check_tokens().transpose().map(|state| found("tokens", state));
            (runtime, [config].into_iter().chain(tokens).collect())
        }
    };
    findings.extend(runtime.policies().ok().map(|all| found("policy", Ok(in_force(all)))));
    execute(&runtime, async {
        findings.extend(runtime.check_config().await);
        if calls_models {
            findings.extend(runtime.call_each_model().await);
        }
    })?;
    findings.extend(runtime.check_machine());

    print(|out| {
        findings.iter().try_for_each(|Diagnosis { subject, state }| {
            let (mark, words) = match state {
                Ok(words) => (style("ok ").green(), words),
                Err(words) => (style("FIX").red(), words),
            };
            writeln!(out, "{mark}  {subject}: {}", Escaped(words))
        })
    })?;
    Ok(if findings.iter().all(|it| it.state.is_ok()) {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
