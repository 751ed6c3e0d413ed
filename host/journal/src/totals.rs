//! Adds up a caller's runs, for the service's overview. The cost of this does not grow with their number.

use lazaret_core::Error;

use crate::{DAY_MS, Journal};

/// The runs that started on one day, and now have one status and code.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Total {
    /// The day's first moment, in UTC.
    pub day_unix_ms: u64,
    pub status: String,
    pub code: Option<String>,
    pub runs: u64,
    pub cost_micros: u64,
}

impl Journal {
    /// The totals of the day that has `since_unix_ms` in it, and of all later days.
    #[doc(hidden)]
    pub fn totals(&self, caller: &str, since_unix_ms: u64) -> Result<Vec<Total>, Error> {
        self.read(|database| {
            let query = "SELECT day, status, nullif(code, ''), runs, cost_micros FROM totals \
                WHERE caller = ? AND day >= ? AND runs > 0";
            let mut query = database.prepare_cached(query)?;
            let rows = query.query_map((caller, since_unix_ms / DAY_MS), |row| {
                let (day, status, code, runs, cost_micros): (u64, _, _, _, _) = row.try_into()?;
                Ok(Total { day_unix_ms: day * DAY_MS, status, code, runs, cost_micros })
            })?;
            Ok(rows.collect::<Result<_, _>>()?)
        })
    }

    /// How many of the caller's runs have this status, whenever they started.
    #[doc(hidden)]
    pub fn count(&self, caller: &str, status: &str) -> Result<u64, Error> {
        let query = "SELECT coalesce(sum(runs), 0) FROM totals WHERE caller = ? AND status = ?";
        self.read(|database| Ok(database.query_row(query, (caller, status), |row| row.get(0))?))
    }
}
