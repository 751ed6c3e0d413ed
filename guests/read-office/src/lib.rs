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
        return sheets::xls(bytes, request);
    }
    let mut package = Package::open(bytes, request.max_expanded)?;
    let read = if package.has("content.xml") {
        open_document::read(&mut package, request)
    } else {
        let main = package
            .links("")?
            .into_iter()
            .find(|link| link.kind == "officeDocument")
            .ok_or(Unread::Unsupported)?
            .target;
        match package.root_name(&main)?.as_str() {
            "document" => word::read(&mut package, &main, parts),
            "presentation" => slides::read(&mut package, &main, request),
            "workbook" => sheets::xlsx(bytes, request),
            _ => Err(Unread::Unsupported),
        }
    };
    if read.is_ok() {
        package.large_pictures().iter().for_each(|name| package.hand_over(name, parts));
    }
    match read {
        Err(Unread::Empty) if package.has_picture() => Err(Unread::NeedsOcr),
        read => read,
    }
}

#[cfg(test)]
mod tests;
