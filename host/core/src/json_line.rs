//! A result as one line of JSON that is safe to print.

use std::io::{self, Write};

use crate::text::is_terminal_control;
use serde::Serialize;
use serde_json::ser::Formatter;

/// Writes `result` and a line break.
pub fn write(sink: &mut impl Write, result: &impl Serialize) -> io::Result<()> {
    result.serialize(&mut serde_json::Serializer::with_formatter(&mut *sink, TerminalSafe))?;
    sink.write_all(b"\n")
}

/// Like [`write()`], but returns a string with no line break.
pub fn to_string(value: &impl Serialize) -> serde_json::Result<String> {
    let mut json = Vec::with_capacity(512);
    value.serialize(&mut serde_json::Serializer::with_formatter(&mut json, TerminalSafe))?;
    String::from_utf8(json).map_err(serde::ser::Error::custom)
}

/// Also escapes the terminal control characters that JSON leaves as they are, since people `cat`
/// result files.
struct TerminalSafe;

impl Formatter for TerminalSafe {
    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        sink: &mut W,
        mut text: &str,
    ) -> io::Result<()> {
        // Fast path: in UTF-8, every character that still needs escaping starts with one of these bytes.
        if !text
            .bytes()
            .fold(false, |found, byte| found | matches!(byte, 0x7f | 0xc2 | 0xd8 | 0xe2))
        {
            return sink.write_all(text.as_bytes());
        }
        while let Some((at, character)) =
            text.char_indices().find(|(_, character)| is_terminal_control(*character))
        {
            let (before, rest) = text.split_at(at);
            write!(sink, "{before}\\u{:04x}", u32::from(character))?;
            text = rest.strip_prefix(character).unwrap_or_default();
        }
        sink.write_all(text.as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_character_that_steers_a_terminal_is_escaped() {
        for character in (char::MIN..=char::MAX).filter(|it| is_terminal_control(*it)) {
            let mut line = Vec::new();
            write(&mut line, &character).unwrap();
            assert!(line.trim_ascii_end().iter().all(u8::is_ascii_graphic), "{character:?}");
        }
    }
}
