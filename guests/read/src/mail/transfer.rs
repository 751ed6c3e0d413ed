//! The bytes of one MIME part.

use std::borrow::Cow;

use mail_parser::decoders::base64::base64_decode;
use mail_parser::{MessagePart, MimeHeaders, PartType};
use quoted_printable::ParseMode;

use crate::part::{Warning, Warnings};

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
        // That decoder drops the bytes that a sender should have escaped, so they are escaped first.
        let escaped: Cow<'_, [u8]> = match raw.is_ascii() {
            true => Cow::Borrowed(raw),
            false => {
                raw.iter()
                    .flat_map(|&byte| {
                        if byte.is_ascii() { vec![byte] } else { format!("={byte:02X}").into() }
                    })
                    .collect()
            }
        };
        quoted_printable::decode(escaped, ParseMode::Robust).map_or(Cow::Borrowed(raw), Cow::Owned)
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
