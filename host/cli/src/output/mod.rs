//! Where results go: JSON lines for programs, CSV and workbooks for spreadsheets, a table for people.

mod columns;
mod csv;
mod drawing;
pub(crate) mod html;
pub(crate) mod sheet;
mod table;
mod totals;
mod trace;
mod whole_file;
mod workbook;

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;

use lazaret::{Report, Task};
pub(crate) use lazaret_core::json_line;
use lazaret_core::text::Escaped;
pub(crate) use lazaret_service::wording::{rights, spent};

pub(crate) use self::columns::columns;
pub(crate) use self::csv::{BYTE_ORDER_MARK, escape_formulas};
pub(crate) use self::drawing::{TreeNode, brief};
use self::sheet::Sheet;
use self::table::Table;
pub(crate) use self::totals::Totals;
pub(crate) use self::trace::trace;
pub(crate) use self::whole_file::{Staged, replace, unwritable, write_whole};
use crate::args::RunArgs;
use crate::diagnostics::PROGRESS;

/// The width of a table that is not shown on a terminal.
const PIPED_WIDTH: usize = 100;

pub(crate) enum Format {
    JsonLines,
    Csv(Sheet),
    /// It is made from JSON lines, when the batch ends.
    Workbook(Sheet),
    Table(Table),
}

/// Results on standard output.
pub(crate) struct Output {
    sink: BufWriter<io::Stdout>,
    is_terminal: bool,
    format: Format,
}

/// Writes to standard output. A closed pipe, as with `| head`, is not an error.
pub(crate) fn print(
    write: impl FnOnce(&mut BufWriter<io::Stdout>) -> io::Result<()>,
) -> anyhow::Result<ExitCode> {
    let out = &mut BufWriter::new(io::stdout());
    match write(out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}

/// Escapes a path for display on a terminal.
pub(crate) fn shown(path: &Path) -> String {
    Escaped(&path.to_string_lossy()).to_string()
}

/// Escapes invisible characters, which could hide text from the person who reads it.
pub(crate) fn visible(json: &str) -> String {
    let shown = |character: char| match character {
        ' '..='~' => character.to_string(),
        _ if character.is_alphanumeric()
            && console::measure_text_width(&character.to_string()) > 0 =>
        {
            character.to_string()
        }
        _ => character.escape_unicode().to_string(),
    };
    json.chars().map(shown).collect()
}

/// The lines of a plan with their numbers. A character that a reviewer could not see is spelt out.
pub(crate) fn numbered(source: &str) -> Vec<String> {
    let line = |(text, number): (&str, u32)| {
        format!("{number:4}  {}", visible(&text.replace('\t', "    ")))
    };
    source.lines().zip(1..).map(line).collect()
}

impl Format {
    pub(crate) fn choose(args: &RunArgs, task: &Task) -> anyhow::Result<Self> {
        let extension =
            args.out.as_ref().and_then(|file| file.extension()?.to_str()).map(str::to_lowercase);
        Ok(match (extension.as_deref(), args.rows.as_deref()) {
            (Some("xlsx"), list) => Self::Workbook(Sheet::nested(task.schema(), list)?),
            (Some("csv"), None) => Self::Csv(Sheet::with_nested_last(task.schema())?),
            (Some("csv"), list) => Self::Csv(Sheet::nested(task.schema(), list)?),
            (_, Some(_)) => {
                anyhow::bail!("--rows makes a table, so it needs --out FILE.csv or --out FILE.xlsx")
            }
            (_, None) if args.out.is_some() => Self::JsonLines,
            (_, None) if args.table => Self::table(),
            (_, None) => Self::for_stdout(args.json),
        })
    }

    pub(crate) fn for_stdout(wants_json: bool) -> Self {
        match wants_json || !io::stdout().is_terminal() {
            true => Self::JsonLines,
            false => Self::table(),
        }
    }

    fn table() -> Self {
        let size = console::Term::stdout().size_checked();
        Self::Table(Table::new(size.map_or(PIPED_WIDTH, |(_, columns)| columns.into())))
    }

    /// Writes one input's results, and returns how many rows or lines that took.
    pub(crate) fn write(&mut self, sink: &mut impl Write, report: &Report) -> io::Result<usize> {
        let mut write = |result: &Report| match self {
            Self::Csv(sheet) => sheet.write_csv(sink, result),
            Self::Table(table) => sink.write_all(table.row(result).as_bytes()).map(|()| 1),
            Self::JsonLines | Self::Workbook(_) => json_line::write(sink, result).map(|()| 1),
        };
        report.each_result().iter().map(|result| write(result)).sum()
    }
}

impl Output {
    pub(crate) fn to_stdout(format: Format) -> Self {
        Self {
            sink: BufWriter::with_capacity(64 << 10, io::stdout()),
            is_terminal: io::stdout().is_terminal(),
            format,
        }
    }

    pub(crate) fn write(&mut self, report: &Report) -> io::Result<()> {
        let is_terminal = self.is_terminal;
        let mut write = || {
            _ = self.format.write(&mut self.sink, report)?;
            if is_terminal { self.sink.flush() } else { Ok(()) }
        };
        if is_terminal { PROGRESS.suspend(write) } else { write() }
    }

    pub(crate) fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }
}
