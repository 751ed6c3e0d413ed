//! Reads the lines of `FILE.resume` into a batch's state. `docs/guides/batches.md` describes each kind of line.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, ensure};
use lazaret::{RunId, Usd};
use serde::Deserialize;
use serde_json::Value;

use super::mailbox::Mailbox;
use super::note::Note;
use super::settings::Settings;
use super::sidecar_path;
use crate::output::shown;

pub(super) const FORMAT: u64 = 1;

/// The status of the placeholder result for an input that was sent to workers.
pub(super) const SENT: &str = "sent";

/// One line. `R` is as much of a result as the reader needs.
#[derive(Deserialize)]
pub(super) struct SidecarLine<R> {
    format: Option<u64>,
    task: Option<String>,
    spent_micros: Option<u64>,
    remote_batch: Option<RunId>,
    settings: Option<Settings>,
    workbook: Option<String>,
    mbox: Option<String>,
    /// A result that is saved here while it waits for earlier rows of the result file.
    pub(super) result: Option<R>,
    /// The run whose result was about to be written to the result file.
    pub(super) row: Option<String>,
    /// The run whose input was about to be run again.
    pub(super) retried: Option<String>,
    note: Option<Note>,
}

/// The state of the batch as a whole.
#[derive(Default)]
pub(super) struct BatchState {
    pub(super) task: String,
    pub(super) spent: Usd,
    pub(super) remote_batch: Option<RunId>,
    pub(super) settings: Option<Settings>,
    /// The SHA-256 of the workbook as it was last written.
    pub(super) workbook: Option<String>,
    pub(super) mailboxes: BTreeMap<String, Mailbox>,
}

/// The state of each run. A later line about a run replaces an earlier one.
#[derive(Default)]
pub(super) struct RunStates {
    pub(super) notes: HashMap<String, Note>,
    pub(super) kept: BTreeMap<String, SavedResult>,
    pub(super) retried: HashSet<String>,
}

pub(super) struct SavedResult {
    pub(super) result: Value,
    pub(super) was_written: bool,
}

#[derive(Default)]
pub(super) struct Records {
    pub(super) head: BatchState,
    pub(super) runs: RunStates,
    /// The file's length in bytes, counting only complete lines. A kill can leave the last line partial.
    pub(super) length: u64,
    /// Whether it has lines that compaction could drop.
    pub(super) needs_compaction: bool,
}

impl Records {
    pub(super) fn read(file: &File, results: &Path, task: &str) -> anyhow::Result<Self> {
        let name = shown(&sidecar_path(results));
        let damaged = || format!("{name} is damaged");
        let (mut records, mut reader, mut line) =
            (Self::default(), BufReader::new(file), Vec::new());
        while reader.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            let record: SidecarLine<Value> = serde_json::from_slice(&line).with_context(damaged)?;
            if records.length == 0 {
                ensure!(
                    record.format == Some(FORMAT),
                    "{name}: it is from another version of Lazaret"
                );
                ensure!(
                    record.task.as_deref() == Some(task),
                    "{}: it was begun with another agent, schema or input; use the same, or another --out",
                    shown(results)
                );
            }
            if let Some(path) = &record.mbox {
                let mailbox = serde_json::from_slice(&line).with_context(damaged)?;
                records.head.mailboxes.insert(path.clone(), mailbox);
            }
            records.add(record);
            records.length += line.len() as u64;
            line.clear();
        }
        records.head.mailboxes.values().try_for_each(Mailbox::check_unchanged)?;
        Ok(records)
    }

    fn add(&mut self, record: SidecarLine<Value>) {
        let (Self { head, runs, needs_compaction, .. }, is_first) = (self, record.format.is_some());
        *needs_compaction |= !is_first && record.spent_micros.is_some() || record.result.is_some();
        head.spent = record.spent_micros.map_or(head.spent, Usd);
        head.remote_batch = head.remote_batch.or(record.remote_batch);
        head.settings = record.settings.or(head.settings.take());
        head.workbook = record.workbook.or(head.workbook.take());
        runs.retried.extend(record.retried);
        let mut run = record.row;
        if let Some(kept) = run.as_ref().and_then(|run| runs.kept.get_mut(run)) {
            kept.was_written = true;
        }
        if let Some(result) = record.result {
            let run = run.insert(result["run"].as_str().unwrap_or_default().to_owned());
            runs.notes.remove(run);
            runs.kept.insert(run.clone(), SavedResult { result, was_written: false });
        }
        runs.notes.extend(run.zip(record.note));
    }
}
