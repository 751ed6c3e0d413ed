//! Searches the open folder, and fetches mail from it without marking any as read.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use async_imap::imap_proto::{AttributeValue, MailboxDatum, Response};
use jiff::Timestamp;
use lazaret_core::Size;
use lazaret_engine::Sha;

use super::{Imap, RESPONSE_TIMEOUT, quoted};
use crate::error::MailError;

const MAX_HEADER: Size = Size::kib(128);
const SLOWEST_BYTES_A_SECOND: u64 = 128 << 10;

/// How much of each mail to fetch.
#[derive(Debug, Clone, Copy)]
pub enum Part {
    Nothing,
    Header,
    /// A server may understate a mail's size, so no more than one byte past this is fetched.
    Whole(Size),
}

#[derive(Debug, Default)]
pub struct Fetched {
    pub uid: u32,
    /// As the server states it.
    pub size: u64,
    /// When the server received it, in seconds since 1970.
    pub arrived: i64,
    pub bytes: Vec<u8>,
}

impl Fetched {
    /// Tells a mail from others by its header and its size, where its body is not fetched.
    pub fn fingerprint(&self) -> Sha {
        Sha::of(&[b"header", &self.size.to_le_bytes(), &self.bytes])
    }
}

impl Imap {
    /// The UIDs from `first` on, in order.
    pub async fn uids_from(&mut self, first: u32) -> Result<Vec<u32>, MailError> {
        let mut uids = self.search(&format!("UID {first}:*")).await?;
        // `n:*` matches the last mail even if its UID is lower than `n`.
        uids.retain(|uid| *uid >= first);
        Ok(uids)
    }

    /// No mail before this UID arrived at `time` or later.
    pub async fn first_uid_since(&mut self, time: SystemTime) -> Result<Option<u32>, MailError> {
        // The server compares dates in a time zone of its own, so this asks for a day more.
        let day = Timestamp::try_from(time - Duration::from_secs(86_400))
            .unwrap_or_default()
            .max(Timestamp::UNIX_EPOCH);
        Ok(self.search(&format!("SINCE {}", day.strftime("%d-%b-%Y"))).await?.first().copied())
    }

    /// The UIDs of the mails in which one of `headers` has one of `ids`.
    pub async fn uids_with(
        &mut self,
        headers: &[&str],
        ids: &[String],
    ) -> Result<Vec<u32>, MailError> {
        let each = |id| {
            headers
                .iter()
                .map(move |header| format!("HEADER {header} {}", quoted(&format!("<{id}>"))))
        };
        match ids.iter().flat_map(each).reduce(|all, next| format!("OR {all} {next}")) {
            Some(query) => self.search(&query).await,
            None => Ok(Vec::new()),
        }
    }

    async fn search(&mut self, query: &str) -> Result<Vec<u32>, MailError> {
        let mut uids = Vec::new();
        self.command(&format!("UID SEARCH {query}"), |response| {
            if let Response::MailboxData(MailboxDatum::Search(found)) = response {
                uids.extend(found);
            }
        })
        .await?;
        uids.sort_unstable();
        uids.dedup();
        Ok(uids)
    }

    /// The mails in order of UID. Any that has left the folder is missing.
    pub async fn fetch(&mut self, uids: &[u32], part: Part) -> Result<Vec<Fetched>, MailError> {
        if uids.is_empty() {
            return Ok(Vec::new());
        }
        let (section, most) = match part {
            Part::Nothing => (String::new(), 0),
            Part::Header => (format!(" BODY.PEEK[HEADER]<0.{}>", MAX_HEADER.0), 0),
            Part::Whole(limit) => (
                format!(" BODY.PEEK[]<0.{}>", limit.0.saturating_add(1).min(u32::MAX.into())),
                limit.0,
            ),
        };
        let patience =
            RESPONSE_TIMEOUT + Duration::from_secs(most.min(1 << 30) / SLOWEST_BYTES_A_SECOND);
        let command =
            format!("UID FETCH {} (UID RFC822.SIZE INTERNALDATE{section})", uid_set(uids));
        let mut found = BTreeMap::new();
        self.slow_command(&command, patience, |response| {
            let Response::Fetch(_, attributes) = response else { return };
            // The server also sends these unasked, when somebody changes a flag.
            let mail =
                fetched(attributes, !section.is_empty()).filter(|mail| uids.contains(&mail.uid));
            found.extend(mail.map(|mail| (mail.uid, mail)));
        })
        .await?;
        Ok(found.into_values().collect())
    }
}

fn fetched(attributes: &[AttributeValue<'_>], needs_bytes: bool) -> Option<Fetched> {
    let (mut uid, mut size, mut arrived, mut bytes) = (None, None, None, None);
    for attribute in attributes {
        match attribute {
            AttributeValue::Uid(number) => uid = Some(*number),
            AttributeValue::Rfc822Size(number) => size = Some(u64::from(*number)),
            AttributeValue::InternalDate(date) => {
                arrived = Timestamp::strptime("%d-%b-%Y %H:%M:%S %z", date.trim()).ok()
            }
            AttributeValue::BodySection { data, .. } => bytes = data.as_deref(),
            _ => {}
        }
    }
    let bytes = if needs_bytes { bytes?.to_vec() } else { Vec::new() };
    Some(Fetched {
        uid: uid?,
        size: size?,
        arrived: arrived.map_or(0, Timestamp::as_second),
        bytes,
    })
}

/// Such as `3:5,9`.
pub(super) fn uid_set(uids: &[u32]) -> String {
    let range = |run: &[u32]| match run {
        [first, .., last] => format!("{first}:{last}"),
        one => String::from_iter(one.iter().map(u32::to_string)),
    };
    Vec::from_iter(uids.chunk_by(|one, next| one.checked_add(1) == Some(*next)).map(range))
        .join(",")
}
