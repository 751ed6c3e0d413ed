//! Sets visible text in lines: blocks apart, cells between tabs, lists marked, quotations under `>`.

use scraper::node::Element;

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
}

impl Layout {
    pub(super) fn open(&mut self, element: &Element, is_block: bool) {
        let number =
            |attribute| element.attr(attribute).and_then(|number| number.trim().parse().ok());
        self.break_around(element, is_block);
        match element.name() {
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
            "td" | "th" => self.tabs += 1,
            _ => {}
        }
        self.break_around(element, is_block);
    }

    fn break_around(&mut self, element: &Element, is_block: bool) {
        if is_block {
            let is_paragraph = matches!(
                element.name(),
                "p" | "h1" | "h2" | "h3" | "h4" | "h5" | "h6" | "blockquote" | "pre" | "hr"
            );
            self.line_breaks = self.line_breaks.max(if is_paragraph { 2 } else { 1 });
            self.tabs = 0;
        }
    }

    pub(super) fn text(&mut self, text: &str, keeps_spaces: bool) {
        if keeps_spaces {
            for (index, line) in text.split('\n').enumerate() {
                self.line_breaks += usize::from(index > 0);
                self.word(line);
            }
            return;
        }
        for (index, word) in text.split([' ', '\n', '\t', '\r', '\u{c}', '\u{a0}']).enumerate() {
            self.space |= index > 0;
            // Newsletters pad their preview with runs of these.
            if !word.chars().all(|character| {
                matches!(character, '\u{200b}' | '\u{200c}' | '\u{34f}' | '\u{ad}' | '\u{feff}')
            }) {
                self.word(word);
            }
        }
    }

    fn word(&mut self, word: &str) {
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
        self.text.push_str(word);
        (self.line_breaks, self.tabs, self.space) = (0, 0, false);
    }

    pub(super) fn finish(self) -> String {
        self.text
    }
}
