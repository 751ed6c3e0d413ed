//! `lazaret quotas`: shows how much of each quota is used, and resets counts.

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context, bail};
use lazaret::front::{QuotaFilter, QuotaUsage};
use lazaret::journal::Journal;
use lazaret_core::text::{Escaped, counted};
use lazaret_service::Settings;
use lazaret_service::nats::NatsClient;

use super::args::{Quotas, QuotasCommand};
use crate::config::ConfigArg;
use crate::output::{columns, json_line, print};
use lazaret_service::wording::time;

pub(super) fn run(journal: &Journal, args: &Quotas) -> anyhow::Result<ExitCode> {
    let to_reset = args.command.as_ref().map(|QuotasCommand::Reset { tool }| tool);
    let tool = to_reset.or(args.tool.as_ref()).cloned();
    let filter =
        QuotaFilter { tool, quota: args.quota.clone(), key: args.key.clone(), most_keys: None };
    let all = match (&args.nats, to_reset) {
        (None, None) => journal.quotas(&filter)?,
        (None, Some(_)) => journal.reset_quotas(&filter)?,
        (Some(urls), _) => {
            let settings = Settings::of(
                &ConfigArg { config: args.config.clone(), ..ConfigArg::default() }.load()?,
            )?;
            let executor = tokio::runtime::Runtime::new().context("cannot start the executor")?;
            executor.block_on(async {
                let quotas = NatsClient::connect(urls, &settings).await?.quotas().await?;
                match to_reset {
                    None => quotas.usage(&filter).await,
                    Some(_) => quotas.reset(&filter, journal).await,
                }
            })?
        }
    };
    if to_reset.is_some() && all.is_empty() {
        bail!("no quota matches, so nothing was reset; `lazaret quotas` lists them");
    }
    print(|out| match all.as_slice() {
        all if args.json => all.iter().try_for_each(|usage| json_line::write(out, usage)),
        [] => writeln!(out, "No call has been counted in such a quota."),
        all if to_reset.is_some() => {
            all.iter().try_for_each(|QuotaUsage { quota, tool, keys, .. }| {
                writeln!(
                    out,
                    "Reset {} of the quota {quota} of `{}`.",
                    counted(*keys, "count"),
                    Escaped(tool)
                )
            })
        }
        all => {
            let heading =
                ["QUOTA", "TOOL", "COUNTS", "PER", "MAXIMUM EACH", "USED IN ALL", "KEYS", "RESETS"];
            columns(out, heading, all.iter().map(row))
        }
    })
}

fn row(usage: &QuotaUsage) -> [String; 8] {
    let text = |text: Option<&str>, otherwise| Escaped(text.unwrap_or(otherwise)).to_string();
    [
        usage.quota.clone(),
        Escaped(&usage.tool).to_string(),
        text(usage.sum.as_deref(), "calls"),
        text(usage.per.as_deref(), "-"),
        usage.maximum.to_string(),
        usage.used.to_string(),
        usage.per.as_ref().map_or("-".to_owned(), |_| usage.keys.to_string()),
        usage.resets_unix_ms.map_or("never".to_owned(), time),
    ]
}
