//! Reads PDF files for the built-in `read` agent.

mod annotations;
mod canvas;
mod embedded;
mod lines;
mod strings;
mod xfa;

use hayro_interpret::hayro_syntax::object::Dict;
use hayro_interpret::hayro_syntax::page::Page;
use hayro_interpret::hayro_syntax::{DecryptionError, LoadPdfError, Pdf};
use hayro_interpret::kurbo::Rect;
use hayro_interpret::{
    Context, InterpreterCache, InterpreterSettings, TransformExt, interpret_page,
};
use lazaret_guest::{Failure, File, agent};
use lazaret_reading::{
    Host, Kind, Links, Part, Parts, Request, Unread, Warning, Warnings, drop_invisible,
};
use schemars::JsonSchema;
use serde::Serialize;

use crate::annotations::Annotations;
use crate::canvas::{Canvas, Seen};

#[derive(Serialize, JsonSchema)]
struct Answer {
    #[serde(flatten)]
    part: Part,
    /// Every page, if some are scans. The host adds what OCR reads, and removes this list.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pages: Vec<PageText>,
}

#[derive(Serialize, JsonSchema)]
struct PageText {
    text: String,
    is_scan: bool,
    /// Whether one of its pictures is past the limit on pixels, so that it must not be drawn.
    is_too_large: bool,
}

/// Reads the text that a PDF shows.
#[agent(capabilities = ["parts"], failures = ["empty", "unsupported", "corrupt", "encrypted", "needs_ocr", "too_many_pages"])]
fn read_pdf(request: Request, file: File) -> Result<Answer, Failure> {
    Ok(read(&request, file.bytes, &mut Host)?)
}

fn read(request: &Request, bytes: Vec<u8>, parts: &mut dyn Parts) -> Result<Answer, Unread> {
    let is_cut_short = is_cut_short(&bytes);
    // This tries the empty password, as viewers do.
    let pdf = Pdf::new(bytes).map_err(|error| match error {
        LoadPdfError::Decryption(DecryptionError::InvalidEncryption) | LoadPdfError::Invalid => {
            Unread::Corrupt
        }
        LoadPdfError::Decryption(_) => Unread::Encrypted,
    })?;
    if pdf.pages().len() as u64 > request.max_pages {
        return Err(Unread::TooManyPages);
    }
    let catalog = pdf.xref().get::<Dict<'_>>(pdf.xref().root_id()).unwrap_or_default();
    let (mut warnings, mut links) = (Warnings::default(), Links::default());
    let (cache, settings) = (InterpreterCache::new(), InterpreterSettings::default());
    let mut seen: Vec<_> =
        pdf.pages().iter().map(|page| look_at(page, &cache, &settings, &mut links)).collect();
    if request.is_all_scans {
        seen.iter_mut().for_each(Seen::forget_text);
        links = Links::default();
    }
    let form = xfa::values(&catalog).filter(|_| !request.is_all_scans).transpose()?;
    let has_files = embedded::hand_over(&catalog, pdf.pages(), parts) > 0;

    let numbers = |applies: fn(&Seen) -> bool| {
        Vec::from_iter((1..).zip(&seen).filter(|(_, page)| applies(page)).map(|(number, _)| number))
    };
    let (unread, damaged) = (numbers(|page| page.needs_ocr), numbers(|page| page.has_lost_content));
    let why_no_text = match () {
        () if is_cut_short || seen.is_empty() || !damaged.is_empty() => Unread::Corrupt,
        () if seen.iter().any(|page| page.has_picture || page.needs_ocr) => Unread::NeedsOcr,
        () => Unread::Empty,
    };
    if seen.iter().any(|page| page.hid_text) {
        warnings.add(Warning::HiddenText);
    }
    warnings.add_for_pages(Warning::NeedsOcr, unread);
    warnings.add_for_pages(Warning::OcrText, numbers(|page| page.has_ocr_text));
    warnings.add_for_pages(Warning::Damaged, damaged);
    if is_cut_short {
        warnings.add(Warning::Damaged);
    }
    if let Some((values, last)) = form.zip(seen.last_mut()) {
        warnings.add(Warning::XfaForm);
        last.text = format!("{}\n\n{values}", last.text);
    }

    // A stamp or a page number on each sheet does not make a scan readable.
    let is_readable = seen.iter().any(|page| !page.needs_ocr || page.has_body_text);
    let texts = seen.iter().map(|page| &*page.text).filter(|text| is_readable && !text.is_empty());
    let mut part =
        Part::new(Kind::Pdf, texts.collect::<Vec<_>>().join("\n\n"), warnings).with_links(links);
    let has_scans = seen.iter().any(Seen::is_scan);
    if part.text.is_empty() && !has_scans && !has_files {
        return Err(why_no_text);
    }
    let page_text = |mut page: Seen| {
        drop_invisible(&mut page.text, &mut part.warnings);
        PageText { is_scan: page.is_scan(), is_too_large: page.has_huge_picture, text: page.text }
    };
    let pages = seen.into_iter().filter(|_| has_scans).map(page_text).collect();
    Ok(Answer { part, pages })
}

fn is_cut_short(bytes: &[u8]) -> bool {
    let ending = bytes
        .iter()
        .rposition(|byte| !matches!(byte, 0 | b' ' | b'\r' | b'\n'))
        .map_or(0, |last| last + 1);
    !bytes[ending.saturating_sub(1_024)..].windows(5).any(|window| window == b"%%EOF")
}

fn look_at<'a>(
    page: &Page<'a>,
    cache: &InterpreterCache<'a>,
    settings: &InterpreterSettings,
    links: &mut Links,
) -> Seen {
    let (width, height) = page.render_dimensions();
    let paper = Rect::new(0.0, 0.0, width.into(), height.into());
    let to_paper = page.initial_transform(true).to_kurbo();
    let mut context = Context::new(to_paper, paper, cache, page.xref(), settings.clone());
    let mut canvas = Canvas::new(paper);
    interpret_page(page, &mut context, &mut canvas);
    let (mut seen, marks) = canvas.finish();
    seen.text = Annotations::of(page, to_paper).text_with(marks, links);
    seen.has_lost_content = page.raw().contains_key(b"Contents") && page.page_stream().is_none();
    seen
}

#[cfg(test)]
mod tests;
