//! The built-in `read` agent: a file in, what a person would see in it out.
//!
//! It reads one file. Whatever is inside that file goes back to the host, to be read in a sandbox
//! of its own. PDF and office files go to readers of their own, so that mail does not pay for them.

mod archive;
mod calendar;
mod file;
mod html;
mod image;
mod mail;
mod outlook;
mod rtf;
mod sniff;
mod text;

use lazaret_guest::{Failure, File, agent};
use lazaret_reading::{Host, Part, Request};

use crate::file::read_file;

/// Reads mail, documents, tables and archives as the text that a person would see.
#[agent(
    capabilities = ["parts"],
    failures = ["empty", "unsupported", "corrupt", "encrypted", "needs_ocr", "too_deep",
        "for_pdf_reader", "for_office_reader", "for_doc_reader"]
)]
fn read(request: Request, file: File) -> Result<Part, Failure> {
    Ok(read_file(&request, &file.name, file.bytes, &mut Host)?)
}

#[cfg(test)]
mod tests;
