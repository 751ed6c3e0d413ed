//! `winmail.dat` (MS-OXTNEF): a run of attributes, two of which hold lists of properties.

use lazaret_reading::{Part, Parts, Unread, Warning, Warnings};

use super::Message;
use super::properties::{Properties, id, kind};

const SUBJECT: u16 = 0x8004;
const BODY: u16 = 0x800c;
const ATTACHMENT_DATA: u16 = 0x800f;
const ATTACHMENT_TITLE: u16 = 0x8010;
const ATTACHMENT_START: u16 = 0x9002;
const MESSAGE_PROPERTIES: u16 = 0x9003;
const ATTACHMENT_PROPERTIES: u16 = 0x9005;
const CODE_PAGE: u16 = 0x9007;

const MULTIPLE: u16 = 0x1000;
const GUID_LENGTH: usize = 16;

struct Bytes<'a>(&'a [u8]);

impl<'a> Bytes<'a> {
    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    fn u16(&mut self) -> Option<u16> {
        Some(u16::from_le_bytes(*self.take(2)?.first_chunk()?))
    }

    fn length(&mut self) -> Option<usize> {
        Some(u32::from_le_bytes(*self.take(4)?.first_chunk()?) as usize)
    }

    /// A length, that many bytes, and padding to a multiple of four.
    fn counted(&mut self) -> Option<&'a [u8]> {
        let length = self.length()?;
        let bytes = self.take(length)?;
        self.take((length.next_multiple_of(4) - length).min(self.0.len()));
        Some(bytes)
    }
}

pub(crate) fn winmail(bytes: &[u8], parts: &mut dyn Parts) -> Result<Part, Unread> {
    let (mut message, mut warnings) = (Message::default(), Warnings::default());
    let mut rest = Bytes(bytes.get(6..).ok_or(Unread::Corrupt)?);
    let mut is_whole = true;
    while is_whole && !rest.0.trim_ascii().is_empty() {
        is_whole = attribute(&mut rest, &mut message).is_some();
    }
    if !is_whole {
        warnings.add(Warning::Damaged);
    }
    let has_attachments = !message.attachments.is_empty();
    match message.into_part(warnings, parts) {
        part if has_attachments => Ok(part),
        part => part.with_text_or(if is_whole { Unread::Empty } else { Unread::Corrupt }),
    }
}

fn attribute(rest: &mut Bytes<'_>, message: &mut Message) -> Option<()> {
    let (_level, name, _type, length) = (rest.take(1)?, rest.u16()?, rest.u16()?, rest.length()?);
    let (value, _checksum) = (rest.take(length)?, rest.u16()?);
    match name {
        SUBJECT => message.properties.set(id::SUBJECT, kind::ANSI, value.to_vec()),
        BODY => message.properties.set(id::BODY, kind::ANSI, value.to_vec()),
        CODE_PAGE => message.properties.set(id::CODE_PAGE, kind::INTEGER, value.to_vec()),
        MESSAGE_PROPERTIES => properties(Bytes(value), &mut message.properties)?,
        ATTACHMENT_START => message.attachments.push(Properties::default()),
        ATTACHMENT_TITLE => {
            message.attachments.last_mut()?.set(id::FILE_NAME, kind::ANSI, value.to_vec())
        }
        ATTACHMENT_DATA => {
            message.attachments.last_mut()?.set(id::ATTACHED_DATA, kind::BINARY, value.to_vec())
        }
        ATTACHMENT_PROPERTIES => properties(Bytes(value), message.attachments.last_mut()?)?,
        _ => {}
    }
    Some(())
}

fn properties(mut list: Bytes<'_>, into: &mut Properties) -> Option<()> {
    for _ in 0..list.length()? {
        let (flagged_kind, id) = (list.u16()?, list.u16()?);
        // A named property carries its name, which is a number or a string.
        if id >= 0x8000 {
            list.take(GUID_LENGTH)?;
            if list.length()? == 0 {
                list.take(4)?
            } else {
                list.counted()?
            };
        }
        let kind = flagged_kind & !MULTIPLE;
        let is_counted = matches!(kind, kind::ANSI | kind::UNICODE | kind::BINARY | kind::OBJECT);
        for _ in 0..if is_counted || flagged_kind != kind { list.length()? } else { 1 } {
            let value = match kind {
                // An embedded message is itself a TNEF stream, after the name of its interface.
                kind::OBJECT => list.counted()?.get(GUID_LENGTH..)?,
                _ if is_counted => list.counted()?,
                0x0001..=0x0004 | 0x000a | 0x000b => list.take(4)?,
                0x0005..=0x0007 | 0x0014 | kind::TIME => list.take(8)?,
                0x0048 => list.take(GUID_LENGTH)?,
                _ => return None,
            };
            into.set(id, kind, value.to_vec());
        }
    }
    Some(())
}
