//! Sheets as text: a heading for each, a line for each row, and a tab between cells.

use std::borrow::Cow;

use lazaret_reading::{Kind, Links, Part, RunStyle, Strikes, Unread, Warning, Warnings};

/// After more empty cells than this, a cell is named instead of being placed with tabs.
const WIDEST_GAP: u32 = 100;

/// A row and a column, each from 0.
pub(crate) type Place = (u32, u32);

#[derive(Default)]
pub(crate) struct Grid {
    text: String,
    /// The current sheet's comments and text boxes, which follow its rows.
    notes: String,
    pub(crate) links: Links,
    pub(crate) warnings: Warnings,
    cells_left: u64,
    has_text: bool,
    last: Option<Place>,
}

impl Grid {
    pub(crate) fn new(max_cells: u64) -> Self {
        Self { cells_left: max_cells, ..Self::default() }
    }

    pub(crate) fn start_sheet(&mut self, name: &str, is_hidden: bool) {
        if is_hidden {
            self.warnings.add(Warning::HiddenSheet);
        }
        self.text.extend([&std::mem::take(&mut self.notes), "\n\n# Sheet: ", &on_one_line(name)]);
        self.text.push_str(if is_hidden { " (hidden)" } else { "" });
        self.last = None;
    }

    pub(crate) fn has_room_for(&self, cells: u64) -> Result<(), Unread> {
        if cells > self.cells_left { Err(Unread::TooManyCells) } else { Ok(()) }
    }

    /// Cells come row by row, from the left. Any number of empty rows is one empty line.
    pub(crate) fn put(
        &mut self,
        (row, column): Place,
        text: &str,
        style: RunStyle,
    ) -> Result<(), Unread> {
        if text.is_empty() {
            return Ok(());
        }
        self.has_room_for(1)?;
        (self.cells_left, self.has_text) = (self.cells_left - 1, true);
        let tabs = match self.last.replace((row, column)) {
            Some((last_row, last_column)) if last_row == row && last_column < column => {
                column - last_column
            }
            last => {
                self.text.push_str(
                    if last.is_some_and(|(last_row, _)| row.abs_diff(last_row) > 1) {
                        "\n\n"
                    } else {
                        "\n"
                    },
                );
                column
            }
        };
        match tabs {
            0..=WIDEST_GAP => self.text.extend(std::iter::repeat_n('\t', tabs as usize)),
            _ => self.text.push_str(&format!("\t[{}] ", name_of((row, column)))),
        }
        let text = style
            .font
            .map_or_else(|| on_one_line(text), |font| font.show(&on_one_line(text)).into());
        if style.is_struck {
            Strikes::default().push(&mut self.text, &text)
        } else {
            self.text.push_str(&text)
        }
        Ok(())
    }

    pub(crate) fn add_comment(&mut self, place: Place, text: &str) {
        self.add_note(&format!("Comment on {}", name_of(place)), text);
    }

    pub(crate) fn add_text_box(&mut self, text: &str) {
        self.add_note("Text box", text);
    }

    fn add_note(&mut self, label: &str, text: &str) {
        if !text.trim().is_empty() {
            self.has_text = true;
            self.notes.extend(["\n[", label, ": ", &on_one_line(text.trim()), "]"]);
        }
    }

    /// The text is empty if the workbook has nothing but the names of its sheets.
    pub(crate) fn finish(self, kind: Kind) -> Part {
        let text = if self.has_text { self.text + &self.notes } else { String::new() };
        Part::new(kind, text, self.warnings).with_links(self.links)
    }
}

fn on_one_line(text: &str) -> Cow<'_, str> {
    match text.bytes().any(|byte| byte < b' ') {
        true => text.replace("\r\n", " ").replace(['\n', '\r', '\t'], " ").into(),
        false => text.into(),
    }
}

/// The place that a name such as `B7` stands for. Of a range, that is its first cell.
pub(crate) fn place_named(name: &str) -> Option<Place> {
    let (letters, digits) = name.split_at(name.find(|it: char| !it.is_ascii_uppercase())?);
    let column =
        letters.bytes().take(4).fold(0_u32, |sum, letter| sum * 26 + u32::from(letter - b'A') + 1);
    digits.split(':').next()?.parse::<u32>().ok()?.checked_sub(1).zip(column.checked_sub(1))
}

fn name_of((row, column): Place) -> String {
    format!("{}{}", column_name(column), u64::from(row) + 1)
}

fn column_name(column: u32) -> String {
    let mut name = if column >= 26 { column_name(column / 26 - 1) } else { String::new() };
    name.push(char::from(b'A' + (column % 26) as u8));
    name
}
