//! `lazaret build`.

use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use lazaret::Agent;
use lazaret_seal::Build;

use crate::args::BuildArgs;
use crate::diagnostics::say;
use crate::output::shown;

pub(crate) fn build(args: &BuildArgs) -> anyhow::Result<ExitCode> {
    let (folder, out) = (shown(&args.folder), shown(&args.out));
    ensure!(args.folder.join("Cargo.toml").is_file(), "{folder}: there is no Cargo.toml in it");
    let Ok([sealed]) = <[_; 1]>::try_from(Build::new(&args.folder).run()?) else {
        bail!("{folder}: it builds several agents; name the folder of one");
    };
    let agent = Agent::from_bytes(&sealed.name, sealed.bytes.as_slice())
        .context("the agent is not fit to run")?;
    std::fs::write(&args.out, sealed.bytes).with_context(|| format!("{out}: cannot write it"))?;

    let imports = agent.imports().collect::<Vec<_>>().join(", ");
    say(format_args!(
        "{out}: the agent `{}` imports {}",
        agent.name(),
        if imports.is_empty() { "nothing" } else { &imports }
    ));
    Ok(ExitCode::SUCCESS)
}
