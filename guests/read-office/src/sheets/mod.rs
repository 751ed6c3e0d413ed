//! Excel's workbooks. Calamine reads their cells' values, and the modules here read what it leaves out.

mod binary;
mod grid;
mod numbers;
mod struck;
mod xls;
mod xlsb;
mod xlsx;

use std::borrow::Cow;

use calamine::{DataRef, ExcelDateTime};
use lazaret_reading::{RunStyle, Unread, Warning};

pub(crate) use self::grid::Grid;
use self::grid::Place;
pub(crate) use self::numbers::NumberFormat;
pub(crate) use self::xls::read as xls;
pub(crate) use self::xlsb::read as xlsb;
pub(crate) use self::xlsx::read as xlsx;

/// The formatting that changes what a cell means.
#[derive(Default)]
struct CellStyle {
    format: NumberFormat,
    run: RunStyle,
}

impl CellStyle {
    /// Writes a cell, and returns its text.
    fn write<'a>(
        &self,
        grid: &mut Grid,
        place: Place,
        value: &'a DataRef<'_>,
    ) -> Result<Cow<'a, str>, Unread> {
        if self.format.hides && !matches!(value, DataRef::Empty) {
            grid.warnings.add(Warning::HiddenText);
            return Ok("".into());
        }
        let text = shown(value, &self.format);
        grid.put(place, &text, self.run).map(|()| text)
    }
}

fn shown<'a>(value: &'a DataRef<'_>, format: &NumberFormat) -> Cow<'a, str> {
    match value {
        DataRef::SharedString(text) => Cow::Borrowed(text),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            text.into()
        }
        DataRef::Float(number) => format.show(*number).into(),
        DataRef::Int(number) => format.show(*number as f64).into(),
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
