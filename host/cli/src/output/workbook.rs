//! Results as an Excel workbook, in which numbers and dates have their types and text stays text.

use std::fs::File;
use std::io;

use jiff::civil::Date;
use lazaret::Report;
use rust_xlsxwriter::{ExcelDateTime, Format, Workbook, Worksheet, XlsxError};
use serde_json::Value;

use super::csv::{CUT, MAX_CELL};
use super::sheet::{Cell, Sheet, as_text};

/// A sheet holds this many rows below its heading. Further ones go on the next sheet.
const MAX_ROWS: u32 = 1_048_575;

/// A spreadsheet keeps 15 digits, so a longer whole number is written as text.
const LARGEST_EXACT: u64 = 999_999_999_999_999;

struct Formats {
    /// A cell with this format stays text even after a person has edited it.
    text: Format,
    date: Format,
    cost: Format,
}

impl Sheet {
    /// Each row goes to a temporary file as it comes, so memory does not grow with their number.
    pub(crate) fn write_workbook(
        &self,
        file: &mut File,
        reports: impl Iterator<Item = io::Result<Report>>,
    ) -> io::Result<()> {
        let [text, date, cost] =
            ["@", "yyyy-mm-dd", "0.000000"].map(|code| Format::new().set_num_format(code));
        let (mut workbook, formats, heading) =
            (Workbook::new(), Formats { text, date, cost }, self.heading());
        let (mut sheet, mut row) =
            (add_sheet(&mut workbook, &heading).map_err(io::Error::other)?, 0);
        for report in reports {
            for cells in report?.each_result().iter().flat_map(|result| self.rows(result)) {
                if row == MAX_ROWS {
                    (sheet, row) =
                        (add_sheet(&mut workbook, &heading).map_err(io::Error::other)?, 0);
                }
                row += 1;
                for (cell, column) in cells.into_iter().zip(0..) {
                    write(sheet, (row, column), cell, &formats).map_err(io::Error::other)?;
                }
            }
        }
        workbook.save_to_writer(io::BufWriter::new(file)).map_err(io::Error::other)
    }
}

fn add_sheet<'a>(
    workbook: &'a mut Workbook,
    heading: &[String],
) -> Result<&'a mut Worksheet, XlsxError> {
    let (sheet, bold) = (workbook.add_worksheet_with_constant_memory()?, Format::new().set_bold());
    for (name, column) in heading.iter().zip(0..) {
        let width = if column == 0 { 36 } else { name.chars().count().clamp(12, 40) as u32 + 2 };
        sheet.set_column_width(column, width)?.write_string_with_format(0, column, name, &bold)?;
    }
    sheet.set_freeze_panes(1, 1)
}

fn write(
    sheet: &mut Worksheet,
    (row, column): (u32, u16),
    cell: Cell,
    formats: &Formats,
) -> Result<(), XlsxError> {
    let is_exact = |number: &serde_json::Number| {
        number.is_f64() || number.as_i64().is_some_and(|it| it.unsigned_abs() <= LARGEST_EXACT)
    };
    let mut text = match cell {
        Cell::Cost(micros) => {
            return sheet
                .write_number_with_format(row, column, micros as f64 / 1e6, &formats.cost)
                .map(drop);
        }
        Cell::Plain(Value::Bool(truth)) => {
            return sheet.write_boolean(row, column, truth).map(drop);
        }
        Cell::Plain(Value::Number(number))
            if let Some(number) = number.as_f64().filter(|_| is_exact(&number)) =>
        {
            return sheet.write_number(row, column, number).map(drop);
        }
        Cell::Date(text) if let Some(date) = excel_date(&text) => {
            return sheet.write_datetime_with_format(row, column, date, &formats.date).map(drop);
        }
        Cell::Date(text) => text,
        Cell::Plain(value) => as_text(&value),
    };
    if text.len() > MAX_CELL {
        text.replace_range(text.floor_char_boundary(MAX_CELL).., CUT);
    }
    if text.is_empty() {
        Ok(())
    } else {
        sheet.write_string_with_format(row, column, text, &formats.text).map(drop)
    }
}

/// A spreadsheet has no date before 1900, and spreadsheets disagree on that year's first two months.
fn excel_date(text: &str) -> Option<ExcelDateTime> {
    let date = text.parse::<Date>().ok().filter(|it| it.year() > 1900)?;
    ExcelDateTime::from_ymd(
        date.year().cast_unsigned(),
        date.month().cast_unsigned(),
        date.day().cast_unsigned(),
    )
    .ok()
}
