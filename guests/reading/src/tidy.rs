use crate::{Warning, Warnings};

/// Makes line ends `\n`, trims the ends, and drops characters that spell out text invisibly.
pub(crate) fn tidy(text: &mut String, warnings: &mut Warnings) {
    if memchr::memchr(b'\r', text.as_bytes()).is_some() {
        // In place, since a second copy of a large text may not fit.
        let mut bytes = std::mem::take(text).into_bytes();
        let (mut read, mut written) = (0, 0);
        while let Some(length) = memchr::memchr(b'\r', &bytes[read..]) {
            bytes.copy_within(read..read + length, written);
            bytes[written + length] = b'\n';
            (read, written) = (read + length + 1, written + length + 1);
            read += usize::from(bytes.get(read) == Some(&b'\n'));
        }
        bytes.drain(written..read);
        *text = String::from_utf8(bytes).unwrap_or_default();
    }
    drop_invisible(text, warnings);
    text.truncate(text.trim_end().len());
    let first_line = text.len() - text.trim_start().len();
    text.drain(..text[..first_line].rfind('\n').map_or(0, |newline| newline + 1));
}

/// Unicode's tag characters mirror ASCII and show as nothing, yet a model reads them. Their one
/// honest use is a few of them after a black flag, for the flags of regions.
pub fn drop_invisible(text: &mut String, warnings: &mut Warnings) {
    const FIRST_BYTE_OF_A_TAG: u8 = 0xf3;
    if memchr::memchr(FIRST_BYTE_OF_A_TAG, text.as_bytes()).is_none() {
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
