//! Writes the sidecar, `FILE.resume`, which holds the batch state that the result file does not.
//!
//! The sidecar is the authority on which run belongs to which input. The journal is the authority on
//! how a recorded run ended.

use std::collections::HashSet;
use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, ensure};
use lazaret::{Report, RunId, Sha, Splitting, Usd, lock};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::MAX_BUFFERED;
use super::mailbox::Mailbox;
use super::note::{InputContent, Note};
use super::records::{BatchState, FORMAT, Records, RunStates, SENT, SidecarLine};
use super::settings::Settings;
use crate::output::{replace, shown, unwritable};

pub(crate) struct Sidecar {
    path: PathBuf,
    state: Mutex<State>,
}

struct State {
    file: File,
    /// The file's length in bytes, counting only complete lines.
    length: u64,
    /// A write failed, and may have left a part of a line.
    is_torn: bool,
    buffer: Vec<u8>,
    head: BatchState,
    needs_compaction: bool,
    /// The runs whose kept results are not in the result file yet, or can still be resumed.
    needed: HashSet<String>,
    /// The runs that are no longer in the batch.
    obsolete: HashSet<String>,
}

#[derive(Serialize)]
struct RowLine<'a> {
    row: &'a str,
    note: Note,
}

#[derive(Serialize)]
struct ResultLine<R> {
    result: R,
    note: Note,
}

pub(crate) fn sidecar_path(results: &Path) -> PathBuf {
    results.with_added_extension("resume")
}

impl Sidecar {
    /// Opens or creates the sidecar. Also returns what it records about each run.
    pub(super) fn open(
        results: &Path,
        task: &str,
        resume: bool,
        has_results: bool,
    ) -> anyhow::Result<(Self, RunStates)> {
        let (path, name) = (sidecar_path(results), shown(results));
        let opened = OpenOptions::new().read(true).append(true).create(!has_results).open(&path);
        let file = opened.with_context(|| match has_results {
            true => format!(
                "{name}: without {} there is no telling what made it, so it cannot be resumed",
                shown(&path)
            ),
            false => format!("{}: cannot create it", shown(&path)),
        })?;
        let Records { head, runs, length, needs_compaction } =
            if resume { Records::read(&file, results, task)? } else { Records::default() };
        ensure!(length > 0 || !has_results, "{} is damaged", shown(&path));
        file.set_len(length)?;
        let mut state = State {
            file,
            length,
            is_torn: false,
            buffer: Vec::new(),
            head: BatchState { task: task.to_owned(), ..head },
            needs_compaction,
            needed: HashSet::new(),
            obsolete: HashSet::new(),
        };
        if length == 0 {
            let first = state.append(&json!({"format": FORMAT, "task": task}));
            first.with_context(|| unwritable(&path))?;
        }
        Ok((Self { path, state: Mutex::new(state) }, runs))
    }

    /// Sets which of the earlier runs compaction must keep, and which it can drop.
    pub(super) fn set_run_sets(&self, needed: HashSet<String>, obsolete: HashSet<String>) {
        let mut state = lock(&self.state);
        (state.needed, state.obsolete) = (needed, obsolete);
    }

    pub(super) fn settings(&self) -> Option<Settings> {
        let head = &lock(&self.state).head;
        head.settings.clone().or((!head.mailboxes.is_empty()).then(Settings::of_old_mailboxes))
    }

    pub(super) fn note_settings(&self, settings: &Settings) -> io::Result<()> {
        let mut state = lock(&self.state);
        if state.head.settings.replace(settings.clone()).as_ref() == Some(settings) {
            return Ok(());
        }
        state.append(&json!({"settings": settings}))
    }

    pub(super) fn workbook_digest(&self) -> Option<String> {
        lock(&self.state).head.workbook.clone()
    }

    pub(super) fn note_workbook(&self, digest: String) -> io::Result<()> {
        let mut state = lock(&self.state);
        state.append(&json!({"workbook": digest})).map(|()| state.head.workbook = Some(digest))
    }

    pub(crate) fn spent(&self) -> Usd {
        lock(&self.state).head.spent
    }

    pub(crate) fn record_spend(&self, total: Usd) -> io::Result<()> {
        let mut state = lock(&self.state);
        (state.head.spent, state.needs_compaction) = (total, true);
        state.append(&json!({"spent_micros": total.0}))
    }

    /// The id of the batch's shared budget, if the batch has been sent to workers.
    pub(crate) fn remote_batch(&self) -> Option<RunId> {
        lock(&self.state).head.remote_batch
    }

    pub(crate) fn mark_remote(&self) -> io::Result<RunId> {
        let mut state = lock(&self.state);
        let id = *state.head.remote_batch.get_or_insert_with(RunId::fresh);
        state.append(&json!({"remote_batch": id}))?;
        state.file.sync_data().map(|()| id)
    }

    /// If `source` is the first message of an mbox, records that mbox's length and digest.
    pub(crate) fn note_mailbox(&self, source: &str) -> io::Result<()> {
        let Some(mailbox) = Mailbox::starting_with(source)? else { return Ok(()) };
        let mut state = lock(&self.state);
        let earlier = state.head.mailboxes.insert(mailbox.path.clone(), mailbox.clone());
        if earlier.as_ref() == Some(&mailbox) { Ok(()) } else { state.append(&mailbox) }
    }

    /// Whether this file was split under version 0.1.0's rules. The current rules might not split it.
    pub(super) fn has_split(&self, file: &Path) -> bool {
        let head = &lock(&self.state).head;
        head.settings.as_ref().is_some_and(|it| it.splitting == Splitting::WithoutBareSeparators)
            && std::path::absolute(file)
                .is_ok_and(|it| head.mailboxes.contains_key(&*it.to_string_lossy()))
    }

    /// Call this before sending the input, so that a resume waits for this run instead of starting another.
    pub(crate) fn note_sent(
        &self,
        source: &str,
        run: RunId,
        content: Sha,
        may_write: bool,
    ) -> io::Result<()> {
        let result = json!({"source": source, "run": run, "status": SENT});
        let note = Note { content: InputContent::Sha256(content), ..Note::default() };
        self.add_result(run, ResultLine { result, note }, may_write)
    }

    /// Call this before a recorded run is first written to the journal.
    pub(crate) fn note_start(&self, report: &Report, may_write: bool) -> io::Result<()> {
        let note = Note { is_starting: true, ..Note::of(report) };
        self.add_result(report.run, ResultLine { result: report, note }, may_write)
    }

    /// Stores the result to use if the process dies. If a write is about to begin, this syncs to disk.
    pub(crate) fn note_fallback_result(&self, report: &Report) -> io::Result<()> {
        let is_before_a_write = report.status() == lazaret::Status::OutcomeUnknown;
        let line = ResultLine { result: report, note: Note::of(report) };
        self.add_result(report.run, line, is_before_a_write)
    }

    /// Stores a result that needed a model or tool call, or that replaces a stored one. Others are
    /// cheap to redo.
    pub(crate) fn keep(&self, report: &Report) -> io::Result<()> {
        let replaces_one = || {
            let needed = &lock(&self.state).needed;
            !needed.is_empty() && needed.contains(&report.run.to_string())
        };
        if report.spend.model_calls == 0 && report.spend.tool_calls == 0 && !replaces_one() {
            return Ok(());
        }
        self.add_result(report.run, ResultLine { result: report, note: Note::of(report) }, false)
    }

    fn add_result(
        &self,
        run: RunId,
        line: ResultLine<impl Serialize>,
        must_sync: bool,
    ) -> io::Result<()> {
        let mut state = lock(&self.state);
        state.needed.insert(run.to_string());
        state.needs_compaction = true;
        state.append(&line)?;
        let file = must_sync.then(|| state.file.try_clone()).transpose()?;
        // Runs that are ending need the lock, and must not wait for the disk.
        drop(state);
        file.map_or(Ok(()), |file| file.sync_data())
    }

    /// The note has to be flushed before its row is written.
    pub(super) fn note_row(&self, row: &str, note: Note) -> io::Result<()> {
        let mut state = lock(&self.state);
        if !note.is_resumable {
            state.needed.remove(row);
        }
        state.add(&RowLine { row, note })?;
        if state.buffer.len() > MAX_BUFFERED { state.flush() } else { Ok(()) }
    }

    /// Call this before recording the input's new run, so the two runs are never taken for two inputs.
    pub(super) fn note_retry(&self, run: &str) -> io::Result<()> {
        let mut state = lock(&self.state);
        state.needed.remove(run);
        state.needs_compaction = true;
        state.add(&json!({"retried": run}))
    }

    pub(super) fn flush(&self) -> io::Result<()> {
        lock(&self.state).flush()
    }

    /// Drops the lines that are no longer needed. The result file must already be synced to disk,
    /// without the rows of the `replaced` runs.
    pub(super) fn compact(&self, replaced: impl Iterator<Item = String>) -> io::Result<()> {
        let mut state = lock(&self.state);
        state.obsolete.extend(replaced);
        state.flush()?;
        if !state.needs_compaction && state.obsolete.is_empty() {
            return Ok(());
        }
        let old = BufReader::new(File::open(&self.path)?);
        state.file = replace(&self.path, |new| state.copy_needed(old, BufWriter::new(new)))?;
        // Runs that are being cancelled may still add lines.
        state.file = OpenOptions::new().append(true).open(&self.path)?;
        state.length = state.file.metadata()?.len();
        Ok(())
    }
}

impl State {
    fn add(&mut self, line: &impl Serialize) -> io::Result<()> {
        serde_json::to_writer(&mut self.buffer, line)?;
        self.buffer.push(b'\n');
        Ok(())
    }

    /// Writes the buffered lines and then this one. On failure, this line is dropped from the buffer.
    fn append(&mut self, line: &impl Serialize) -> io::Result<()> {
        let waiting = self.buffer.len();
        self.add(line).and_then(|()| self.flush()).inspect_err(|_| self.buffer.truncate(waiting))
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.is_torn {
            self.file.set_len(self.length)?;
        }
        self.is_torn = true;
        self.file.write_all(&self.buffer)?;
        self.is_torn = false;
        self.length += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }

    fn copy_needed(&self, old: impl BufRead, mut new: impl Write) -> io::Result<()> {
        #[derive(Deserialize)]
        struct OfRun {
            run: String,
        }
        let BatchState { task, spent, remote_batch, settings, workbook, mailboxes } = &self.head;
        let first = json!({"format": FORMAT, "task": task, "spent_micros": spent.0});
        let head = (remote_batch.iter().map(|id| json!({"remote_batch": id})))
            .chain(settings.iter().map(|settings| json!({"settings": settings})))
            .chain(workbook.iter().map(|digest| json!({"workbook": digest})))
            .chain(mailboxes.values().map(|mailbox| json!(mailbox)));
        std::iter::once(first).chain(head).try_for_each(|line| writeln!(new, "{line}"))?;
        for line in old.lines() {
            let line = line?;
            let record: SidecarLine<OfRun> = serde_json::from_str(&line)?;
            let is_needed = record.result.is_some_and(|it| self.needed.contains(&it.run));
            if is_needed
                || record.row.or(record.retried).is_some_and(|run| !self.obsolete.contains(&run))
            {
                writeln!(new, "{line}")?;
            }
        }
        new.flush()
    }
}
