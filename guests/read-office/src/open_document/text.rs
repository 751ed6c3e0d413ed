//! ODT and ODP, with tracked changes accepted.

use lazaret_reading::{Flow, Kind, Part, RunStyle, Unread, Warning, Warnings};

use super::{CONTENT, STYLES, Styles};
use crate::package::Package;
use crate::xml::{Attributes, Event, Then};

/// What describes a picture, a comment or a form, and is not on the page.
const NOT_TEXT: [&str; 8] = [
    "title",
    "desc",
    "creator",
    "date",
    "creator-initials",
    "binary-data",
    "forms",
    "automatic-styles",
];

struct Reader<'a> {
    styles: &'a Styles,
    flow: Flow,
    warnings: Warnings,
    open_paragraphs: usize,
    marker_is_due: Option<String>,
    /// Each open list's style and next number, and the next number of the last one that closed.
    lists: Vec<(String, Option<u32>)>,
    left_off_at: Option<u32>,
    has_text: bool,
    /// The formatting of each open paragraph and span.
    runs: Vec<RunStyle>,
    slides: usize,
}

pub(super) fn read(package: &mut Package<'_>, kind: Kind, styles: &Styles) -> Result<Part, Unread> {
    let (flow, warnings) = Default::default();
    let mut reader = Reader {
        styles,
        flow,
        warnings,
        open_paragraphs: 0,
        marker_is_due: None,
        lists: Vec::new(),
        left_off_at: None,
        has_text: false,
        runs: Vec::new(),
        slides: 0,
    };
    package.xml(CONTENT, |event| Ok(reader.take(event)))?;
    // Headers and footers are kept with the page styles.
    if kind == Kind::Odt && package.has(STYLES) {
        reader.flow.end_line();
        package.xml(STYLES, |event| Ok(reader.take(event)))?;
    }
    let text = if reader.has_text { reader.flow.take_text() } else { String::new() };
    Ok(Part::new(kind, text, reader.warnings).with_links(reader.flow.links))
}

impl Reader<'_> {
    fn take(&mut self, event: Event<'_>) -> Then {
        match event {
            Event::Open(element, attributes) => return self.open(element, attributes),
            Event::Text(text) if self.open_paragraphs > 0 => {
                self.flow.push(&self.marker_is_due.take().unwrap_or_default());
                self.has_text |= !text.trim().is_empty();
                let style = self.runs.last().copied().unwrap_or_default();
                self.flow.push_run(&text.replace(['\n', '\t'], " "), style);
            }
            Event::Close("span" | "note-citation") => drop(self.runs.pop()),
            Event::Close("a") => self.flow.close_link(),
            Event::Close("p" | "h") => {
                self.open_paragraphs -= 1;
                self.runs.pop();
                if self.open_paragraphs == 0 { self.flow.end_line() } else { self.flow.gap(' ') }
            }
            Event::Close("note-body" | "annotation") => self.flow.push("]"),
            Event::Close("table-cell" | "covered-table-cell") => self.flow.close_cell(),
            Event::Close("list") => self.left_off_at = self.lists.pop().and_then(|(_, next)| next),
            Event::Close("notes" | "list-item") => self.marker_is_due = None,
            Event::Close("table-row") => self.flow.end_row(),
            _ => {}
        }
        Then::Enter
    }

    fn open_list(&mut self, attributes: Attributes<'_>) {
        let outer = self.lists.last().map(|(style, _)| style.clone());
        let style = attributes.get("style-name").map(Into::into).or(outer).unwrap_or_default();
        let first =
            self.styles.numbered.get(&(style.clone(), self.lists.len() as u32 + 1)).copied();
        let goes_on = attributes.is("continue-numbering", &["true"])
            || attributes.get("continue-list").is_some();
        self.lists.push((
            style,
            first.map(|first| self.left_off_at.filter(|_| goes_on).unwrap_or(first)),
        ));
    }

    fn open(&mut self, element: &str, attributes: Attributes<'_>) -> Then {
        let is_hidden = match element {
            "deletion" => true,
            "p" | "h" | "span" => self.styles.hide(attributes),
            "section" => {
                attributes.is("display", &["none"]) || attributes.is("is-hidden", &["true"])
            }
            "hidden-text" => attributes.is("is-hidden", &["true"]),
            _ => false,
        };
        if is_hidden {
            self.warnings.add(Warning::HiddenText);
            return Then::Skip;
        }
        match element {
            "change-info" | "page-number" => return Then::Skip,
            _ if NOT_TEXT.contains(&element) && attributes.get("data-style-name").is_none() => {
                return Then::Skip;
            }
            "header" | "footer" if attributes.is("display", &["false"]) => return Then::Skip,
            "p" | "h" => {
                self.open_paragraphs += 1;
                self.runs.push(self.styles.run_style(attributes, RunStyle::default()));
            }
            "span" => self.runs.push(
                self.styles.run_style(attributes, self.runs.last().copied().unwrap_or_default()),
            ),
            "note-citation" => self.runs.push(RunStyle { is_raised: true, ..RunStyle::default() }),
            "a" if let Some(url) = attributes.get("href") => self.flow.open_link(&url),
            "list" => self.open_list(attributes),
            "list-item" => {
                let next = self.lists.last_mut().and_then(|(_, next)| next.as_mut());
                let number = next.map(|next| {
                    let own = attributes.number("start-value").unwrap_or(*next);
                    *next = own.saturating_add(1);
                    own
                });
                self.marker_is_due =
                    Some(number.map_or_else(|| "- ".to_owned(), |number| format!("{number}. ")));
            }
            "notes" => self.marker_is_due = Some("Notes:\n".to_owned()),
            "s" => {
                self.flow.push(&" ".repeat(attributes.number("c").unwrap_or(1).min(16) as usize))
            }
            "tab" => self.flow.gap('\t'),
            "line-break" | "text-box" => self.flow.end_line(),
            "note-body" => self.flow.push(" [Note: "),
            "annotation" => self.flow.push(" [Comment: "),
            "table-cell" | "covered-table-cell" => self.flow.open_cell(),
            "page" => {
                self.slides += 1;
                self.flow.heading(&format!("# Slide {}", self.slides));
            }
            _ => {}
        }
        Then::Enter
    }
}
