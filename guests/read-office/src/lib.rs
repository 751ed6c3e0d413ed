//! Reads office documents for the built-in `read` agent.

mod open_document;
mod package;
mod sheets;
mod slides;
mod word;
mod xml;

use lazaret_guest::{Failure, File, agent};
use lazaret_reading::{Host, Part, Parts, Request, Unread};

use crate::package::Package;

/// Reads the text that a Word, PowerPoint, Excel or OpenDocument file shows.
#[agent(
    capabilities = ["parts"],
    failures = ["empty", "unsupported", "corrupt", "encrypted", "needs_ocr", "too_many_pages", "too_many_cells", "too_large_expanded"]
)]
fn read_office(request: Request, file: File) -> Result<Part, Failure> {
    Ok(read(&request, &file.bytes, &mut Host)?)
}

fn read(request: &Request, bytes: &[u8], parts: &mut dyn Parts) -> Result<Part, Unread> {
    if !bytes.starts_with(b"PK") {
        return sheets::xls(bytes, request)?.with_text_or(Unread::Empty);
    }
    let mut package = Package::open(bytes, request.max_expanded)?;
    let mut imported = Vec::new();
    let part = if package.has("content.xml") {
        open_document::read(&mut package, request)
    } else {
        let main = package
            .links("")?
            .into_iter()
            .find(|link| link.kind == "officeDocument")
            .ok_or(Unread::Unsupported)?
            .target;
        match package.root_name(&main)?.as_str() {
            "document" => word::read(&mut package, &main, &mut imported),
            "presentation" => slides::read(&mut package, &main, request),
            "workbook" => sheets::xlsx(bytes, &mut package, &main, request),
            package::BINARY => sheets::xlsb(bytes, &mut package, &main, request),
            _ => Err(Unread::Unsupported),
        }
    }?;
    let pictures = package.large_pictures();
    // A scan that was pasted into an empty document is read as its attachment.
    if part.text.is_empty() && imported.is_empty() && pictures.is_empty() {
        return Err(if package.has_picture() { Unread::NeedsOcr } else { Unread::Empty });
    }
    imported.iter().chain(&pictures).for_each(|name| package.hand_over(name, parts));
    Ok(part)
}

#[cfg(test)]
mod tests;
