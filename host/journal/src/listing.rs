//! Lists and filters runs, for `lazaret runs` and the service.

use std::ops::ControlFlow;
use std::time::SystemTime;

use lazaret_core::{Error, Spend, Status};
use lazaret_kernel::{CallId, RunId, unix_ms};
use rusqlite::types::Value as Sql;
use rusqlite::{Connection, Row};
use serde::{Deserialize, Serialize};

use crate::Journal;
use crate::about::About;
use crate::error::JournalError;
use crate::history::{entries, spend_so_far, unconfirmed};
use crate::involvement::{Involvement, STARTS_AGENT};

/// The most words of a search that are used.
const MAX_WORDS: usize = 16;

/// Which runs to list. The default is all of them.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Filter {
    /// Only those whose root is this agent.
    pub agent: Option<String>,
    /// Only those with this status, as results name it, or `unfinished`.
    pub status: Option<String>,
    /// Only those that started then or later.
    pub since: Option<SystemTime>,
    /// Only those that started before then.
    pub until: Option<SystemTime>,
    /// At most this many, starting from the newest.
    pub limit: Option<u32>,
    /// Only those that one of these tokens or mailboxes started. Unless there is a `search`, more than one is slow.
    #[doc(hidden)]
    pub callers: Option<Vec<String>>,
    /// Only those that failed with this code.
    #[doc(hidden)]
    pub code: Option<String>,
    /// Only the run with this id, or those whose source, sender, subject or error has all of these words.
    #[doc(hidden)]
    pub search: Option<String>,
    /// Only those that come after this run in the list.
    #[doc(hidden)]
    pub before: Option<RunId>,
    /// Only those in which these had a part.
    #[doc(hidden)]
    pub involves: Involvement,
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
    /// The token or the mailbox that started it.
    #[doc(hidden)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caller: Option<String>,
    /// Its descendants that are runs of the agent in `involves`.
    #[doc(hidden)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<RunId>,
    /// What the journal keeps of its input and its error.
    #[doc(hidden)]
    #[serde(flatten)]
    pub about: About,
}

#[derive(Deserialize)]
struct Latest {
    spend: Option<Spend>,
}

impl Journal {
    /// The root runs that match `filter`, newest first.
    pub fn runs(&self, filter: &Filter) -> Result<Vec<Summary>, Error> {
        let mut all = Vec::new();
        self.each_run(filter, |run| {
            all.push(run);
            ControlFlow::Continue(())
        })?;
        Ok(all)
    }

    /// Like [`runs`](Self::runs), and holds only one run in memory at a time.
    #[doc(hidden)]
    pub fn each_run(
        &self,
        filter: &Filter,
        mut take: impl FnMut(Summary) -> ControlFlow<()>,
    ) -> Result<(), Error> {
        let (query, values) = query_for(filter);
        self.read(|database| {
            let mut query = database.prepare(&query)?;
            let mut rows = query.query(rusqlite::params_from_iter(values))?;
            while let Some(row) = rows.next()? {
                let mut run = summary(database, row)?;
                if let Some(agent) = &filter.involves.agent {
                    run.children = children_of(database, run.run, agent)?;
                }
                if take(run).is_break() {
                    break;
                }
            }
            Ok(())
        })
    }
}

fn children_of(
    database: &Connection,
    tree: RunId,
    agent: &str,
) -> Result<Vec<RunId>, JournalError> {
    let query = format!(
        "SELECT body ->> 'run' FROM entries AS it WHERE tree = ? AND {STARTS_AGENT} AND body ->> 'parent' NOT NULL ORDER BY seq"
    );
    let mut query = database.prepare_cached(&query)?;
    let ids =
        query.query_and_then((tree.bytes(), agent), |row| Ok(row.get::<_, String>(0)?.parse()?));
    ids?.collect()
}

fn query_for(filter: &Filter) -> (String, Vec<Sql>) {
    let id = |run: RunId| Sql::Blob(run.bytes().to_vec());
    let id_at = |time| id(RunId::first_at(unix_ms(time)));
    let search = filter.search.as_deref().map(str::trim).filter(|it| !it.is_empty());
    let named = search.and_then(|text| text.parse::<RunId>().ok());
    let words = search.filter(|_| named.is_none()).map(search_query);
    let (caller, callers) = match filter.callers.as_deref() {
        Some([only]) => (Some(only.clone()), None),
        several => (None, several.map(|all| serde_json::json!(all).to_string())),
    };
    // Left to itself, SQLite takes an index that is in another order, and sorts all of a caller's runs.
    let is_plain = [&filter.agent, &filter.status, &filter.code].iter().all(|it| it.is_none());
    // A search reads the index of words from its end, and looks each run up from there.
    let (tables, before, order) = match words {
        Some(_) => (
            "summary_words CROSS JOIN summaries ON summaries.id = summary_words.rowid CROSS JOIN trees USING (tree)",
            "summary_words.rowid < (SELECT id FROM summaries WHERE tree = ?)",
            "summary_words.rowid",
        ),
        None if caller.is_some() && is_plain && named.is_none() => (
            "trees INDEXED BY trees_by_caller LEFT JOIN summaries USING (tree)",
            "trees.tree < ?",
            "trees.tree",
        ),
        None => ("trees LEFT JOIN summaries USING (tree)", "trees.tree < ?", "trees.tree"),
    };
    let conditions = [
        ("agent = ?", filter.agent.clone().map(Sql::Text)),
        ("status = ?", filter.status.clone().map(Sql::Text)),
        ("caller = ?", caller.map(Sql::Text)),
        ("caller IN (SELECT value FROM json_each(?))", callers.map(Sql::Text)),
        ("code = ?", filter.code.clone().map(Sql::Text)),
        ("trees.tree >= ?", filter.since.map(id_at)),
        ("trees.tree < ?", filter.until.map(id_at)),
        ("trees.tree = ?", named.map(id)),
        ("summary_words MATCH ?", words.map(Sql::Text)),
        (before, filter.before.map(id)),
    ];
    let (mut conditions, mut values): (Vec<_>, Vec<_>) = conditions
        .into_iter()
        .filter_map(|(condition, value)| Some((condition.to_owned(), value?)))
        .unzip();
    for (condition, more) in filter.involves.conditions() {
        conditions.push(format!(
            "EXISTS (SELECT 1 FROM entries AS it WHERE it.tree = trees.tree AND {condition})"
        ));
        values.extend(more);
    }
    let query = format!(
        "SELECT trees.tree, agent, status, code, caller, body, summaries.source, summaries.sender, \
             summaries.subject, summaries.error FROM {tables} CROSS JOIN entries WHERE {} ORDER BY {order} DESC LIMIT {}",
        [vec!["seq = latest".to_owned()], conditions].concat().join(" AND "),
        filter.limit.map_or(-1, i64::from),
    );
    (query, values)
}

fn summary(database: &Connection, row: &Row<'_>) -> Result<Summary, JournalError> {
    let (run, agent, status, code, caller, body, source, sender, subject, error_message): (
        _,
        _,
        String,
        _,
        _,
        String,
        _,
        _,
        _,
        _,
    ) = row.try_into()?;
    let (run, Latest { spend }) = (RunId::from_bytes(run), serde_json::from_str(&body)?);
    let is_open = spend.is_none() || status == Status::OutcomeUnknown.as_str();
    let entries = if is_open { entries(database, run)? } else { Vec::new() };
    Ok(Summary {
        run,
        agent,
        status,
        code,
        started_unix_ms: run.unix_ms(),
        spend: spend.unwrap_or_else(|| spend_so_far(&entries)),
        unconfirmed_writes: unconfirmed(&entries).into_keys().collect(),
        caller,
        children: Vec::new(),
        about: About { source, sender, subject, error_message },
    })
}

/// Quotes each word, so that nothing that a person types is taken for the index's own syntax.
fn search_query(text: &str) -> String {
    let words =
        text.split(|it: char| it.is_whitespace() || it.is_control()).filter(|it| !it.is_empty());
    let quoted = Vec::from_iter(
        words.take(MAX_WORDS).map(|word| format!("\"{}\"", word.replace('"', "\"\""))),
    );
    if quoted.is_empty() { "\"\"".to_owned() } else { quoted.join(" ") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_list_of_one_callers_runs_has_to_be_sorted() {
        let database = Connection::open_in_memory().unwrap();
        for schema in [
            include_str!("version_1.sql"),
            include_str!("version_2.sql"),
            include_str!("version_3.sql"),
        ] {
            database.execute_batch(schema).unwrap();
        }
        for chosen in 0..64 {
            let has = |bit: u8| chosen >> bit & 1 == 1;
            let [agent, status, code, search] =
                [0, 1, 2, 3].map(|bit| has(bit).then(|| "word".to_owned()));
            let (since, before) = (has(4).then(SystemTime::now), has(5).then(RunId::fresh));
            let callers = Some(vec!["desk".to_owned()]);
            let filter =
                Filter { agent, status, code, search, since, before, callers, ..Filter::default() };
            let (query, values) = query_for(&filter);
            let mut plan = database.prepare(&format!("EXPLAIN QUERY PLAN {query}")).unwrap();
            let steps =
                plan.query_map(rusqlite::params_from_iter(values), |row| row.get::<_, String>(3));
            assert!(steps.unwrap().all(|step| !step.unwrap().contains("TEMP B-TREE")), "{query}");
        }
    }
}
