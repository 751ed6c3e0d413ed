//! `lazaret show --html`: one page that has no script and loads nothing.

use std::fmt::{self, Display, Formatter, Write};

use lazaret_core::text::steers_terminal;
use serde_json::Value;

use super::wording::{audited, conclusion, ending, items, name, text, time, transcript};

pub(super) struct Page<'a>(pub(super) &'a Value);

/// Every string on the page goes through this.
struct Text<'a>(&'a str);

impl Display for Text<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| match character {
            '&' | '<' | '>' | '"' | '\'' => write!(f, "&#{};", u32::from(character)),
            '\n' | '\t' => f.write_char(character),
            _ if steers_terminal(character) => write!(f, "{}", character.escape_default()),
            _ => f.write_char(character),
        })
    }
}

impl Display for Page<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (root, runs) = (self.0, flattened(self.0, 0));
        let (title, source) = (Text(name(root)), Text(text(&root["source"])));
        write!(
            f,
            "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n\
             <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
             <title>{title} · Lazaret</title>\n<style>\n{}</style></head><body>\n\
             <h1>{title} <span class=\"quiet\">{source}</span></h1>\n<p>{} · {}</p>\n",
            include_str!("page.css"),
            Text(&time(moment(&root["started_unix_ms"]))),
            Text(&ending(root)),
        )?;
        list(f, conclusion(root))?;
        timeline(f, &runs)?;
        for (index, (run, _)) in runs.iter().enumerate() {
            let (name, way, ending) = (Text(name(run)), Text(text(&run["way"])), ending(run));
            writeln!(
                f,
                "<section id=\"run-{index}\"><h2>{name} <span class=\"quiet\">{way}</span></h2><p>{}</p>",
                Text(&ending)
            )?;
            list(f, audited(run))?;
            if transcript(run).next().is_some() {
                writeln!(
                    f,
                    "<details open><summary>Transcript, which is untrusted text</summary>"
                )?;
                list(f, transcript(run))?;
                writeln!(f, "</details>")?;
            }
            writeln!(f, "</section>")?;
        }
        writeln!(f, "</body></html>")
    }
}

fn flattened(run: &Value, depth: usize) -> Vec<(&Value, usize)> {
    let below = items(&run["children"]).iter().flat_map(|child| flattened(child, depth + 1));
    [(run, depth)].into_iter().chain(below).collect()
}

fn moment(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

fn list<'a>(
    f: &mut Formatter<'_>,
    lines: impl IntoIterator<Item = (&'a str, impl AsRef<str>)>,
) -> fmt::Result {
    writeln!(f, "<dl>")?;
    for (label, text) in lines {
        writeln!(f, "<dt>{}</dt><dd>{}</dd>", Text(label), Text(text.as_ref()))?;
    }
    writeln!(f, "</dl>")
}

/// A bar for each run, with a mark for each of its events. One that has not ended reaches the edge.
fn timeline(f: &mut Formatter<'_>, runs: &[(&Value, usize)]) -> fmt::Result {
    let moments = runs
        .iter()
        .flat_map(|(run, _)| [&run["started_unix_ms"], &run["ended_unix_ms"]])
        .filter_map(Value::as_u64);
    let (start, end) = (moments.clone().min().unwrap_or(0), moments.max().unwrap_or(0));
    let percent =
        |time: u64| (time.clamp(start, end) - start) as f64 * 100.0 / (end - start).max(1) as f64;
    let length = std::time::Duration::from_millis(end - start);
    writeln!(
        f,
        "<h2>Timeline <span class=\"quiet\">{length:?}</span></h2>\n<div class=\"timeline\">"
    )?;
    for (index, (run, depth)) in runs.iter().enumerate() {
        let left = percent(moment(&run["started_unix_ms"]));
        let width = (percent(run["ended_unix_ms"].as_u64().unwrap_or(end)) - left).max(0.0);
        let (name, status) = (Text(name(run)), Text(text(&run["status"])));
        write!(
            f,
            "<a href=\"#run-{index}\" style=\"margin-left:{depth}em\">{name}</a><div class=\"lane\">\
             <div class=\"bar\" data-status=\"{status}\" style=\"left:{left:.2}%;width:{width:.2}%\"></div>"
        )?;
        for event in items(&run["events"]) {
            let (left, kind) = (percent(moment(&event["unix_ms"])), Text(text(&event["event"])));
            write!(f, "<div class=\"mark\" title=\"{kind}\" style=\"left:{left:.2}%\"></div>")?;
        }
        writeln!(f, "</div><span>{status}</span>")?;
    }
    writeln!(f, "</div>")
}
