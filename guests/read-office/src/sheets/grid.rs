//! Sheets as text: a heading for each, a line for each row, and a tab between cells.

use lazaret_reading::{Kind, Part, Unread, Warning, Warnings};

/// After more empty cells than this, a cell is named instead of being placed with tabs.
const WIDEST_GAP: u32 = 100;

pub(crate) struct Grid {
    text: String,
    pub(crate) warnings: Warnings,
    cells_left: u64,
    has_cells: bool,
    last: Option<(u32, u32)>,
}

impl Grid {
    pub(crate) fn new(max_cells: u64) -> Self {
        Self {
            text: String::new(),
            warnings: Warnings::default(),
            cells_left: max_cells,
            has_cells: false,
            last: None,
        }
    }

    pub(crate) fn start_sheet(&mut self, name: &str, is_hidden: bool) {
        if is_hidden {
            self.warnings.add(Warning::HiddenSheet);
        }
        self.text.push_str("\n\n# Sheet: ");
        self.push_on_one_line(name);
        self.text.push_str(if is_hidden { " (hidden)" } else { "" });
        self.last = None;
    }

    pub(crate) fn has_room_for(&self, cells: u64) -> Result<(), Unread> {
        if cells > self.cells_left { Err(Unread::TooManyCells) } else { Ok(()) }
    }

    /// Cells come row by row, from the left. Any number of empty rows is one empty line.
    pub(crate) fn put(&mut self, row: u32, column: u32, text: &str) -> Result<(), Unread> {
        if text.is_empty() {
            return Ok(());
        }
        self.has_room_for(1)?;
        (self.cells_left, self.has_cells) = (self.cells_left - 1, true);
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
            _ => self.text.push_str(&format!("\t[{}{}] ", column_name(column), u64::from(row) + 1)),
        }
        self.push_on_one_line(text);
        Ok(())
    }

    fn push_on_one_line(&mut self, text: &str) {
        match text.bytes().any(|byte| byte < b' ') {
            true => self.text.push_str(&text.replace("\r\n", " ").replace(['\n', '\r', '\t'], " ")),
            false => self.text.push_str(text),
        }
    }

    pub(crate) fn finish(self, kind: Kind) -> Result<Part, Unread> {
        self.has_cells.then(|| Part::new(kind, self.text, self.warnings)).ok_or(Unread::Empty)
    }
}

fn column_name(column: u32) -> String {
    let mut name = if column >= 26 { column_name(column / 26 - 1) } else { String::new() };
    name.push(char::from(b'A' + (column % 26) as u8));
    name
}
