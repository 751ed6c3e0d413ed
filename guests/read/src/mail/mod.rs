//! Internet mail.

mod authentication;
mod body;
mod envelope;
mod headers;
mod names;
mod smime;
mod transfer;

use std::mem::ManuallyDrop;

use lazaret_reading::{Envelope, Kind, Part, Parts, Request, Unread, Warning, Warnings};
use mail_parser::{Message, MessageParser, MimeHeaders};

pub(crate) use self::envelope::tidied;
pub(crate) use self::headers::{is_mail, messages};
pub(crate) use self::smime::signed_content;

pub(crate) const PGP_ARMOUR: &str = "-----BEGIN PGP MESSAGE-----";

pub(crate) fn read(bytes: &[u8], request: &Request, parts: &mut dyn Parts) -> Result<Part, Unread> {
    let mut warnings = Warnings::default();
    let bytes = headers::mended(bytes.trim_ascii_start());
    let outer = parse(&bytes)?;
    let envelope = envelope::of(&outer, &mut warnings);

    let is_wrapped = ["pkcs7-mime", "x-pkcs7-mime"]
        .iter()
        .any(|subtype| outer.is_content_type("application", subtype));
    let signed = is_wrapped.then(|| signed_content(outer.root_part().contents())).transpose()?;
    let inner = signed.as_deref().map(parse).transpose()?;
    if is_wrapped {
        warnings.add(Warning::SignatureNotChecked);
    }
    let body = body::read(inner.as_ref().unwrap_or(&outer), request.max_nesting, &mut warnings)?;
    if body.text.trim_start().starts_with(PGP_ARMOUR) {
        return Err(Unread::Encrypted);
    }
    for (mut label, content) in body.enclosed {
        // Where there is no text, a picture is the message and no ornament.
        label.inline &= !body.text.trim().is_empty();
        parts.hand(label, Ok(&mut &*content));
    }
    let text = headers::typed_lines(&bytes) + &body.text;
    let mut part = Part::new(Kind::Mail, text, warnings).with_links(body.links);
    part.envelope = Some(tidied(envelope, &mut part.warnings));
    #[cfg(not(target_family = "wasm"))]
    free(outer);
    Ok(part)
}

/// Outside a sandbox the leak would cost page faults, and so flatter the sandbox in `make bench`.
#[cfg(not(target_family = "wasm"))]
fn free(message: ManuallyDrop<Message<'_>>) {
    if !message.parts.iter().any(|part| part.is_message()) {
        drop(ManuallyDrop::into_inner(message));
    }
}

/// The envelope in a block of headers.
pub(crate) fn envelope_of(headers: &str, warnings: &mut Warnings) -> Option<Envelope> {
    let headers = format!("{}\n\n", names::with_words_joined(headers.trim()));
    Some(envelope::of(&parser().parse_headers(&headers)?, warnings))
}

/// Dropping recurses through forwarded messages, however many. The sandbox frees it all anyway.
fn parse(bytes: &[u8]) -> Result<ManuallyDrop<Message<'_>>, Unread> {
    parser().parse(bytes).map(ManuallyDrop::new).ok_or(Unread::Corrupt)
}

/// Trace headers are most of a mail's header block, and parsing them would be wasted.
fn parser() -> MessageParser {
    MessageParser::new().with_minimal_headers().with_message_ids().default_header_ignore()
}
