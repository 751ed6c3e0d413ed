//! MAPI properties: the numbered fields of a message, a recipient or an attachment.

use std::collections::BTreeMap;

use mail_parser::DateTime;

use crate::text;

pub(super) mod id {
    pub(crate) const SUBJECT: u16 = 0x0037;
    pub(crate) const SENT: u16 = 0x0039;
    pub(crate) const INTERNET_HEADERS: u16 = 0x007d;
    pub(crate) const RECIPIENT_TYPE: u16 = 0x0c15;
    pub(crate) const DELIVERED: u16 = 0x0e06;
    pub(crate) const BODY: u16 = 0x1000;
    pub(crate) const RTF_BODY: u16 = 0x1009;
    pub(crate) const HTML_BODY: u16 = 0x1013;
    pub(crate) const MESSAGE_ID: u16 = 0x1035;
    pub(crate) const REFERENCES: u16 = 0x1039;
    pub(crate) const IN_REPLY_TO: u16 = 0x1042;
    pub(crate) const DISPLAY_NAME: u16 = 0x3001;
    pub(crate) const ATTACHED_DATA: u16 = 0x3701;
    pub(crate) const FILE_NAME: u16 = 0x3704;
    pub(crate) const LONG_FILE_NAME: u16 = 0x3707;
    pub(crate) const MIME_TYPE: u16 = 0x370e;
    pub(crate) const CONTENT_ID: u16 = 0x3712;
    pub(crate) const INTERNET_CODE_PAGE: u16 = 0x3fde;
    pub(crate) const CODE_PAGE: u16 = 0x3ffd;
    /// For these three, the one that Outlook shows comes first.
    pub(crate) const SENDER_NAMES: [u16; 2] = [0x0042, 0x0c1a];
    pub(crate) const SENDER_ADDRESSES: [u16; 4] = [0x5d02, 0x0065, 0x5d01, 0x0c1f];
    pub(crate) const RECIPIENT_ADDRESSES: [u16; 2] = [0x39fe, 0x3003];
}

pub(super) mod kind {
    pub(crate) const INTEGER: u16 = 0x0003;
    pub(crate) const OBJECT: u16 = 0x000d;
    pub(crate) const ANSI: u16 = 0x001e;
    pub(crate) const UNICODE: u16 = 0x001f;
    pub(crate) const TIME: u16 = 0x0040;
    pub(crate) const BINARY: u16 = 0x0102;
}

#[derive(Default)]
pub(super) struct Properties {
    values: BTreeMap<u16, (u16, Vec<u8>)>,
    pub(super) code_page: Option<u32>,
}

impl Properties {
    pub(super) fn set(&mut self, id: u16, kind: u16, value: Vec<u8>) {
        self.values.insert(id, (kind, value));
    }

    pub(super) fn bytes(&self, id: u16) -> Option<&[u8]> {
        self.values.get(&id).map(|(_, value)| value.as_slice())
    }

    pub(super) fn is_unicode(&self, id: u16) -> bool {
        self.values.get(&id).is_some_and(|(kind, _)| *kind == kind::UNICODE)
    }

    pub(super) fn text(&self, id: u16) -> Option<String> {
        let text = match self.is_unicode(id) {
            true => encoding_rs::UTF_16LE.decode(self.bytes(id)?).0,
            false => text::decode_code_page(self.bytes(id)?, self.code_page),
        };
        Some(text.trim_end_matches('\0').to_owned()).filter(|text| !text.is_empty())
    }

    pub(super) fn first_text(&self, ids: &[u16]) -> Option<String> {
        ids.iter().find_map(|&id| self.text(id))
    }

    pub(super) fn number(&self, id: u16) -> Option<u32> {
        Some(u32::from_le_bytes(*self.bytes(id)?.first_chunk()?))
    }

    /// Windows counts tenths of a microsecond from the year 1601.
    pub(super) fn time(&self, id: u16) -> Option<String> {
        const FROM_1601_TO_1970: i64 = 11_644_473_600;
        const YEAR_3000: i64 = 32_503_680_000;
        let seconds =
            i64::from_le_bytes(*self.bytes(id)?.first_chunk()?) / 10_000_000 - FROM_1601_TO_1970;
        (0..YEAR_3000).contains(&seconds).then(|| DateTime::from_timestamp(seconds).to_rfc3339())
    }
}
