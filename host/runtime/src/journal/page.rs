//! Changes to one tree's part of the journal, which are made together or not at all.

use std::collections::BTreeMap;
use std::time::SystemTime;

use lazaret_core::json_line;
use rusqlite::{Connection, OptionalExtension, params};
use serde::Serialize;

use super::event::UNFINISHED;
use super::rows::Row;
use super::{Event, Head, JournalError};
use crate::report::unix_ms;
use crate::{Agent, RunId, Sha};

#[must_use]
pub(crate) struct Page {
    /// It is `None` for what concerns the whole journal.
    tree: Option<RunId>,
    keeps_content: bool,
    changes: Vec<PageChange>,
}

enum PageChange {
    Entry(String, ListChange),
    Content { kind: &'static str, run: RunId, number: u64, value: String },
    Spent { batch: RunId, micros: i64 },
    Document(Sha),
    Component(Agent),
    Unwritable(serde_json::Error),
}

/// What an entry means for the tables that are derived from the audit.
enum ListChange {
    Root { agent: String },
    Child(RunId),
    Status(&'static str),
    Nothing,
}

/// The rows of `trees` that a group adds.
type NewTrees<'a> = BTreeMap<Option<[u8; 16]>, TreeListing<'a>>;

struct TreeListing<'a> {
    agent: &'a str,
    status: &'static str,
    first: u64,
    latest: u64,
}

#[derive(Serialize)]
struct EntryBody<'a> {
    unix_ms: u64,
    run: Option<RunId>,
    /// A root's own entries leave it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    tree: Option<RunId>,
    #[serde(flatten)]
    event: &'a Event<'a>,
}

impl Page {
    pub(super) fn new(tree: Option<RunId>, keeps_content: bool) -> Self {
        Self { tree, keeps_content, changes: Vec::new() }
    }

    pub(crate) fn audit(self, run: impl Into<Option<RunId>>, event: &Event<'_>) -> Self {
        let run = run.into();
        let child = run.filter(|_| run != self.tree);
        let listing = match (event, child) {
            (Event::Started(_), Some(child)) => ListChange::Child(child),
            (Event::Started(start), None) => ListChange::Root { agent: start.agent.to_owned() },
            (Event::Resumed { .. }, None) => ListChange::Status(UNFINISHED),
            (Event::Ended { status, .. }, None) => ListChange::Status(status.as_str()),
            _ => ListChange::Nothing,
        };
        let body = EntryBody {
            unix_ms: unix_ms(SystemTime::now()),
            run,
            tree: child.and(self.tree),
            event,
        };
        // An entry is exported byte for byte, and a guest chooses the labels that it asks for.
        self.with(json_line::to_string(&body).map(|body| PageChange::Entry(body, listing)))
    }

    /// Only a recorded tree keeps it. It replaces what was kept in the same place.
    pub(crate) fn put_row<T: Row>(
        self,
        run: RunId,
        number: u64,
        value: impl FnOnce() -> T,
    ) -> Self {
        if !self.keeps_content {
            return self;
        }
        let value = serde_json::to_string(&value());
        self.with(value.map(|value| PageChange::Content { kind: T::KIND, run, number, value }))
    }

    /// Counts `now` against a batch, in place of `before`.
    pub(super) fn spending(self, batch: Option<RunId>, before: u64, now: u64) -> Self {
        let micros = now.checked_signed_diff(before).unwrap_or(i64::MAX);
        batch
            .into_iter()
            .fold(self, |page, batch| page.with(Ok(PageChange::Spent { batch, micros })))
    }

    pub(crate) fn with_document(self, digest: Sha) -> Self {
        if self.keeps_content { self.with(Ok(PageChange::Document(digest))) } else { self }
    }

    pub(crate) fn with_component(self, agent: &Agent) -> Self {
        if self.keeps_content { self.with(Ok(PageChange::Component(agent.clone()))) } else { self }
    }

    fn with(mut self, change: serde_json::Result<PageChange>) -> Self {
        self.changes.push(change.unwrap_or_else(PageChange::Unwritable));
        self
    }

    pub(super) fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    /// About how much memory it takes.
    pub(super) fn bytes(&self) -> usize {
        let text = self.changes.iter().map(|change| match change {
            PageChange::Entry(text, _) | PageChange::Content { value: text, .. } => text.capacity(),
            _ => 0,
        });
        size_of::<Self>() + self.changes.capacity() * size_of::<PageChange>() + text.sum::<usize>()
    }

    /// The caller has begun a transaction that writes.
    pub(super) fn write(self, database: &Connection) -> Result<(), JournalError> {
        Self::write_all(&[&self], database)
    }

    /// Most trees start and end within one group, and so are listed only once.
    pub(super) fn write_all(pages: &[&Self], database: &Connection) -> Result<(), JournalError> {
        let (mut head, mut new) = (head(database)?, NewTrees::new());
        pages.iter().try_for_each(|page| page.append(database, &mut head, &mut new))?;
        let mut list = database.prepare_cached("INSERT INTO trees VALUES (?, ?, ?, ?, ?)")?;
        for (tree, TreeListing { agent, status, first, latest }) in new {
            list.execute((tree, agent, status, first, latest))?;
        }
        Ok(())
    }

    fn append<'a>(
        &'a self,
        database: &Connection,
        head: &mut Head,
        new: &mut NewTrees<'a>,
    ) -> Result<(), JournalError> {
        let tree = self.tree.map(RunId::bytes);
        let execute = |statement, values: &[&dyn rusqlite::ToSql]| {
            database.prepare_cached(statement)?.execute(values).map(drop)
        };
        let uses = |digest: [u8; 32]| {
            execute("INSERT OR IGNORE INTO uses VALUES (?, ?)", params![digest, tree])
        };
        for change in &self.changes {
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
                        ListChange::Child(run) => execute(
                            "INSERT INTO children VALUES (?, ?)",
                            params![run.bytes(), tree],
                        ),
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
}

pub(super) fn head(database: &Connection) -> Result<Head, JournalError> {
    let mut last =
        database.prepare_cached("SELECT seq, hash FROM entries ORDER BY seq DESC LIMIT 1")?;
    let head = last.query_row([], |row| Ok(Head { seq: row.get(0)?, hash: Sha(row.get(1)?) }));
    Ok(head.optional()?.unwrap_or(Head::EMPTY))
}
