//! Helpers for self-contained HTML pages, which have no scripts and load nothing.

use std::fmt::{self, Display, Formatter, Write};

use lazaret_core::text::is_terminal_control;

/// Escapes text for HTML. Every string on a page must go through this.
pub(crate) struct Text<'a>(pub(crate) &'a str);

impl Display for Text<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| match character {
            '&' | '<' | '>' | '"' | '\'' => write!(f, "&#{};", u32::from(character)),
            '\n' | '\t' => f.write_char(character),
            _ if is_terminal_control(character) => write!(f, "{}", character.escape_default()),
            _ => f.write_char(character),
        })
    }
}

/// Writes the start of a page, up to and including `<body>`.
pub(crate) fn begin(f: &mut Formatter<'_>, title: &str) -> fmt::Result {
    write!(
        f,
        "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>{} · Lazaret</title>\n<style>\n{}</style></head><body>\n",
        Text(title),
        include_str!("page.css"),
    )
}

pub(crate) fn list<'a>(
    f: &mut Formatter<'_>,
    lines: impl IntoIterator<Item = (&'a str, impl AsRef<str>)>,
) -> fmt::Result {
    writeln!(f, "<dl>")?;
    for (label, text) in lines {
        writeln!(f, "<dt>{}</dt><dd>{}</dd>", Text(label), Text(text.as_ref()))?;
    }
    writeln!(f, "</dl>")
}
