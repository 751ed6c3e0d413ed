//! Writes pages (batches of audit entries and rows) to the SQLite tables.

use std::collections::BTreeMap;

use lazaret_engine::Sha;
use lazaret_kernel::{ListChange, Page, PageChange, RunId, SummaryRow, UNFINISHED};
use rusqlite::{Connection, OptionalExtension, params};

use crate::error::JournalError;
use crate::{DAY_MS, Head, quota_counts, rows};

/// The new rows of `trees` in one group commit.
type NewTrees<'a> = BTreeMap<Option<[u8; 16]>, TreeListing<'a>>;

struct TreeListing<'a> {
    agent: &'a str,
    caller: Option<&'a str>,
    status: &'static str,
    code: Option<&'a str>,
    cost_micros: u64,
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
    let mut list =
        database.prepare_cached("INSERT INTO trees VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
    for (tree, TreeListing { agent, caller, status, code, cost_micros, first, latest }) in new {
        let day = tree.map_or(0, |tree| RunId::from_bytes(tree).unix_ms() / DAY_MS);
        list.execute((tree, agent, status, first, latest, caller, code, cost_micros, day))?;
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
                    ListChange::Root { agent, caller } => {
                        let (caller, status) = (caller.as_deref(), UNFINISHED);
                        new.insert(
                            tree,
                            TreeListing {
                                agent,
                                caller,
                                status,
                                code: None,
                                cost_micros: 0,
                                first: seq,
                                latest: seq,
                            },
                        );
                        Ok(())
                    }
                    ListChange::Status { status, code, cost_micros }
                        if let Some(listed) = new.get_mut(&tree) =>
                    {
                        (listed.status, listed.code, listed.latest) =
                            (status, code.as_deref(), seq);
                        listed.cost_micros = storable(*cost_micros).unwrap_or(listed.cost_micros);
                        Ok(())
                    }
                    ListChange::Child(run) => {
                        execute("INSERT INTO children VALUES (?, ?)", params![run.bytes(), tree])
                    }
                    ListChange::Status { status, code, cost_micros } => execute(
                        "UPDATE trees SET status = ?, code = ?, cost_micros = coalesce(?, cost_micros), latest = ? WHERE tree = ?",
                        params![status, code, storable(*cost_micros), seq, tree],
                    ),
                    ListChange::Nothing => Ok(()),
                }
            }
            PageChange::Content { kind, run, number, value, documents } => {
                let tree = tree.ok_or_else(|| JournalError::refusal("a row belongs to no tree"))?;
                rows::put(database, (tree, kind, *run, *number), value, documents)?;
                Ok(())
            }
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
            PageChange::Summary(summary) => write_summary(database, tree, summary),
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

/// Caps a cost, so that a sum of many stays within a 64-bit column.
fn storable(cost_micros: Option<u64>) -> Option<u64> {
    cost_micros.map(|cost| cost.min(1 << 40))
}

fn write_summary(
    database: &Connection,
    tree: Option<[u8; 16]>,
    summary: &SummaryRow,
) -> rusqlite::Result<()> {
    let SummaryRow { source, sender, subject, error, has_ended } = summary;
    let write = "INSERT INTO summaries (tree, source, sender, subject, error) VALUES (?1, ?2, ?3, ?4, ?5) \
        ON CONFLICT DO UPDATE SET sender = coalesce(?3, sender), subject = coalesce(?4, subject), error = ?5";
    database.prepare_cached(write)?.execute((tree, source, sender, subject, error))?;
    if *has_ended {
        let index = "INSERT OR REPLACE INTO summary_words (rowid, source, sender, subject, error) \
            SELECT id, source, sender, subject, error FROM summaries WHERE tree = ?";
        database.prepare_cached(index)?.execute([tree])?;
    }
    Ok(())
}

pub(crate) fn head(database: &Connection) -> Result<Head, JournalError> {
    let mut last =
        database.prepare_cached("SELECT seq, hash FROM entries ORDER BY seq DESC LIMIT 1")?;
    let head = last.query_row([], |row| Ok(Head { seq: row.get(0)?, hash: Sha(row.get(1)?) }));
    Ok(head.optional()?.unwrap_or(Head::EMPTY))
}
