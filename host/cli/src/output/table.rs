//! Results as a table, a row at a time.

use console::{Alignment, Style, measure_text_width, pad_str, style};
use lazaret::{Report, Status};
use lazaret_core::text::Escaped;
use serde_json::Value;

const GAP: &str = "  ";
const STATUS_WIDTH: usize = 8;
const MAX_LINES: usize = 6;

/// A heading, a JSON pointer into the output, and a width. The last column takes what is left.
type Column = (&'static str, &'static str, usize);

fn columns(agent: &str) -> &'static [Column] {
    match agent {
        "triage" => &[
            ("KIND", "/kind", 10),
            ("TOPIC", "/topic", 12),
            ("URGENCY", "/urgency", 7),
            ("FOUND", "/orders /amounts", 0),
        ],
        "read" => &[("FROM", "/from/address", 24), ("SUBJECT AND TEXT", "/subject /text", 0)],
        "summarize" => &[("SUMMARY", "/summary", 0)],
        _ => &[("OUTPUT", "", 0)],
    }
}

pub(crate) struct Table {
    width: usize,
    source_width: usize,
    has_heading: bool,
}

impl Table {
    pub(super) fn new(width: usize) -> Self {
        Self { width, source_width: (width / 4).clamp(16, 48), has_heading: false }
    }

    pub(super) fn row(&mut self, report: &Report) -> String {
        let columns = columns(&report.agent);
        let mut text = String::new();
        if !std::mem::replace(&mut self.has_heading, true) {
            let headings = columns.iter().map(|&(heading, _, width)| (heading.to_owned(), width));
            text = format!(
                "{}\n",
                style(self.line("SOURCE", "STATUS", &Style::new(), headings).trim_end()).bold()
            );
        }
        let (color, cells) = match &report.outcome {
            Ok(answer) => {
                let cell =
                    |&(_, pointers, width): &Column| (cell(answer.output(), pointers), width);
                (Style::new().green(), columns.iter().map(cell).collect())
            }
            Err(failure) if report.status() == Status::Halted => {
                (Style::new().yellow(), vec![(failure.to_string(), 0)])
            }
            Err(failure) => (Style::new().red(), vec![(failure.to_string(), 0)]),
        };
        text += &self.line(&report.source, short(report.status()), &color, cells);
        for caveat in &report.caveats {
            text += &self.line("", "caveat", &Style::new().yellow(), [(caveat.message.clone(), 0)]);
        }
        text
    }

    /// All text is escaped here, and nowhere else, on its way into the table.
    fn line(
        &self,
        source: &str,
        status: &str,
        color: &Style,
        cells: impl IntoIterator<Item = (String, usize)>,
    ) -> String {
        let fit = |text: &str, width| {
            pad_str(text, width, Alignment::Left, (measure_text_width(text) > width).then_some("…"))
                .into_owned()
                + GAP
        };
        let mut line =
            fit(&end_of(&Escaped(source).to_string(), self.source_width), self.source_width);
        line += &color.apply_to(fit(status, STATUS_WIDTH)).to_string();
        for (text, width) in cells {
            let text = Escaped(&text).to_string();
            let indent = measure_text_width(&line);
            line += &match width {
                0 => wrapped(&text, self.width.saturating_sub(indent).max(12))
                    .join(&format!("\n{:indent$}", "")),
                _ => fit(&text, width),
            };
        }
        format!("{}\n", line.trim_end())
    }
}

/// A short name for the status column. The error code next to it gives the detail.
fn short(status: Status) -> &'static str {
    match status {
        Status::OutcomeUnknown => "unknown",
        Status::Cancelled => "stopped",
        other => other.as_str(),
    }
}

fn cell(output: &Value, pointers: &str) -> String {
    let values = pointers.split(' ').filter_map(|pointer| output.pointer(pointer));
    let parts =
        values.map(|value| if pointers.is_empty() { labelled(value) } else { plain(value) });
    let text = parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("; ");
    text.split_whitespace().take(1_000).collect::<Vec<_>>().join(" ")
}

fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join(", "),
        Value::Object(members) => members.values().map(plain).collect::<Vec<_>>().join(" "),
        _ => value.to_string(),
    }
}

fn labelled(value: &Value) -> String {
    match value.as_object() {
        Some(members) => members
            .iter()
            .map(|(key, member)| format!("{key}: {member}"))
            .collect::<Vec<_>>()
            .join(", "),
        None => value.to_string(),
    }
}

/// Shortens text from the start, since the end of a path is the more useful part.
fn end_of(text: &str, width: usize) -> String {
    let starts = text.char_indices().map(|(start, _)| start).rev();
    match starts.take_while(|&start| measure_text_width(&text[start..]) < width).last() {
        Some(start) if measure_text_width(text) > width => format!("…{}", &text[start..]),
        _ => text.to_owned(),
    }
}

/// Wraps text at spaces where possible, and cuts it after `MAX_LINES`. `--json` shows all of it.
fn wrapped(mut text: &str, width: usize) -> Vec<String> {
    let mut lines = Vec::new();
    while !text.is_empty() {
        let is_last = lines.len() + 1 == MAX_LINES;
        let ends = text
            .char_indices()
            .map(|(start, character)| start + character.len_utf8())
            .take(4 * width);
        let fits = ends
            .take_while(|&end| measure_text_width(&text[..end]) <= width - usize::from(is_last))
            .last()
            .unwrap_or(text.len());
        let end = if fits == text.len() || text[fits..].starts_with(' ') {
            fits
        } else {
            text[..fits].rfind(' ').unwrap_or(fits)
        };
        let (line, rest) = text.split_at(end);
        lines.push(format!("{line}{}", if is_last && !rest.is_empty() { "…" } else { "" }));
        text = if is_last { "" } else { rest.trim_start() };
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wraps_by_what_a_terminal_shows() {
        assert_eq!(wrapped("refund two chairs now", 12), ["refund two", "chairs now"]);
        assert_eq!(wrapped("배송배송배송배송", 12), ["배송배송배송", "배송"]);
        let long = wrapped(&"x".repeat(1_000), 12);
        assert_eq!((long.len(), long[MAX_LINES - 1].as_str()), (MAX_LINES, "xxxxxxxxxxx…"));
    }

    #[test]
    fn a_long_path_keeps_its_end() {
        assert_eq!(end_of("inbox/2026/a.eml", 10), "…026/a.eml");
        assert_eq!(end_of("a.eml", 5), "a.eml");
    }
}
