//! A run's row. Changes to it gather, and those of many runs are committed together.

use std::mem::take;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use rusqlite::{Params, Transaction, TransactionBehavior, params};
use serde::Serialize;
use serde_json::Value;

use super::Store;
use super::columns::{Json, Millis};
use crate::run::{BatchItem, Outcome, Progress, Status, Tools};
use crate::store::StoreError;

const EXCERPT_CHARS: usize = 80;

/// What is known of a run or a batch when it is submitted. It holds no secret.
pub struct NewRun<S> {
    /// It must also read as the run's [`Request`](crate::run::Request).
    pub spec: S,
    /// Listings show how this begins.
    pub title: String,
    /// The user's folder, also when the run works in a copy of it.
    pub workdir: PathBuf,
    pub project: PathBuf,
    pub role: Option<String>,
    /// The role's answer for a run that did not succeed.
    pub on_failure: Option<Value>,
    /// What was granted, and so the most that a resumed run may have.
    pub tools: Tools,
    /// The full id of the run that this one resumes.
    pub parent: Option<String>,
    /// The id of the batch, flow or race that this run is in.
    pub batch: Option<String>,
    /// Whether it is a race or a flow with edges, whose parts land only through it.
    pub is_whole: bool,
    /// Only a batch has items.
    pub items: Option<Vec<BatchItem>>,
}

pub struct Row {
    id: String,
    exists: bool,
    insert: Option<Change>,
    updates: Vec<Change>,
    progress: Progress,
}

type Change = Box<dyn FnOnce(&mut Transaction) -> Result<(), StoreError> + Send>;

impl Row {
    pub fn new(id: &str) -> Self {
        let (exists, insert, updates, progress) = Default::default();
        Self { id: id.to_owned(), exists, insert, updates, progress }
    }

    pub fn exists(&self) -> bool {
        self.exists
    }

    pub fn begin(
        &mut self,
        started: Timestamp,
        run: NewRun<impl Serialize>,
    ) -> rusqlite::Result<()> {
        let (id, activity, spec) =
            (self.id.clone(), self.progress.activity(), Json(run.spec).text()?);
        let excerpt: String = run.title.trim().chars().take(EXCERPT_CHARS).collect();
        self.insert = Some(Box::new(move |tx| {
            let whole = tx.savepoint()?;
            let seq = whole
                .prepare_cached(
                    "INSERT INTO runs (id, parent, status, started_ms, excerpt, workdir, project, role,
                        tools, bytes, batch, is_batch, is_whole, activity)
                     VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                )?
                .insert(params![
                    id,
                    run.parent,
                    Status::Running,
                    Millis(started),
                    excerpt,
                    run.workdir.to_string_lossy(),
                    run.project.to_string_lossy(),
                    run.role,
                    Json(run.tools),
                    spec.len().cast_signed(),
                    run.batch,
                    run.items.is_some(),
                    run.is_whole,
                    activity,
                ])?;
            let values = (seq, &spec, run.on_failure.map(Json));
            whole.prepare_cached("INSERT INTO run_requests VALUES (?, ?, ?)")?.execute(values)?;
            for item in run.items.iter().flatten() {
                let sql = "INSERT INTO batch_items VALUES (?, ?, ?, NULL)";
                whole.prepare_cached(sql)?.execute((&id, item.task_id as i64, Json(item)))?;
            }
            Ok(whole.commit()?)
        }));
        Ok(())
    }

    pub fn start_attempt(
        &mut self,
        provider: String,
        model: Option<String>,
        writes_in: Option<&Path>,
    ) {
        self.update(
            "UPDATE runs SET provider = ?2, model = ?3, writes_in = coalesce(?4, writes_in),
                session = NULL, attempts = attempts + 1, activity = ?2 || ' started' WHERE id = ?1",
            (self.id.clone(), provider, model, writes_in.map(text)),
        );
    }

    pub fn set_session(&mut self, session: String) {
        self.update("UPDATE runs SET session = ?2 WHERE id = ?1", (self.id.clone(), session));
    }

    pub fn clear_parent(&mut self) {
        self.update("UPDATE runs SET parent = NULL WHERE id = ?", [self.id.clone()]);
    }

    pub fn set_writes_in(&mut self, tree: &Path) {
        let sql = "UPDATE runs SET writes_in = ?2 WHERE id = ?1";
        self.update(sql, (self.id.clone(), text(tree)));
    }

    /// A task that became a run has a row of its own, so only its id and status are kept here.
    pub fn set_item(&mut self, item: &BatchItem) {
        let Outcome { run_id, status, error, meta, .. } = &*item.outcome;
        let outcome = if meta.started {
            Arc::new(Outcome { error: error.clone(), ..Outcome::new(run_id, *status) })
        } else {
            Arc::clone(&item.outcome)
        };
        let brief = BatchItem { outcome, ..item.clone() };
        self.update(
            "INSERT OR REPLACE INTO batch_items SELECT id, ?2, ?3, ?4 FROM runs WHERE id = ?1",
            (self.id.clone(), item.task_id as i64, Json(brief), item.key.clone()),
        );
    }

    pub fn set_progress(&mut self, now: Progress) {
        if now != self.progress {
            self.update(
                "UPDATE runs SET activity = ?2, usage = ?3, reported_model = ?4 WHERE id = ?1",
                (self.id.clone(), now.activity(), Json(now.usage), now.reported_model.clone()),
            );
            self.progress = now;
        }
    }

    /// `bytes` is the size of the run's files.
    pub fn end(
        &mut self,
        now: Timestamp,
        outcome: Arc<Outcome>,
        asked_model: Option<String>,
        bytes: i64,
    ) {
        let meta = &outcome.meta;
        self.update(
            "UPDATE runs SET status = ?2, ended_ms = ?3, provider = coalesce(?4, provider),
                model = ?5, reported_model = nullif(?6, ?5), activity = NULL, usage = ?7,
                bytes = bytes + ?8 + octet_length(?9), outcome = ?9, has_started = ?10
             WHERE id = ?1",
            (
                self.id.clone(),
                outcome.status,
                Millis(now),
                meta.provider.clone(),
                asked_model,
                meta.model.clone(),
                Json(meta.usage),
                bytes,
                Json(Arc::clone(&outcome)),
                meta.started,
            ),
        );
    }

    /// Gives each row's first error. A change that fails does not hold back the others, unless
    /// SQLite rolls all of them back, as it may on a full disk.
    pub fn commit(store: &Store, mut rows: Vec<&mut Self>) -> Vec<Option<String>> {
        let before: Vec<_> = rows.iter().map(|row| (row.exists, row.has_changes())).collect();
        if !rows.iter().any(|row| row.has_changes()) {
            return vec![None; rows.len()];
        }
        let committed = store.write(|db| {
            let mut tx = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let errors = rows.iter_mut().map(|row| row.write(&mut tx).err()).collect::<Vec<_>>();
            tx.commit()?;
            Ok(errors.into_iter().map(|error| Some(error?.to_string())).collect())
        });
        committed.unwrap_or_else(|error| {
            let give_up = |(row, (existed, had_changes)): (&mut Self, (bool, bool))| {
                *row = Self { exists: existed, ..Self::new(&row.id) };
                had_changes.then(|| error.to_string())
            };
            rows.into_iter().zip(before).map(give_up).collect()
        })
    }

    fn has_changes(&self) -> bool {
        self.insert.is_some() || !self.updates.is_empty()
    }

    fn write(&mut self, tx: &mut Transaction) -> Result<(), StoreError> {
        let updates = take(&mut self.updates);
        // After a rollback each change would be committed by itself, though the group fails.
        let mut make = |change: Change| if tx.is_autocommit() { Ok(()) } else { change(tx) };
        if let Some(insert) = self.insert.take() {
            make(insert)?;
            self.exists = true;
        }
        updates.into_iter().map(make).fold(Ok(()), Result::and)
    }

    fn update(&mut self, sql: &'static str, values: impl Params + Send + 'static) {
        if self.exists || self.insert.is_some() {
            self.updates.push(Box::new(move |tx| {
                match tx.prepare_cached(sql)?.execute(values)? {
                    0 => Err(StoreError::Removed),
                    _ => Ok(()),
                }
            }));
        }
    }
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
