//! `lazaret runs`.

use std::io::Write;
use std::process::ExitCode;

use lazaret::journal::{Filter, Journal, Summary};
use lazaret::{Count, Spend, Usd};
use lazaret_core::text::{counted, excerpt};
use serde_json::json;

use super::args::Runs;
use crate::output::{columns, json_line, print, spent};
use lazaret_service::wording::time;

pub(super) fn list(journal: &Journal, args: Runs) -> anyhow::Result<ExitCode> {
    let mut filter = Filter::default();
    (filter.agent, filter.status, filter.since, filter.until) =
        (args.agent, args.status, args.since, args.until);
    filter.search = args.search;
    // Fetch one extra run to learn whether there are more.
    filter.limit = (!args.all).then(|| args.limit.saturating_add(1));
    let mut runs = journal.runs(&filter)?;
    let has_more = !args.all && runs.len() > args.limit as usize;
    runs.truncate(runs.len() - usize::from(has_more));
    let mut total = Spend::default();
    runs.iter().for_each(|run| total += run.spend);

    print(|out| {
        if args.json {
            return json_line::write(
                out,
                &json!({"runs": runs, "spend": total, "has_more": has_more}),
            );
        }
        if runs.iter().any(|run| run.about.source.is_some()) {
            let heading = ["RUN", "STARTED", "AGENT", "STATUS", "FUEL", "COST", "SOURCE"];
            columns(out, heading, runs.iter().map(row_with_source))?;
            writeln!(out)?;
        } else if !runs.is_empty() {
            columns(
                out,
                ["RUN", "STARTED", "AGENT", "STATUS", "FUEL", "COST"],
                runs.iter().map(row),
            )?;
            writeln!(out)?;
        }
        for call in runs.iter().flat_map(|run| &run.unconfirmed_writes) {
            writeln!(out, "The write {call} has not been confirmed.")?;
        }
        let more = if has_more { " There are more: add --all to count them too." } else { "" };
        writeln!(out, "{}: {}.{more}", counted(runs.len() as u64, "run"), spent(total))
    })
}

fn row_with_source(run: &Summary) -> [String; 7] {
    let [id, started, agent, status, fuel, cost] = row(run);
    let texts = run.about.source.iter().chain(&run.about.error_message).map(|text| excerpt(text));
    [id, started, agent, status, fuel, cost, Vec::from_iter(texts).join(": ")]
}

fn row(run: &Summary) -> [String; 6] {
    let code = run.code.iter().filter(|code| **code != run.status).map(|code| format!(", {code}"));
    [
        run.run.to_string(),
        time(run.started_unix_ms),
        excerpt(&run.agent),
        excerpt(&format!("{}{}", run.status, code.collect::<String>())),
        Count(run.spend.fuel).to_string(),
        Usd(run.spend.cost_micros).to_string(),
    ]
}
