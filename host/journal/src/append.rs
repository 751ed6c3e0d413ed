//! Writes pages (batches of audit entries and rows) to the SQLite tables.

use std::collections::BTreeMap;

use lazaret_engine::Sha;
use lazaret_kernel::{ListChange, Page, PageChange, RunId, UNFINISHED};
use rusqlite::{Connection, OptionalExtension, params};

use crate::error::JournalError;
use crate::{Head, quota_counts};

/// The new rows of `trees` in one group commit.
type NewTrees<'a> = BTreeMap<Option<[u8; 16]>, TreeListing<'a>>;

struct TreeListing<'a> {
    agent: &'a str,
    status: &'static str,
    first: u64,
    latest: u64,
}

/// Writes one page. The caller must have begun a write transaction.
pub(crate) fn write_page(page: Page, database: &Connection) -> Result<(), JournalError> {
    write_pages(&[&page], database)
}

/// Writes a group of pages. New `trees` rows go in last: most trees start and end within one group, and then
/// need no update.
pub(crate) fn write_pages(pages: &[&Page], database: &Connection) -> Result<(), JournalError> {
    let (mut head, mut new) = (head(database)?, NewTrees::new());
    pages.iter().try_for_each(|page| append(page, database, &mut head, &mut new))?;
    let mut list = database.prepare_cached("INSERT INTO trees VALUES (?, ?, ?, ?, ?)")?;
    for (tree, TreeListing { agent, status, first, latest }) in new {
        list.execute((tree, agent, status, first, latest))?;
    }
    Ok(())
}

fn append<'a>(
    page: &'a Page,
    database: &Connection,
    head: &mut Head,
    new: &mut NewTrees<'a>,
) -> Result<(), JournalError> {
    let tree = page.tree.map(RunId::bytes);
    let execute = |statement, values: &[&dyn rusqlite::ToSql]| {
        database.prepare_cached(statement)?.execute(values).map(drop)
    };
    let uses = |digest: [u8; 32]| {
        execute("INSERT OR IGNORE INTO uses VALUES (?, ?)", params![digest, tree])
    };
    for change in &page.changes {
        match change {
            PageChange::Entry(body, listing) => {
                *head = head.after(body);
                let seq = head.seq;
                execute(
                    "INSERT INTO entries VALUES (?, ?, ?, ?)",
                    params![seq, tree, body, head.hash.0],
                )?;
                match listing {
                    ListChange::Root { agent } => {
                        new.insert(
                            tree,
                            TreeListing { agent, status: UNFINISHED, first: seq, latest: seq },
                        );
                        Ok(())
                    }
                    ListChange::Status(status) if let Some(listed) = new.get_mut(&tree) => {
                        (listed.status, listed.latest) = (status, seq);
                        Ok(())
                    }
                    ListChange::Child(run) => {
                        execute("INSERT INTO children VALUES (?, ?)", params![run.bytes(), tree])
                    }
                    ListChange::Status(status) => execute(
                        "UPDATE trees SET status = ?, latest = ? WHERE tree = ?",
                        params![status, seq, tree],
                    ),
                    ListChange::Nothing => Ok(()),
                }
            }
            PageChange::Content { kind, run, number, value } => execute(
                "INSERT OR REPLACE INTO content VALUES (?, ?, ?, ?, ?)",
                params![tree, kind, run.bytes(), number, value],
            ),
            PageChange::Spent { batch, micros } => execute(
                "INSERT INTO batches VALUES (?1, ?2) ON CONFLICT DO UPDATE SET spent_micros = spent_micros + ?2",
                params![batch.to_string(), micros],
            ),
            PageChange::TakeQuotas(claim) => {
                claim.set_refused(quota_counts::take(database, claim, page.tree)?);
                if claim.refused().is_some() {
                    break;
                }
                Ok(())
            }
            PageChange::SettleQuotas { call, gives_back } => {
                quota_counts::settle(database, *call, *gives_back)
            }
            PageChange::Document(digest) => uses(digest.0),
            PageChange::Component(agent) => {
                let mut known =
                    database.prepare_cached("SELECT 1 FROM components WHERE sha256 = ?")?;
                if !known.exists([agent.digest()])? {
                    execute(
                        "INSERT INTO components VALUES (?, ?)",
                        params![agent.digest(), agent.bytes()],
                    )?;
                }
                uses(agent.digest())
            }
            PageChange::Unwritable(error) => return Err(JournalError::refusal(error)),
        }?;
    }
    Ok(())
}

pub(crate) fn head(database: &Connection) -> Result<Head, JournalError> {
    let mut last =
        database.prepare_cached("SELECT seq, hash FROM entries ORDER BY seq DESC LIMIT 1")?;
    let head = last.query_row([], |row| Ok(Head { seq: row.get(0)?, hash: Sha(row.get(1)?) }));
    Ok(head.optional()?.unwrap_or(Head::EMPTY))
}
