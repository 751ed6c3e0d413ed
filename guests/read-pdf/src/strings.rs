//! The text of a PDF's string objects.

use hayro_interpret::hayro_syntax::object::{self, Dict};

/// PDF's own encoding agrees with Latin-1, except for these from 0x80.
const FROM_0X80: &str = "•†‡…—–ƒ⁄‹›−‰„“”‘’‚™ﬁﬂŁŒŠŸŽıłœšž\u{fffd}€";

pub(crate) fn text_at(dict: &Dict<'_>, key: &[u8]) -> Option<String> {
    let own = |byte: u8| {
        byte.checked_sub(0x80)
            .and_then(|index| FROM_0X80.chars().nth(index.into()))
            .unwrap_or(byte.into())
    };
    let text = match dict.get::<object::String<'_>>(key)?.as_bytes() {
        [0xfe, 0xff, units @ ..] => String::from_utf16_lossy(
            &units.as_chunks().0.iter().copied().map(u16::from_be_bytes).collect::<Vec<_>>(),
        ),
        [0xef, 0xbb, 0xbf, text @ ..] => String::from_utf8_lossy(text).into_owned(),
        bytes => bytes.iter().copied().map(own).collect(),
    };
    let words: Vec<_> =
        text.split(['\r', '\n', '\t', '\0']).filter(|it| !it.trim().is_empty()).collect();
    (!words.is_empty()).then(|| words.join(" "))
}
