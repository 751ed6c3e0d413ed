//! Results as a table for a spreadsheet, in which no cell can become a formula.

use std::io;

use lazaret::{Report, Usd};
use lazaret_core::text::is_terminal_control;
use serde_json::Value;

use super::sheet::{Cell, Sheet, as_text};

/// Without this, Excel reads the file in the local code page instead of UTF-8.
pub(crate) const BYTE_ORDER_MARK: &str = "\u{feff}";

/// In bytes. Excel spills a cell of over 32,767 characters into the next row, where it could be a formula.
pub(super) const MAX_CELL: usize = 32_000;
pub(super) const CUT: &str = "… [cut: JSON lines have it all]";

impl Sheet {
    pub(crate) fn csv_heading(&self) -> io::Result<Vec<u8>> {
        Ok([
            BYTE_ORDER_MARK.into(),
            record(self.heading().iter().map(|name| escape_formulas(name)))?,
        ]
        .concat())
    }

    /// Returns how many rows it wrote.
    pub(super) fn write_csv(
        &self,
        sink: &mut impl io::Write,
        report: &Report,
    ) -> io::Result<usize> {
        self.rows(report).try_fold(0, |count, row| {
            sink.write_all(&record(row.iter().map(cell))?).map(|()| count + 1)
        })
    }
}

fn record(cells: impl Iterator<Item = String>) -> io::Result<Vec<u8>> {
    let mut writer =
        csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(Vec::new());
    writer.write_record(cells)?;
    writer.into_inner().map_err(csv::IntoInnerError::into_error)
}

fn cell(cell: &Cell) -> String {
    match cell {
        Cell::Plain(Value::Number(number)) => number.to_string(),
        Cell::Plain(value) => escape_formulas(&as_text(value)),
        Cell::Date(text) => escape_formulas(text),
        Cell::Cost(micros) => Usd(*micros).to_string().replace('$', ""),
    }
}

/// Puts an apostrophe wherever a formula could start. A spreadsheet that splits on semicolons or tabs
/// ignores our CSV quoting, so a cell can also start after one of those or after a line break.
pub(crate) fn escape_formulas(text: &str) -> String {
    let mut cell = String::new();
    let mut may_start = Some(0);
    for (count, character) in text.chars().enumerate() {
        if cell.len() >= MAX_CELL {
            return cell + CUT;
        }
        if let Some(start) = may_start
            .filter(|_| "=+-@＝＋－＠".contains(character) || (count == 0 && character == '\t'))
        {
            cell.insert(start, '\'');
        }
        match character {
            '\n' | '\t' => cell.push(character),
            _ if is_terminal_control(character) => cell.extend(character.escape_default()),
            _ => cell.push(character),
        }
        may_start = match character {
            ';' | '\t' | '\n' => Some(cell.len()),
            _ => may_start.filter(|_| character.is_whitespace() || character == '"'),
        };
    }
    cell
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_changed_only_where_a_formula_could_start() {
        for (text, cell) in [
            ("a-b = c", "a-b = c"),
            ("=1+1", "'=1+1"),
            ("  @x", "'  @x"),
            ("a;\"=x\n-y", "a;'\"=x\n'-y"),
            ("\r=x", "'\\r=x"),
        ] {
            assert_eq!(escape_formulas(text), cell);
        }
        assert_eq!(cell(&Cell::Plain(Value::from(-5))), "-5");
    }

    #[test]
    fn no_cell_starts_a_formula_whatever_the_separator() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..5_000 {
            let text: String = (0..random.usize(..8))
                .map(|_| random.choice("=+-@;,\t\n\r\" a".chars().collect::<Vec<_>>()).unwrap())
                .collect();
            let row = record(["x".to_owned(), escape_formulas(&text)].into_iter()).unwrap();
            for separator in [b',', b';', b'\t'] {
                let mut reader = csv::ReaderBuilder::new()
                    .delimiter(separator)
                    .has_headers(false)
                    .flexible(true)
                    .from_reader(&row[..]);
                for record in reader.records() {
                    assert!(
                        !record
                            .unwrap()
                            .iter()
                            .any(|cell| cell.trim_start().starts_with(['=', '+', '-', '@'])),
                        "{text:?}"
                    );
                }
            }
        }
    }
}
