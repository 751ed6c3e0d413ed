//! The header block as raw lines, before any parser has an opinion of it.

use std::borrow::Cow;

use super::names::with_words_joined;
use crate::text;

/// Headers that software writes, and a person typing a note does not.
const TRANSPORT: [&str; 7] = [
    "received",
    "return-path",
    "delivered-to",
    "message-id",
    "mime-version",
    "content-type",
    "content-transfer-encoding",
];
const PERSONAL: [&str; 6] = ["from", "to", "cc", "subject", "date", "reply-to"];

const THREADING: [&str; 6] = ["bcc", "sender", "references", "precedence", "importance", "status"];

fn lines(mut rest: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let length = memchr::memchr(b'\n', rest).map_or(rest.len(), |end| end + 1);
        rest.split_off(..length).filter(|line| !line.is_empty())
    })
}

/// The lines up to the first empty one.
fn block(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    lines(bytes).take_while(|line| !matches!(*line, b"\n" | b"\r\n"))
}

fn name(line: &[u8]) -> Option<&[u8]> {
    let name = line[..memchr::memchr(b':', &line[..line.len().min(200)])?].trim_ascii_end();
    (!name.is_empty() && name.iter().all(u8::is_ascii_graphic)).then_some(name)
}

fn is_one_of(line: &[u8], names: &[&str]) -> bool {
    name(line)
        .is_some_and(|name| names.iter().any(|known| name.eq_ignore_ascii_case(known.as_bytes())))
}

/// The line that an mbox puts before each message.
fn is_separator(line: &[u8]) -> bool {
    line.starts_with(b"From ") && name(line).is_none()
}

pub(crate) fn is_mail(bytes: &[u8], declared: bool) -> bool {
    let mut lines = block(bytes).skip_while(|line| is_separator(line)).take(2_000).peekable();
    if lines.peek().and_then(|line| name(line)).is_none() {
        return false;
    }
    let mut signs = 0;
    lines.any(|line| {
        signs += match line {
            _ if is_one_of(line, &TRANSPORT) => 2,
            _ if is_one_of(line, &["from"]) && line.contains(&b'@') => 2,
            _ => usize::from(is_one_of(line, &PERSONAL)),
        };
        signs >= if declared { 1 } else { 3 }
    })
}

/// A typed letter can begin like a mail, with lines such as "Amount: 20" among the headers. If no
/// software has handled it, those lines are part of its text.
pub(super) fn typed_lines(bytes: &[u8]) -> String {
    if block(bytes).any(|line| is_one_of(line, &TRANSPORT)) {
        return String::new();
    }
    let is_typed = |line: &&[u8]| {
        !is_one_of(line, &PERSONAL)
            && !is_one_of(line, &THREADING)
            && name(line).is_some_and(|name| !name.contains(&b'-'))
    };
    String::from_utf8_lossy(&block(bytes).filter(is_typed).collect::<Vec<_>>().concat())
        .into_owned()
}

/// The messages of an mbox. Anything else has none.
pub(crate) fn messages(mut rest: &[u8]) -> impl Iterator<Item = &[u8]> {
    let opens_message = |bytes: &[u8]| {
        let mut lines = lines(bytes);
        let has_time = |line: &[u8]| {
            line.windows(3).any(|three| matches!(three, [b'0'..=b'9', b':', b'0'..=b'9']))
        };
        bytes.starts_with(b"From ")
            && lines.next().is_some_and(|line| {
                has_time(line) && line.windows(4).any(|year| year.iter().all(u8::is_ascii_digit))
            })
            && lines.next().and_then(name).is_some()
    };
    std::iter::from_fn(move || {
        opens_message(rest).then_some(())?;
        let mut ends = lines(rest).scan(0, |end, line| {
            *end += line.len();
            Some(*end)
        });
        let end = ends.find(|&end| opens_message(&rest[end..])).unwrap_or(rest.len());
        rest.split_off(..end)
    })
}

/// Mends what would make the parser lose text: a body with no empty line before it, headers in a
/// legacy charset with no encoding, and a character that is split between two encoded words.
pub(super) fn mended(bytes: &[u8]) -> Cow<'_, [u8]> {
    let (mut length, mut body_starts) = (0, None);
    for line in block(bytes) {
        let continues = line.starts_with(b" ") || line.starts_with(b"\t");
        if is_one_of(line, &TRANSPORT) || is_one_of(line, &PERSONAL) {
            body_starts = None;
        } else if length > 0 && !continues && name(line).is_none() {
            body_starts = body_starts.or(Some(length));
        }
        length += line.len();
    }
    let (headers, rest) = bytes.split_at(body_starts.unwrap_or(length));
    let ends_in_a_header = rest.is_empty() && !headers.ends_with(b"\n");
    let gap: &[u8] = if body_starts.is_some() || ends_in_a_header { b"\n" } else { b"" };
    let decoded = text::decode(headers, None);
    match with_words_joined(&decoded) {
        joined if gap.is_empty() && joined.as_bytes() == headers => Cow::Borrowed(bytes),
        joined => Cow::Owned([joined.as_bytes(), gap, rest].concat()),
    }
}
