//! Writes and reads the rows that a recorded tree keeps in the table `content`.

use lazaret_engine::Sha;
use lazaret_kernel::{JobRow, QuestionRow, Row, Rows, RunId};
use rusqlite::Connection;
use serde_json::Value;

use crate::error::JournalError;
use crate::packing::{self, Packed};

/// Queries look inside rows of these kinds, so they are not compressed.
const QUERIED: [&str; 2] = [JobRow::KIND, QuestionRow::KIND];

/// A shorter row is not worth compressing.
const SHORTEST_PACKED: usize = 256;

/// Adds a row, replacing any with the same key.
pub(crate) fn put(
    database: &Connection,
    (tree, kind, run, number): ([u8; 16], &str, RunId, u64),
    value: &str,
    documents: &[Vec<u8>],
) -> Result<(), JournalError> {
    let ids = documents.iter().map(|bytes| packing::put_document(database, &tree, bytes));
    let ids = Some(ids.collect::<Result<Vec<_>, _>>()?).filter(|ids| !ids.is_empty());
    let ids = ids.as_ref().map(serde_json::to_string).transpose()?;
    let (value, packed, dictionary) = if value.len() < SHORTEST_PACKED || QUERIED.contains(&kind) {
        (value, None, None)
    } else {
        let Packed { dictionary, bytes } = Packed::new(database, &tree, value.as_bytes())?;
        ("", Some(bytes), dictionary)
    };
    let mut add = database
        .prepare_cached("INSERT OR REPLACE INTO content VALUES (?, ?, ?, ?, ?, ?, ?, ?)")?;
    add.execute((tree, kind, run.bytes(), number, value, packed, dictionary, ids))?;
    Ok(())
}

pub(crate) fn all<T: Row>(database: &Connection, tree: RunId) -> Result<Rows<T>, JournalError> {
    read(database, tree, |id| packing::document(database, id))
}

fn read<T: Row>(
    database: &Connection,
    tree: RunId,
    document: impl Fn(i64) -> Result<Vec<u8>, JournalError>,
) -> Result<Rows<T>, JournalError> {
    let mut query = database.prepare_cached(
        "SELECT run, number, value, packed, dictionary, coalesce(documents, '[]') FROM content \
         WHERE tree = ? AND kind = ?",
    )?;
    let rows = query.query_and_then((tree.bytes(), T::KIND), |row| {
        let (run, number, value, packed, dictionary, ids): (_, _, String, Option<_>, _, String) =
            row.try_into()?;
        let json = match packed {
            Some(bytes) => Packed { dictionary, bytes }.unpack(database)?,
            None => value.into_bytes(),
        };
        // A row from before version 4 lists no ids, and has its documents in its JSON.
        let (mut row, ids): (T, Vec<i64>) =
            (serde_json::from_slice(&json)?, serde_json::from_str(&ids)?);
        for (place, id) in row.documents().into_iter().zip(ids) {
            place.0 = document(id)?;
        }
        Ok(((RunId::from_bytes(run), number), row))
    });
    rows?.collect()
}

/// Reads a row of a kind that each tree has at most one of.
pub(crate) fn only<T: Row>(database: &Connection, tree: RunId) -> Result<Option<T>, JournalError> {
    Ok(all(database, tree)?.into_values().next())
}

/// A tree's note. The job's documents can be large, so they are not loaded.
pub(crate) fn note(database: &Connection, tree: RunId) -> Result<Option<Value>, JournalError> {
    let jobs = read::<JobRow>(database, tree, |_| Ok(Vec::new()))?;
    Ok(jobs.into_values().next().map(|job| job.note))
}

pub(crate) fn component(database: &Connection, digest: Sha) -> Result<Vec<u8>, JournalError> {
    let bytes: Vec<u8> =
        database.query_row("SELECT bytes FROM components WHERE sha256 = ?", [digest.0], |row| {
            row.get(0)
        })?;
    if Sha::of(&[&bytes]) != digest {
        return Err(JournalError::Unusable(format!(
            "its copy of the component {digest} has been changed"
        )));
    }
    Ok(bytes)
}
