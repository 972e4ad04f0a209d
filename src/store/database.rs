//! Opens the one SQLite database, which any number of relay processes share.

use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use rusqlite::{Connection, ErrorCode, TransactionBehavior};

use super::{StoreError, folder};
use crate::sys;

/// "RLAY", in the file's header.
const APPLICATION_ID: u32 = 0x524C_4159;

/// Step N takes the database from version N to N + 1. A released step never changes.
const MIGRATIONS: &[&[&str]] = &[
    &[include_str!("runs.sql"), include_str!("cooldowns.sql"), include_str!("recordings.sql")],
    &[include_str!("batches.sql")],
];
const VERSION: u32 = MIGRATIONS.len() as u32;

/// How long to wait for another process's write.
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

/// Opens the database at `path`, creating it and its folder if need be.
///
/// A commit survives a crash of relay. It is not synced, so a power cut may lose the latest ones.
pub fn open(path: &Path) -> Result<Connection, StoreError> {
    // SQLite gives names such as `:memory:` and `file:x` a meaning of their own.
    let path = &std::path::absolute(path).map_err(StoreError::at(path))?;
    folder::create_parent(path).map_err(StoreError::at(path))?;
    connect(path).map_err(|error| match error {
        StoreError::Database(cause) if is(&cause, ErrorCode::NotADatabase) => {
            StoreError::Foreign(path.clone())
        }
        StoreError::Database(cause) => StoreError::at(path)(io::Error::other(cause)),
        other => other,
    })
}

/// For readers: no file is no data, and no reason to create one.
pub fn open_existing(path: &Path) -> Result<Option<Connection>, StoreError> {
    path.try_exists().map_err(StoreError::at(path))?.then(|| open(path)).transpose()
}

fn connect(path: &Path) -> Result<Connection, StoreError> {
    let mut db = Connection::open(path)?;
    db.busy_timeout(BUSY_TIMEOUT)?;
    let found = version(&db, path)?;
    db.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON")?;
    if found == 0 {
        // First, because SQLite gives its side files the same mode.
        sys::make_private(path).map_err(StoreError::at(path))?;
        switch_to_wal(&db)?;
    }
    if found < VERSION {
        migrate(&mut db, path)?;
    }
    Ok(db)
}

/// The format of the file, 0 if it is new. Writes nothing.
fn version(db: &Connection, path: &Path) -> Result<u32, StoreError> {
    let (owner, found, has_tables): (i64, i64, bool) = db.query_row(
        "SELECT application_id, user_version, EXISTS (SELECT 1 FROM sqlite_schema)
         FROM pragma_application_id, pragma_user_version",
        [],
        |row| row.try_into(),
    )?;
    match (u32::try_from(owner), u32::try_from(found)) {
        (Ok(0), Ok(0)) if !has_tables => Ok(0),
        (Ok(APPLICATION_ID), Ok(found @ ..=VERSION)) => Ok(found),
        (Ok(APPLICATION_ID), Ok(found)) => {
            Err(StoreError::Newer { path: path.to_owned(), found, known: VERSION })
        }
        _ => Err(StoreError::Foreign(path.to_owned())),
    }
}

/// When two processes switch at once, SQLite fails one of them instead of making it wait.
fn switch_to_wal(db: &Connection) -> rusqlite::Result<()> {
    let deadline = Instant::now() + BUSY_TIMEOUT;
    loop {
        match db.pragma_update(None, "journal_mode", "WAL") {
            Err(error) if is(&error, ErrorCode::DatabaseBusy) && Instant::now() < deadline => {
                std::thread::sleep(Duration::from_millis(2));
            }
            result => return result,
        }
    }
}

fn migrate(db: &mut Connection, path: &Path) -> Result<(), StoreError> {
    let tx = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Asked again under the write lock: another process may have been quicker.
    let done = version(&tx, path)?;
    for script in MIGRATIONS.iter().skip(done as usize).copied().flatten() {
        tx.execute_batch(script)?;
    }
    tx.pragma_update(None, "application_id", APPLICATION_ID)?;
    tx.pragma_update(None, "user_version", VERSION)?;
    Ok(tx.commit()?)
}

fn is(error: &rusqlite::Error, code: ErrorCode) -> bool {
    error.sqlite_error_code() == Some(code)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn many_can_create_it_at_once() {
        let root = tempfile::tempdir().unwrap();
        let path = root.path().join("state/relay.db");
        let start = Barrier::new(12);
        std::thread::scope(|scope| {
            for _ in 0..12 {
                scope.spawn(|| {
                    start.wait();
                    assert_eq!(version(&open(&path).unwrap(), &path).unwrap(), VERSION);
                });
            }
        });
        let db = open(&path).unwrap();
        let mode: String = db.pragma_query_value(None, "journal_mode", |row| row.get(0)).unwrap();
        assert_eq!(mode, "wal");
        for file in fs::read_dir(root.path().join("state")).unwrap() {
            assert!(sys::Mode::of(&file.unwrap().metadata().unwrap()).is_private());
        }
    }

    #[test]
    fn a_newer_or_foreign_file_is_refused_and_left_alone() {
        let root = tempfile::tempdir().unwrap();
        let path = |name| root.path().join(name);
        open(&path("newer")).unwrap().pragma_update(None, "user_version", VERSION + 1).unwrap();
        Connection::open(path("other")).unwrap().execute_batch("CREATE TABLE t (a)").unwrap();
        fs::write(path("text"), "notes\n").unwrap();

        let foreign = "not a relay database";
        for (name, expected) in [("newer", "newer relay"), ("other", foreign), ("text", foreign)] {
            let before = fs::read(path(name)).unwrap();
            let message = open(&path(name)).unwrap_err().to_string();
            assert!(message.contains(expected), "{name}: {message}");
            assert_eq!(fs::read(path(name)).unwrap(), before);
        }
        assert_eq!(fs::read_dir(root.path()).unwrap().count(), 3);
    }

    #[test]
    fn a_reader_creates_nothing() {
        let root = tempfile::tempdir().unwrap();
        assert!(open_existing(&root.path().join("state/relay.db")).unwrap().is_none());
        assert!(!root.path().join("state").exists());
    }
}
