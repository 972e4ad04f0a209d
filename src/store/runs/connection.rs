use std::path::Path;

use parking_lot::Mutex;
use rusqlite::Connection;

use crate::store::{StoreError, database};
use crate::sys::{self, FileId};

/// A connection that follows its path, so that history starts again in a folder that was deleted.
#[derive(Default)]
pub struct SharedConnection(Mutex<Option<(Connection, Option<FileId>)>>);

impl SharedConnection {
    pub fn with<T>(
        &self,
        path: &Path,
        work: impl FnOnce(&mut Connection) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        // Opening the file to ask would free SQLite's locks on it.
        let file_now = || path.metadata().ok().map(|file| sys::file_id(&file));
        let mut slot = self.0.lock();
        slot.take_if(|(_, opened)| *opened != file_now());
        match &mut *slot {
            Some((db, _)) => work(db),
            None => work(&mut slot.insert((database::open(path)?, file_now())).0),
        }
    }
}
