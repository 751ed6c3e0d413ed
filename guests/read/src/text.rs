//! Bytes to text.

use std::borrow::Cow;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};
use mail_parser::decoders::charsets::map::charset_decoder;

use crate::part::{Warning, Warnings};

/// Enough for the detector to be sure, without paying for a whole large file.
const SAMPLE: usize = 64 << 10;

/// A file with a byte order mark as UTF-8 without one, and whether it had one.
pub(crate) fn without_byte_order_mark(bytes: &[u8]) -> (Cow<'_, [u8]>, bool) {
    match Encoding::for_bom(bytes) {
        None => (Cow::Borrowed(bytes), false),
        Some((encoding, length)) if encoding == UTF_8 => (Cow::Borrowed(&bytes[length..]), true),
        Some((encoding, _)) => {
            (Cow::Owned(encoding.decode(bytes).0.into_owned().into_bytes()), true)
        }
    }
}

/// Old Macs end a line with a carriage return alone.
pub(crate) fn with_line_feeds(bytes: Cow<'_, [u8]>) -> Cow<'_, [u8]> {
    match bytes.contains(&b'\n') || !bytes.contains(&b'\r') {
        true => bytes,
        false => bytes.iter().map(|&byte| if byte == b'\r' { b'\n' } else { byte }).collect(),
    }
}

/// Senders write `us-ascii` and `utf-8` on anything, so those two count as no declaration.
pub(crate) fn decode<'a>(bytes: &'a [u8], charset: Option<&str>) -> Cow<'a, str> {
    let declared =
        charset.map(str::trim).filter(|charset| !charset.to_lowercase().contains("ascii"));
    if let Some(decoder) = declared.and_then(|charset| charset_decoder(charset.as_bytes())) {
        return Cow::Owned(decoder(bytes));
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

/// Makes line ends `\n`, trims the ends, and drops characters that spell out text invisibly.
pub(crate) fn tidy(text: &mut String, warnings: &mut Warnings) {
    if text.contains('\r') {
        *text = text.replace("\r\n", "\n").replace('\r', "\n");
    }
    drop_invisible(text, warnings);
    text.truncate(text.trim_end().len());
    let first_line = text.len() - text.trim_start().len();
    text.drain(..text[..first_line].rfind('\n').map_or(0, |newline| newline + 1));
}

/// Unicode's tag characters mirror ASCII and show as nothing, yet a model reads them. Their one
/// honest use is a few of them after a black flag, for the flags of regions.
pub(crate) fn drop_invisible(text: &mut String, warnings: &mut Warnings) {
    const FIRST_BYTE_OF_A_TAG: u8 = 0xf3;
    if !text.as_bytes().contains(&FIRST_BYTE_OF_A_TAG) {
        return;
    }
    let mut allowed = 0_u8;
    text.retain(|character| {
        if !('\u{e0000}'..='\u{e007f}').contains(&character) {
            allowed = if character == '🏴' { 6 } else { 0 };
            return true;
        }
        let is_in_flag = allowed > 0;
        allowed = allowed.saturating_sub(1);
        if !is_in_flag {
            warnings.add(Warning::HiddenText);
        }
        is_in_flag
    });
}
