//! Where results go: JSON lines for programs, a table for people.

mod json_line;
mod table;
mod totals;

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, ensure};
use indicatif::{ProgressDrawTarget, ProgressStyle};
use lazaret::{Input, Report};
use lazaret_core::text::Escaped;

use self::table::Table;
use self::totals::Totals;
use crate::args::RunArgs;
use crate::diagnostics::{PROGRESS, say};

pub(crate) struct Output {
    sink: BufWriter<Box<dyn Write>>,
    is_terminal: bool,
    table: Option<Table>,
    totals: Totals,
}

/// A path, fit for a terminal.
pub(crate) fn shown(path: &Path) -> String {
    Escaped(&path.to_string_lossy()).to_string()
}

pub(crate) fn check_unused(out: &Path) -> anyhow::Result<()> {
    ensure!(
        out.symlink_metadata().is_err(),
        "{}: it exists, and results are never overwritten; remove it or choose another name",
        shown(out)
    );
    Ok(())
}

impl Output {
    /// `inputs` is only counted, for the progress bar.
    pub(crate) fn open(
        args: &RunArgs,
        inputs: impl Iterator<Item = Input> + Send + 'static,
    ) -> anyhow::Result<Self> {
        let sink: Box<dyn Write> = match &args.out {
            Some(file) => Box::new(
                File::create_new(file)
                    .with_context(|| format!("{}: cannot create it", shown(file)))?,
            ),
            None => Box::new(io::stdout()),
        };
        if io::stderr().is_terminal() {
            PROGRESS.set_style(ProgressStyle::with_template(
                "{bar:30} {human_pos} of {human_len}, {eta} left",
            )?);
            std::thread::spawn(move || {
                PROGRESS.set_length(inputs.count() as u64);
                PROGRESS.set_draw_target(ProgressDrawTarget::stderr());
                PROGRESS.enable_steady_tick(Duration::from_millis(250));
            });
        }
        let is_terminal = args.out.is_none() && io::stdout().is_terminal();
        let table = (is_terminal && !args.json)
            .then(|| Table::new(console::Term::stdout().size().1.into()));
        Ok(Self {
            sink: BufWriter::with_capacity(64 << 10, sink),
            is_terminal,
            table,
            totals: Totals::new(),
        })
    }

    pub(crate) fn write(&mut self, report: &Report) -> io::Result<()> {
        self.totals.add(report);
        PROGRESS.inc(1);
        let mut write = || match &mut self.table {
            Some(table) => self.sink.write_all(table.row(report).as_bytes()),
            None => json_line::write(&mut self.sink, report),
        };
        if !self.is_terminal {
            return write();
        }
        PROGRESS.suspend(write).and_then(|()| self.flush())
    }

    pub(crate) fn flush(&mut self) -> io::Result<()> {
        if self.is_terminal { PROGRESS.suspend(|| self.sink.flush()) } else { self.sink.flush() }
    }

    pub(crate) fn finish(self) -> ExitCode {
        PROGRESS.finish_and_clear();
        if io::stderr().is_terminal() || self.totals.is_empty() {
            say(&self.totals);
        }
        if self.totals.all_answered() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }

    /// A reader that has had enough, as `head` soon has, needs no message.
    pub(crate) fn abandon(self, error: &io::Error) -> ExitCode {
        PROGRESS.finish_and_clear();
        if error.kind() != io::ErrorKind::BrokenPipe {
            say(format_args!("error: cannot write the results, so the batch was stopped: {error}"));
        }
        ExitCode::FAILURE
    }
}
