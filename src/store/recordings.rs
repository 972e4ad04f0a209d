//! Recorded MCP sessions, each a row and the bytes of its messages.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, OptionalExtension, Params, Row, params};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::liveness::LockFile;
use super::{StoreError, database};

/// How many messages are deleted at once, so that recorders never wait long for the database.
const DELETED_AT_ONCE: u32 = 2000;

/// A recorder only appends, so it never needs an old page again.
const WRITER_CACHED_PAGES: u32 = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Direction {
    #[serde(rename = "c2s")]
    ToServer,
    #[serde(rename = "s2c")]
    ToClient,
}

impl Direction {
    pub fn opposite(self) -> Self {
        match self {
            Self::ToServer => Self::ToClient,
            Self::ToClient => Self::ToServer,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum State {
    Running,
    /// The recorder died before it could store an end.
    Killed,
    /// The session went on after storing had failed.
    Incomplete,
    #[default]
    #[serde(other)]
    Ended,
}

/// What is known of a session apart from its messages.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Recording {
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The server's command line, or its URL alone.
    pub command: Vec<String>,
    pub started_at_ms: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_at_ms: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    #[serde(default)]
    pub state: State,
}

/// A recording in the database.
#[derive(Debug, Serialize)]
pub struct Entry {
    #[serde(skip)]
    number: i64,
    #[serde(flatten)]
    pub recording: Recording,
    pub messages: i64,
}

pub struct Recordings {
    db: Connection,
    locks: PathBuf,
}

impl Recordings {
    pub fn open(path: &Path) -> Result<Self, StoreError> {
        Self::new(database::open(path)?, path)
    }

    pub fn open_existing(path: &Path) -> Result<Option<Self>, StoreError> {
        database::open_existing(path)?.map(|db| Self::new(db, path)).transpose()
    }

    fn new(db: Connection, path: &Path) -> Result<Self, StoreError> {
        // Recordings hold secrets, which should not linger in the file after they are deleted.
        db.pragma_update(None, "secure_delete", true)?;
        // Resolved, so that every spelling of the path finds the same locks.
        let path = path.canonicalize().map_err(StoreError::at(path))?;
        Ok(Self { db, locks: path.with_added_extension("live") })
    }

    pub fn begin(self, name: Option<&str>, command: &[String]) -> Result<Writer, StoreError> {
        let id = Uuid::new_v4().simple().to_string();
        let path = self.lock_path(&id);
        let lock = LockFile::hold(path.clone()).map_err(StoreError::at(&path))?;
        self.db.execute(
            "INSERT INTO recordings (id, name, command, started_ms) VALUES (?, ?, ?, ?)",
            params![id, name, serde_json::Value::from(command).to_string(), now_ms()],
        )?;
        let number = self.db.last_insert_rowid();
        self.db.pragma_update(None, "cache_size", WRITER_CACHED_PAGES)?;
        Ok(Writer { db: self.db, number, next_key: *keys(number).start(), _lock: lock })
    }

    pub fn newest(&self, limit: u32) -> Result<Vec<Entry>, StoreError> {
        self.select("ORDER BY number DESC LIMIT ?", [limit])
    }

    /// The newest with this name, or the one `back` places before it.
    pub fn named(&self, name: &str, back: u32) -> Result<Option<Entry>, StoreError> {
        let clause = "WHERE name = ? ORDER BY number DESC LIMIT 1 OFFSET ?";
        Ok(self.select(clause, params![name, back])?.pop())
    }

    pub fn with_id_prefix(&self, prefix: &str, limit: u32) -> Result<Vec<Entry>, StoreError> {
        // Ids are hexadecimal, so `g` sorts after all that can follow the prefix.
        self.select("WHERE id >= ?1 AND id < ?1 || 'g' LIMIT ?2", params![prefix, limit])
    }

    /// Reads each message, in order, with `read(seq, ts_ms, direction, bytes)`.
    pub fn messages<T>(
        &self,
        entry: &Entry,
        read: impl Fn(u64, i64, Direction, &[u8]) -> T,
    ) -> Result<Vec<T>, StoreError> {
        let (first, last) = keys(entry.number).into_inner();
        let mut query = self.db.prepare(
            "SELECT key, ts_ms, from_client, bytes FROM recorded_messages
             WHERE key BETWEEN ? AND ? ORDER BY key",
        )?;
        let messages = query.query_map([first, last], |row| {
            let direction = if row.get(2)? { Direction::ToServer } else { Direction::ToClient };
            Ok(read(
                first.abs_diff(row.get(0)?),
                row.get(1)?,
                direction,
                row.get_ref(3)?.as_blob()?,
            ))
        })?;
        Ok(messages.collect::<Result<_, _>>()?)
    }

    pub fn delete(&self, entry: &Entry) -> Result<(), StoreError> {
        // From the end, so that an interrupted deletion leaves what the mark says.
        self.db
            .execute("UPDATE recordings SET incomplete = TRUE WHERE number = ?", [entry.number])?;
        let (first, last) = keys(entry.number).into_inner();
        let mut delete_some = self.db.prepare(
            "DELETE FROM recorded_messages WHERE key IN (
                 SELECT key FROM recorded_messages WHERE key BETWEEN ? AND ?
                 ORDER BY key DESC LIMIT ?)",
        )?;
        while delete_some.execute(params![first, last, DELETED_AT_ONCE])? > 0 {}
        self.db.execute("DELETE FROM recordings WHERE number = ?", [entry.number])?;
        Ok(())
    }

    fn select(&self, clause: &str, params: impl Params) -> Result<Vec<Entry>, StoreError> {
        let mut query = self.db.prepare(&format!("SELECT * FROM recordings {clause}"))?;
        let mut entries = query.query_map(params, Entry::read)?.collect::<Result<Vec<_>, _>>()?;
        for entry in &mut entries {
            if entry.recording.state == State::Running
                && LockFile::reap(&self.lock_path(&entry.recording.id))
            {
                self.settle(entry)?;
            }
            entry.messages = self.count(entry.number)?;
        }
        Ok(entries)
    }

    /// For a recording whose recorder is gone: it either ended a moment ago, or was killed.
    fn settle(&self, entry: &mut Entry) -> rusqlite::Result<()> {
        let query = "SELECT * FROM recordings WHERE number = ? AND ended_ms IS NOT NULL";
        match self.db.query_row(query, [entry.number], Entry::read).optional()? {
            Some(ended) => *entry = ended,
            None => entry.recording.state = State::Killed,
        }
        Ok(())
    }

    fn count(&self, number: i64) -> rusqlite::Result<i64> {
        let query = "SELECT max(key) FROM recorded_messages WHERE key BETWEEN ? AND ?";
        let (first, last) = keys(number).into_inner();
        let newest: Option<i64> =
            self.db.prepare_cached(query)?.query_row([first, last], |row| row.get(0))?;
        Ok(newest.map_or(0, |key| key - first + 1))
    }

    fn lock_path(&self, id: &str) -> PathBuf {
        self.locks.join(format!("{id}.lock"))
    }
}

impl Entry {
    fn read(row: &Row) -> rusqlite::Result<Self> {
        let ended_at_ms: Option<i64> = row.get("ended_ms")?;
        let recording = Recording {
            id: row.get("id")?,
            name: row.get("name")?,
            command: serde_json::from_str(row.get_ref("command")?.as_str()?).unwrap_or_default(),
            started_at_ms: row.get("started_ms")?,
            ended_at_ms,
            exit_code: row.get("exit_code")?,
            state: match (ended_at_ms, row.get("incomplete")?) {
                (None, _) => State::Running,
                (Some(_), true) => State::Incomplete,
                (Some(_), false) => State::Ended,
            },
        };
        Ok(Self { number: row.get("number")?, recording, messages: 0 })
    }
}

/// A recording in progress. It shows as running for as long as this lives.
pub struct Writer {
    db: Connection,
    number: i64,
    next_key: i64,
    _lock: LockFile,
}

impl Writer {
    /// Once this returns, the message survives the death of the process.
    pub fn append(&mut self, direction: Direction, bytes: &[u8]) -> Result<(), StoreError> {
        self.db
            .prepare_cached("INSERT INTO recorded_messages VALUES (?, ?, ?, ?)")?
            .execute(params![self.next_key, now_ms(), direction == Direction::ToServer, bytes])?;
        self.next_key += 1;
        Ok(())
    }

    pub fn end(self, exit_code: Option<i32>, incomplete: bool) -> Result<(), StoreError> {
        self.db.execute(
            "UPDATE recordings SET ended_ms = ?, exit_code = ?, incomplete = ? WHERE number = ?",
            params![now_ms(), exit_code, incomplete, self.number],
        )?;
        Ok(())
    }
}

/// The keys that the messages of a recording may have.
fn keys(number: i64) -> RangeInclusive<i64> {
    let first = number << u32::BITS;
    first..=first | i64::from(u32::MAX)
}

fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deleting_one_recording_leaves_its_neighbours_and_none_of_its_bytes() {
        let root = tempfile::tempdir().unwrap();
        let path = root.path().join("relay.db");
        for (text, count) in [("before", 1), ("doomed", DELETED_AT_ONCE + 1), ("after", 2)] {
            let mut writer = Recordings::open(&path).unwrap().begin(Some("x"), &[]).unwrap();
            for _ in 0..count {
                writer.append(Direction::ToServer, text.as_bytes()).unwrap();
            }
            writer.end(Some(0), false).unwrap();
        }

        let recordings = Recordings::open(&path).unwrap();
        recordings.delete(&recordings.named("x", 1).unwrap().unwrap()).unwrap();
        let left: Vec<_> = recordings.newest(9).unwrap().iter().map(|one| one.messages).collect();
        assert_eq!(left, [2, 1]);
        drop(recordings);
        let file = String::from_utf8_lossy(&std::fs::read(path).unwrap()).into_owned();
        assert!(file.contains("before") && !file.contains("doomed"));
    }
}
