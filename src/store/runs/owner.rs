//! What other processes can tell of a run's owner, and ask of it.

use std::collections::HashSet;
use std::path::Path;

use jiff::Timestamp;
use rusqlite::Connection;

use super::Store;
use super::columns::Millis;
use super::events::Announcement;
use super::files::{self, modified};
use crate::run::Status;
use crate::store::{StoreError, liveness};
use crate::sys;

impl Store {
    /// Whether a process still owns the run. Cheap enough to ask in a loop.
    pub fn is_running(&self, id: &str) -> bool {
        // A relay from before journals locks the log, and may still be at work.
        let is_held = |path: &_| liveness::is_held(path);
        self.files(id).is_ok_and(|files| is_held(&files.lock()) || is_held(&files.log()))
    }

    /// Asks the run's owner to cancel it, if it still has one.
    pub fn request_cancel(&self, id: &str) -> Result<(), StoreError> {
        let request = self.files(id)?.cancel_request();
        if self.is_running(id) {
            sys::append_private(&request).map_err(StoreError::at(&request))?;
            self.ring_doorbell();
        }
        Ok(())
    }

    pub(super) fn writers_since(
        &self,
        since: Timestamp,
        tree: &Path,
        except: &str,
    ) -> Result<Vec<String>, StoreError> {
        self.write(|db| {
            let mut query = db.prepare_cached(
                "SELECT id, writes_in, ended_ms IS NOT NULL FROM runs
                 WHERE (ended_ms IS NULL OR ended_ms > ?) AND writes_in IS NOT NULL AND id != ?",
            )?;
            let mut writers = Vec::new();
            for row in query.query_map((Millis(since), except), |row| row.try_into())? {
                let (id, folder, ended): (String, String, bool) = row?;
                let overlaps = tree.starts_with(&folder) || Path::new(&folder).starts_with(tree);
                let was_there = |id| {
                    let log = self.files(id).ok().map(|files| files.log());
                    self.is_running(id) || log.and_then(|log| modified(&log)) > Some(since)
                };
                if overlaps && (ended || was_there(&id)) {
                    writers.push(id);
                }
            }
            Ok(writers)
        })
    }

    /// Marks the runs whose owner has died as interrupted. It also returns them, since a store that
    /// is full must not show them as running either.
    pub(super) fn settle(&self, db: &Connection) -> Result<HashSet<String>, StoreError> {
        let mut query =
            db.prepare_cached("SELECT id, is_batch FROM runs WHERE ended_ms IS NULL")?;
        let mut open: Vec<(String, bool)> =
            query.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?;
        open.retain(|(id, _)| !self.is_running(id));
        for (id, is_batch) in &open {
            if let Err(error) = self.mark_interrupted(db, id, *is_batch) {
                tracing::debug!("run {id} could not be marked as interrupted: {error}");
            }
        }
        Ok(open.into_iter().map(|(id, _)| id).collect())
    }

    fn mark_interrupted(
        &self,
        db: &Connection,
        id: &str,
        is_batch: bool,
    ) -> Result<(), StoreError> {
        let files = self.files(id)?;
        // The owner may have finished since the run was seen to have no end.
        let marked = db.execute(
            "UPDATE runs SET status = ?, ended_ms = max(started_ms, coalesce(?, 0)),
                bytes = bytes + ?, activity = NULL WHERE id = ? AND ended_ms IS NULL",
            (Status::Interrupted, modified(&files.log()).map(Millis), files.recorded_bytes(), id),
        )?;
        if marked > 0 && !is_batch {
            self.publish(&self.announcement(id, Announcement::Interrupted))?;
        }
        files::remove(&files.lock())
    }
}
