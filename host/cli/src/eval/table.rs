//! Reads a file of labels into rows of named cells, whether it is CSV, a workbook or JSON lines.

use std::path::Path;

use anyhow::{Context, bail, ensure};
use calamine::{Data, Reader, Xlsx};
use lazaret::text_file;
use lazaret_core::json;
use lazaret_core::text::excerpt;
use serde_json::{Map, Value};

use crate::resume::holds_json_lines;

pub(super) struct Table {
    pub(super) rows: Vec<Row>,
    pub(super) has_semicolons: bool,
}

pub(super) struct Row {
    /// As an editor or a spreadsheet shows it.
    pub(super) number: usize,
    /// Each heading with its cell. An empty cell is null.
    pub(super) cells: Map<String, Value>,
}

pub(super) fn read(path: &Path) -> anyhow::Result<Table> {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let (rows, has_semicolons) = match &*extension {
        "xlsx" if path.is_file() && holds_json_lines(path) => (json_lines(&text(path)?)?, false),
        "xlsx" | "xlsm" => (workbook(path)?, false),
        "csv" | "tsv" | "txt" => separated(&text(path)?)?,
        "jsonl" | "ndjson" | "json" => (json_lines(&text(path)?)?, false),
        _ => bail!("labels are a .csv, an .xlsx or a .jsonl file; save it as one of those"),
    };
    Ok(Table { rows, has_semicolons })
}

fn text(path: &Path) -> anyhow::Result<String> {
    // Strip the path from the error, since the caller adds it.
    text_file::read(path).map_err(|error| {
        anyhow::anyhow!("{}", error.to_string().replacen(&format!("{}: ", path.display()), "", 1))
    })
}

fn json_lines(text: &str) -> anyhow::Result<Vec<Row>> {
    let row = |(line, number): (&str, usize)| match json::parse(line) {
        Ok(Value::Object(cells)) => Ok(Row { number, cells }),
        Ok(_) => bail!("line {number} is not a JSON object; each line is one, with a `source`"),
        Err(error) => bail!("line {number} is not one whole JSON object: {error}"),
    };
    text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()).map(row).collect()
}

/// A spreadsheet separates cells by whatever its country uses, so the heading has to say which that is.
fn separated(text: &str) -> anyhow::Result<(Vec<Row>, bool)> {
    let heading = text
        .split(['\r', '\n'])
        .find(|line| line.to_lowercase().contains("source"))
        .unwrap_or_default();
    let separator =
        [';', '\t', ','].into_iter().max_by_key(|it| heading.matches(*it).count()).unwrap_or(',');
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(separator as u8)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let mut lines = Vec::new();
    for record in reader.records() {
        let record = record?;
        let number = record.position().map_or(0, |it| it.line() as usize).max(lines.len() + 1);
        lines.push((number, record.iter().map(text_cell).collect()));
    }
    let rows = under_their_heading(lines)?.context(NO_HEADING)?;
    Ok((rows, separator == ';'))
}

const NO_HEADING: &str = "it has no column `source`, which names each label's file";

fn workbook(path: &Path) -> anyhow::Result<Vec<Row>> {
    let mut workbook: Xlsx<_> =
        calamine::open_workbook(path).context("it cannot be read as a workbook")?;
    for name in workbook.sheet_names() {
        let sheet = workbook.worksheet_range(&name).context("it is damaged")?;
        let first = sheet.start().map_or(0, |(row, _)| row as usize) + 1;
        let lines = (first..)
            .zip(sheet.rows())
            .map(|(number, row)| (number, row.iter().map(typed_cell).collect()));
        if let Some(rows) = under_their_heading(lines.collect())? {
            return Ok(rows);
        }
    }
    bail!(NO_HEADING)
}

fn text_cell(text: &str) -> Value {
    Some(text.trim()).filter(|it| !it.is_empty()).into()
}

fn typed_cell(cell: &Data) -> Value {
    match cell {
        Data::Float(number) if number.fract() == 0.0 && number.abs() < 1e15 => {
            (*number as i64).into()
        }
        Data::Float(number) => (*number).into(),
        Data::Int(number) => (*number).into(),
        Data::Bool(truth) => (*truth).into(),
        Data::DateTime(time) => {
            let (year, month, day, hour, minute, second, _) = time.to_ymd_hms_milli();
            let (date, clock) =
                (format!("{year:04}-{month:02}-{day:02}"), format!("{hour:02}:{minute:02}"));
            match (time.as_f64() < 1.0, hour, minute, second) {
                (true, .., 0) => clock.into(),
                (true, ..) => format!("{clock}:{second:02}").into(),
                (false, 0, 0, 0) => date.into(),
                (false, ..) => format!("{date}T{clock}:{second:02}").into(),
            }
        }
        other => text_cell(&other.to_string()),
    }
}

/// The heading is the first line that has `source` in a cell. Empty rows are left out.
fn under_their_heading(lines: Vec<(usize, Vec<Value>)>) -> anyhow::Result<Option<Vec<Row>>> {
    let is_source =
        |cell: &Value| cell.as_str().is_some_and(|it| it.eq_ignore_ascii_case("source"));
    let mut lines = lines.into_iter().filter(|(_, cells)| !cells.iter().all(Value::is_null));
    let Some((_, heading)) = lines.find(|(_, cells)| cells.iter().any(is_source)) else {
        return Ok(None);
    };
    let heading = Vec::from_iter(heading.iter().map(crate::output::sheet::as_text));
    let mut rows = Vec::new();
    for (number, cells) in lines {
        let has_no_heading = |(index, cell): (usize, &Value)| {
            !cell.is_null() && heading.get(index).is_none_or(String::is_empty)
        };
        ensure!(
            !cells.iter().enumerate().any(has_no_heading),
            "row {number} has a cell with no heading; if a value has a comma in it, put that value in quotes"
        );
        let mut row = Row { number, cells: Map::new() };
        for (name, cell) in
            heading.iter().zip(cells.into_iter().chain(std::iter::repeat(Value::Null)))
        {
            ensure!(
                name.is_empty() || row.cells.insert(name.clone(), cell).is_none(),
                "it has two columns `{}`",
                excerpt(name)
            );
        }
        rows.push(row);
    }
    Ok(Some(rows))
}
