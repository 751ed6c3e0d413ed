use crate::{Links, Strikes, SymbolFont};

/// A word processor's text: a line for each paragraph or row, and a tab between cells.
#[derive(Default)]
pub struct Flow {
    text: String,
    /// Where each open cell starts.
    cells: Vec<usize>,
    strikes: Strikes,
    /// Where the open link's text starts, and its target.
    link: Option<(usize, String)>,
    pub links: Links,
}

/// The formatting that changes what a run of text means.
#[derive(Clone, Copy, Default)]
pub struct RunStyle {
    /// Raised or lowered text must not run into the number before it.
    pub is_raised: bool,
    pub is_struck: bool,
    pub font: Option<SymbolFont>,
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

    pub fn push_run(&mut self, text: &str, style: RunStyle) {
        let signs = style.font.map(|font| font.show(text));
        let text = signs.as_deref().unwrap_or(text);
        if style.is_raised && fuses(&self.text, text) {
            self.text.push('^');
        }
        if style.is_struck { self.strikes.push(&mut self.text, text) } else { self.push(text) }
    }

    /// The text from here to [`close_link`](Self::close_link) leads to `url`.
    pub fn open_link(&mut self, url: &str) {
        self.link = Some((self.text.len(), url.to_owned()));
    }

    /// A link whose text was all hidden is left out.
    pub fn close_link(&mut self) {
        let Some((start, url)) = self.link.take() else { return };
        if let Some(text) = self.text.get(start..).filter(|text| !text.trim().is_empty()) {
            self.links.add(text, &url);
        }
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

    /// Takes the text so far. The links stay.
    pub fn take_text(&mut self) -> String {
        (self.cells, self.strikes, self.link) = Default::default();
        std::mem::take(&mut self.text)
    }
}

/// The target of a Word field such as `HYPERLINK "https://example.com" \o "A tip"`.
pub fn hyperlink_in(instruction: &str) -> Option<&str> {
    let target = instruction.trim_start().strip_prefix("HYPERLINK")?.trim_start();
    match target.strip_prefix('"') {
        Some(quoted) => quoted.split('"').next(),
        None => target.split_whitespace().next().filter(|word| !word.starts_with('\\')),
    }
}
