//! Internet mail.

mod body;
mod envelope;
mod headers;
mod names;
mod transfer;

use std::borrow::Cow;
use std::mem::ManuallyDrop;

use mail_parser::MessageParser;

pub(crate) use self::envelope::Envelope;
pub(crate) use self::headers::{is_mail, is_mailbox};
use crate::part::{Kind, Part, Unread};

/// A file inside a mail, decoded for transfer but not yet read.
pub(crate) struct Enclosed {
    pub(crate) name: Option<String>,
    pub(crate) content_type: String,
    pub(crate) charset: Option<String>,
    pub(crate) inline: bool,
    pub(crate) bytes: Vec<u8>,
}

impl Enclosed {
    pub(crate) fn is_mail(&self) -> bool {
        matches!(
            self.content_type.as_str(),
            "message/rfc822" | "message/global" | "text/rfc822-headers"
        )
    }
}

pub(crate) fn read(bytes: &[u8]) -> Result<(Part, Vec<Enclosed>), Unread> {
    let bytes: Cow<'_, [u8]> = headers::mended(bytes.trim_ascii_start());
    // Dropping recurses through forwarded messages, however many. The sandbox frees it all anyway.
    let message = ManuallyDrop::new(parser().parse(&*bytes).ok_or(Unread::Corrupt)?);
    let mut part = Part::new(Kind::Mail);
    part.envelope = Some(Envelope::of(&message, &mut part.warnings));
    let body::Body { text, enclosed } = body::read(&message, &mut part.warnings)?;
    part.text = text;
    Ok((part, enclosed))
}

/// Trace headers are most of a mail's header block, and parsing them would be wasted.
fn parser() -> MessageParser {
    MessageParser::new().with_minimal_headers().with_message_ids().default_header_raw()
}
