//! Reads the rows of a result file.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;

use anyhow::{Context, ensure};
use lazaret::{Failure, RunId, Spend, Usd};
use serde::Deserialize;
use serde_json::Value;

use crate::output::Format;

/// What a resume needs of a result.
#[derive(Deserialize)]
pub(super) struct Fields {
    pub(super) source: String,
    pub(super) run: String,
    pub(super) status: String,
    pub(super) error: Option<Failure>,
    #[serde(default)]
    pub(super) agent: String,
    #[serde(default)]
    pub(super) spend: Spend,
    #[serde(default)]
    caveats: Value,
}

impl Fields {
    pub(super) fn is_answered(&self) -> bool {
        self.status == "answered"
    }

    /// A table has only the messages of the caveats.
    pub(super) fn has_written(&self) -> bool {
        !self.is_answered() && self.caveats.to_string().contains("a write was sent")
    }

    /// The id under which a worker ran it, if that was not its first attempt.
    pub(super) fn attempt(&self) -> Option<RunId> {
        let caveats = self.caveats.to_string();
        caveats.split_once("has this attempt as the run ")?.1.get(..36)?.parse().ok()
    }

    fn from_csv(record: &[u8]) -> anyhow::Result<Self> {
        let mut reader = csv::ReaderBuilder::new().has_headers(false).from_reader(record);
        let cells = reader.records().next().context("it is empty")??;
        let [source, status, .., code, message, caveats, agent, run, fuel, cost] =
            Vec::from_iter(&cells)[..]
        else {
            anyhow::bail!("it lacks columns");
        };
        let mut spend = Spend::default();
        spend.fuel = fuel.parse().unwrap_or_default();
        spend.cost_micros = cost.parse::<Usd>().unwrap_or_default().0;
        Ok(Self {
            source: source.to_owned(),
            run: run.to_owned(),
            status: status.to_owned(),
            error: (!code.is_empty()).then(|| Failure::new(code.to_owned().into(), message)),
            agent: agent.to_owned(),
            spend,
            caveats: caveats.into(),
        })
    }
}

/// Gives `take` each whole row and where it lies. Gives the length of the file up to any torn last row.
pub(super) fn read(
    file: &File,
    format: &Format,
    mut take: impl FnMut(Fields, Range<u64>),
) -> anyhow::Result<u64> {
    let is_csv = matches!(format, Format::Csv(_));
    let (mut reader, mut record) = (BufReader::new(file), Vec::new());
    let (mut length, mut count, mut in_quotes) = (0, 0_u64, false);
    while let start = record.len()
        && reader.read_until(b'\n', &mut record)? > 0
    {
        // A quoted cell can hold a line break.
        in_quotes ^=
            is_csv && record[start..].iter().filter(|&&byte| byte == b'"').count() % 2 == 1;
        if in_quotes || !record.ends_with(b"\n") {
            continue;
        }
        let range = length..length + record.len() as u64;
        match format {
            Format::Csv(columns) if length == 0 => {
                ensure!(record == columns.heading()?, "its columns are not this batch's")
            }
            // An editor can leave a blank line where a row was deleted.
            _ if record.trim_ascii().is_empty() => {}
            _ => {
                count += 1;
                let fields = match is_csv {
                    true => Fields::from_csv(&record),
                    false => serde_json::from_slice(&record).map_err(Into::into),
                };
                take(fields.with_context(|| format!("result {count} is damaged"))?, range.clone());
            }
        }
        length = range.end;
        record.clear();
    }
    Ok(length)
}
