//! Prunes old runs and erases recorded content, then scrubs the deleted data from the file.

use std::time::{Duration, Instant, SystemTime};

use lazaret_core::Error;
use lazaret_engine::Sha;
use lazaret_kernel::{Event, Page, RunId, unix_ms};
use rusqlite::{Connection, OptionalExtension};

use crate::append::{head, write_page};
use crate::claim::Claim;
use crate::database::PATIENCE;
use crate::error::JournalError;
use crate::history::{content, entries, has_ended};
use crate::{Journal, quota_counts, root_of};

impl Journal {
    /// Removes the runs that started before `time`, suspended ones too, and returns how many.
    ///
    /// Only the start of the audit chain can be removed, so pruning stops at a recorded run in progress.
    pub fn prune(&self, time: SystemTime) -> Result<u64, Error> {
        let bound = RunId::first_at(unix_ms(time)).bytes();
        let mut claims = Vec::new();
        let pruned = self.change(|database| {
            let query = "SELECT min(first) FROM trees WHERE tree >= ?";
            let newer: Option<u64> = database.query_row(query, [bound], |row| row.get(0))?;
            let mut first_kept = newer.unwrap_or(head(database)?.seq + 1);
            for (tree, first) in recorded_before(database, first_kept)? {
                if has_ended(database, tree)? {
                    continue;
                }
                match Claim::try_lock(&self.path, tree)? {
                    Some(claim) => claims.push(claim),
                    None => {
                        first_kept = first;
                        break;
                    }
                }
            }
            let pruned = cut(database, first_kept)?;
            quota_counts::prune(database)?;
            Ok(pruned)
        })?;
        claims.iter().for_each(Claim::retire);
        self.scrub().map(|()| pruned)
    }

    /// Erases the content of the tree that a run belongs to, and returns whether there was any. Its audit
    /// entries stay.
    pub fn erase(&self, run: RunId) -> Result<bool, Error> {
        self.erase_trees(|database| Ok(vec![root_of(database, run)?]))
            .map(|erased| !erased.is_empty())
    }

    /// Erases the content of every tree that was given the document with this SHA-256, since any of that
    /// content may quote the document. Returns the roots of those trees.
    pub fn erase_document(&self, sha256: &str) -> Result<Vec<RunId>, Error> {
        let digest = Sha::as_typed(sha256)?;
        self.erase_trees(|database| {
            let mut users = database.prepare("SELECT tree FROM uses WHERE sha256 = ?")?;
            let trees = users.query_map([digest.0], |row| row.get(0).map(RunId::from_bytes))?;
            Ok(trees.collect::<Result<_, _>>()?)
        })
    }

    fn erase_trees(
        &self,
        choose: impl FnOnce(&Connection) -> Result<Vec<RunId>, JournalError>,
    ) -> Result<Vec<RunId>, Error> {
        let (mut erased, mut claims) = (Vec::new(), Vec::new());
        self.change(|database| {
            for tree in choose(database)? {
                let is_recorded = content(&entries(database, tree)?) == "recorded";
                let had_summary =
                    database.execute("DELETE FROM summaries WHERE tree = ?", [tree.bytes()])? > 0;
                if is_recorded || had_summary {
                    if is_recorded && !has_ended(database, tree)? {
                        claims.push(Claim::on(&self.path, tree)?);
                    }
                    database.execute("DELETE FROM content WHERE tree = ?", [tree.bytes()])?;
                    database.execute("DELETE FROM documents WHERE tree = ?", [tree.bytes()])?;
                    write_page(Page::new(Some(tree), false).audit(tree, &Event::Erased), database)?;
                    erased.push(tree);
                }
            }
            drop_the_unused(database)
        })?;
        claims.iter().for_each(Claim::retire);
        self.scrub().map(|()| erased)
    }

    /// Rewrites the file, since deleted rows linger in its free pages and in the write-ahead log.
    fn scrub(&self) -> Result<(), Error> {
        let scrub = || {
            self.database.execute_batch("VACUUM")?;
            // SQLite does not wait while another process makes a checkpoint of its own.
            let (started, query) = (Instant::now(), "PRAGMA wal_checkpoint(TRUNCATE)");
            while self.database.query_row(query, [], |row| row.get(0))? {
                if started.elapsed() > PATIENCE {
                    return Err(JournalError::Unusable(
                        "another process is still reading it".to_owned(),
                    ));
                }
                std::thread::sleep(Duration::from_millis(fastrand::u64(1..20)));
            }
            Ok(())
        };
        scrub().map_err(|error| {
            let cause = error.about(&self.path);
            Error::new(format_args!(
                "the rows are deleted, but may still be in the file, so do this again: {cause}"
            ))
        })
    }
}

/// The recorded trees that began before entry `seq`, each with its first entry's number, oldest first.
fn recorded_before(database: &Connection, seq: u64) -> Result<Vec<(RunId, u64)>, JournalError> {
    let mut query = database.prepare(
        "SELECT tree, first FROM trees WHERE first < ? \
         AND EXISTS (SELECT 1 FROM content WHERE content.tree = trees.tree) ORDER BY first",
    )?;
    let rows = query.query_map([seq], |row| Ok((RunId::from_bytes(row.get(0)?), row.get(1)?)))?;
    Ok(rows.collect::<Result<_, _>>()?)
}

/// Removes the entries before `first_kept`, and the trees that began among them.
fn cut(database: &Connection, first_kept: u64) -> Result<u64, JournalError> {
    let through = first_kept.saturating_sub(1);
    let trees = database.execute("DELETE FROM trees WHERE first <= ?", [through])? as u64;
    let hash =
        database.query_row("SELECT hash FROM entries WHERE seq = ?", [through], |row| row.get(0));
    let Some(sha256) = hash.optional()?.map(Sha).filter(|_| trees > 0) else { return Ok(trees) };
    write_page(Page::new(None, false).audit(None, &Event::Pruned { through, sha256 }), database)?;
    database.execute("DELETE FROM entries WHERE seq <= ?", [through])?;
    database.execute_batch(
        "DELETE FROM children WHERE tree NOT IN (SELECT tree FROM trees);
         DELETE FROM content WHERE tree NOT IN (SELECT tree FROM trees);
         DELETE FROM documents WHERE tree NOT IN (SELECT tree FROM trees);
         DELETE FROM summaries WHERE tree NOT IN (SELECT tree FROM trees);
         DELETE FROM totals WHERE runs = 0;",
    )?;
    drop_the_unused(database).map(|()| trees)
}

/// The search index is built again, since it keeps the words of a deleted row until then.
fn drop_the_unused(database: &Connection) -> Result<(), JournalError> {
    Ok(database.execute_batch(
        "DELETE FROM uses WHERE tree NOT IN (SELECT tree FROM summaries);
         DELETE FROM summary_words WHERE rowid NOT IN (SELECT id FROM summaries);
         INSERT INTO summary_words (summary_words) VALUES ('rebuild');
         DELETE FROM components WHERE sha256 NOT IN (SELECT sha256 FROM uses);
         DELETE FROM batches WHERE batch NOT IN
             (SELECT coalesce(value ->> '$.batch.id', '') FROM content WHERE kind = 'job');",
    )?)
}
