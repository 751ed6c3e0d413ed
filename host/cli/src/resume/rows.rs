//! Reads the rows of a result file.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::ops::Range;

use anyhow::{Context, anyhow, ensure};
use lazaret::{Failure, RunId, Spend, Usd};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::output::{BYTE_ORDER_MARK, Format};

/// The fields of a result that a resume needs.
#[derive(Deserialize)]
pub(super) struct Fields {
    pub(super) source: String,
    pub(super) run: String,
    pub(super) status: String,
    pub(super) error: Option<Failure>,
    #[serde(default)]
    pub(super) agent: String,
    #[serde(default)]
    pub(super) spend: Value,
    #[serde(default)]
    caveats: Value,
}

impl Fields {
    pub(super) fn is_answered(&self) -> bool {
        self.status == "answered"
    }

    /// Matches on the caveat's message, since a CSV row does not hold caveat codes.
    pub(super) fn has_written(&self) -> bool {
        !self.is_answered() && self.caveats.to_string().contains("a write was sent")
    }

    /// The id under which a worker ran it, if that was not its first attempt.
    pub(super) fn attempt(&self) -> Option<RunId> {
        let caveats = self.caveats.to_string();
        caveats.split_once("has this attempt as the run ")?.1.get(..36)?.parse().ok()
    }

    fn from_csv(record: &[u8], heading: &[u8]) -> anyhow::Result<Self> {
        // The reader refuses a record that has more or fewer cells than the heading.
        let mut reader = csv::Reader::from_reader(heading.chain(record));
        let width =
            reader.headers()?.iter().position(|name| name == "cost_usd").map_or(0, |last| last + 1);
        let cells = reader.records().next().context("it is empty")??;
        let [source, status, .., code, message, caveats, agent, run, fuel, cost] =
            Vec::from_iter(cells.iter().take(width))[..]
        else {
            anyhow::bail!("it lacks columns");
        };
        ensure!(!cost.is_empty(), "it lacks its cost");
        let mut spend = Spend::default();
        spend.fuel = fuel.parse().unwrap_or_default();
        spend.cost_micros = cost.parse::<Usd>().unwrap_or_default().0;
        Ok(Self {
            source: source.to_owned(),
            run: run.to_owned(),
            status: status.to_owned(),
            error: (!code.is_empty()).then(|| Failure::new(code.to_owned().into(), message)),
            agent: agent.to_owned(),
            spend: json!(spend),
            caveats: caveats.into(),
        })
    }
}

/// Calls `take` with each complete row and its byte range. Returns the length without any partial last row.
pub(super) fn read(
    mut file: &File,
    format: &Format,
    mut take: impl FnMut(Fields, Range<u64>),
) -> anyhow::Result<u64> {
    let heading = if let Format::Csv(sheet) = format { Some(sheet.csv_heading()?) } else { None };
    let (mut reader, mut record) = (BufReader::new(file), Vec::new());
    let (mut length, mut count, mut in_quotes) = (0, 0_u64, false);
    while let start = record.len()
        && reader.read_until(b'\n', &mut record)? > 0
    {
        // A quoted cell can hold a line break.
        in_quotes ^= heading.is_some()
            && record[start..].iter().filter(|&&byte| byte == b'"').count() % 2 == 1;
        if in_quotes {
            continue;
        }
        let is_bare_return = |pair: &[u8]| pair[0] == b'\r' && pair[1] != b'\n';
        ensure!(
            !trimmed(&record).windows(2).any(is_bare_return),
            "its lines end in carriage returns alone"
        );
        let parsed = match (&heading, trimmed(&record)) {
            (Some(heading), text) if length == 0 => match cells(text) == cells(trimmed(heading)) {
                true => Ok(None),
                false => Err(anyhow!("its columns are not this batch's")),
            },
            (_, []) => Ok(None),
            (_, text) => {
                count += 1;
                let fields = match &heading {
                    Some(heading) => Fields::from_csv(text, heading),
                    None => serde_json::from_slice(text).map_err(Into::into),
                };
                fields.map(Some).with_context(|| format!("result {count} is damaged"))
            }
        };
        let is_last = !record.ends_with(b"\n");
        if is_last && parsed.is_err() && may_be_torn(&record, heading.as_deref(), length) {
            break;
        }
        let fields = parsed?;
        if is_last {
            // An editor can drop the last line break. Treating that row as partial would repeat its writes.
            let ending = if heading.is_some() && !record.ends_with(b"\r") { "\r\n" } else { "\n" };
            file.write_all(ending.as_bytes())?;
            record.extend(ending.as_bytes());
        }
        let range = length..length + record.len() as u64;
        length = range.end;
        fields.into_iter().for_each(|fields| take(fields, range.clone()));
        record.clear();
    }
    // One stray quote would otherwise make all the rows after it look like one partial row.
    let is_row = |line| heading.as_ref().is_some_and(|it| Fields::from_csv(line, it).is_ok());
    let mut lines = record.split_inclusive(|&byte| byte == b'\n');
    let looks_like_rows = in_quotes && lines.any(|line| line.ends_with(b"\r\n") || is_row(line));
    ensure!(!looks_like_rows, "result {} has a quote that is never closed", count + 1);
    Ok(length)
}

/// Whether `record` could be a partial write by Lazaret at `position`. A power cut can leave zeros.
fn may_be_torn(record: &[u8], heading: Option<&[u8]>, position: u64) -> bool {
    let written = record.split(|&byte| byte == 0).next().unwrap_or_default();
    match heading {
        Some(heading) => position > 0 || heading.starts_with(written),
        None => {
            serde_json::from_slice::<Fields>(written).map_or_else(|error| error.is_eof(), |_| false)
        }
    }
}

fn cells(line: &[u8]) -> Option<csv::ByteRecord> {
    csv::Reader::from_reader(line).byte_headers().ok().cloned()
}

/// Strips the byte order mark and surrounding whitespace, which an editor may add or change.
fn trimmed(line: &[u8]) -> &[u8] {
    line.strip_prefix(BYTE_ORDER_MARK.as_bytes()).unwrap_or(line).trim_ascii()
}
