//! A result file that `--resume` can continue.

mod earlier;
mod edits;
mod follow;
mod groups;
mod mailbox;
mod names;
mod note;
mod records;
mod rows;
mod settings;
mod sidecar;
mod turns;
mod workbook;

use std::fs::{File, OpenOptions};
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use lazaret::{Report, Runtime, Splitting, Task, lock};

use self::earlier::EarlierResults;
use self::edits::{Edits, Row};
use self::follow::JournalSync;
pub(crate) use self::groups::mail_of;
pub(crate) use self::mailbox::digest_of;
use self::note::{Note, Rerun};
use self::settings::Settings;
pub(crate) use self::sidecar::{Sidecar, sidecar_path};
pub(crate) use self::turns::{Pending, Planner};
use self::turns::{ResultQueue, ResultSlot};
pub(crate) use self::workbook::{holds_json_lines, lines_path};
use crate::args::RunArgs;
use crate::output::sheet::Sheet;
use crate::output::{Format, Totals, json_line, replace, shown, unwritable};

const MAX_BUFFERED: usize = 64 << 10;

/// An open result file, which only this process writes to.
pub(crate) struct ResultFile {
    /// The file that rows are appended to.
    path: PathBuf,
    file: File,
    /// The workbook that is made from that file, with its columns.
    workbook: Option<(PathBuf, Sheet)>,
    format: Format,
    /// The bytes written to the file, not counting `buffer`.
    length: u64,
    buffer: Vec<u8>,
    edits: Edits,
    turns: ResultQueue,
    /// The row that the next fresh result replaces.
    replaced: Option<Row>,
    pub(crate) sidecar: Arc<Sidecar>,
    pub(crate) splitting: Splitting,
}

/// Refuses an existing result file unless resuming. It writes nothing, so it can run before compiling.
pub(crate) fn check(path: &Path, resume: bool) -> anyhow::Result<()> {
    ensure!(
        resume || path.symlink_metadata().is_err(),
        "{}: it exists, and results are never overwritten; add --resume to go on with it, or choose another name",
        shown(path)
    );
    Ok(())
}

impl ResultFile {
    /// Opens or creates the result file, and truncates a last result that was only half written.
    pub(crate) fn open(
        path: &Path,
        runtime: &Runtime,
        task: &Task,
        args: &RunArgs,
    ) -> anyhow::Result<(Self, Planner)> {
        // Removing the result file starts the batch afresh, whatever sidecar is left.
        let (name, resume) = (shown(path), args.resumes() && path.exists());
        let opened = OpenOptions::new().read(true).write(true).create_new(!resume).open(path);
        let mut file = opened.with_context(|| format!("{name}: cannot create it"))?;
        let (mut format, mut rows_path, mut workbook) =
            (Format::choose(args, task)?, path.to_owned(), None);
        match format {
            Format::Workbook(_) if resume && holds_json_lines(path) => {
                ensure!(
                    args.rows.is_none(),
                    "{name}: it holds JSON lines, so it cannot have --rows; use another --out"
                );
                format = Format::JsonLines;
            }
            Format::Workbook(sheet) => {
                (format, rows_path, workbook) =
                    (Format::JsonLines, lines_path(path), Some((path.to_owned(), sheet)));
                let opened =
                    OpenOptions::new().read(true).write(true).create(!resume).open(&rows_path);
                file = opened.with_context(|| {
                    format!(
                        "{name}: its results are kept in {}, which cannot be opened",
                        shown(&rows_path)
                    )
                })?;
            }
            Format::Csv(ref mut sheet) if resume => {
                sheet.fit_to(
                    csv::Reader::from_reader(&file).byte_headers().map_or(0, csv::ByteRecord::len),
                );
                file.rewind()?;
            }
            _ => {}
        }
        let is_taken = matches!(file.try_lock(), Err(std::fs::TryLockError::WouldBlock));
        ensure!(!is_taken, "{name}: another run is writing to it");
        if !resume {
            file.set_len(0)?;
        }

        let (has_results, has_groups) =
            (file.metadata()?.len() > 0, args.rows.is_some() || args.each_attachment);
        let (sidecar, runs) = Sidecar::open(path, &task.fingerprint(), resume, has_results)?;
        let (earlier, edits, length) =
            EarlierResults::read(&file, &format, has_groups, &sidecar, runs)
                .with_context(|| format!("{name}: cannot go on with it"))?;
        let mut settings = Settings::new(runtime, task, args)?;
        if let Some(before) = sidecar.settings().filter(|_| !earlier.is_empty()) {
            settings =
                settings.after(&before, earlier.has_lasting_results()).context(name.clone())?;
        }
        let noted = sidecar.note_settings(&settings);
        noted.with_context(|| unwritable(&sidecar_path(path)))?;
        file.set_len(length)?;
        file.seek(SeekFrom::End(0))?;

        let buffer = match &format {
            Format::Csv(sheet) if length == 0 => sheet.csv_heading()?,
            _ => Vec::new(),
        };
        let (sidecar, turns) = (Arc::new(sidecar), ResultQueue::default());
        let planner = Planner {
            earlier,
            follower: JournalSync::new(runtime.clone(), args.nats.is_some()),
            sidecar: sidecar.clone(),
            turns: turns.clone(),
            reruns_from: if args.retry_failed { Rerun::OnRequest } else { Rerun::Always },
        };
        // It is a real workbook from the start, though it has no rows until the batch ends.
        if let Some((path, sheet)) = workbook.as_ref().filter(|_| !resume) {
            workbook::rebuild(path, sheet, &sidecar).with_context(|| unwritable(path))?;
        }
        let (path, splitting) = (rows_path, settings.splitting);
        Ok((
            Self {
                path,
                file,
                workbook,
                format,
                length,
                buffer,
                edits,
                turns,
                replaced: None,
                sidecar,
                splitting,
            },
            planner,
        ))
    }

    /// Writes the results that are known already and come before the next fresh one.
    pub(crate) fn write_known(&mut self, totals: &mut Totals) -> io::Result<()> {
        loop {
            let Some(ResultSlot { known, replaces }) = lock(&self.turns).pop_front() else {
                return Ok(());
            };
            self.replaced = replaces;
            let Some((stored, note)) = known else { return Ok(()) };
            totals.add_earlier(stored["status"] == "answered");
            let run = stored["run"].as_str().unwrap_or_default().to_owned();
            self.add_row(run, totals, |format, sink| match format {
                Format::JsonLines if stored.get("attachments").is_none() => {
                    json_line::write(sink, &stored).map(|()| note)
                }
                _ => write_rows(format, sink, &Report::from_stored(&stored)?, note),
            })?;
        }
    }

    pub(crate) fn write(&mut self, report: &Report, totals: &mut Totals) -> io::Result<()> {
        let (run, note) = (report.run.to_string(), Note::of(report));
        self.add_row(run, totals, |format, sink| write_rows(format, sink, report, note))
    }

    fn add_row(
        &mut self,
        run: String,
        totals: &mut Totals,
        write: impl FnOnce(&mut Format, &mut Vec<u8>) -> io::Result<Note>,
    ) -> io::Result<()> {
        let start = self.length + self.buffer.len() as u64;
        let note = write(&mut self.format, &mut self.buffer)?;
        self.sidecar.note_row(&run, note)?;
        if let Some(old) = self.replaced.take() {
            self.edits.replace(old, Row::new(run, start..self.length + self.buffer.len() as u64));
            totals.forget_an_earlier_failure();
        }
        if self.buffer.len() > MAX_BUFFERED { self.flush() } else { Ok(()) }
    }

    /// Flushes the sidecar first, so that no row is ever in the file without its note.
    pub(crate) fn flush(&mut self) -> io::Result<()> {
        self.sidecar.flush()?;
        self.file.write_all(&self.buffer)?;
        self.length += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }

    /// Removes replaced rows, so that each input has one row, and syncs the file to disk.
    pub(crate) fn close(mut self) -> io::Result<()> {
        self.flush()?;
        // The new file stays locked until the sidecar agrees with it.
        let _edited = match self.edits.is_empty() {
            true => self.file.sync_all().map(|()| None),
            false => self.edited().map(Some),
        }?;
        if let Some((path, sheet)) = &self.workbook {
            workbook::rebuild(path, sheet, &self.sidecar)?;
        }
        if let Err(error) = self.sidecar.compact(self.edits.replaced_runs.into_iter()) {
            tracing::warn!("the batch's `.resume` file could not be made smaller: {error}");
        }
        Ok(())
    }

    fn edited(&self) -> io::Result<File> {
        replace(&self.path, |new| {
            new.lock()?;
            let (mut old, mut new) = (&self.file, BufWriter::new(new));
            for stretch in self.edits.byte_ranges(self.length) {
                old.seek(SeekFrom::Start(stretch.start))?;
                io::copy(&mut old.take(stretch.end - stretch.start), &mut new)?;
            }
            new.flush()
        })
    }
}

fn write_rows(
    format: &mut Format,
    sink: &mut Vec<u8>,
    report: &Report,
    note: Note,
) -> io::Result<Note> {
    format.write(sink, report).map(|rows| note.written_as(report, rows))
}
