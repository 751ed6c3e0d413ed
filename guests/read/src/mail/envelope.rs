//! Who a mail is from and to, and where it stands in its thread.

use std::collections::BTreeMap;

use mail_parser::{Addr, DateTime, HeaderName, HeaderValue, Message};
use schemars::JsonSchema;
use serde::Serialize;

use crate::part::{Warning, Warnings};
use crate::text::drop_invisible;

/// The headers that tell a person's mail from a machine's, and how pressing its sender thinks it.
const KEPT: [&str; 13] = [
    "auto-submitted",
    "content-type",
    "importance",
    "list-id",
    "list-post",
    "list-unsubscribe",
    "precedence",
    "return-path",
    "x-auto-response-suppress",
    "x-autoreply",
    "x-autorespond",
    "x-failed-recipients",
    "x-priority",
];

#[derive(Serialize, JsonSchema)]
pub(crate) struct Envelope {
    subject: Option<String>,
    from: Option<Address>,
    to: Vec<Address>,
    cc: Vec<Address>,
    bcc: Vec<Address>,
    reply_to: Vec<Address>,
    #[schemars(extend("format" = "date-time"))]
    date: Option<String>,
    message_id: Option<String>,
    in_reply_to: Vec<String>,
    references: Vec<String>,
    headers: BTreeMap<&'static str, String>,
}

#[derive(Serialize, JsonSchema)]
struct Address {
    name: Option<String>,
    address: Option<String>,
}

impl Envelope {
    pub(super) fn of(message: &Message<'_>, warnings: &mut Warnings) -> Self {
        let first = |header| message.header_values(header).next();
        if [HeaderName::From, HeaderName::Subject]
            .into_iter()
            .any(|header| message.header_values(header).nth(1).is_some())
        {
            warnings.add(Warning::RepeatedHeader);
        }
        let date = first(HeaderName::Date).and_then(HeaderValue::as_datetime).and_then(in_utc);
        if date.is_none() && message.header_raw(HeaderName::Date).is_some() {
            warnings.add(Warning::BadDate);
        }
        let mut visible = |text: &str| {
            let mut text = text.to_owned();
            drop_invisible(&mut text, warnings);
            text
        };
        let subject = first(HeaderName::Subject).and_then(HeaderValue::as_text).map(&mut visible);
        let mut addresses = |header| -> Vec<_> {
            let lists = message.header_values(header).filter_map(HeaderValue::as_address);
            let address = |addr: &Addr<'_>| Address {
                name: addr.name().map(&mut visible),
                address: addr.address().map(&mut visible),
            };
            lists.flat_map(|list| list.iter()).map(address).collect()
        };
        Self {
            subject,
            from: addresses(HeaderName::From).into_iter().next(),
            to: addresses(HeaderName::To),
            cc: addresses(HeaderName::Cc),
            bcc: addresses(HeaderName::Bcc),
            reply_to: addresses(HeaderName::ReplyTo),
            date,
            message_id: message.message_id().map(str::to_owned),
            in_reply_to: ids(message.in_reply_to()),
            references: ids(message.references()),
            headers: kept_headers(message),
        }
    }
}

/// `None` for a day that does not exist, which would otherwise become one in the next month.
fn in_utc(date: &DateTime) -> Option<String> {
    let exists =
        date.is_valid() && DateTime::from_timestamp(date.to_timestamp_local()).day == date.day;
    exists.then(|| DateTime::from_timestamp(date.to_timestamp()).to_rfc3339())
}

fn ids(header: &HeaderValue<'_>) -> Vec<String> {
    header.as_text_list().unwrap_or_default().iter().map(ToString::to_string).collect()
}

fn kept_headers(message: &Message<'_>) -> BTreeMap<&'static str, String> {
    let kept = message.headers().iter().filter_map(|header| {
        let name = KEPT.into_iter().find(|name| header.name().eq_ignore_ascii_case(name))?;
        let raw =
            message.raw_message.get(header.offset_start as usize..header.offset_end as usize)?;
        Some((name, String::from_utf8_lossy(raw).split_whitespace().collect::<Vec<_>>().join(" ")))
    });
    kept.collect()
}
