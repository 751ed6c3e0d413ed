//! The built-in `read` agent: a file in, what a person would see in it out.

mod html;
mod mail;
mod part;
mod sniff;
mod text;

use lazaret_guest::{Failure, File, agent};

use crate::part::{Attachment, Kind, Part, Unread};
use crate::sniff::Format;

/// How many messages may be forwarded inside one another.
const MAX_DEPTH: usize = 16;

/// Reads mail and text: sender, recipients, subject, date, thread, body and attachments.
#[agent(failures = ["empty", "unsupported", "corrupt", "encrypted", "too_deep"])]
fn read(file: File) -> Result<Part, Failure> {
    let declared = Declared { is_mail: file.name.to_lowercase().ends_with(".eml"), charset: None };
    read_part(&file.bytes, declared, 0).map_err(|unread| Failure::new(unread.code()))
}

/// What a file's name or headers say of it. It only settles what the content leaves open.
#[derive(Clone, Copy)]
struct Declared<'a> {
    is_mail: bool,
    charset: Option<&'a str>,
}

fn read_part(bytes: &[u8], declared: Declared<'_>, depth: usize) -> Result<Part, Unread> {
    if depth > MAX_DEPTH {
        return Err(Unread::TooDeep);
    }
    let (bytes, had_mark) = text::without_byte_order_mark(bytes);
    let bytes = text::with_line_feeds(bytes);
    let charset = if had_mark { Some("utf-8") } else { declared.charset };
    let mut part = match sniff::format(&bytes, declared.is_mail)? {
        Format::Mail => {
            let (mut part, enclosed) = mail::read(&bytes)?;
            let attach = |enclosed: mail::Enclosed| {
                let declared =
                    Declared { is_mail: enclosed.is_mail(), charset: enclosed.charset.as_deref() };
                let content = read_part(&enclosed.bytes, declared, depth + 1);
                Attachment::new(enclosed, content)
            };
            part.attachments = enclosed.into_iter().map(attach).collect();
            part
        }
        Format::Html => {
            let mut part = Part::new(Kind::Html);
            part.text = html::to_text(&text::decode(&bytes, charset), &mut part.warnings);
            part
        }
        Format::Text => {
            Part { text: text::decode(&bytes, charset).into_owned(), ..Part::new(Kind::Text) }
        }
    };
    text::tidy(&mut part.text, &mut part.warnings);
    Ok(part)
}

#[cfg(test)]
mod tests;
