//! Lists and filters runs, for `lazaret runs`.

use std::time::SystemTime;

use lazaret_core::{Error, Spend, Status};
use lazaret_kernel::{CallId, RunId, unix_ms};
use rusqlite::types::Value as Sql;
use serde::{Deserialize, Serialize};

use crate::Journal;
use crate::error::JournalError;
use crate::history::{entries, spend_so_far, unconfirmed};

/// Which runs to list. The default is all of them.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Filter {
    /// Only this agent's.
    pub agent: Option<String>,
    /// Only those with this status, as results name it, or `unfinished`.
    pub status: Option<String>,
    /// Only those that started then or later.
    pub since: Option<SystemTime>,
    /// Only those that started before then.
    pub until: Option<SystemTime>,
    /// At most this many, starting from the newest.
    pub limit: Option<u32>,
}

/// A summary of one input's run tree. It serialises as a line of `lazaret runs --json`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// Its root's id.
    pub run: RunId,
    /// Its root's agent.
    pub agent: String,
    /// The result's status, or `unfinished` if the run is in progress or its process died.
    pub status: String,
    /// The code of its error, if it has one.
    pub code: Option<String>,
    /// When it started.
    pub started_unix_ms: u64,
    /// What the whole tree spent. Until the tree ends, this counts only finished calls, and no fuel.
    pub spend: Spend,
    /// Its writes that are under way, or wait to be [settled](Journal::settle).
    pub unconfirmed_writes: Vec<CallId>,
}

#[derive(Deserialize)]
struct Latest {
    code: Option<String>,
    spend: Option<Spend>,
}

impl Journal {
    /// The root runs that match `filter`, newest first.
    pub fn runs(&self, filter: &Filter) -> Result<Vec<Summary>, Error> {
        let id_at = |time| Sql::Blob(RunId::first_at(unix_ms(time)).bytes().to_vec());
        let conditions = [
            ("agent = ?", filter.agent.clone().map(Sql::Text)),
            ("status = ?", filter.status.clone().map(Sql::Text)),
            ("trees.tree >= ?", filter.since.map(id_at)),
            ("trees.tree < ?", filter.until.map(id_at)),
        ];
        let (conditions, values): (Vec<_>, Vec<_>) = conditions
            .into_iter()
            .filter_map(|(condition, value)| Some((condition, value?)))
            .unzip();
        let query = format!(
            "SELECT trees.tree, agent, status, body FROM trees CROSS JOIN entries WHERE {} \
             ORDER BY trees.tree DESC LIMIT {}",
            [&["seq = latest"], &conditions[..]].concat().join(" AND "),
            filter.limit.map_or(-1, i64::from),
        );
        self.read(|database| {
            let mut query = database.prepare(&query)?;
            let rows = query.query_and_then(rusqlite::params_from_iter(values), |row| {
                let (run, agent, status, body): (_, _, String, String) = row.try_into()?;
                let (run, Latest { code, spend }) =
                    (RunId::from_bytes(run), serde_json::from_str(&body)?);
                let is_open = spend.is_none() || status == Status::OutcomeUnknown.as_str();
                let entries = if is_open { entries(database, run)? } else { Vec::new() };
                Ok::<_, JournalError>(Summary {
                    run,
                    agent,
                    status,
                    code,
                    started_unix_ms: run.unix_ms(),
                    spend: spend.unwrap_or_else(|| spend_so_far(&entries)),
                    unconfirmed_writes: unconfirmed(&entries).into_keys().collect(),
                })
            });
            rows?.collect()
        })
    }
}
