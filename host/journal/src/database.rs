//! Opens, creates and migrates the journal's SQLite file.

use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use lazaret_engine::private_file;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};

use crate::claim::lock_file;
use crate::error::JournalError;

/// "LZRT".
const APPLICATION_ID: i32 = 0x4c5a_5254;

/// How long to wait for another process's lock on the file.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);

/// Each script upgrades the format by one version. Never edit one that has been released.
const MIGRATIONS: [&str; 4] = [
    include_str!("version_1.sql"),
    include_str!("version_2.sql"),
    include_str!("version_3.sql"),
    include_str!("version_4.sql"),
];

/// Opens the journal, creating or migrating it if needed.
pub(super) fn open(path: &Path) -> Result<Connection, JournalError> {
    let usual = path.try_exists()?.then(|| connect(path)).transpose()?;
    let database = match usual {
        Some((database, version)) if version == MIGRATIONS.len() => database,
        _ => set_up(path)?,
    };
    database.pragma_update(None, "secure_delete", true)?;
    database.pragma_update(None, "journal_size_limit", 16 << 20)?;
    Ok(database)
}

/// Opens the file and returns its format version. Nothing is written, even on close, until the file is known
/// to be a Lazaret journal that this version can read.
fn connect(path: &Path) -> Result<(Connection, usize), JournalError> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    // An absolute path is never taken for a URI.
    let database = Connection::open_with_flags(std::path::absolute(path)?, flags)?;
    database.busy_timeout(PATIENCE)?;
    database.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    let query = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema) \
                 FROM pragma_application_id, pragma_user_version";
    let (application, version, tables): (i32, usize, usize) =
        database.query_row(query, [], |row| row.try_into())?;
    if application != APPLICATION_ID && (tables > 0 || version > 0) {
        return Err(JournalError::Unusable("it is another program's database".to_owned()));
    }
    if version > MIGRATIONS.len() {
        return Err(JournalError::Unusable(format!(
            "it has format {version}, from a newer version of Lazaret, and this one reads up to {}; it is left as it is",
            MIGRATIONS.len()
        )));
    }
    database.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    Ok((database, version))
}

fn set_up(path: &Path) -> Result<Connection, JournalError> {
    // Take our own lock: SQLite does not wait for other processes when it switches to WAL mode.
    let turn = lock_file(path, "setup")?;
    turn.lock()?;
    // An existing file is not opened here: closing it would drop SQLite's locks in this process.
    match private_file().create_new(true).open(path) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error.into()),
        made => drop(made),
    }
    let (mut database, version) = connect(path)?;
    database.pragma_update(None, "journal_mode", "WAL")?;
    migrate(&mut database, version, &MIGRATIONS)?;
    Ok(database)
}

/// Sets the application id. This always writes the file's first page, even if the id is already set.
pub(super) fn mark_as_ours(database: &Connection) -> rusqlite::Result<()> {
    database.pragma_update(None, "application_id", APPLICATION_ID)
}

fn migrate(database: &mut Connection, version: usize, steps: &[&str]) -> Result<(), JournalError> {
    let transaction =
        database.transaction_with_behavior(rusqlite::TransactionBehavior::Immediate)?;
    steps.iter().skip(version).try_for_each(|step| transaction.execute_batch(step))?;
    mark_as_ours(&transaction)?;
    transaction.pragma_update(None, "user_version", steps.len())?;
    Ok(transaction.commit()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_migration_runs_only_the_new_steps_and_is_all_or_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let mut database = open(&folder.path().join("journal.sqlite")).unwrap();
        let version = |database: &Connection| {
            database.pragma_query_value(None, "user_version", |row| row.get::<_, usize>(0)).unwrap()
        };
        let (now, next) = (MIGRATIONS.len(), "CREATE TABLE later (it)");
        assert!(
            migrate(&mut database, now, &[&MIGRATIONS[..], &[next, "NOT SQL"]].concat()).is_err()
        );
        assert_eq!(version(&database), now);
        migrate(&mut database, now, &[&MIGRATIONS[..], &[next]].concat()).unwrap();
        assert_eq!(version(&database), now + 1);
    }
}
