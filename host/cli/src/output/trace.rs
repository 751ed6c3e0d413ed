//! `--trace`: one input's tree, with each run's own steps in order and its children inside them.

use std::fmt::{self, Display, Formatter};

use console::style;
use lazaret::children::{Record, Step, Verdict, Way};
use lazaret::{Count, Failure, Report, Spend, Status, Usd};
use lazaret_core::text::{Escaped, excerpt};

pub(crate) struct Trace<'a>(pub(crate) &'a Report);

enum Entry<'a> {
    Line(&'static str, String),
    Child(&'a Record),
}

impl Display for Trace<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let report = self.0;
        let source =
            if report.source.is_empty() { String::new() } else { format!(" on {}", report.source) };
        heading(f, &report.agent, &source, Some(report.status()), report.spend)?;
        let mut entries = steps(&report.transcript, &report.children);
        entries.extend(report.outcome.as_ref().err().map(error));
        entries.extend(
            report.caveats.iter().map(|caveat| Entry::Line("caveat", caveat.message.clone())),
        );
        draw(f, &entries, "")
    }
}

/// All text is escaped here and in `heading`, so no agent can forge a line of the drawing.
fn draw(f: &mut Formatter<'_>, entries: &[Entry<'_>], indent: &str) -> fmt::Result {
    for (index, entry) in entries.iter().enumerate() {
        let (fork, below) =
            if index + 1 == entries.len() { ("└─", "   ") } else { ("├─", "│  ") };
        write!(f, "{indent}{fork} ")?;
        match entry {
            Entry::Line(label, text) => {
                writeln!(f, "{} {}", style(label).dim().for_stderr(), Escaped(text))?
            }
            Entry::Child(child) => {
                heading(f, &child.name, &role(child), child.status, child.spend)?;
                draw(f, &entries_of(child), &format!("{indent}{below}"))?;
            }
        }
    }
    Ok(())
}

fn heading(
    f: &mut Formatter<'_>,
    name: &str,
    role: &str,
    status: Option<Status>,
    spend: Spend,
) -> fmt::Result {
    let word = style(status.map_or("running", Status::as_str)).for_stderr();
    let word = if status == Some(Status::Answered) { word.green() } else { word.yellow() };
    let (name, role) = (style(Escaped(name)).bold().for_stderr(), Escaped(role));
    write!(f, "{name}{role}: {word} ({} fuel, {}", Count(spend.fuel), Usd(spend.cost_micros))?;
    for (count, kind) in [(spend.model_calls, "model"), (spend.tool_calls, "tool")] {
        match count {
            0 => {}
            1 => write!(f, ", 1 {kind} call")?,
            _ => write!(f, ", {} {kind} calls", Count(count))?,
        }
    }
    writeln!(f, ")")
}

fn role(child: &Record) -> String {
    let way = match child.way {
        Way::Tool => "as a tool",
        Way::Spawn => "spawned",
        Way::Branch => "a branch",
        Way::Alternative => "an alternative",
        Way::Verifier => "verifying",
        Way::Background => "in the background",
        _ => "a child",
    };
    if child.name.starts_with(&child.agent) {
        format!(", {way}")
    } else {
        format!(", {way} run by {}", child.agent)
    }
}

fn entries_of(child: &Record) -> Vec<Entry<'_>> {
    let (scope, dropped) = (&child.scope, &child.dropped);
    let granted = rights(
        scope.capabilities(),
        scope.accounts().into_iter().flatten(),
        scope.classifications(),
    );
    let refused = rights(&dropped.capabilities, &dropped.accounts, &dropped.classifications);
    let mut entries = vec![Entry::Line("granted", granted.unwrap_or_else(|| "nothing".to_owned()))];
    entries.extend(refused.map(|refused| Entry::Line("dropped", refused)));
    entries.extend(
        child.tainted_by.as_ref().map(|taint| Entry::Line("tainted", format!("by {taint}"))),
    );
    if child.withheld > 0 {
        entries
            .push(Entry::Line("withheld", format!("{} of its parent's documents", child.withheld)));
    }
    entries.extend(steps(&child.transcript, &child.children));
    entries.extend(child.error.as_ref().map(error));
    entries.extend(child.verdict.map(|verdict| {
        let word = match verdict {
            Verdict::Accepted => "accepted, and so promoted",
            Verdict::TimedOut => "rejected, as the verifier's time ran out",
            Verdict::Failed => "rejected, as the verifier failed",
            _ => "rejected",
        };
        Entry::Line("verdict", word.to_owned())
    }));
    entries
}

fn rights<'a>(
    capabilities: impl IntoIterator<Item = impl Display>,
    accounts: impl IntoIterator<Item = &'a String>,
    classifications: impl IntoIterator<Item = &'a String>,
) -> Option<String> {
    let all = (capabilities.into_iter().map(|capability| capability.to_string()))
        .chain(accounts.into_iter().map(|account| format!("account {account}")))
        .chain(classifications.into_iter().map(|class| format!("classification {class}")));
    Some(all.collect::<Vec<_>>().join(", ")).filter(|all| !all.is_empty())
}

/// Children are recorded in the order in which the transcript starts them.
fn steps<'a>(transcript: &[Step], children: &'a [Record]) -> Vec<Entry<'a>> {
    let (mut entries, mut children) = (Vec::new(), children.iter());
    for step in transcript {
        match step {
            Step::Asked(text) => entries.push(Entry::Line("asked", brief(text))),
            Step::Told(text) => entries.push(Entry::Line("told", brief(text))),
            Step::Replied { text, calls, .. } => {
                entries.extend((!text.is_empty()).then(|| Entry::Line("model", brief(text))));
                let call = |(name, arguments): &(String, String)| {
                    brief(&format!("calls {name} {arguments}"))
                };
                entries.extend(calls.iter().map(|it| Entry::Line("model", call(it))));
            }
            Step::Called { name, result, .. } => {
                let result =
                    result.as_ref().map_or_else(Failure::to_string, |result| brief(result));
                entries.push(Entry::Line("tool", format!("{name} → {result}")));
            }
            Step::Started(_) => entries.extend(children.next().map(Entry::Child)),
            _ => {}
        }
    }
    entries
}

fn error<'a>(failure: &Failure) -> Entry<'a> {
    Entry::Line("error", failure.to_string())
}

fn brief(text: &str) -> String {
    excerpt(&text.split_whitespace().take(200).collect::<Vec<_>>().join(" "))
}
