//! Prints rows in aligned columns, when all rows are known in advance.

use std::io::{self, Write};

pub(crate) fn columns(
    out: &mut impl Write,
    heading: impl IntoIterator<Item = impl Into<String>>,
    rows: impl Iterator<Item = impl Into<Vec<String>>>,
) -> io::Result<()> {
    let heading = Vec::from_iter(heading.into_iter().map(Into::into));
    let mut widths = vec![0; heading.len()];
    let rows: Vec<_> = [heading].into_iter().chain(rows.map(Into::into)).collect();
    for row in &rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = console::measure_text_width(cell).max(*width);
        }
    }
    for row in &rows {
        let cells = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| console::pad_str(cell, *width, console::Alignment::Left, None));
        writeln!(out, "{}", cells.collect::<Vec<_>>().join("  ").trim_end())?;
    }
    Ok(())
}
