//! Writes `FILE.resume`: what a result file cannot say of its batch.
//!
//! It owns one fact: which run belongs to which input. What became of a recorded run is the journal's.

use std::collections::HashSet;
use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, ensure};
use lazaret::{Report, RunId, Sha, Splitting, Usd, lock};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::mailbox::Mailbox;
use super::note::{Content, Note};
use super::records::{FORMAT, Head, Record, Records, Runs, SENT};
use super::settings::Settings;
use crate::output::{replace, shown};

const MAX_BUFFERED: usize = 64 << 10;

pub(crate) struct Sidecar {
    path: PathBuf,
    state: Mutex<State>,
}

struct State {
    file: File,
    /// Of its whole lines.
    length: u64,
    /// A write failed, and may have left a part of a line.
    is_torn: bool,
    buffer: Vec<u8>,
    head: Head,
    has_clutter: bool,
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
    /// Also gives what it says of each run.
    pub(super) fn open(
        results: &Path,
        task: &str,
        resume: bool,
        has_results: bool,
    ) -> anyhow::Result<(Self, Runs)> {
        let (path, name) = (sidecar_path(results), shown(results));
        let opened = OpenOptions::new().read(true).append(true).create(!has_results).open(&path);
        let file = opened.with_context(|| match has_results {
            true => format!(
                "{name}: without {} there is no telling what made it, so it cannot be resumed",
                shown(&path)
            ),
            false => format!("{}: cannot create it", shown(&path)),
        })?;
        let Records { head, runs, length, has_clutter } =
            if resume { Records::read(&file, results, task)? } else { Records::default() };
        ensure!(length > 0 || !has_results, "{} is damaged", shown(&path));
        file.set_len(length)?;
        let mut state = State {
            file,
            length,
            is_torn: false,
            buffer: Vec::new(),
            head: Head { task: task.to_owned(), ..head },
            has_clutter,
            needed: HashSet::new(),
            obsolete: HashSet::new(),
        };
        if length == 0 {
            let first = state.append(&json!({"format": FORMAT, "task": task}));
            first.with_context(|| format!("{}: cannot write it", shown(&path)))?;
        }
        Ok((Self { path, state: Mutex::new(state) }, runs))
    }

    /// Tells it which of the runs that it was opened with still matter.
    pub(super) fn sort_runs(&self, needed: HashSet<String>, obsolete: HashSet<String>) {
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

    pub(crate) fn spent(&self) -> Usd {
        lock(&self.state).head.spent
    }

    pub(crate) fn record_spend(&self, total: Usd) -> io::Result<()> {
        let mut state = lock(&self.state);
        (state.head.spent, state.has_clutter) = (total, true);
        state.append(&json!({"spent_micros": total.0}))
    }

    /// The id under which workers add up the batch's spend, once it has been sent to any.
    pub(crate) fn remote_batch(&self) -> Option<RunId> {
        lock(&self.state).head.remote_batch
    }

    pub(crate) fn become_remote(&self) -> io::Result<RunId> {
        let mut state = lock(&self.state);
        let id = *state.head.remote_batch.get_or_insert_with(RunId::fresh);
        state.append(&json!({"remote_batch": id}))?;
        state.file.sync_data().map(|()| id)
    }

    /// Notes the mbox that `source` is the first message of, if it is one.
    pub(crate) fn note_mailbox(&self, source: &str) -> io::Result<()> {
        let Some(mailbox) = Mailbox::starting_with(source)? else { return Ok(()) };
        let mut state = lock(&self.state);
        let earlier = state.head.mailboxes.insert(mailbox.path.clone(), mailbox.clone());
        if earlier.as_ref() == Some(&mailbox) { Ok(()) } else { state.append(&mailbox) }
    }

    /// Whether version 0.1.0 has split this file, which may be one that is not split any more.
    pub(super) fn has_split(&self, file: &Path) -> bool {
        let head = &lock(&self.state).head;
        head.settings.as_ref().is_some_and(|it| it.splitting == Splitting::WithoutBareSeparators)
            && std::path::absolute(file)
                .is_ok_and(|it| head.mailboxes.contains_key(&*it.to_string_lossy()))
    }

    /// Comes before the input is sent, so that a resume asks for this run and starts no other.
    pub(crate) fn note_sent(
        &self,
        source: &str,
        run: RunId,
        content: Sha,
        may_write: bool,
    ) -> io::Result<()> {
        let result = json!({"source": source, "run": run, "status": SENT});
        let note = Note { content: Content::Sha256(content), ..Note::default() };
        self.add_result(run, ResultLine { result, note }, may_write)
    }

    /// Comes before the journal hears of a recorded run.
    pub(crate) fn note_start(&self, report: &Report, may_write: bool) -> io::Result<()> {
        let note = Note { is_starting: true, ..Note::of(report) };
        self.add_result(report.run, ResultLine { result: report, note }, may_write)
    }

    /// Keeps the result that stands if the process dies. Before a write, it must outlive a power cut.
    pub(crate) fn note_standing(&self, report: &Report) -> io::Result<()> {
        let is_before_a_write = report.status() == lazaret::Status::OutcomeUnknown;
        let line = ResultLine { result: report, note: Note::of(report) };
        self.add_result(report.run, line, is_before_a_write)
    }

    /// Keeps a result that took a call, or that replaces a kept one. Any other is quick to make again.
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
        needs_the_disk: bool,
    ) -> io::Result<()> {
        let mut state = lock(&self.state);
        state.needed.insert(run.to_string());
        state.has_clutter = true;
        state.append(&line)?;
        if needs_the_disk { state.file.sync_data() } else { Ok(()) }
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

    /// Comes before the input's new run is noted, so that the two are never taken for two inputs.
    pub(super) fn note_retry(&self, run: &str) -> io::Result<()> {
        let mut state = lock(&self.state);
        state.needed.remove(run);
        state.has_clutter = true;
        state.add(&json!({"retried": run}))
    }

    pub(super) fn flush(&self) -> io::Result<()> {
        lock(&self.state).flush()
    }

    /// Drops the lines that are no longer needed. The result file has to be on the disk by now, and
    /// without the rows of the `replaced` runs.
    pub(super) fn compact(&self, replaced: impl Iterator<Item = String>) -> io::Result<()> {
        let mut state = lock(&self.state);
        state.obsolete.extend(replaced);
        state.flush()?;
        if !state.has_clutter && state.obsolete.is_empty() {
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

    /// Writes the line now, after those that wait. If that fails, it is as if it had not been asked.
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
        let Head { task, spent, remote_batch, settings, mailboxes } = &self.head;
        let first = json!({"format": FORMAT, "task": task, "spent_micros": spent.0});
        let head = (remote_batch.iter().map(|id| json!({"remote_batch": id})))
            .chain(settings.iter().map(|settings| json!({"settings": settings})))
            .chain(mailboxes.values().map(|mailbox| json!(mailbox)));
        std::iter::once(first).chain(head).try_for_each(|line| writeln!(new, "{line}"))?;
        for line in old.lines() {
            let line = line?;
            let record: Record<OfRun> = serde_json::from_str(&line)?;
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
