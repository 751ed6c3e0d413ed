//! `lazaret show --html`.

use std::fmt::{self, Display, Formatter};

use serde_json::Value;

use crate::output::html::{Text, begin, list};
use lazaret_service::wording::{audited, conclusion, ending, items, name, text, time, transcript};

pub(super) struct RunHistoryPage<'a>(pub(super) &'a Value);

impl Display for RunHistoryPage<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (root, runs) = (self.0, flattened(self.0, 0));
        let (title, source) = (Text(name(root)), Text(text(&root["source"])));
        begin(f, name(root))?;
        write!(
            f,
            "<h1>{title} <span class=\"quiet\">{source}</span></h1>\n<p>{} · {}</p>\n",
            Text(&time(unix_ms(&root["started_unix_ms"]))),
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

pub(super) fn flattened(run: &Value, depth: usize) -> Vec<(&Value, usize)> {
    let below = items(&run["children"]).iter().flat_map(|child| flattened(child, depth + 1));
    [(run, depth)].into_iter().chain(below).collect()
}

fn unix_ms(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

/// Draws a bar for each run, with a mark for each event. An unfinished run's bar reaches the right edge.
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
        let left = percent(unix_ms(&run["started_unix_ms"]));
        let width = (percent(run["ended_unix_ms"].as_u64().unwrap_or(end)) - left).max(0.0);
        let (name, status) = (Text(name(run)), Text(text(&run["status"])));
        write!(
            f,
            "<a href=\"#run-{index}\" style=\"margin-left:{depth}em\">{name}</a><div class=\"lane\">\
             <div class=\"bar\" data-status=\"{status}\" style=\"left:{left:.2}%;width:{width:.2}%\"></div>"
        )?;
        for event in items(&run["events"]) {
            let (left, kind) = (percent(unix_ms(&event["unix_ms"])), Text(text(&event["event"])));
            write!(f, "<div class=\"mark\" title=\"{kind}\" style=\"left:{left:.2}%\"></div>")?;
        }
        writeln!(f, "</div><span>{status}</span>")?;
    }
    writeln!(f, "</div>")
}
