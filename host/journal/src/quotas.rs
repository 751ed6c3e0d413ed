//! Shows and resets the counts of quotas, for `lazaret quotas`.

use lazaret_core::Error;
use lazaret_engine::Sha;
use lazaret_kernel::{Event, Page, QuotaFilter, QuotaRow, QuotaUsage};
use rusqlite::Connection;

use crate::Journal;
use crate::append::write_page;
use crate::error::JournalError;
use crate::quota_counts::secret;

/// Matches the counts or holds of one quota in one period. `?3` is a key's digest, or null for all keys.
fn selected(key: Option<Sha>) -> &'static str {
    match key {
        Some(_) => "quota = ?1 AND period_end = ?2 AND key = ?3",
        None => "quota = ?1 AND period_end = ?2 AND ?3 IS NULL",
    }
}

/// The quotas that match, each with the digest that the filter's key has in it.
fn matching(
    database: &Connection,
    filter: &QuotaFilter,
) -> Result<Vec<(QuotaRow, Option<Sha>)>, JournalError> {
    let (secret, mut found) = (secret(database)?, Vec::new());
    let mut all = database.prepare("SELECT value FROM quotas ORDER BY value")?;
    for value in all.query_map([], |row| row.get::<_, String>(0))? {
        let quota: QuotaRow = serde_json::from_str(&value?)?;
        let key = filter.key.as_ref().map(|key| quota.digest_of(key, &secret));
        found.extend(filter.matches(&quota).then_some((quota, key)));
    }
    Ok(found)
}

/// With `most_keys`, no more keys than that are counted or added up.
fn usage(
    database: &Connection,
    quota: QuotaRow,
    key: Option<Sha>,
    most_keys: Option<u32>,
) -> rusqlite::Result<QuotaUsage> {
    let query = format!(
        "SELECT count(*), total(used) FROM (SELECT used FROM quota_counts WHERE used > 0 AND {} LIMIT {})",
        selected(key),
        most_keys.map_or(-1, i64::from),
    );
    let values = (quota.id(), quota.current_period_end(), key.map(|it| it.0));
    let (keys, used) = database.query_row(&query, values, |row| row.try_into())?;
    Ok(quota.usage(keys, used))
}

fn reset_entry(usage: &QuotaUsage, key_sha256: Option<Sha>, shared: bool) -> Page {
    let QuotaUsage { tool, quota, keys, .. } = usage;
    Page::new(None, false)
        .audit(None, &Event::QuotaReset { tool, quota, key_sha256, keys: *keys, shared })
}

impl Journal {
    /// How much of each quota is used in its current period.
    #[doc(hidden)]
    pub fn quotas(&self, filter: &QuotaFilter) -> Result<Vec<QuotaUsage>, Error> {
        self.read(|database| {
            let each = |(quota, key)| Ok(usage(database, quota, key, filter.most_keys)?);
            matching(database, filter)?.into_iter().map(each).collect()
        })
    }

    /// Sets counts back to zero and audits that, in one step. Returns what had been used.
    #[doc(hidden)]
    pub fn reset_quotas(&self, filter: &QuotaFilter) -> Result<Vec<QuotaUsage>, Error> {
        self.change(|database| {
            let reset = |(quota, key): (QuotaRow, Option<Sha>)| {
                let values = (quota.id(), quota.current_period_end(), key.map(|it| it.0));
                let usage = usage(database, quota, key, None)?;
                for table in ["quota_counts", "quota_holds"] {
                    database.execute(
                        &format!("DELETE FROM {table} WHERE {}", selected(key)),
                        values.clone(),
                    )?;
                }
                write_page(reset_entry(&usage, key, false), database).map(|()| usage)
            };
            matching(database, filter)?.into_iter().map(reset).collect()
        })
    }

    /// Audits a reset of counts that are kept in NATS.
    #[doc(hidden)]
    pub fn audit_shared_reset(&self, usage: &QuotaUsage, key: Option<Sha>) -> Result<(), Error> {
        self.change(|database| write_page(reset_entry(usage, key, true), database))
    }
}
