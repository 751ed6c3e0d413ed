//! The commands for distributing agents: `keygen`, `sign`, `verify`, `push` and `pull`.

mod artifact;
mod keys;
mod reference;
mod session;
mod update;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use clap::{Args, Subcommand};
use lazaret::{Agent, Code, Config, Failure, text_file};

use self::reference::Reference;
use crate::config::{ConfigArg, config_file};
use crate::diagnostics::say;
use crate::output::{Staged, print, shown};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Make a minisign key pair: NAME.key to keep, and NAME.pub to hand out
    Keygen(keys::Keygen),
    /// Sign an agent, into FILE.minisig
    #[command(after_help = "The key's password is asked for, or taken from LAZARET_KEY_PASSWORD.")]
    Sign(keys::Sign),
    /// Check an agent's signature, against a key or the config's signers
    #[command(after_help = "Exit status: 0 it passes, 1 it does not, 2 error.")]
    Verify(Verify),
    /// Send an agent and its signature to an OCI registry
    #[command(
        after_help = "Example:\n  lazaret push sorter.wasm registry.example/acme/sorter:1.0.0"
    )]
    Push(Push),
    /// Fetch an agent and its signature from an OCI registry
    #[command(
        after_help = "Example:\n  lazaret pull registry.example/acme/sorter@sha256:... --out sorter.wasm"
    )]
    Pull(Pull),
}

#[derive(Args)]
struct Trust {
    /// A public key, or its file, to trust instead of the config's signers
    #[arg(long, value_name = "KEY", conflicts_with = "config")]
    key: Option<String>,
    /// The name that it will run under [default: the config's for this file, or else its manifest's]
    #[arg(long, value_name = "NAME")]
    name: Option<String>,
    #[command(flatten)]
    config: ConfigArg,
}

#[derive(Args)]
pub(crate) struct Verify {
    /// The .wasm file
    file: PathBuf,
    #[command(flatten)]
    trust: Trust,
}

#[derive(Args)]
pub(crate) struct Push {
    /// The .wasm file
    file: PathBuf,
    /// HOST/NAME:TAG
    reference: Reference,
}

#[derive(Args)]
pub(crate) struct Pull {
    /// HOST/NAME@sha256:DIGEST, or HOST/NAME:TAG
    reference: Reference,
    /// Where to write it [default: NAME.wasm]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Keep the file that is there if the new agent is older, or can do more. Any policy implies this
    #[arg(long)]
    no_wider: bool,
    #[command(flatten)]
    trust: Trust,
}

pub(crate) fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Keygen(args) => keys::keygen(&args),
        Command::Sign(args) => keys::sign(&args),
        Command::Verify(args) => verify(&args),
        Command::Push(args) => push(&args),
        Command::Pull(args) => pull(&args),
    }
}

impl Trust {
    /// Verifies an agent's signature and returns its signer, or `None` if no key is trusted or required.
    fn signer(
        &self,
        agent: &Agent,
        file: &Path,
    ) -> anyhow::Result<Result<Option<String>, Failure>> {
        let (name, mut names) = (self.name.as_deref().unwrap_or(agent.name()), Vec::new());
        let config = match self.key.as_deref() {
            Some(key) if Path::new(key).exists() || !key.starts_with("RW") => {
                let text = text_file::read(Path::new(key))?;
                Config::default().signer(&shown(Path::new(key)), &text, &[name]).context("--key")?
            }
            Some(key) => Config::default().signer(key.trim(), key, &[name]).context("--key")?,
            None => {
                let path = config_file(self.config.config.as_deref());
                let config;
                (config, names) =
                    path.map(|it| Config::load_signers(&it, file)).transpose()?.unwrap_or_default();
                config
            }
        };
        let config = config.with_policies(&self.config.policy);
        if config.has_signers() && agent.signature_text().is_none() {
            let message = format!(
                "the agent `{name}` has no .minisig file, and there is a key to hold it to"
            );
            return Ok(Err(Failure::new(Code::UntrustedSigner, message)));
        }
        if self.name.is_some() || names.is_empty() {
            names = vec![name.to_owned()];
        }
        let signers = names.iter().map(|name| config.check_component(agent, name));
        let signers = signers.collect::<Result<Vec<_>, _>>()?;
        Ok(signers.into_iter().try_fold(None, |_, signer| Ok(signer?.map(str::to_owned))))
    }
}

fn refused(failure: &Failure) -> ExitCode {
    say(format_args!("error: {failure}"));
    ExitCode::FAILURE
}

fn verify(args: &Verify) -> anyhow::Result<ExitCode> {
    match args.trust.signer(&Agent::load(&args.file)?, &args.file)? {
        Ok(signer) => {
            let signer = signer
                .context("no key is trusted; give --key, or define [signers.NAME] in the config")?;
            print(|out| writeln!(out, "{}: signed by {signer}", shown(&args.file)))
        }
        Err(failure) => Ok(refused(&failure)),
    }
}

fn push(args: &Push) -> anyhow::Result<ExitCode> {
    let agent = Agent::load(&args.file)?;
    ensure!(args.reference.digest.is_none(), "a push goes to a tag, and gives the digest");
    match agent.signature_text() {
        Some(signature) => {
            keys::check_current(signature, &agent).with_context(|| shown(&args.file))?
        }
        None => say("warning: it is not signed; `lazaret sign` does that"),
    }
    let pinned = block_on_network(artifact::push(&args.reference, &agent))
        .with_context(|| args.reference.to_string())?;
    print(|out| writeln!(out, "{pinned}"))
}

fn pull(args: &Pull) -> anyhow::Result<ExitCode> {
    let out = args
        .out
        .clone()
        .unwrap_or_else(|| format!("{}.wasm", args.reference.last_segment()).into());
    ensure!(!out.is_dir(), "{}: it is a folder; --out names the file", shown(&out));
    let name = out.file_stem().unwrap_or_default().to_string_lossy();
    let (agent, pinned) = block_on_network(artifact::pull(&args.reference, &name))
        .with_context(|| args.reference.to_string())?;
    let signature_status = match (args.trust.signer(&agent, &out)?, agent.signature_text()) {
        (Err(failure), _) => return Ok(refused(&failure)),
        (Ok(Some(signer)), _) => format!("signed by {signer}"),
        (Ok(None), Some(_)) => {
            "with a signature that is not checked, since no key is trusted".to_owned()
        }
        (Ok(None), None) => "not signed".to_owned(),
    };

    let has_policy =
        !Config::default().with_policies(&args.trust.config.policy).policies()?.all().is_empty();
    let refused_by =
        [(args.no_wider, "--no-wider"), (has_policy, "a policy")].into_iter().find(|it| it.0);
    if !update::may_replace(&out, &agent, refused_by.map(|it| it.1)) {
        return Ok(ExitCode::FAILURE);
    }

    // Write both to temporary files before renaming either. The signature is renamed first, so that
    // the new agent never appears without it.
    let signature_file = out.with_added_extension("minisig");
    let component = Staged::new(&out, agent.bytes())?;
    agent
        .signature_text()
        .map(|text| Staged::new(&signature_file, text.as_bytes())?.commit())
        .transpose()?;
    component.commit()?;
    if agent.signature_text().is_none() && signature_file.exists() {
        std::fs::remove_file(&signature_file)
            .with_context(|| format!("{}: cannot remove it", shown(&signature_file)))?;
    }
    say(format_args!("{}: the agent `{}`, {signature_status}", shown(&out), agent.name()));
    print(|out| writeln!(out, "{pinned}"))
}

/// Downloads the agent that `text` names, if it is a reference with a tag, a digest or `oci://`.
pub(crate) fn fetch_if_reference(text: &str) -> Option<anyhow::Result<Agent>> {
    let has_version = text.split_once('/').is_some_and(|(_, name)| name.contains([':', '@']));
    (has_version || text.starts_with("oci://")).then(|| {
        let reference: Reference = text.parse().with_context(|| lazaret_core::excerpt(text))?;
        let pulled = block_on_network(artifact::pull(&reference, reference.last_segment()));
        Ok(pulled.with_context(|| reference.to_string())?.0)
    })
}

fn block_on_network<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}
