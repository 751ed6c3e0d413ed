//! DOCX, with its tracked changes accepted.

mod colors;
mod fields;
mod numbering;
mod styles;

use std::collections::{BTreeMap, BTreeSet};

use lazaret_reading::{Flow, Kind, Part, RunStyle, Unread, Warning, Warnings, hyperlink_in};

use self::colors::{Color, Ground};
use self::fields::Fields;
use self::numbering::Numbering;
use self::styles::{Style, Styles};
use crate::package::{Link, Package};
use crate::slides;
use crate::xml::{Attributes, Event, Then};

/// The stories that follow the body, and what they are headed.
const AFTER_THE_BODY: [(&str, &str); 4] = [
    ("footnotes", "Footnotes:"),
    ("endnotes", "Endnotes:"),
    ("comments", "Comments:"),
    ("footer", ""),
];

#[derive(Default)]
struct Reader {
    styles: Styles,
    numbering: Numbering,
    flow: Flow,
    warnings: Warnings,
    paragraph: Style,
    run: Style,
    /// A text box has paragraphs within a run of another paragraph.
    outer: Vec<(Style, Style)>,
    in_paragraph_properties: bool,
    is_mark_deleted: bool,
    label_is_due: bool,
    in_text: bool,
    fields: Fields,
    in_row_properties: bool,
    is_row_deleted: bool,
    /// The further columns that each open cell spans.
    spans: Vec<u32>,
    /// A first page's own header and footer, which count only if the section says that it has them.
    first_page_links: Vec<String>,
    heading_is_due: Option<&'static str>,
    /// The headers, footers and imported files that the document uses.
    used_links: BTreeSet<String>,
    /// The addresses of the current story's hyperlinks, by id.
    hyperlinks: BTreeMap<String, String>,
    in_instruction_text: bool,
    /// The shading of each open table, cell and text box, from the outermost.
    containers: Vec<Style>,
    in_container_properties: bool,
    /// The page's own colour. It is unknown once a shape or a picture floats on the page.
    page: Option<Ground>,
}

/// The names of the files that the document imports whole are added to `imported`.
pub(crate) fn read(
    package: &mut Package<'_>,
    main: &str,
    imported: &mut Vec<String>,
) -> Result<Part, Unread> {
    let links = package.links(main)?;
    let of_kind = |kind: &'static str| links.iter().filter(move |link| link.kind == kind);
    let mut reader = Reader::default();
    if let Some(link) = of_kind("styles").next() {
        reader.styles = Styles::read(package, &link.target)?;
    }
    if let Some(link) = of_kind("numbering").next() {
        reader.numbering = Numbering::read(package, &link.target)?;
    }

    // A header can put a picture behind the whole page.
    for link in of_kind("header") {
        package.elements(&link.target, |element, attributes| {
            reader.note_floating(element, attributes)
        })?;
    }
    reader.read_story(package, main)?;
    for link in of_kind("diagramData") {
        slides::add_text(package, &link.target, &mut reader.flow, &mut reader.warnings)?;
    }
    let used = std::mem::take(&mut reader.used_links);
    let is_used = |link: &&Link| {
        used.contains(&link.id) || !matches!(link.kind.as_str(), "header" | "footer" | "aFChunk")
    };
    let mut stories = vec![reader.flow.take_text()];
    for (kind, heading) in [("header", "")].into_iter().chain(AFTER_THE_BODY) {
        for link in of_kind(kind).filter(is_used) {
            reader.heading_is_due = Some(heading);
            reader.read_story(package, &link.target)?;
            let story = reader.flow.take_text();
            // Each section may have its own copy of the same header.
            if !stories.contains(&story) {
                stories.insert(if kind == "header" { 0 } else { stories.len() }, story);
            }
        }
    }
    imported.extend(of_kind("aFChunk").filter(is_used).map(|link| link.target.clone()));

    let stories: Vec<_> = stories
        .iter()
        .map(|story| story.trim_matches('\n'))
        .filter(|story| !story.is_empty())
        .collect();
    Ok(Part::new(Kind::Docx, stories.join("\n\n"), reader.warnings).with_links(reader.flow.links))
}

impl Reader {
    fn read_story(&mut self, package: &mut Package<'_>, part: &str) -> Result<(), Unread> {
        self.hyperlinks = package.hyperlinks(part)?;
        package.xml(part, |event| Ok(self.take(event)))
    }

    fn note_floating(&mut self, element: &str, attributes: Attributes<'_>) {
        let is_behind = match element {
            "anchor" => attributes.is("behindDoc", &["1", "true"]),
            "shape" | "rect" | "roundrect" => {
                attributes.get("style").is_some_and(|it| it.contains("z-index:-"))
            }
            _ => false,
        };
        if is_behind {
            self.page = Some(Ground::Unknown);
        }
    }

    fn take(&mut self, event: Event<'_>) -> Then {
        match event {
            Event::Open(element, attributes) => return self.open(element, attributes),
            Event::Text(text) if self.in_text && !self.fields.in_instruction() => self.show(text),
            Event::Text(text) if self.in_instruction_text => self.fields.instruction.push_str(text),
            Event::Close("instrText") => self.in_instruction_text = false,
            Event::Close("hyperlink" | "fldSimple") => self.flow.close_link(),
            Event::Close("tblPr" | "tblPrEx" | "tcPr") => self.in_container_properties = false,
            Event::Close("tbl") => drop(self.containers.pop()),
            Event::Close("checkBox") => self.show(self.fields.check_box()),
            Event::Close("trPr") => self.in_row_properties = false,
            Event::Close("sectPr") => self.first_page_links.clear(),
            Event::Close("t") => self.in_text = false,
            Event::Close("pPr") => self.in_paragraph_properties = false,
            Event::Close("p") if !std::mem::take(&mut self.is_mark_deleted) => self.flow.end_line(),
            Event::Close("tc") => {
                self.containers.pop();
                self.flow.close_cell();
                self.flow.skip_cells(self.spans.pop().unwrap_or(0));
            }
            Event::Close("tr") if std::mem::take(&mut self.is_row_deleted) => {}
            Event::Close("tr") => self.flow.end_row(),
            Event::Close("txbxContent") => {
                self.containers.pop();
                (self.paragraph, self.run) = self.outer.pop().unwrap_or_default()
            }
            _ => {}
        }
        Then::Enter
    }

    fn open(&mut self, element: &str, attributes: Attributes<'_>) -> Then {
        self.note_floating(element, attributes);
        match element {
            // The fallback repeats its choice, and the others hold formatting as it used to be.
            "Fallback" | "pPrChange" | "rPrChange" | "tcPrChange" | "tblPrChange" | "tabs"
            | "rt" => return Then::Skip,
            "tc" if self.is_row_deleted => return Then::Skip,
            "trPr" => self.in_row_properties = true,
            "del" | "moveFrom" if self.in_paragraph_properties => self.is_mark_deleted = true,
            "del" | "moveFrom" => {
                self.is_row_deleted |= self.in_row_properties;
                self.warnings.add(Warning::HiddenText);
                return Then::Skip;
            }
            "headerReference" | "footerReference" if attributes.is("type", &["first"]) => {
                self.first_page_links.extend(attributes.link().map(Into::into))
            }
            "titlePg" if !attributes.is("val", &["0", "false", "off"]) => {
                self.used_links.extend(self.first_page_links.drain(..))
            }
            "headerReference" | "footerReference" | "altChunk" => {
                self.used_links.extend(attributes.link().map(Into::into))
            }
            // Formatting within a paragraph's properties is that of its mark, and not of its text.
            "vanish" | "sz" | "rStyle" | "vertAlign" | "strike" | "dstrike" | "color"
            | "rFonts"
                if self.in_paragraph_properties => {}
            _ if self.in_paragraph_properties => self.paragraph.take(element, attributes),
            "p" => (self.paragraph, self.label_is_due) = (Style::default(), true),
            "pPr" => self.in_paragraph_properties = true,
            "r" => self.run = Style::default(),
            "t" => self.in_text = true,
            "instrText" => self.in_instruction_text = true,
            "hyperlink"
                if let Some(url) = attributes.link().and_then(|id| self.hyperlinks.get(&*id)) =>
            {
                self.flow.open_link(url)
            }
            "fldSimple"
                if let Some(url) = attributes.get("instr").as_deref().and_then(hyperlink_in) =>
            {
                self.flow.open_link(url)
            }
            "fldChar" => {
                self.fields.open(element, attributes);
                match hyperlink_in(&self.fields.instruction) {
                    Some(url) if attributes.is("fldCharType", &["separate"]) => {
                        self.flow.open_link(url)
                    }
                    _ if attributes.is("fldCharType", &["end"]) => self.flow.close_link(),
                    _ => {}
                }
            }
            "background" => {
                let color = attributes.get("color").and_then(|it| Color::parse(&it));
                self.page = Some(
                    color.filter(|_| self.page.is_none()).map_or(Ground::Unknown, Ground::Flat),
                );
            }
            "tbl" => self.containers.push(Style::default()),
            "tblPr" | "tblPrEx" | "tcPr" => self.in_container_properties = true,
            "shd" | "tblStyle" if self.in_container_properties => {
                self.containers.last_mut().into_iter().for_each(|it| it.take(element, attributes))
            }
            "tab" | "ptab" | "br" | "cr" if self.is_hidden() => {}
            "tab" | "ptab" => self.flow.gap('\t'),
            "br" | "cr" => self.flow.end_line(),
            "noBreakHyphen" => self.show("-"),
            "sym" => self.show(fields::symbol(attributes).encode_utf8(&mut [0; 4])),
            "den" => self.show("/"),
            "sup" => self.show("^"),
            "tc" => {
                self.spans.push(0);
                self.containers.push(Style::default());
                self.flow.open_cell();
            }
            "gridSpan" => {
                self.spans.last_mut().into_iter().for_each(|span| {
                    *span = attributes.number("val").unwrap_or(1).saturating_sub(1)
                })
            }
            "gridBefore" => self.flow.skip_cells(attributes.number("val").unwrap_or(0)),
            "txbxContent" => {
                self.outer.push((self.paragraph.clone(), self.run.clone()));
                self.containers.push(Style::on(Ground::Unknown));
                self.flow.end_line();
            }
            _ => {
                self.run.take(element, attributes);
                self.fields
                    .open(element, attributes)
                    .into_iter()
                    .for_each(|shown| self.show(&shown));
            }
        }
        Then::Enter
    }

    /// What the run says of something, or else its paragraph.
    fn stated<T>(&self, pick: fn(&Style) -> Option<T>) -> Option<T> {
        self.styles
            .inherited(&self.run, pick)
            .or_else(|| self.styles.inherited(&self.paragraph, pick))
    }

    fn is_hidden(&self) -> bool {
        let ground = || {
            let mut containers = self.containers.iter().rev().take(16);
            let around = containers.find_map(|it| self.styles.inherited(it, |style| style.ground));
            self.stated(|style| style.ground).or(around).or(self.page).unwrap_or(Ground::PAPER)
        };
        self.stated(|style| style.is_hidden) == Some(true)
            || self.stated(|style| style.color).flatten().is_some_and(|ink| ground().hides(ink))
    }

    fn show(&mut self, text: &str) {
        if self.is_hidden() {
            // Spaces look the same in any colour, and still part two words.
            let is_blank = text.trim().is_empty();
            return if is_blank {
                self.flow.push(" ")
            } else {
                self.warnings.add(Warning::HiddenText)
            };
        }
        if let Some(heading) = self.heading_is_due.take() {
            self.flow.heading(heading);
        }
        if std::mem::take(&mut self.label_is_due)
            && let Some(list) = self.styles.inherited(&self.paragraph, |style| style.list)
            && let Some(label) = self.numbering.next(
                list,
                self.styles.inherited(&self.paragraph, |style| style.level).unwrap_or(0),
            )
        {
            self.flow.push(&format!("{label} "));
        }
        let is_raised = self.styles.inherited(&self.run, |style| style.is_raised) == Some(true);
        let is_struck = [self.stated(|it| it.is_struck), self.stated(|it| it.is_struck_twice)]
            .contains(&Some(true));
        self.flow.push_run(
            text,
            RunStyle { is_raised, is_struck, font: self.stated(|it| it.font).flatten() },
        );
    }
}
