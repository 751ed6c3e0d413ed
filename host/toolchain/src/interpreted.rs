//! Runs componentize-py or jco. Each runs the agent's top-level code once, and snapshots its memory.
//!
//! The SDK uses that run to report the manifest, and which of the host's interfaces the agent needs.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, bail, ensure};
use lazaret_core::schema::OrderedJson;
use serde::Deserialize;
use tempfile::TempDir;

use crate::{Language, Purpose, plug};

/// A component that still imports WASI, and every interface of the host.
pub(crate) struct Unsealed {
    component: Vec<u8>,
    report: Report,
}

#[derive(Deserialize)]
struct Report {
    manifest: OrderedJson,
    imports: Vec<String>,
}

impl Unsealed {
    fn read(scratch: &TempDir, report: &str) -> anyhow::Result<Self> {
        Ok(Self {
            component: fs::read(scratch.path().join("agent.wasm"))
                .context("no component was built")?,
            report: serde_json::from_str(report).context("the agent did not describe itself")?,
        })
    }

    pub(crate) fn seal(self, purpose: Purpose) -> anyhow::Result<Vec<u8>> {
        let Report { manifest, imports } = self.report;
        let sealed =
            plug::close(&self.component, &imports, purpose).context("cannot seal the component")?;
        Ok(lazaret_seal::with_manifest(sealed, manifest.to_string().as_bytes()))
    }
}

pub(crate) fn python(folder: &Path) -> anyhow::Result<Unsealed> {
    let (folder, scratch) = (project(folder, "_entry.py")?, TempDir::new()?);
    let (mut command, venv) = (tool(&folder, ".venv/bin", "componentize-py"), folder.join(".venv"));
    // componentize-py looks for the agent's dependencies in `VIRTUAL_ENV`.
    command.envs(venv.is_dir().then_some(("VIRTUAL_ENV", &venv)));
    command.args([
        "--wit-path",
        "lazaret/wit",
        "--world",
        "guest",
        "componentize",
        "lazaret._entry",
    ]);
    command.arg("--python-path").arg(scratch.path()).args(["--python-path", ".", "--output"]);
    command.arg(scratch.path().join("agent.wasm"));
    run(command, "componentize-py", Language::Python)?;
    Unsealed::read(
        &scratch,
        &fs::read_to_string(scratch.path().join("agent.json")).unwrap_or_default(),
    )
}

pub(crate) fn javascript(folder: &Path) -> anyhow::Result<Unsealed> {
    let (folder, scratch) = (project(folder, "entry.js")?, TempDir::new()?);
    let mut command = tool(&folder, "node_modules/.bin", "jco");
    command.args([
        "componentize",
        "lazaret/entry.js",
        "--wit",
        "lazaret/wit",
        "--world-name",
        "guest",
    ]);
    command.args([
        "--bundle",
        "--bundle-config",
        "lazaret/bundle.js",
        "--disable",
        "http",
        "fetch-event",
        "--out",
    ]);
    command.arg(scratch.path().join("agent.wasm"));
    let printed = run(command, "jco", Language::JavaScript)?;
    let report = printed.lines().rev().find_map(|line| line.strip_prefix("lazaret:agent "));
    Unsealed::read(&scratch, report.unwrap_or_default())
}

fn project(folder: &Path, entry: &str) -> anyhow::Result<std::path::PathBuf> {
    ensure!(
        folder.join("lazaret").join(entry).is_file(),
        "it has no copy of the SDK; take the folder `lazaret` from a project that `lazaret new` makes"
    );
    Ok(std::path::absolute(folder)?)
}

/// A command for the project's own copy of a tool, or else the one on `PATH`.
fn tool(folder: &Path, local: &str, name: &str) -> Command {
    let own = Some(folder.join(local).join(name)).filter(|file| file.exists());
    let mut command = Command::new(own.unwrap_or_else(|| name.into()));
    command.current_dir(folder).stdin(Stdio::null());
    command
}

/// Runs a command and returns its standard output. Its output is printed only if it fails.
fn run(mut command: Command, name: &str, language: Language) -> anyhow::Result<String> {
    let done = match command.output() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            bail!("{name} is not installed; in that folder, run: {}", language.install_command())
        }
        done => done.with_context(|| format!("cannot run {name}"))?,
    };
    if !done.status.success() {
        _ = std::io::stderr().write_all(&[done.stdout, done.stderr].concat());
        bail!("{name} could not build the agent");
    }
    Ok(String::from_utf8_lossy(&done.stdout).into_owned())
}
