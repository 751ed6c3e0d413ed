//! Text that a header carries in pieces.
//!
//! Senders cut subjects and file names wherever a line is full, often within a character. The
//! parser decodes each piece alone, so the pieces are joined here first.

use std::borrow::Cow;
use std::collections::BTreeMap;

use encoding_rs::Encoding;
use mail_parser::{HeaderName, Message, MessagePart, MimeHeaders};

use super::parser;
use crate::text;

/// RFC 2047: joins neighbouring encoded words of one charset and encoding.
pub(super) fn with_words_joined(headers: &str) -> Cow<'_, str> {
    let (mut joined, mut copied, mut at) = (String::new(), 0, 0);
    let mut previous: Option<(&str, usize)> = None;
    let openings = memchr::memmem::Finder::new("=?");
    while let Some(start) = openings.find(&headers.as_bytes()[at..]).map(|found| at + found) {
        at = start + 2;
        let [charset, encoding, payload, rest] =
            headers[at..].splitn(4, '?').collect::<Vec<_>>()[..]
        else {
            break;
        };
        if encoding.len() != 1 || !rest.starts_with('=') {
            continue;
        }
        let opening = &headers[start..at + charset.len() + 3];
        let payload_start = start + opening.len();
        if let Some((_, end)) = previous.filter(|(same, end)| {
            same.eq_ignore_ascii_case(opening) && headers[end + 2..start].trim().is_empty()
        }) {
            joined.push_str(&headers[copied..end]);
            copied = payload_start;
        }
        // The parser knows a charset by fewer names than senders use.
        let better_name = text::encoding_named(charset)
            .map(Encoding::name)
            .filter(|name| *name != "UTF-8" && !name.eq_ignore_ascii_case(charset));
        if let Some(name) = better_name.filter(|_| copied <= at) {
            joined.extend([&headers[copied..at], name]);
            copied = at + charset.len();
        }
        // A stateful charset starts afresh in each word, and two resets in a row are an error.
        previous =
            Some((opening, payload_start + payload.len())).filter(|_| !charset.contains("2022"));
        at = payload_start + payload.len() + 2;
    }
    if copied == 0 { Cow::Borrowed(headers) } else { Cow::Owned(joined + &headers[copied..]) }
}

pub(super) fn file_name(message: &Message<'_>, part: &MessagePart<'_>) -> Option<String> {
    let raw = |from: u32, to: u32| {
        message.raw_message.get(from as usize..to as usize).unwrap_or_default()
    };
    let parsed = part.attachment_name()?;
    let from_pieces =
        [(HeaderName::ContentDisposition, "filename"), (HeaderName::ContentType, "name")]
            .into_iter()
            .find_map(|(name, key)| {
                let header = part.headers.iter().find(|header| header.name == name)?;
                continued(&text::decode(raw(header.offset_start, header.offset_end), None), key)
            });
    let reparsed = || {
        let headers = text::decode(raw(part.offset_header, part.offset_body), None);
        Some(
            parser()
                .parse_headers(with_words_joined(&headers).as_bytes())?
                .attachment_name()?
                .to_owned(),
        )
    };
    let mended = from_pieces
        .or_else(|| parsed.contains(char::REPLACEMENT_CHARACTER).then(reparsed).flatten());
    Some(mended.unwrap_or_else(|| parsed.to_owned()))
}

/// RFC 2231: the value of `key*0*=utf-8''...; key*1*=...`, if the header has it in that form.
fn continued(header: &str, key: &str) -> Option<String> {
    let parameters = text::split_outside_quotes(header, ';', usize::MAX).into_iter();
    let pieces: BTreeMap<u32, (bool, &str)> = parameters
        .filter_map(|parameter| {
            let (name, value) = parameter.split_once('=')?;
            let (_, section) =
                name.trim().split_once('*').filter(|(name, _)| name.eq_ignore_ascii_case(key))?;
            Some((
                section.trim_end_matches('*').parse().ok()?,
                (section.ends_with('*'), value.trim().trim_matches('"')),
            ))
        })
        .collect();
    let mut pieces = pieces.into_values();
    let (_, first) = pieces.next().filter(|(is_encoded, _)| *is_encoded)?;
    let [charset, _language, first] = first.splitn(3, '\'').collect::<Vec<_>>()[..] else {
        return None;
    };
    let decoded =
        std::iter::once((true, first)).chain(pieces).flat_map(
            |(is_encoded, piece)| match is_encoded {
                true => percent_encoding::percent_decode_str(piece).collect(),
                false => piece.as_bytes().to_vec(),
            },
        );
    Some(text::decode(&decoded.collect::<Vec<_>>(), Some(charset)).into_owned())
}
