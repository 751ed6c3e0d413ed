//! Sets visible text in lines: blocks apart, cells between tabs, lists marked, quotations under `>`.

use lazaret_reading::{Links, Strikes, fuses};
use scraper::ElementRef;
use scraper::node::Element;

use super::look::Look;

/// Deeper quotations are marked no further, so that output cannot grow faster than input.
const MAX_QUOTE_MARKS: usize = 8;

#[derive(Default)]
pub(super) struct Layout {
    text: String,
    /// What is owed before the next word. Nothing is written until one comes.
    line_breaks: usize,
    tabs: usize,
    space: bool,
    marker: Option<String>,
    quotes: usize,
    /// For each open list, its next number, if it has numbers.
    lists: Vec<Option<i64>>,
    tables: Vec<Table>,
    /// In a cell of a row of data, whose blocks must not break the row.
    in_data_cell: bool,
    /// The next word starts or follows raised or lowered text, and must not join a number.
    apart: Option<char>,
    strikes: Strikes,
    /// Where the open link's text starts, once the link has shown something.
    link_start: Option<usize>,
    links: Links,
}

#[derive(Default)]
struct Table {
    column: usize,
    /// For each column, how many more rows a cell from above covers.
    covered: Vec<usize>,
}

const MAX_SPAN: usize = 64;

fn span(cell: &Element, attribute: &str) -> usize {
    cell.attr(attribute).and_then(|count| count.trim().parse().ok()).unwrap_or(1).clamp(1, MAX_SPAN)
}

/// A cell that is alone in its row, or holds a table, is there for layout.
fn holds_data(cell: ElementRef<'_>) -> bool {
    let has_neighbour = cell
        .prev_siblings()
        .chain(cell.next_siblings())
        .any(|sibling| sibling.value().is_element());
    has_neighbour && !cell.descendent_elements().any(|inner| inner.value().name() == "table")
}

impl Layout {
    pub(super) fn open(&mut self, node: ElementRef<'_>, is_block: bool) {
        let element = node.value();
        let number =
            |attribute| element.attr(attribute).and_then(|number| number.trim().parse().ok());
        self.break_around(element, is_block);
        match element.name() {
            "table" => self.tables.push(Table::default()),
            "tr" => self.tables.last_mut().into_iter().for_each(|table| table.column = 0),
            "td" | "th" => self.open_cell(node),
            "sup" | "sub" => self.apart = Some('^'),
            "a" => self.link_start = None,
            "img" => _ = self.link_start.get_or_insert(self.text.len()),
            "br" if self.in_data_cell => self.space = true,
            "br" => (self.line_breaks, self.tabs) = ((self.line_breaks + 1).min(2), 0),
            "blockquote" => self.quotes += 1,
            "ul" => self.lists.push(None),
            "ol" => self.lists.push(Some(number("start").unwrap_or(1))),
            "li" => {
                self.marker = Some(match self.lists.last_mut() {
                    Some(Some(next)) => {
                        let own = number("value").unwrap_or(*next);
                        *next = own.saturating_add(1);
                        format!("{own}. ")
                    }
                    _ => "- ".to_owned(),
                });
            }
            _ => {}
        }
    }

    pub(super) fn close(&mut self, element: &Element, is_block: bool) {
        match element.name() {
            "blockquote" => self.quotes = self.quotes.saturating_sub(1),
            "ul" | "ol" => drop(self.lists.pop()),
            "li" => self.marker = None,
            "table" => drop(self.tables.pop()),
            "td" | "th" => {
                (self.tabs, self.in_data_cell) = (self.tabs + span(element, "colspan"), false)
            }
            "sup" | "sub" => self.apart = Some(' '),
            "a" if let Some((start, url)) = self.link_start.zip(element.attr("href")) => {
                self.links.add(self.text.get(start..).unwrap_or_default(), url)
            }
            _ => {}
        }
        self.break_around(element, is_block);
    }

    fn open_cell(&mut self, cell: ElementRef<'_>) {
        self.in_data_cell = holds_data(cell);
        let Some(Table { column, covered }) = self.tables.last_mut() else { return };
        while let Some(rows @ 1..) = covered.get_mut(*column) {
            (*rows, *column, self.tabs) = (*rows - 1, *column + 1, self.tabs + 1);
        }
        let columns = *column..*column + span(cell.value(), "colspan");
        covered.resize(covered.len().max(columns.end), 0);
        *column = columns.end;
        covered[columns].fill(span(cell.value(), "rowspan") - 1);
    }

    fn break_around(&mut self, element: &Element, is_block: bool) {
        if self.in_data_cell {
            self.space |= is_block;
        } else if is_block {
            let is_paragraph = matches!(
                element.name(),
                "p" | "h1" | "h2" | "h3" | "h4" | "h5" | "h6" | "blockquote" | "pre" | "hr"
            );
            self.line_breaks = self.line_breaks.max(if is_paragraph { 2 } else { 1 });
            self.tabs = 0;
        }
    }

    pub(super) fn text(&mut self, text: &str, look: &Look) {
        // A longer text that names a symbol font is a mistake, and is shown in another font.
        let signs =
            look.font.filter(|_| text.trim().chars().count() <= 2).map(|font| font.show(text));
        let text = signs.as_deref().unwrap_or(text);
        if look.keeps_spaces && !self.in_data_cell {
            for (index, line) in text.split('\n').enumerate() {
                self.line_breaks += usize::from(index > 0);
                self.word(line, look.is_struck);
            }
            return;
        }
        let is_space =
            |character| matches!(character, ' ' | '\n' | '\t' | '\r' | '\u{c}' | '\u{a0}');
        for (index, word) in text.split(is_space).enumerate() {
            self.space |= index > 0;
            // Newsletters pad their preview with runs of these.
            if !word.chars().all(|character| {
                matches!(character, '\u{200b}' | '\u{200c}' | '\u{34f}' | '\u{ad}' | '\u{feff}')
            }) {
                self.word(word, look.is_struck);
            }
        }
    }

    pub(super) fn space(&mut self) {
        self.space = true;
    }

    fn word(&mut self, word: &str, is_struck: bool) {
        if word.is_empty() {
            return;
        }
        let repeat = std::iter::repeat_n;
        if self.line_breaks > 0 || self.text.is_empty() {
            self.text.extend(repeat("\n", if self.text.is_empty() { 0 } else { self.line_breaks }));
            self.text.extend(repeat("> ", self.quotes.min(MAX_QUOTE_MARKS)));
        } else if self.space && self.tabs == 0 {
            self.text.push(' ');
        }
        self.text.extend(repeat("\t", self.tabs));
        self.text.extend(self.marker.take());
        self.text.extend(self.apart.take().filter(|_| fuses(&self.text, word)));
        self.link_start.get_or_insert(self.text.len());
        if is_struck {
            self.strikes.push(&mut self.text, word)
        } else {
            self.text.push_str(word)
        }
        (self.line_breaks, self.tabs, self.space) = (0, 0, false);
    }

    pub(super) fn finish(self) -> (String, Links) {
        (self.text, self.links)
    }
}
