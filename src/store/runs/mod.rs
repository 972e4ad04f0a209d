//! The history of runs: a row, a log and a journal for each, shared by all of a user's relay
//! processes.
//!
//! A [`RunRecord`] never blocks, as it leaves its work to the store's own thread. The other calls
//! do block.

mod columns;
mod connection;
mod cooldown;
mod doorbell;
mod drop_box;
mod events;
mod files;
mod find;
mod journal;
mod log;
mod messages;
mod on_disk;
mod owner;
mod prune;
mod query;
mod record;
mod row;
#[cfg(test)]
mod tests;
mod usage;
mod watch;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use rusqlite::Connection;

pub use drop_box::Slot;
pub use files::{PatchState, RunFiles};
pub use find::Newest;
pub use journal::{Entry, JournalReader};
pub use log::LoggedAttempt;
pub use prune::Retention;
pub use query::{Filter, RunSummary, StoredRun, forget_missing_patches};
pub use record::RunRecord;
pub use row::NewRun;
pub use usage::UsageTotal;
pub use watch::Revision;

use self::connection::SharedConnection;
use self::doorbell::Doorbell;
use self::writer::Writer;
use super::{StateFolder, StoreError};

/// The run history. Clones share their connections and their thread, which start on first use.
#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    folder: Option<StateFolder>,
    events_file: Option<PathBuf>,
    clock: Box<dyn Fn() -> Timestamp + Send + Sync>,
    /// There are two, so that no reader waits behind a write that waits for another process.
    reading: SharedConnection,
    writing: SharedConnection,
    writer: Writer,
    doorbell: Doorbell,
    waits_out_locks: AtomicBool,
    looked_at_stamp: Mutex<Option<Instant>>,
}

impl Store {
    /// The store that the environment names. Touches no file.
    pub fn new() -> Self {
        let events_file = std::env::var_os("RELAY_EVENTS_LOG_PATH").filter(|path| !path.is_empty());
        Self::with(StateFolder::from_env().ok(), events_file.map(PathBuf::from), Timestamp::now)
    }

    pub fn at(folder: &Path) -> Self {
        Self::with(Some(StateFolder::at(folder)), None, Timestamp::now)
    }

    /// `clock` dates runs, events and cooldowns.
    pub fn with(
        folder: Option<StateFolder>,
        events_file: Option<PathBuf>,
        clock: impl Fn() -> Timestamp + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(Shared {
            folder,
            events_file,
            clock: Box::new(clock),
            reading: SharedConnection::default(),
            writing: SharedConnection::default(),
            writer: Writer::default(),
            doorbell: Doorbell::default(),
            waits_out_locks: AtomicBool::new(false),
            looked_at_stamp: Mutex::default(),
        }))
    }

    pub fn folder(&self) -> Result<&StateFolder, StoreError> {
        self.0.folder.as_ref().ok_or(StoreError::NoFolder)
    }

    /// Where a run's files belong, whether or not the run is recorded.
    pub fn files(&self, run_id: &str) -> Result<RunFiles, StoreError> {
        Ok(RunFiles::new(self.folder()?, run_id))
    }

    /// From now on a write waits up to a day for a locked database. It is for a process that has
    /// no other way to give its answer.
    pub fn wait_out_locks(&self) {
        self.0.waits_out_locks.store(true, Ordering::Relaxed);
    }

    fn now(&self) -> Timestamp {
        (self.0.clock)()
    }

    /// Creates the database if there is none.
    fn write<T>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        self.0.writing.with(&self.folder()?.database(), |db| {
            if self.0.waits_out_locks.load(Ordering::Relaxed) {
                db.busy_timeout(Duration::from_hours(24))?;
            }
            work(db)
        })
    }

    /// Finds nothing if there is no database.
    fn read<T: Default>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let path = self.folder()?.database();
        if !path.try_exists().map_err(StoreError::at(&path))? {
            return Ok(T::default());
        }
        self.0.reading.with(&path, |db| work(db))
    }
}
