//! Where a watcher stands in its folder, and which mail is older than the watcher.

use std::time::SystemTime;

use lazaret::front::unix_ms;
use lazaret_mail::{Imap, MailError, Part};
use serde::{Deserialize, Serialize};

use super::ledger::Ledger;

/// How many of the mails that a new watcher finds are remembered by their fingerprints. The rest are told
/// by their dates, which a move to another server may not keep.
const MAX_REMEMBERED: usize = 10_000;

/// This is a stored format. Its times are in seconds since 1970.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Cursor {
    pub(super) uid_validity: u32,
    /// Every mail before this one is old, or is in the ledger.
    pub(super) next_uid: u32,
    /// A mail with a lower UID than this may be older than the watcher.
    first_new_uid: u32,
    /// Mail from before this time is old.
    old_before: i64,
    /// The earliest `--since`. Mail from then on is handled even if it is old.
    since: Option<i64>,
}

pub(super) enum Age {
    New,
    Old,
    /// It is old if the ledger has its fingerprint.
    Unknown,
}

impl Cursor {
    /// Loads the folder's cursor, or makes one. If the server has renumbered the folder, or `since` reaches
    /// further back than before, the cursor goes back. The ledger then keeps any mail from running twice.
    pub(super) async fn align(
        imap: &mut Imap,
        ledger: &Ledger,
        uid_validity: u32,
        since: Option<SystemTime>,
    ) -> anyhow::Result<Self> {
        let stored: Option<Self> = ledger.read(|ledger| ledger.cursor())?;
        let mut cursor = match stored.clone() {
            Some(cursor) if cursor.uid_validity == uid_validity => cursor,
            Some(cursor) => {
                tracing::warn!(
                    "the server has renumbered a watched folder, so all of it is looked at again"
                );
                Self {
                    uid_validity,
                    next_uid: 1,
                    first_new_uid: after(&imap.uids_from(1).await?),
                    ..cursor
                }
            }
            None => Self::at_the_end(imap, ledger, uid_validity).await?,
        };
        let seconds = |time| (unix_ms(time) / 1_000) as i64;
        if let Some(time) =
            since.filter(|time| cursor.since.is_none_or(|earlier| seconds(*time) < earlier))
        {
            let first = imap.first_uid_since(time).await?;
            (cursor.since, cursor.next_uid) =
                (Some(seconds(time)), cursor.next_uid.min(first.unwrap_or(u32::MAX)));
        }
        if stored.as_ref() != Some(&cursor) {
            ledger.change(|ledger| ledger.set_cursor(&cursor))?;
        }
        Ok(cursor)
    }

    async fn at_the_end(
        imap: &mut Imap,
        ledger: &Ledger,
        uid_validity: u32,
    ) -> anyhow::Result<Self> {
        let (uids, mut oldest) = (imap.uids_from(1).await?, None);
        let (forgotten, remembered) = uids.split_at(uids.len().saturating_sub(MAX_REMEMBERED));
        for batch in remembered.chunks(128) {
            let headers = match imap.fetch(batch, Part::Header).await {
                Err(MailError::Refused(cause)) => {
                    tracing::warn!(
                        "{cause}; if the folder is ever renumbered, some old mail may be taken for new"
                    );
                    Vec::new()
                }
                headers => headers?,
            };
            oldest = oldest.or(headers.first().map(|mail| mail.arrived));
            ledger.change(|ledger| {
                headers.iter().try_for_each(|mail| ledger.add_old(mail.fingerprint()))
            })?;
        }
        let old_before = oldest.filter(|_| !forgotten.is_empty()).map_or(0, |time| time + 1);
        Ok(Self {
            uid_validity,
            next_uid: after(&uids),
            first_new_uid: after(&uids),
            old_before,
            since: None,
        })
    }

    /// Whether the cursor has yet to pass mail that it has seen before, perhaps under other UIDs.
    pub(super) fn is_going_over(&self) -> bool {
        self.next_uid < self.first_new_uid
    }

    pub(super) fn age_of(&self, uid: u32, arrived: i64) -> Age {
        match () {
            () if uid >= self.first_new_uid || self.since.is_some_and(|since| arrived >= since) => {
                Age::New
            }
            () if arrived < self.old_before => Age::Old,
            () => Age::Unknown,
        }
    }
}

/// The UID after the last of `uids`.
pub(super) fn after(uids: &[u32]) -> u32 {
    uids.last().map_or(1, |last| last.saturating_add(1))
}
