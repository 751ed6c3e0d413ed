//! Reads PDF files for the built-in `read` agent.

mod canvas;
mod fields;
mod lines;

use hayro_interpret::hayro_syntax::page::Page;
use hayro_interpret::hayro_syntax::{DecryptionError, LoadPdfError, Pdf};
use hayro_interpret::kurbo::Rect;
use hayro_interpret::{
    Context, InterpreterCache, InterpreterSettings, TransformExt, interpret_page,
};
use lazaret_guest::{Failure, File, agent};
use lazaret_reading::{Kind, Part, Request, Unread, Warning, Warnings};

use crate::canvas::{Canvas, Seen};

/// Reads the text that a PDF shows.
#[agent(failures = ["empty", "corrupt", "encrypted", "needs_ocr", "too_many_pages"])]
fn read_pdf(request: Request, file: File) -> Result<Part, Failure> {
    Ok(read(&request, file.bytes)?)
}

fn read(request: &Request, bytes: Vec<u8>) -> Result<Part, Unread> {
    let ending = bytes
        .iter()
        .rposition(|byte| !matches!(byte, 0 | b' ' | b'\r' | b'\n'))
        .map_or(0, |last| last + 1);
    let is_cut_short =
        !bytes[ending.saturating_sub(1_024)..].windows(5).any(|window| window == b"%%EOF");
    // This tries the empty password, as viewers do.
    let pdf = Pdf::new(bytes).map_err(|error| match error {
        LoadPdfError::Decryption(DecryptionError::InvalidEncryption) | LoadPdfError::Invalid => {
            Unread::Corrupt
        }
        LoadPdfError::Decryption(_) => Unread::Encrypted,
    })?;
    let pages = pdf.pages();
    if pages.len() as u64 > request.max_pages {
        return Err(Unread::TooManyPages);
    }

    let (cache, settings) = (InterpreterCache::new(), InterpreterSettings::default());
    let (mut text, mut warnings) = (String::new(), Warnings::default());
    let (mut scanned, mut recognised, mut damaged, mut has_picture) =
        (Vec::new(), Vec::new(), Vec::new(), false);
    let mut is_all_scanned = true;
    for (number, page) in (1..).zip(pages.iter()) {
        let seen = look_at(page, &cache, &settings);
        let has_lost_content = page.raw().contains_key(b"Contents") && page.page_stream().is_none();
        for (list, applies) in [
            (&mut scanned, seen.needs_ocr),
            (&mut recognised, seen.has_ocr_text),
            (&mut damaged, has_lost_content),
        ] {
            list.extend(applies.then_some(number));
        }
        if seen.hid_text {
            warnings.add(Warning::HiddenText);
        }
        has_picture |= seen.has_picture;
        is_all_scanned &= seen.needs_ocr && !seen.has_body_text;
        for block in [seen.text, fields::undrawn(page)].iter().filter(|block| !block.is_empty()) {
            text.extend([block, "\n\n"]);
        }
    }

    let unread = match () {
        () if is_cut_short || pages.is_empty() || !damaged.is_empty() => Unread::Corrupt,
        () if has_picture || !scanned.is_empty() => Unread::NeedsOcr,
        () => Unread::Empty,
    };
    // A stamp or a page number on each sheet does not make a scan readable.
    if is_all_scanned {
        return Err(unread);
    }
    warnings.add_for_pages(Warning::NeedsOcr, scanned);
    warnings.add_for_pages(Warning::OcrText, recognised);
    warnings.add_for_pages(Warning::Damaged, damaged);
    if is_cut_short {
        warnings.add(Warning::Damaged);
    }
    Part::new(Kind::Pdf, text, warnings).with_text_or(unread)
}

fn look_at<'a>(
    page: &Page<'a>,
    cache: &InterpreterCache<'a>,
    settings: &InterpreterSettings,
) -> Seen {
    let (width, height) = page.render_dimensions();
    let paper = Rect::new(0.0, 0.0, width.into(), height.into());
    let mut context = Context::new(
        page.initial_transform(true).to_kurbo(),
        paper,
        cache,
        page.xref(),
        settings.clone(),
    );
    let mut canvas = Canvas::new(paper);
    interpret_page(page, &mut context, &mut canvas);
    canvas.finish()
}

#[cfg(test)]
mod tests;
