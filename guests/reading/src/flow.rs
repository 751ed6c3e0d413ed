/// A word processor's text: a line for each paragraph or row, and a tab between cells.
#[derive(Default)]
pub struct Flow {
    text: String,
    /// Where each open cell starts.
    cells: Vec<usize>,
}

/// Whether two texts side by side would read as one number.
pub fn fuses(before: &str, after: &str) -> bool {
    before.ends_with(|last: char| last.is_ascii_digit())
        && after.starts_with(|first: char| first.is_ascii_digit() || first == '-')
}

impl Flow {
    pub fn push(&mut self, text: &str) {
        self.text.push_str(text);
    }

    /// Raised or lowered text, which must not run into the number before it.
    pub fn push_raised(&mut self, text: &str) {
        if fuses(&self.text, text) {
            self.text.push('^');
        }
        self.push(text);
    }

    /// Makes up for a cell that spans this many columns.
    pub fn skip_cells(&mut self, count: u32) {
        (0..count.min(64)).for_each(|_| self.gap('\t'));
    }

    /// Within a cell, a line break or a tab would read as the next row or cell.
    pub fn gap(&mut self, gap: char) {
        match self.cells.first() {
            Some(&start) if self.text.len() == start || self.text.ends_with(' ') => {}
            Some(_) => self.text.push(' '),
            None if gap == '\n' && self.text.ends_with("\n\n") => {}
            None => self.text.push(gap),
        }
    }

    pub fn end_line(&mut self) {
        self.gap('\n');
    }

    /// Starts a part of the document, such as a slide, under a heading of ours.
    pub fn heading(&mut self, heading: &str) {
        self.end_line();
        self.end_line();
        self.push(heading);
        self.end_line();
    }

    pub fn open_cell(&mut self) {
        self.cells.push(self.text.len());
    }

    pub fn close_cell(&mut self) {
        self.text.truncate(self.text.trim_end_matches(' ').len());
        self.cells.pop();
        self.gap('\t');
    }

    pub fn end_row(&mut self) {
        if self.cells.is_empty() {
            self.text.truncate(self.text.trim_end_matches('\t').len());
        }
        self.end_line();
    }

    pub fn into_text(self) -> String {
        self.text
    }
}
