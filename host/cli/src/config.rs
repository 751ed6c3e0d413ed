//! Finds the config file, and applies the flags to it.

use std::path::{Path, PathBuf};

use anyhow::Context;
use lazaret::Config;

use crate::approve;
use crate::args::Grants;
use crate::diagnostics::say;

pub(crate) const DEFAULT_CONFIG: &str = "lazaret.toml";
const DEFAULT_LOCK: &str = "lazaret.lock";

#[derive(clap::Args, Clone, Default)]
pub(crate) struct ConfigArg {
    /// The config file [default: lazaret.toml, if there is one here]
    #[arg(long, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
    /// A company policy to keep to, besides /etc/lazaret/policy.toml and those in LAZARET_POLICY
    #[arg(long, value_name = "FILE")]
    pub(crate) policy: Vec<PathBuf>,
    #[arg(long, hide = true)]
    pub(crate) parent: Option<PathBuf>,
}

impl ConfigArg {
    /// Loads the config with no command-line overrides.
    pub(crate) fn load(&self) -> anyhow::Result<Config> {
        let (file, parent) = (config_file(self.config.as_deref()), self.parent.clone());
        config(
            &Grants { config: file, parent, policy: self.policy.clone(), ..Grants::default() },
            false,
        )
    }

    /// Loads `file` in place of the config that the flags name.
    pub(crate) fn load_other(&self, file: &Path) -> anyhow::Result<Config> {
        Self { config: Some(file.to_owned()), ..self.clone() }.load()
    }
}

pub(crate) fn config_file(named: Option<&Path>) -> Option<PathBuf> {
    named.or(Some(Path::new(DEFAULT_CONFIG)).filter(|file| file.exists())).map(Path::to_owned)
}

pub(crate) fn config(args: &Grants, can_ask: bool) -> anyhow::Result<Config> {
    let config = match &args.config {
        Some(file) => Config::load(file)?,
        None => Config::default().lock_file(DEFAULT_LOCK),
    };
    let mut config = config.with_policies(&args.policy);
    #[cfg(unix)]
    if let Some(folder) = &args.parent {
        config = crate::parent::with_its_functions(config, folder)?;
    }
    if can_ask {
        config = config.on_approval(approve::ask).approver_name(approve::user());
    }
    for capability in &args.allow {
        config = config.allow(capability.trim()).context("--allow")?;
    }
    if let Some(name) = &args.model {
        config = config
            .allow(&format!("model:{name}"))
            .context("--model takes the NAME of a [models.NAME] in the config")?;
    }
    let limits = &mut config.limits;
    limits.fuel = args.fuel.unwrap_or(limits.fuel);
    limits.memory = args.memory.unwrap_or(limits.memory);
    limits.timeout = args.timeout.unwrap_or(limits.timeout);
    limits.cost = args.max_cost.or(limits.cost);
    Ok(config.on_log(|line| say(format_args!("log {} {}: {}", line.run, line.agent, line.text))))
}
