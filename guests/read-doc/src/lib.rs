//! Reads Word's binary files, `.doc`, for the built-in `read` agent.
//!
//! Its parser is large, so it is apart from the reader of other office files.

use std::collections::BTreeSet;
use std::io::Cursor;

use lazaret_guest::{Failure, File, agent};
use lazaret_reading::{
    Flow, Host, Kind, Label, MAX_PICTURES, Part, Parts, Request, RunStyle, SymbolFont, Unread,
    Warning, Warnings, is_large_picture,
};
use office_oxide::doc::{DocDocument, DocError};
use office_oxide::ir::{Element, HeaderFooter, InlineContent, List, Section, VerticalAlign};
use office_oxide::{Document, DocumentFormat, OfficeError};

/// Reads the text that a Word 6 to 2003 file shows.
#[agent(capabilities = ["parts"], failures = ["empty", "unsupported", "corrupt", "encrypted", "needs_ocr"])]
fn read_doc(_request: Request, file: File) -> Result<Part, Failure> {
    let document =
        Document::from_reader(Cursor::new(file.bytes), DocumentFormat::Doc).map_err(unread)?;
    let (mut flow, mut warnings) = (Flow::default(), Warnings::default());
    add_sections(&mut flow, &document.to_ir().sections);
    if !document.damage().is_empty() {
        warnings.add(Warning::Damaged);
    }
    let part = Part::new(Kind::Doc, flow.take_text(), warnings).with_links(flow.links);

    let pictures = document.as_doc().map(DocDocument::images).unwrap_or_default();
    let large: Vec<_> =
        pictures.iter().filter(|it| is_large_picture(&it.data)).take(MAX_PICTURES).collect();
    if part.text.is_empty() && large.is_empty() {
        return Err(if pictures.is_empty() { Unread::Empty } else { Unread::NeedsOcr }.into());
    }
    for picture in large {
        let label =
            Label { content_type: "application/octet-stream".to_owned(), ..Label::default() };
        Host.hand(label, Ok(&mut &picture.data[..]));
    }
    Ok(part)
}

fn unread(error: OfficeError) -> Unread {
    match error {
        OfficeError::Doc(DocError::Encrypted) => Unread::Encrypted,
        OfficeError::Doc(DocError::UnsupportedVersion(_)) | OfficeError::UnsupportedFormat(_) => {
            Unread::Unsupported
        }
        _ => Unread::Corrupt,
    }
}

fn add_sections(flow: &mut Flow, sections: &[Section]) {
    let headers =
        sections.iter().flat_map(|it| [&it.first_page_header, &it.header, &it.even_page_header]);
    let footers =
        sections.iter().flat_map(|it| [&it.first_page_footer, &it.footer, &it.even_page_footer]);
    add_distinct(flow, headers.flatten());
    sections.iter().for_each(|section| add_elements(flow, &section.elements));
    add_distinct(flow, footers.flatten());
}

/// Each section has its own copy of the same header.
fn add_distinct<'a>(flow: &mut Flow, headers: impl Iterator<Item = &'a HeaderFooter>) {
    let mut known = BTreeSet::new();
    for header in headers {
        let mut own = Flow::default();
        add_elements(&mut own, &header.content);
        let text = own.take_text();
        if known.insert(text.clone()) {
            flow.push(&text);
            flow.links.append(own.links);
        }
    }
}

fn add_elements(flow: &mut Flow, elements: &[Element]) {
    for element in elements {
        match element {
            Element::Heading(heading) => add_paragraph(flow, &heading.content),
            Element::Paragraph(paragraph) => add_paragraph(flow, &paragraph.content),
            Element::List(list) => add_list(flow, list),
            Element::TextBox(text_box) => add_elements(flow, &text_box.content),
            Element::Footnote(note) | Element::Endnote(note) => add_elements(flow, &note.content),
            Element::Table(table) => {
                for row in &table.rows {
                    for cell in &row.cells {
                        flow.open_cell();
                        add_elements(flow, &cell.content);
                        flow.close_cell();
                        flow.skip_cells(cell.col_span.saturating_sub(1));
                    }
                    flow.end_row();
                }
            }
            _ => {}
        }
    }
}

fn add_list(flow: &mut Flow, list: &List) {
    for (number, item) in (u64::from(list.start_number.unwrap_or(1))..).zip(&list.items) {
        flow.push(&if list.ordered { format!("{number}. ") } else { "- ".to_owned() });
        add_elements(flow, &item.content);
        item.nested.iter().for_each(|nested| add_list(flow, nested));
    }
}

fn add_paragraph(flow: &mut Flow, content: &[InlineContent]) {
    fn target(inline: &InlineContent) -> Option<&str> {
        if let InlineContent::Text(span) = inline { span.hyperlink.as_deref() } else { None }
    }
    for linked in content.chunk_by(|a, b| target(a) == target(b)) {
        linked.first().and_then(target).into_iter().for_each(|url| flow.open_link(url));
        for inline in linked {
            match inline {
                InlineContent::Text(span) => {
                    let is_raised = matches!(
                        span.vertical_align,
                        Some(VerticalAlign::Superscript | VerticalAlign::Subscript)
                    );
                    // The library gives check boxes as rare characters, which few fonts and models know.
                    let text = span
                        .text
                        .replace('🗹', "☑")
                        .replace(['🗷', '🗵', '⮽'], "☒")
                        .replace(['◻', '🞏'], "☐");
                    let font = span.font_name.as_deref().and_then(SymbolFont::named);
                    flow.push_run(
                        &text,
                        RunStyle { is_raised, is_struck: span.strikethrough, font },
                    );
                }
                InlineContent::FootnoteRef(note) | InlineContent::EndnoteRef(note) => flow
                    .push_run(
                        note.marker.as_deref().unwrap_or_default(),
                        RunStyle { is_raised: true, ..RunStyle::default() },
                    ),
                InlineContent::LineBreak => flow.end_line(),
                _ => {}
            }
        }
        flow.close_link();
    }
    flow.end_line();
}
