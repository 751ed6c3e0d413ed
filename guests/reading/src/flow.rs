/// A word processor's text: a line for each paragraph or row, and a tab between cells.
#[derive(Default)]
pub struct Flow {
    text: String,
    /// Where each open cell starts.
    cells: Vec<usize>,
}

impl Flow {
    pub fn push(&mut self, text: &str) {
        self.text.push_str(text);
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
