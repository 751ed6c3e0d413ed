//! The results that an earlier run left.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, ensure};
use serde::Deserialize;
use serde_json::Value;

use crate::output::{Format, guarded};

#[derive(Default)]
pub(crate) struct Earlier {
    /// How often each input is in the result file. The same path can be named twice.
    written: HashMap<PathBuf, usize>,
    /// Results that are only in the sidecar.
    kept: BTreeMap<PathBuf, Vec<Value>>,
    here: PathBuf,
    is_csv: bool,
    pub(crate) count: u64,
    pub(crate) unanswered: u64,
}

#[derive(Deserialize)]
struct Line {
    source: String,
    status: String,
    run: String,
    error: Option<Cause>,
    #[serde(default)]
    caveats: Value,
}

#[derive(Deserialize)]
struct Cause {
    code: String,
    message: String,
}

impl Line {
    /// The batch's total ran out before this input, which says nothing about the input. One that had
    /// sent a write by then is not run again.
    fn is_unfunded(&self) -> bool {
        self.error.as_ref().is_some_and(|cause| {
            matches!(cause.code.as_str(), "budget_exceeded" | "child_failed")
                && cause.message.ends_with("--total-cost")
                && !self.caveats.to_string().contains("a write was sent")
        })
    }
}

impl Earlier {
    /// Also gives the stretches of the file that stay: its whole results, less the unfunded ones.
    pub(super) fn read(
        file: &File,
        format: &Format,
        kept: Vec<Value>,
    ) -> anyhow::Result<(Self, Vec<Range<u64>>)> {
        let is_csv = matches!(format, Format::Csv(_));
        let mut earlier = Self { here: std::env::current_dir()?, is_csv, ..Self::default() };
        let mut only_kept: HashSet<_> =
            kept.iter().filter_map(|result| result["run"].as_str().map(str::to_owned)).collect();
        let (mut reader, mut record, mut whole) = (BufReader::new(file), Vec::new(), 0);
        let (mut in_quotes, mut staying, mut stretch_start) = (false, Vec::new(), 0);
        while let start = record.len()
            && reader.read_until(b'\n', &mut record)? > 0
        {
            // A quoted cell can hold a line break.
            in_quotes ^=
                is_csv && record[start..].iter().filter(|&&byte| byte == b'"').count() % 2 == 1;
            if in_quotes || !record.ends_with(b"\n") {
                continue;
            }
            match format {
                Format::Csv(columns) if whole == 0 => {
                    ensure!(record == columns.heading()?, "its columns are not this batch's")
                }
                _ => {
                    let line = parse(&record, is_csv)
                        .with_context(|| format!("result {} is damaged", earlier.count + 1))?;
                    only_kept.remove(&line.run);
                    if line.is_unfunded() {
                        staying.extend(
                            Some(stretch_start..whole).filter(|stretch| !stretch.is_empty()),
                        );
                        whole += std::mem::take(&mut record).len() as u64;
                        stretch_start = whole;
                        continue;
                    }
                    *earlier.written.entry(earlier.identity(&line.source)).or_default() += 1;
                    earlier.count += 1;
                    earlier.unanswered += u64::from(line.status != "answered");
                }
            }
            whole += std::mem::take(&mut record).len() as u64;
        }
        for result in kept
            .into_iter()
            .filter(|result| result["run"].as_str().is_some_and(|run| only_kept.contains(run)))
        {
            earlier
                .kept
                .entry(earlier.key(result["source"].as_str().unwrap_or_default()))
                .or_default()
                .push(result);
        }
        staying.push(stretch_start..whole);
        Ok((earlier, staying))
    }

    /// Whether this input has its result in the file. Each result stands for one input.
    pub(super) fn take_written(&mut self, source: &str) -> bool {
        let key = (!self.written.is_empty()).then(|| self.key(source));
        key.and_then(|key| self.written.get_mut(&key))
            .filter(|count| **count > 0)
            .map(|count| *count -= 1)
            .is_some()
    }

    pub(super) fn take_kept(&mut self, source: &str) -> Option<Value> {
        let key = (!self.kept.is_empty()).then(|| self.key(source))?;
        self.kept.get_mut(&key)?.pop()
    }

    pub(super) fn take_all_kept(&mut self) -> impl Iterator<Item = Value> + use<> {
        std::mem::take(&mut self.kept).into_values().flatten()
    }

    fn key(&self, source: &str) -> PathBuf {
        if self.is_csv { self.identity(&guarded(source)) } else { self.identity(source) }
    }

    /// The same for `inbox/a` and `./inbox//a`, and for a Maildir's message before and after it is seen.
    fn identity(&self, source: &str) -> PathBuf {
        // An mbox's first message has no number for as long as it is the only one.
        let mut path = PathBuf::new();
        for step in self.here.join(source.strip_suffix("#1").unwrap_or(source)).components() {
            if step == Component::ParentDir {
                path.pop();
            } else {
                path.push(step);
            }
        }
        let in_maildir =
            path.parent().filter(|folder| folder.ends_with("cur")).and_then(Path::parent);
        let unseen_name = path.file_name().and_then(|name| name.to_str()?.split_once(":2,"));
        in_maildir
            .zip(unseen_name)
            .map_or_else(|| path.clone(), |(maildir, (name, _))| maildir.join("new").join(name))
    }
}

fn parse(record: &[u8], is_csv: bool) -> anyhow::Result<Line> {
    if !is_csv {
        return Ok(serde_json::from_slice(record)?);
    }
    let cells = csv::ReaderBuilder::new()
        .has_headers(false)
        .from_reader(record)
        .records()
        .next()
        .context("it is empty")??;
    let cell = |index: Option<usize>| {
        index.and_then(|index| cells.get(index)).map(str::to_owned).context("it lacks columns")
    };
    let from_end = |back| cell(cells.len().checked_sub(back));
    let error = Some(Cause { code: from_end(7)?, message: from_end(6)? });
    let caveats = from_end(5)?.into();
    Ok(Line { error, caveats, source: cell(Some(0))?, status: cell(Some(1))?, run: from_end(3)? })
}
