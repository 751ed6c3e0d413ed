//! Chooses the reader for a file.

use lazaret_reading::{Kind, Part, Parts, Request, Unread, Warnings};

use crate::sniff::{self, Binary, Textual};
use crate::{archive, calendar, html, image, mail, outlook, rtf, text};

pub(crate) fn read_file(
    request: &Request,
    name: &str,
    mut bytes: Vec<u8>,
    parts: &mut dyn Parts,
) -> Result<Part, Unread> {
    match sniff::binary(&bytes) {
        Some(Binary::Pdf) => return Err(Unread::ForPdfReader),
        Some(Binary::Zip) => return archive::zip(&bytes, parts),
        Some(Binary::Gzip) => return archive::gzip(name, &bytes, parts),
        Some(Binary::Compound) => return outlook::compound_file(&bytes, request, parts),
        Some(Binary::Tnef) => return outlook::winmail(&bytes, parts),
        Some(Binary::Signed) => return archive::signed(name, &bytes, parts),
        Some(Binary::Rtf) => return rtf::read(&bytes),
        None => {}
    }
    let had_mark = text::drop_byte_order_mark(&mut bytes);
    let format = match sniff::textual(&mut bytes, name, &request.content_type) {
        Err(Unread::Unsupported) => return image::describe(&bytes),
        format => format?,
    };
    let can_declare = matches!(format, Textual::Html | Textual::Plain(Kind::Xml));
    let own_charset = can_declare.then(|| sniff::own_charset(&bytes)).flatten();
    let charset = request.charset.as_deref().or(own_charset.as_deref()).filter(|_| !had_mark);
    let mut warnings = Warnings::default();
    let (kind, text) = match format {
        Textual::Mail => return mail::read(&bytes, request, parts),
        Textual::Mailbox => return Ok(archive::mailbox(&bytes, parts)),
        Textual::Html => {
            let (text, links) = html::to_text(&text::decode(&bytes, charset), &mut warnings);
            return Part::new(Kind::Html, text, warnings)
                .with_links(links)
                .with_text_or(Unread::Empty);
        }
        Textual::Calendar => (Kind::Calendar, calendar::to_text(&bytes, charset)),
        Textual::Plain(_) if bytes.trim_ascii_start().starts_with(mail::PGP_ARMOUR.as_bytes()) => {
            return Err(Unread::Encrypted);
        }
        Textual::Plain(kind) => (kind, text::into_decoded(bytes, charset)),
    };
    Part::new(kind, text, warnings).with_text_or(Unread::Empty)
}
