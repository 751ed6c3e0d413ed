//! Outlook's own forms of mail. `.msg` and `winmail.dat` are two containers for the same properties.

mod msg;
mod properties;
mod tnef;

use lazaret_reading::{
    Address, Envelope, Kind, Label, Links, Part, Parts, Unread, Warning, Warnings,
};

pub(crate) use self::msg::compound_file;
use self::properties::{Properties, id};
pub(crate) use self::tnef::winmail;
use crate::{html, mail, rtf, text};

#[derive(Default)]
struct Message {
    properties: Properties,
    recipients: Vec<Properties>,
    attachments: Vec<Properties>,
}

impl Message {
    fn into_part(mut self, mut warnings: Warnings, parts: &mut dyn Parts) -> Part {
        let code_page = self
            .properties
            .number(id::CODE_PAGE)
            .or(self.properties.number(id::INTERNET_CODE_PAGE));
        for properties in
            self.recipients.iter_mut().chain(&mut self.attachments).chain([&mut self.properties])
        {
            properties.code_page = code_page;
        }
        for attachment in &self.attachments {
            let label = Label {
                name: attachment.first_text(&[id::LONG_FILE_NAME, id::FILE_NAME, id::DISPLAY_NAME]),
                content_type: attachment
                    .text(id::MIME_TYPE)
                    .unwrap_or_else(|| "application/octet-stream".to_owned()),
                inline: attachment.text(id::CONTENT_ID).is_some(),
                ..Label::default()
            };
            match attachment.bytes(id::ATTACHED_DATA) {
                Some(mut bytes) => parts.hand(label, Ok(&mut bytes)),
                // It is a link to a file elsewhere, or an embedded object.
                None => parts.hand(label, Err(Unread::Unsupported)),
            }
        }
        let (envelope, (body, links)) = (self.envelope(&mut warnings), self.body(&mut warnings));
        let mut part = Part::new(Kind::Mail, body, warnings).with_links(links);
        part.envelope = Some(mail::tidied(envelope, &mut part.warnings));
        part
    }

    /// The richest body that has text, as Outlook shows it.
    fn body(&self, warnings: &mut Warnings) -> (String, Links) {
        let properties = &self.properties;
        let has_text = |(text, _): &(String, Links)| !text.trim().is_empty();
        let source = match properties.is_unicode(id::HTML_BODY) {
            true => properties.text(id::HTML_BODY).map(Into::into),
            false => properties.bytes(id::HTML_BODY).map(|bytes| {
                text::decode_code_page(bytes, properties.number(id::INTERNET_CODE_PAGE))
            }),
        };
        let from_html = source.map(|source| html::to_text(&source, warnings)).filter(has_text);
        let from_rtf = || {
            let source = decompressed(properties.bytes(id::RTF_BODY)?).or_else(|| {
                warnings.add(Warning::Damaged);
                None
            });
            Some(rtf::to_text(&source?, warnings)).filter(has_text)
        };
        let plain = || (properties.text(id::BODY).unwrap_or_default(), Links::default());
        from_html.or_else(from_rtf).unwrap_or_else(plain)
    }

    /// A received message keeps its Internet headers, which fill in what the properties lack.
    fn envelope(&self, warnings: &mut Warnings) -> Envelope {
        let properties = &self.properties;
        let sent = properties
            .text(id::INTERNET_HEADERS)
            .and_then(|headers| mail::envelope_of(&headers, warnings))
            .unwrap_or_default();
        let ids = |id| {
            properties.text(id).map(|ids| {
                ids.split_whitespace()
                    .map(|id| id.trim_matches(['<', '>']).to_owned())
                    .collect::<Vec<_>>()
            })
        };
        let recipients = |kind: u32, otherwise: Vec<Address>| {
            let listed = self
                .recipients
                .iter()
                .filter(|recipient| recipient.number(id::RECIPIENT_TYPE).unwrap_or(1) & 3 == kind);
            let listed: Vec<_> = listed
                .filter_map(|recipient| {
                    address(recipient, &[id::DISPLAY_NAME], &id::RECIPIENT_ADDRESSES)
                })
                .collect();
            if listed.is_empty() { otherwise } else { listed }
        };
        Envelope {
            subject: properties.text(id::SUBJECT).or(sent.subject),
            from: sent
                .from
                .or_else(|| address(properties, &id::SENDER_NAMES, &id::SENDER_ADDRESSES)),
            to: recipients(1, sent.to),
            cc: recipients(2, sent.cc),
            bcc: recipients(3, sent.bcc),
            date: sent
                .date
                .or_else(|| properties.time(id::SENT).or_else(|| properties.time(id::DELIVERED))),
            message_id: sent.message_id.or_else(|| ids(id::MESSAGE_ID)?.pop()),
            in_reply_to: ids(id::IN_REPLY_TO).unwrap_or(sent.in_reply_to),
            references: ids(id::REFERENCES).unwrap_or(sent.references),
            ..sent
        }
    }
}

/// Exchange also keeps directory paths in address properties, and those are passed over.
fn address(properties: &Properties, names: &[u16], addresses: &[u16]) -> Option<Address> {
    let name = properties.first_text(names);
    let address = addresses
        .iter()
        .filter_map(|&id| properties.text(id))
        .find(|address| address.contains('@'));
    (name.is_some() || address.is_some()).then_some(Address { name, address })
}

/// `compressed_rtf` trusts the sizes in the header, and gives each byte as a character.
fn decompressed(packed: &[u8]) -> Option<Vec<u8>> {
    let size = |at: usize| Some(u32::from_le_bytes(*packed.get(at..)?.first_chunk()?) as usize);
    let (packed, unpacked_size) = (packed.get(..size(0)?.checked_add(4)?)?, size(4)?);
    match packed.get(8..12)? {
        b"MELA" => Some(packed.get(16..)?.to_vec()),
        _ if packed.len() < 16 || unpacked_size / 9 > packed.len() => None,
        _ => Some(
            compressed_rtf::decompress_rtf(packed).ok()?.chars().map(|byte| byte as u8).collect(),
        ),
    }
}
