//! Reads the rows that a recorded tree keeps in the table `content`.

use lazaret_engine::Sha;
use lazaret_kernel::{Row, Rows, RunId};
use rusqlite::Connection;

use crate::error::JournalError;

pub(crate) fn all<T: Row>(database: &Connection, tree: RunId) -> Result<Rows<T>, JournalError> {
    let mut query = database
        .prepare_cached("SELECT run, number, value FROM content WHERE tree = ? AND kind = ?")?;
    let rows = query.query_and_then((tree.bytes(), T::KIND), |row| {
        let (run, number, value): (_, _, String) = row.try_into()?;
        Ok(((RunId::from_bytes(run), number), serde_json::from_str(&value)?))
    });
    rows?.collect()
}

/// Reads a row of a kind that each tree has at most one of.
pub(crate) fn only<T: Row>(database: &Connection, tree: RunId) -> Result<Option<T>, JournalError> {
    Ok(all(database, tree)?.into_values().next())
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
