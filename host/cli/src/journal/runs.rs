//! `lazaret runs`.

use std::io::{self, Write};
use std::ops::ControlFlow;
use std::process::ExitCode;

use lazaret::journal::{Filter, Journal, Summary};
use lazaret::{Count, Spend, Usd};
use lazaret_core::text::{counted, excerpt};

use super::args::Runs;
use crate::output::{columns, json_line, print, spent};
use lazaret_service::wording::time;

pub(super) fn list(journal: &Journal, args: Runs) -> anyhow::Result<ExitCode> {
    let mut filter = Filter::default();
    (filter.status, filter.since, filter.until) = (args.status, args.since, args.until);
    (filter.search, filter.involves) = (args.search, args.parts.into());
    // Fetch one extra run to learn whether there are more.
    filter.limit = (!args.all).then(|| args.limit.saturating_add(1));
    if args.json {
        return print(|out| write_json(out, journal, &filter));
    }
    let mut runs = Vec::new();
    let (total, has_more) = each_run(journal, &filter, |run| {
        runs.push(run);
        Ok(())
    })?;
    let row = |run| row(run, filter.involves.agent.as_deref());

    print(|out| {
        if runs.iter().any(|run| run.about.source.is_some()) {
            let heading = ["RUN", "STARTED", "AGENT", "STATUS", "FUEL", "COST", "SOURCE"];
            columns(out, heading, runs.iter().map(|run| with_source(row(run), run)))?;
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

/// Gives `take` each run but the extra one. Returns their spend, and whether there was an extra one.
fn each_run(
    journal: &Journal,
    filter: &Filter,
    mut take: impl FnMut(Summary) -> io::Result<()>,
) -> io::Result<(Spend, bool)> {
    let (mut total, mut count, mut taken) = (Spend::default(), 0_u64, Ok(()));
    let is_extra = |count| filter.limit.map(u64::from) == Some(count);
    let each = |run: Summary| {
        count += 1;
        if !is_extra(count) {
            total += run.spend;
            taken = take(run);
        }
        if taken.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    journal.each_run(filter, each).map_err(io::Error::other)?;
    taken.map(|()| (total, is_extra(count)))
}

/// Writes each run as it is read, so that memory does not grow with the journal.
fn write_json(out: &mut impl Write, journal: &Journal, filter: &Filter) -> io::Result<()> {
    let mut separator = "";
    write!(out, r#"{{"runs":["#)?;
    let (total, has_more) = each_run(journal, filter, |run| {
        write!(out, "{}{}", std::mem::replace(&mut separator, ","), json_line::to_string(&run)?)
    })?;
    writeln!(out, r#"],"spend":{},"has_more":{has_more}}}"#, json_line::to_string(&total)?)
}

fn with_source(
    [id, started, agent, status, fuel, cost]: [String; 6],
    run: &Summary,
) -> [String; 7] {
    let texts = run.about.source.iter().chain(&run.about.error_message).map(|text| excerpt(text));
    [id, started, agent, status, fuel, cost, Vec::from_iter(texts).join(": ")]
}

/// `sought` is the agent that was asked for, which may have been a child.
fn row(run: &Summary, sought: Option<&str>) -> [String; 6] {
    let child = sought.filter(|_| !run.children.is_empty()).map(|name| format!(" > {name}"));
    let code = run.code.iter().filter(|code| **code != run.status).map(|code| format!(", {code}"));
    [
        run.run.to_string(),
        time(run.started_unix_ms),
        excerpt(&format!("{}{}", run.agent, child.unwrap_or_default())),
        excerpt(&format!("{}{}", run.status, code.collect::<String>())),
        Count(run.spend.fuel).to_string(),
        Usd(run.spend.cost_micros).to_string(),
    ]
}
