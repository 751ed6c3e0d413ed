//! Who a mail is from and to, and where it stands in its thread.

use std::borrow::Cow;
use std::collections::BTreeMap;

use lazaret_reading::{Address, Envelope, Warning, Warnings, drop_invisible};
use mail_parser::{Addr, DateTime, Header, HeaderName, HeaderValue, Message};

use super::authentication;

const MAX_LISTED: usize = 1_000;

/// The headers that tell a person's mail from a machine's, and how pressing its sender thinks it.
const KEPT: [&str; 16] = [
    "auto-submitted",
    "content-type",
    "importance",
    "list-id",
    "list-post",
    "list-unsubscribe",
    "precedence",
    "return-path",
    "x-apple-action",
    "x-auto-response-suppress",
    "x-autoreply",
    "x-autorespond",
    "x-failed-recipients",
    "x-google-group-id",
    "x-ms-exchange-inbox-rules-loop",
    "x-priority",
];

pub(super) fn of(message: &Message<'_>, warnings: &mut Warnings) -> Envelope {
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
    let addresses = |header| -> Vec<_> {
        let lists = message.header_values(header).filter_map(HeaderValue::as_address);
        let address = |addr: &Addr<'_>| Address {
            name: addr.name().map(str::to_owned),
            address: addr.address().map(str::to_owned),
        };
        lists.flat_map(|list| list.iter()).take(MAX_LISTED + 1).map(address).collect()
    };
    Envelope {
        subject: first(HeaderName::Subject).and_then(HeaderValue::as_text).map(str::to_owned),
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
        has_several_senders: raw_headers(message, "from").nth(1).is_some()
            || raw_headers(message, "from")
                .any(|from| authentication::has_several_addresses(&from)),
        authentication_results: raw_headers(message, "authentication-results")
            .map(|header| authentication::results(&header))
            .collect(),
    }
}

/// Drops invisible text, and cuts lists that are longer than any that a person sends.
pub(crate) fn tidied(mut envelope: Envelope, warnings: &mut Warnings) -> Envelope {
    let Envelope { subject, from, to, cc, bcc, reply_to, in_reply_to, references, .. } =
        &mut envelope;
    if [to.len(), cc.len(), bcc.len(), reply_to.len(), in_reply_to.len(), references.len()]
        .iter()
        .any(|length| *length > MAX_LISTED)
    {
        warnings.add(Warning::LongHeader);
    }
    [&mut *to, cc, bcc, reply_to].into_iter().for_each(|list| list.truncate(MAX_LISTED));
    [in_reply_to, references].into_iter().for_each(|list| list.truncate(MAX_LISTED));
    let addresses = [to, cc, bcc, reply_to].into_iter().flatten().chain(from);
    let texts = addresses.flat_map(|Address { name, address }| [name, address]).chain([subject]);
    texts.flatten().for_each(|text| drop_invisible(text, warnings));
    envelope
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
        Some((name, raw(message, header).split_whitespace().collect::<Vec<_>>().join(" ")))
    });
    kept.collect()
}

/// Each header with this name, from the top.
fn raw_headers<'a>(message: &'a Message<'_>, name: &'a str) -> impl Iterator<Item = Cow<'a, str>> {
    let named =
        message.headers().iter().filter(move |it| it.name().trim().eq_ignore_ascii_case(name));
    named.map(|header| raw(message, header))
}

fn raw<'a>(message: &'a Message<'_>, header: &Header<'_>) -> Cow<'a, str> {
    let range = header.offset_start as usize..header.offset_end as usize;
    String::from_utf8_lossy(message.raw_message.get(range).unwrap_or_default())
}
