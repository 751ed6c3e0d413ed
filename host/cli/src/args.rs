//! The flags of a run, which several commands share.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Context;
use clap::Args;
use lazaret::{Count, Size, Splitting, Timeout, Usd};
use serde::Deserialize;
use serde_json::{Value, json};

pub(crate) const STDIN: &str = "-";

#[derive(Args)]
pub(crate) struct RunArgs {
    /// A built-in (read, triage, extract, summarize), an agent from the config, or a .wasm file
    pub(crate) agent: PathBuf,
    /// Files and folders to read, or - for standard input
    #[arg(value_name = "PATH")]
    pub(crate) paths: Vec<PathBuf>,

    /// Print JSON lines even on a terminal
    #[arg(long)]
    pub(crate) json: bool,
    /// Print a table, even into a pipe
    #[arg(long, conflicts_with_all = ["json", "out"])]
    pub(crate) table: bool,
    /// Draw each input's tree of agents on standard error, with what each one did
    #[arg(long)]
    pub(crate) trace: bool,
    /// Write the results to a new file: a table if it ends in .csv or .xlsx, else JSON lines
    #[arg(long, value_name = "FILE")]
    pub(crate) out: Option<PathBuf>,
    /// Give that table a row for each item of this list in the output, such as /lines
    #[arg(long, value_name = "POINTER")]
    pub(crate) rows: Option<String>,
    /// Run the agent on each attachment of a mail, and give a result for each
    #[arg(long)]
    pub(crate) each_attachment: bool,
    /// Go on with the --out file: run the inputs that it lacks, and those that failed for a passing cause
    #[arg(long, requires = "out")]
    resume: bool,
    /// Like --resume, and also run again every other failed input that began no write
    #[arg(long, requires = "out")]
    pub(crate) retry_failed: bool,
    /// Take each file, and standard input, as one input even if it looks like an mbox
    #[arg(long)]
    no_split: bool,
    /// A JSON Schema that the output must fit
    #[arg(long, value_name = "FILE")]
    pub(crate) schema: Option<PathBuf>,
    /// The agent's input, or @FILE to read it from a file
    #[arg(long, value_name = "JSON")]
    pub(crate) input: Option<String>,
    /// What else `extract` should tell its model, or @FILE to read that from a file
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub(crate) instructions: Option<String>,
    /// Keep each run's content in the journal, so that it can be replayed, suspended and resumed
    #[arg(long)]
    pub(crate) record: bool,
    /// Write the plan of the first input that a planner answers to a new file
    #[arg(long, value_name = "FILE", conflicts_with = "nats")]
    pub(crate) save_plan: Option<PathBuf>,
    /// Keep no audit of these runs
    #[arg(long, conflicts_with = "record")]
    pub(crate) no_journal: bool,
    /// The most inputs in progress at once [default: twice the cores, at least 8 with a model, 64 with --nats]
    #[arg(long, value_name = "N")]
    pub(crate) jobs: Option<NonZeroUsize>,
    /// Have the workers on this NATS server run them
    #[arg(long, value_name = "URL", conflicts_with_all = ["trace", "no_journal"])]
    pub(crate) nats: Option<String>,

    #[command(flatten)]
    pub(crate) grants: Grants,
    /// Money for the whole batch
    #[arg(long, value_name = "USD", help_heading = "Limits", allow_negative_numbers = true)]
    pub(crate) total_cost: Option<Usd>,
}

// The flags that set a run's scope and limits. A recorded run stores them, to reuse when it is resumed.
#[derive(Args, Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Grants {
    /// The config file [default: lazaret.toml, if there is one here]
    #[arg(long, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
    /// A company policy to keep to, besides /etc/lazaret/policy.toml and those in LAZARET_POLICY
    #[arg(long, value_name = "FILE")]
    pub(crate) policy: Vec<PathBuf>,
    #[arg(long, hide = true)]
    #[serde(skip)]
    pub(crate) parent: Option<PathBuf>,

    /// Grant a capability, such as clock or model:default
    #[arg(long, value_name = "CAPABILITY", value_delimiter = ',', help_heading = "Scope")]
    pub(crate) allow: Vec<String>,
    /// Use and allow this model from the config
    #[arg(long, value_name = "NAME", help_heading = "Scope")]
    pub(crate) model: Option<String>,

    /// Computation for each input, about one unit an instruction [default: 100G]
    #[arg(long, value_name = "N", help_heading = "Limits", allow_negative_numbers = true)]
    pub(crate) fuel: Option<Count>,
    /// Memory for each sandbox [default: 256MiB]
    #[arg(long, value_name = "SIZE", help_heading = "Limits", value_parser = memory)]
    pub(crate) memory: Option<Size>,
    /// Time for each input [default: 60s]
    #[arg(long, value_name = "TIME", help_heading = "Limits")]
    pub(crate) timeout: Option<Timeout>,
    /// Money for each input
    #[arg(long, value_name = "USD", help_heading = "Limits", allow_negative_numbers = true)]
    pub(crate) max_cost: Option<Usd>,
}

impl RunArgs {
    pub(crate) fn resumes(&self) -> bool {
        self.resume || self.retry_failed
    }

    pub(crate) fn splitting(&self) -> Splitting {
        if self.no_split { Splitting::Never } else { Splitting::Mailboxes }
    }
}

impl Grants {
    pub(crate) fn to_stored_flags(&self) -> anyhow::Result<Value> {
        let config = self.config.as_ref().map(std::path::absolute).transpose()?;
        let policies =
            self.policy.iter().map(std::path::absolute).collect::<Result<Vec<_>, _>>()?;
        Ok(json!({
            "policy": serde_json::to_value(policies).context("--record needs a policy whose path is UTF-8")?,
            "config": serde_json::to_value(config).context("--record needs a config whose path is UTF-8")?,
            "allow": self.allow, "model": self.model,
            "fuel": self.fuel.map(|fuel| fuel.0), "memory": self.memory.map(|memory| memory.0),
            "timeout": self.timeout.map(|time| format!("{}ms", time.0.as_millis().max(1))),
            "max_cost": self.max_cost.map(|cost| cost.to_string()),
        }))
    }
}

/// Parses `--memory`. Refuses tiny sizes, since `--memory 64` is almost certainly missing its unit.
fn memory(text: &str) -> anyhow::Result<Size> {
    let size: Size = text.parse()?;
    anyhow::ensure!(
        size >= Size::kib(64),
        "{size} is less than one WebAssembly page; write a unit, as in 64MiB"
    );
    Ok(size)
}

/// The flag that the library's error messages should name for each setting.
pub(crate) fn flag_for(setting: lazaret::Setting) -> &'static str {
    use lazaret::Setting;
    match setting {
        Setting::Fuel => "--fuel",
        Setting::Memory => "--memory",
        Setting::Timeout => "--timeout",
        Setting::MaxCost => "--max-cost",
        Setting::TotalCost => "--total-cost",
        Setting::Jobs => "--jobs",
        Setting::Input => "--input",
        Setting::Schema => "--schema FILE",
        Setting::Allow => "--allow",
        Setting::Record => "--record",
        Setting::Nats => "--nats URL",
    }
}
