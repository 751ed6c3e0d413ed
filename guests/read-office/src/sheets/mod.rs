//! XLSX and XLS.

mod grid;
mod numbers;

use std::borrow::Cow;
use std::io::Cursor;

use calamine::{
    Data, DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xls, XlsError, XlsOptions, Xlsx,
    XlsxError,
};
use lazaret_reading::{Kind, Part, Request, Unread, Warning};

pub(crate) use self::grid::Grid;
pub(crate) use self::numbers::NumberFormat;

pub(crate) fn xlsx(bytes: &[u8], request: &Request) -> Result<Part, Unread> {
    let unread = |error| {
        if matches!(error, XlsxError::Password) { Unread::Encrypted } else { Unread::Corrupt }
    };
    let mut workbook = Xlsx::new(Cursor::new(bytes)).map_err(unread)?;
    let (mut grid, general, mut formats) =
        (Grid::new(request.max_cells), NumberFormat::default(), None);
    for sheet in workbook.sheets_metadata().to_vec() {
        grid.start_sheet(&sheet.name, sheet.visible != SheetVisible::Visible);
        if sheet.typ != SheetType::WorkSheet {
            continue;
        }
        // Cell by cell, since a sheet's range could span billions of empty ones.
        let mut cells = workbook.worksheet_cells_reader(&sheet.name).map_err(unread)?;
        let formats: &Vec<_> = formats.get_or_insert_with(|| {
            let codes = cells
                .styles()
                .iter()
                .map(|style| style.number_format.as_ref().map_or("", |format| &format.format_code));
            codes.map(NumberFormat::of).collect()
        });
        let mut has_blanks = false;
        while let Some((cell, style)) = cells.next_cell_with_style_id().map_err(unread)? {
            let (row, column) = cell.get_position();
            has_blanks |= matches!(cell.get_value(), DataRef::Empty);
            match (formats.get(style).unwrap_or(&general), cell.get_value()) {
                (_, DataRef::Empty) => {}
                (format, _) if format.hides => grid.warnings.add(Warning::HiddenText),
                (format, value) => grid.put(row, column, &shown(value, format))?,
            }
        }
        drop(cells);
        // Programs that write workbooks leave formulas for Excel to work out.
        if has_blanks {
            let mut cells = workbook.worksheet_cells_reader(&sheet.name).map_err(unread)?;
            let mut first_cells =
                std::iter::from_fn(|| cells.next_cell_with_formula().ok()?).take(50_000);
            if first_cells
                .any(|cell| cell.formula.is_some() && matches!(cell.value, DataRef::Empty))
            {
                grid.warnings.add(Warning::NotCalculated);
            }
        }
    }
    grid.finish(Kind::Xlsx)
}

pub(crate) fn xls(bytes: &[u8], request: &Request) -> Result<Part, Unread> {
    let unread = |error| match error {
        XlsError::Password => Unread::Encrypted,
        XlsError::CellLimitExceeded { .. } => Unread::TooManyCells,
        _ => Unread::Corrupt,
    };
    let mut options = XlsOptions::default();
    options.max_cells = request.max_cells.try_into().unwrap_or(usize::MAX);
    let mut workbook = Xls::new_with_options(Cursor::new(bytes), options).map_err(unread)?;
    let (mut grid, general) = (Grid::new(request.max_cells), NumberFormat::default());
    for sheet in workbook.sheets_metadata().to_vec() {
        grid.start_sheet(&sheet.name, sheet.visible != SheetVisible::Visible);
        let range = workbook.worksheet_range(&sheet.name).map_err(unread)?;
        let (top, left) = range.start().unwrap_or_default();
        for (row, column, value) in range.used_cells() {
            let text = match value {
                Data::Float(number) => general.show(*number),
                Data::DateTime(moment) => iso_8601(moment),
                Data::Bool(_) => value.to_string().to_uppercase(),
                _ => value.to_string(),
            };
            grid.put(top + row as u32, left + column as u32, &text)?;
        }
    }
    grid.finish(Kind::Xls)
}

fn shown<'a>(value: &'a DataRef<'_>, format: &NumberFormat) -> Cow<'a, str> {
    match value {
        DataRef::SharedString(text) => Cow::Borrowed(text),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            text.into()
        }
        DataRef::Float(number) => format.show(*number).into(),
        DataRef::Int(number) => number.to_string().into(),
        DataRef::DateTime(moment) => iso_8601(moment).into(),
        DataRef::Bool(is_true) => if *is_true { "TRUE" } else { "FALSE" }.into(),
        DataRef::Error(error) => error.to_string().into(),
        DataRef::Empty => "".into(),
    }
}

/// A date, a date with a time, or a time alone. A length of time is in hours, as the sheet shows it.
fn iso_8601(moment: &ExcelDateTime) -> String {
    const LAST_DAY: f64 = 2_958_466.0;
    let days = moment.as_f64();
    if !(0.0..LAST_DAY).contains(&days) {
        return NumberFormat::default().show(days);
    }
    if moment.is_duration() || days < 1.0 {
        return clock_time((days * 86_400.0).round() as u64);
    }
    match moment.to_ymd_hms_milli() {
        (year, month, day, 0, 0, 0, _) => format!("{year:04}-{month:02}-{day:02}"),
        (year, month, day, hour, minute, second, _) => {
            format!("{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}")
        }
    }
}

pub(crate) fn clock_time(seconds: u64) -> String {
    format!("{:02}:{:02}:{:02}", seconds / 3_600, seconds / 60 % 60, seconds % 60)
}
