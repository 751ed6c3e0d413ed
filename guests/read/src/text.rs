//! Bytes to text.

use std::borrow::Cow;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};
use mail_parser::decoders::charsets::map::charset_decoder;

/// Enough for the detector to be sure, without paying for a whole large file.
const SAMPLE: usize = 64 << 10;

/// Makes a file with a byte order mark UTF-8 without one, and says whether it had one.
pub(crate) fn drop_byte_order_mark(bytes: &mut Vec<u8>) -> bool {
    match Encoding::for_bom(bytes) {
        None => return false,
        Some((encoding, length)) if encoding == UTF_8 => drop(bytes.drain(..length)),
        Some((encoding, _)) => *bytes = encoding.decode(bytes).0.into_owned().into_bytes(),
    }
    true
}

/// Old Macs end a line with a carriage return alone.
pub(crate) fn use_line_feeds(bytes: &mut [u8]) {
    if !bytes.contains(&b'\n') {
        bytes.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
    }
}

/// Like [`decode`], with no copy of text that is UTF-8 already.
pub(crate) fn into_decoded(bytes: Vec<u8>, charset: Option<&str>) -> String {
    match decode(&bytes, charset) {
        Cow::Borrowed(text) if text.len() == bytes.len() => {
            String::from_utf8(bytes).unwrap_or_default()
        }
        text => text.into_owned(),
    }
}

/// Text in one of Windows's numbered code pages, or in an unknown one.
pub(crate) fn decode_code_page(bytes: &[u8], code_page: Option<u32>) -> Cow<'_, str> {
    match code_page.and_then(|number| codepage::to_encoding(number.try_into().ok()?)) {
        Some(encoding) if encoding != UTF_8 => encoding.decode(bytes).0,
        _ => decode(bytes, None),
    }
}

/// Senders write `us-ascii` and `utf-8` on anything, so those two count as no declaration.
pub(crate) fn decode<'a>(bytes: &'a [u8], charset: Option<&str>) -> Cow<'a, str> {
    let declared =
        charset.map(str::trim).filter(|charset| !charset.to_lowercase().contains("ascii"));
    match declared.map(|charset| (charset, encoding_named(charset))) {
        Some((_, Some(encoding))) if encoding != UTF_8 => return encoding.decode(bytes).0,
        // The mail parser knows a few that the web does not, such as UTF-7.
        Some((charset, None)) => {
            if let Some(decoder) = charset_decoder(charset.as_bytes()) {
                return Cow::Owned(decoder(bytes));
            }
        }
        _ => {}
    }
    // ISO-2022-JP is valid UTF-8 too, and only its escapes give it away.
    if let Some(text) = str::from_utf8(bytes).ok().filter(|text| !text.contains('\u{1b}')) {
        return Cow::Borrowed(text);
    }
    let start = bytes
        .iter()
        .position(|&byte| !byte.is_ascii() || byte == 0x1b)
        .unwrap_or(0)
        .saturating_sub(16);
    let end = bytes.len().min(start + SAMPLE);
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Allow);
    detector.feed(&bytes[start..end], end == bytes.len());
    let (whole, broken) = bytes.utf8_chunks().fold((0, 0), |(whole, broken), chunk| {
        (
            whole + chunk.valid().chars().filter(|character| !character.is_ascii()).count(),
            broken + chunk.invalid().len(),
        )
    });
    // One stray byte in a UTF-8 text should cost one character, not all of them.
    let encoding =
        if whole > 2 * broken { UTF_8 } else { detector.guess(None, Utf8Detection::Allow) };
    encoding.decode(bytes).0
}

/// By its label on the web, or by its Windows number, as in `cp949`.
pub(crate) fn encoding_named(label: &str) -> Option<&'static Encoding> {
    let number = || {
        label
            .to_lowercase()
            .trim_start_matches(['x', '-'])
            .trim_start_matches("windows-")
            .trim_start_matches("cp")
            .trim_start_matches("ms")
            .parse()
            .ok()
    };
    // In mail, `utf-16` with no byte order mark is big-endian, which is not what the web means by it.
    Encoding::for_label_no_replacement(label.as_bytes())
        .map(
            |named| {
                if label.eq_ignore_ascii_case("utf-16") { encoding_rs::UTF_16BE } else { named }
            },
        )
        .or_else(|| codepage::to_encoding_no_replacement(number()?))
}

/// Whether a declared charset is one that nothing here decodes, so that the text is a guess or lost.
pub(crate) fn cannot_decode(bytes: &[u8], charset: &str) -> bool {
    match Encoding::for_label(charset.as_bytes()) {
        Some(encoding) => encoding == encoding_rs::REPLACEMENT,
        None => {
            encoding_named(charset).is_none()
                && charset_decoder(charset.as_bytes()).is_none()
                && str::from_utf8(bytes).is_err()
        }
    }
}

pub(crate) fn split_outside_quotes(text: &str, at: char, most: usize) -> Vec<&str> {
    let mut in_quotes = false;
    let is_split = |character| {
        in_quotes ^= character == '"';
        character == at && !in_quotes
    };
    text.splitn(most, is_split).collect()
}
