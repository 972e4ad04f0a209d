//! The history of runs: a row and a log for each, shared by all of a user's relay processes.

mod columns;
mod cooldown;
mod events;
mod files;
mod log;
mod prune;
mod query;
mod record;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use rusqlite::Connection;

pub use files::RunFiles;
pub use log::Transcript;
pub use prune::Retention;
pub use query::{Run, RunSummary};
pub use record::{NewRun, RunRecord};

use super::{StateFolder, StoreError, database};

/// The run history. Clones share one connection, which is opened on first use.
#[derive(Clone)]
pub struct Store {
    folder: Option<StateFolder>,
    events_file: Option<PathBuf>,
    connection: Arc<Mutex<Option<Connection>>>,
    looked_at_stamp: Arc<Mutex<Option<Instant>>>,
}

impl Store {
    /// The store that the environment names. Touches no file.
    pub fn new() -> Self {
        let events_file = std::env::var_os("RELAY_EVENTS_LOG_PATH").filter(|path| !path.is_empty());
        Self::with(StateFolder::from_env().ok(), events_file.map(PathBuf::from))
    }

    pub fn at(folder: &std::path::Path) -> Self {
        Self::with(Some(StateFolder::at(folder)), None)
    }

    fn with(folder: Option<StateFolder>, events_file: Option<PathBuf>) -> Self {
        Self { folder, events_file, connection: Arc::default(), looked_at_stamp: Arc::default() }
    }

    pub fn folder(&self) -> Result<&StateFolder, StoreError> {
        self.folder.as_ref().ok_or(StoreError::NoFolder)
    }

    /// Where a run's files belong, whether or not the run is recorded.
    pub fn files(&self, run_id: &str) -> Result<RunFiles, StoreError> {
        Ok(RunFiles::new(self.folder()?, run_id))
    }

    /// Creates the database if there is none.
    fn write<T>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let mut slot = self.connection.lock().unwrap_or_else(PoisonError::into_inner);
        match &mut *slot {
            Some(db) => work(db),
            None => work(slot.insert(database::open(&self.folder()?.database())?)),
        }
    }

    /// Finds nothing if there is no database.
    fn read<T: Default>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let mut slot = self.connection.lock().unwrap_or_else(PoisonError::into_inner);
        if slot.is_none() {
            *slot = database::open_existing(&self.folder()?.database())?;
        }
        slot.as_ref().map_or_else(|| Ok(T::default()), work)
    }
}
