//! The bytes of one MIME part.

use std::borrow::Cow;

use lazaret_reading::{Warning, Warnings};
use mail_parser::decoders::base64::base64_decode;
use mail_parser::{MessagePart, MimeHeaders, PartType};

/// The parser keeps a text part only as text, in whatever charset it claimed, and gives up on a
/// part at its first fault. So all but sound binary parts are decoded here, from the source.
pub(super) fn decoded<'a>(
    part: &'a MessagePart<'_>,
    source: &'a [u8],
    warnings: &mut Warnings,
) -> Cow<'a, [u8]> {
    if let PartType::Binary(bytes) | PartType::InlineBinary(bytes) = &part.body {
        return Cow::Borrowed(bytes);
    }
    let raw = source.get(part.offset_body as usize..part.offset_end as usize).unwrap_or_default();
    let is = |encoding: &str| {
        part.content_transfer_encoding()
            .is_some_and(|named| named.trim().eq_ignore_ascii_case(encoding))
    };
    if is("quoted-printable") {
        Cow::Owned(unquoted(raw))
    } else if is("base64") {
        Cow::Owned(base64_decode(raw).unwrap_or_else(|| {
            warnings.add(Warning::Damaged);
            // Lists append their footer in plain text, so the lines before the fault are still good.
            let lines = raw.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
            let is_base64 = |line: &&[u8]| {
                line.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(byte))
            };
            let sound = lines.take_while(is_base64).collect::<Vec<_>>().concat();
            base64_decode(&sound).filter(|bytes| !bytes.is_empty()).unwrap_or_else(|| raw.to_vec())
        }))
    } else {
        Cow::Borrowed(raw)
    }
}

/// Quoted-printable as clients read it: whatever is not a valid escape stands for itself.
fn unquoted(raw: &[u8]) -> Vec<u8> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    let ends = memchr::memchr_iter(b'=', raw).chain([raw.len()]);
    let mut pieces = ends.scan(0, |start, end| Some(&raw[std::mem::replace(start, end + 1)..end]));
    let mut bytes = Vec::with_capacity(raw.len());
    bytes.extend(pieces.next().unwrap_or_default());
    for piece in pieces {
        let padding = piece.iter().take_while(|byte| b" \t\r".contains(byte)).count();
        if let (Some(high), Some(low)) =
            (piece.first().and_then(digit), piece.get(1).and_then(digit))
        {
            bytes.push((high * 16 + low) as u8);
            bytes.extend(&piece[2..]);
        } else if let Some(next_line) = piece[padding..].strip_prefix(b"\n") {
            bytes.extend(next_line);
        } else if piece.as_ptr_range().end != raw.as_ptr_range().end || padding < piece.len() {
            bytes.push(b'=');
            bytes.extend(piece);
        }
    }
    bytes
}
