//! Keeps the counts of quotas. They change in the same transaction as a write's intent or its result.

use std::time::SystemTime;

use lazaret_engine::Sha;
use lazaret_kernel::{CallId, QuotaClaim, RunId, unix_ms};
use rusqlite::{Connection, OptionalExtension};

use crate::error::JournalError;

/// Makes all of a claim's charges, or none. Returns the index of the first that does not fit.
pub(crate) fn take(
    database: &Connection,
    claim: &QuotaClaim,
    tree: Option<RunId>,
) -> Result<Option<usize>, JournalError> {
    let (secret, mut fitting) = (secret(database)?, Vec::new());
    for (index, charge) in claim.charges.iter().enumerate() {
        let (id, end) = (charge.quota.id(), charge.quota.period_end(claim.unix_ms));
        let Sha(key) = charge.quota.digest_of(&charge.key, &secret);
        let describe = "INSERT INTO quotas VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = ?2 WHERE value != ?2";
        database.prepare_cached(describe)?.execute((&id, serde_json::to_string(&charge.quota)?))?;
        let count = "SELECT used FROM quota_counts WHERE quota = ? AND period_end = ? AND key = ?";
        let used = database.prepare_cached(count)?.query_row((&id, end, key), |row| row.get(0));
        if !charge.fits(used.optional()?.unwrap_or(0)) {
            return Ok(Some(index));
        }
        fitting.push((id, end, key, charge.amount));
    }
    let add = "INSERT INTO quota_counts VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET used = used + ?4";
    let hold = "INSERT OR REPLACE INTO quota_holds VALUES (?, ?, ?, ?, ?, ?)";
    let (call, tree) = (claim.call.to_string(), tree.map(RunId::bytes));
    for (id, end, key, amount) in fitting {
        database.prepare_cached(add)?.execute((&id, end, key, amount))?;
        database.prepare_cached(hold)?.execute((&call, &id, end, key, amount, tree))?;
    }
    Ok(None)
}

pub(crate) fn settle(
    database: &Connection,
    call: CallId,
    gives_back: bool,
) -> rusqlite::Result<()> {
    let call = call.to_string();
    if gives_back {
        let subtract = "UPDATE quota_counts AS count SET used = max(used - hold.amount, 0) FROM quota_holds AS hold \
            WHERE hold.call = ? AND (hold.quota, hold.period_end, hold.key) = (count.quota, count.period_end, count.key)";
        database.prepare_cached(subtract)?.execute([&call])?;
    }
    database.prepare_cached("DELETE FROM quota_holds WHERE call = ?")?.execute([&call]).map(drop)
}

/// Removes what no call can need: the counts of periods that are over, and the holds of runs that are gone.
pub(crate) fn prune(database: &Connection) -> rusqlite::Result<()> {
    let ended = "DELETE FROM quota_counts WHERE period_end BETWEEN 1 AND ?";
    // The day of grace is for a clock that is put back.
    database.execute(ended, [unix_ms(SystemTime::now()).saturating_sub(86_400_000)])?;
    database.execute_batch("DELETE FROM quota_holds WHERE tree NOT IN (SELECT tree FROM trees)")
}

pub(crate) fn secret(database: &Connection) -> rusqlite::Result<[u8; 32]> {
    database.prepare_cached("SELECT secret FROM quota_secret")?.query_row([], |row| row.get(0))
}
