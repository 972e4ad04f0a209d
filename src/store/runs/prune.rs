//! Removes old runs. Recordings are never touched.

use std::collections::HashSet;
use std::fs;
use std::time::{Duration, Instant, SystemTime};

use jiff::Timestamp;
use serde::Serialize;

use super::Store;
use super::columns::{Json, Millis};
use super::files::{self, modified};
use crate::store::StoreError;
use crate::sys;

const INTERVAL: Duration = Duration::from_secs(60 * 60);

/// A busy server does not ask the file system after each run whether pruning is due.
const BETWEEN_LOOKS: Duration = Duration::from_secs(60);

/// Rows removed in one transaction, for which other runs have to wait.
const BATCH: usize = 200;

/// How much history to keep.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    pub max_age: Duration,
    /// Logs, requests, answers and what undo keeps, together. The newest runs are the ones kept.
    pub max_bytes: u64,
    /// Whether a patch that was never applied goes too, instead of keeping its run.
    pub discard_patches: bool,
}

/// What pruning removed.
#[derive(Debug, Default, PartialEq, Eq, Serialize)]
pub struct Pruned {
    pub runs: usize,
    pub bytes: u64,
    /// Runs that would have gone but for work of theirs that was never applied.
    pub kept_for_patches: usize,
}

impl Store {
    /// Whether [`Self::prune_if_due`] is worth calling. It does not block.
    pub fn may_be_due_for_pruning(&self) -> bool {
        let mut looked = self.0.looked_at_stamp.lock();
        let is_time = looked.is_none_or(|last| last.elapsed() >= BETWEEN_LOOKS);
        if is_time {
            *looked = Some(Instant::now());
        }
        is_time
    }

    /// Prunes if no process has done so within the hour.
    pub fn prune_if_due(&self, retention: Retention) {
        let prune = || {
            let state = self.folder()?.path();
            let stamp = state.join("pruned");
            if modified(&stamp).is_some_and(|last| age(last) < INTERVAL) || !state.exists() {
                return Ok(Pruned::default());
            }
            let touch = sys::append_private(&stamp).and_then(|f| f.set_modified(SystemTime::now()));
            touch.map_err(StoreError::at(&stamp))?;
            // Someone may be about to open the log of a run that has just ended.
            self.prune_sparing(retention, INTERVAL)
        };
        if let Err(error) = prune() {
            tracing::debug!("old runs could not be pruned: {error}");
        }
    }

    /// Keeps, whatever their age, runs under way and those that a kept run resumed.
    pub fn prune(&self, retention: Retention) -> Result<Pruned, StoreError> {
        self.prune_sparing(retention, Duration::ZERO)
    }

    /// A run that ended less than `grace` ago is not removed for its size.
    fn prune_sparing(&self, retention: Retention, grace: Duration) -> Result<Pruned, StoreError> {
        let (ids, pruned) = self.expired(retention, grace)?;
        for batch in ids.chunks(BATCH) {
            self.remove(batch)?;
        }
        self.remove_stray_files(retention.max_age)?;
        Ok(pruned)
    }

    fn expired(
        &self,
        retention: Retention,
        grace: Duration,
    ) -> Result<(Vec<String>, Pruned), StoreError> {
        self.read(|db| {
            self.settle(db)?;
            let (mut ids, mut pruned) = (Vec::new(), Pruned::default());
            let mut resumed = HashSet::<String>::new();
            let mut total = 0;
            let mut query = db.prepare(
                "SELECT id, parent, ended_ms, bytes, is_batch FROM runs ORDER BY seq DESC",
            )?;
            for row in query.query_map([], |row| row.try_into())? {
                let (id, parent, ended, bytes, is_batch): (
                    String,
                    Option<_>,
                    Option<_>,
                    i64,
                    bool,
                ) = row?;
                let files = self.files(&id)?;
                let bytes = bytes + files.undo_bytes();
                // One huge run must not push out all that came before it.
                let fits = total + bytes.unsigned_abs() <= retention.max_bytes;
                let is_due = |Millis(ended)| {
                    age(ended) >= retention.max_age || (!fits && age(ended) >= grace)
                };
                if ended.is_some_and(is_due) && !resumed.contains(&id) {
                    let has_patch = !retention.discard_patches && files.has_unapplied_work();
                    if !has_patch && !files.is_unsaved() {
                        pruned.runs += usize::from(!is_batch);
                        pruned.bytes += bytes.unsigned_abs();
                        ids.push(id);
                        continue;
                    }
                    pruned.kept_for_patches += 1;
                }
                total += bytes.unsigned_abs();
                resumed.extend(parent);
            }
            Ok((ids, pruned))
        })
    }

    /// Files first: if relay is stopped between the two, the rows lead the next pruning here again.
    fn remove(&self, ids: &[String]) -> Result<(), StoreError> {
        for id in ids {
            self.files(id)?.remove_all()?;
        }
        self.write(|db| {
            let sql = "DELETE FROM runs WHERE id IN (SELECT value FROM json_each(?))";
            db.prepare_cached(sql)?.execute([Json(ids)])?;
            Ok(())
        })
    }

    /// Old files of runs that have no row: history was off, or the database could not be written.
    fn remove_stray_files(&self, max_age: Duration) -> Result<(), StoreError> {
        let state = self.folder()?.path();
        let folders = [files::LOGS, files::OUTPUTS, files::CHANGES]
            .map(|name| fs::read_dir(state.join(name)));
        for path in folders.into_iter().flatten().flatten().flatten().map(|entry| entry.path()) {
            let Some(id) = path.file_stem().and_then(|stem| stem.to_str()) else { continue };
            let id = id.strip_suffix(files::RESULT).unwrap_or(id);
            // The state folder may be one that holds the user's own files too.
            let is_ours = uuid::Uuid::try_parse(id).is_ok();
            if is_ours
                && path.is_file()
                && modified(&path).is_some_and(|time| age(time) >= max_age)
                && !self.is_running(id)
                && !self.read(|db| {
                    Ok(db.prepare_cached("SELECT 1 FROM runs WHERE id = ?")?.exists([id])?)
                })?
            {
                files::remove(&path)?;
            }
        }
        Ok(())
    }
}

fn age(time: Timestamp) -> Duration {
    Timestamp::now().duration_since(time).try_into().unwrap_or_default()
}
