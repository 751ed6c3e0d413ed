//! Tells a file's format from its content.

use crate::mail;
use crate::part::Unread;

pub(crate) enum Format {
    Mail,
    Html,
    Text,
}

/// Formats that begin like text and are not.
const NOT_PLAIN: [&[u8]; 3] = [b"%PDF-", b"{\\rtf", b"%!PS"];

pub(crate) fn format(bytes: &[u8], declared_mail: bool) -> Result<Format, Unread> {
    let content = bytes.trim_ascii_start();
    let start = &content[..content.len().min(1_024)];
    let is_control =
        |byte: &&u8| byte.is_ascii_control() && !byte.is_ascii_whitespace() && **byte != 0x1b;
    let opens_with = |tag: &str| {
        start.get(..tag.len()).is_some_and(|opening| opening.eq_ignore_ascii_case(tag.as_bytes()))
    };
    match () {
        () if content.is_empty() => Err(Unread::Empty),
        () if mail::is_mailbox(content) => Err(Unread::Unsupported),
        () if mail::is_mail(content, declared_mail) => Ok(Format::Mail),
        () if NOT_PLAIN.iter().any(|magic| start.starts_with(magic)) => Err(Unread::Unsupported),
        () if start.iter().filter(is_control).count() * 32 > start.len() => {
            Err(Unread::Unsupported)
        }
        () if ["<!doctype html", "<html", "<head", "<body"].into_iter().any(opens_with) => {
            Ok(Format::Html)
        }
        () => Ok(Format::Text),
    }
}
