//! A result as one line of JSON that is safe to print.

use std::io::{self, Write};

use crate::text::steers_terminal;
use serde::Serialize;
use serde_json::ser::Formatter;

/// Writes `result` and a line break.
pub fn write(sink: &mut impl Write, result: &impl Serialize) -> io::Result<()> {
    result.serialize(&mut serde_json::Serializer::with_formatter(&mut *sink, TerminalSafe))?;
    sink.write_all(b"\n")
}

/// JSON escapes the first 32 control characters and no others, and result files get `cat`ted.
struct TerminalSafe;

impl Formatter for TerminalSafe {
    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        sink: &mut W,
        mut text: &str,
    ) -> io::Result<()> {
        if text.is_ascii() && !text.contains('\u{7f}') {
            return sink.write_all(text.as_bytes());
        }
        while let Some((at, character)) =
            text.char_indices().find(|(_, character)| steers_terminal(*character))
        {
            let (before, rest) = text.split_at(at);
            write!(sink, "{before}\\u{:04x}", u32::from(character))?;
            text = rest.strip_prefix(character).unwrap_or_default();
        }
        sink.write_all(text.as_bytes())
    }
}
