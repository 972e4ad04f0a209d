//! Reads the history, from any process.

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Row};
use serde::Serialize;
use serde_json::Value;

use super::PatchState;
use super::columns::{Json, Millis};
use super::files::modified;
use super::{RunFiles, Store};
use crate::run::{
    BatchItem, ErrorCode, Failure, Message, Meta, Outcome, Request, RunState, Status,
    StoredRequest, Tools, Usage,
};
use crate::store::StoreError;

const SUMMARY: &str = "id, parent, status, started_ms, ended_ms, excerpt, workdir, role, provider,
    model, reported_model, usage, coalesce(project, workdir) AS project, batch, is_batch, is_whole,
    activity";

/// Holds for the runs of the project in `?1`, or for all if that is null. A row of version 1 has
/// no project, and belongs to any that holds its folder.
pub(super) const IN_PROJECT: &str = "(?1 IS NULL OR project = ?1
    OR project IS NULL AND instr(workdir || '/', rtrim(?1, '/') || '/') = 1)";

/// A run or a batch as a listing shows it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RunSummary {
    #[serde(rename = "run_id")]
    pub id: String,
    /// The run that this one resumed.
    #[serde(rename = "resumes")]
    pub parent: Option<String>,
    pub status: Status,
    #[serde(rename = "started_at")]
    pub started: Timestamp,
    /// So far, if the run is under way.
    pub duration_ms: u64,
    /// How the task begins.
    #[serde(rename = "task_excerpt")]
    pub excerpt: String,
    pub workdir: PathBuf,
    /// The top of the git checkout, else the folder itself.
    pub project: PathBuf,
    pub role: Option<String>,
    pub provider: Option<String>,
    /// As the backend reported it, else as it was asked for.
    pub model: Option<String>,
    pub usage: Usage,
    /// The batch, flow or race that this run is in.
    #[serde(rename = "batch_id")]
    pub batch: Option<String>,
    #[serde(skip)]
    pub is_batch: bool,
    /// Whether it is a race or a flow with edges, whose parts land only through it.
    #[serde(skip)]
    pub is_whole: bool,
    /// What the run is doing, while it is under way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub activity: Option<String>,
    /// When its backend last printed anything, while it is under way.
    #[serde(skip)]
    pub last_output: Option<Timestamp>,
}

/// All that is kept of a run or a batch.
#[derive(Clone, Debug)]
pub struct StoredRun {
    pub summary: RunSummary,
    pub request: Request,
    pub tools: Tools,
    /// What a resumed run asks for again, which a backend's own name for the model may not be.
    pub asked_model: Option<String>,
    /// The backend's own id for the conversation.
    pub session: Option<String>,
    /// A run that is under way or was interrupted has one without the backend's output.
    pub outcome: Outcome,
    pub files: RunFiles,
}

/// Which runs to list.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub project: Option<PathBuf>,
    /// With none, any status will do.
    pub statuses: Vec<Status>,
    pub started_since: Option<Timestamp>,
    /// A flow with edges is listed anyway, as it has changes of its own.
    pub with_batches: bool,
}

impl RunSummary {
    /// Such a batch has no changes of its own, as its tasks land one by one.
    pub(crate) fn is_plain_batch(&self) -> bool {
        self.is_batch && !self.is_whole
    }

    /// Whether the run is under way and no backend has been tried yet.
    pub fn is_queued(&self) -> bool {
        self.status == Status::Running
            && self.provider.is_none()
            && !self.is_whole
            && !self.is_batch
    }
}

impl Store {
    /// The latest runs, newest first.
    pub fn list(&self, filter: &Filter, limit: u32) -> Result<Vec<RunSummary>, StoreError> {
        self.read(|db| {
            let dead = self.settle(db)?;
            let mut query = db.prepare_cached(&format!(
                "SELECT {SUMMARY} FROM runs WHERE {IN_PROJECT}
                    AND (?2 = '[]' OR status IN (SELECT value FROM json_each(?2)))
                    AND (?3 IS NULL OR started_ms >= ?3) AND (?4 OR is_whole OR NOT is_batch)
                 ORDER BY seq DESC LIMIT ?5"
            ))?;
            let values = (
                filter.project.as_ref().map(|project| project.to_string_lossy()),
                Json(&filter.statuses),
                filter.started_since.map(Millis),
                filter.with_batches,
                limit,
            );
            Ok(query
                .query_map(values, |row| self.summary(row, &dead))?
                .collect::<Result<_, _>>()?)
        })
    }

    /// The run that `run` resumed, the one that that resumed, and so on.
    pub fn ancestors(&self, run: &StoredRun) -> Result<Vec<StoredRun>, StoreError> {
        let mut ancestors = Vec::new();
        while let Some(id) = &ancestors.last().unwrap_or(run).summary.parent
            && let Some(parent) = self.get(id)?
        {
            ancestors.push(parent);
        }
        Ok(ancestors)
    }

    /// The first run or flow that resumed this one.
    pub fn successor(&self, id: &str) -> Result<Option<StoredRun>, StoreError> {
        let sql = "SELECT id FROM runs WHERE parent = ? ORDER BY seq LIMIT 1";
        let found = self.read(|db| Ok(db.query_row(sql, [id], |row| row.get(0)).optional()?))?;
        found.map_or(Ok(None), |id: String| self.get(&id))
    }

    /// The ids of those runs of a batch, a flow or a race that have not ended.
    pub fn parts_under_way(&self, id: &str) -> Result<Vec<String>, StoreError> {
        self.read(|db| {
            let sql = "SELECT id FROM runs WHERE batch = ? AND ended_ms IS NULL ORDER BY seq";
            let mut query = db.prepare_cached(sql)?;
            Ok(query.query_map([id], |row| row.get(0))?.collect::<Result<_, _>>()?)
        })
    }

    /// Whether the run is kept, and no other has resumed it and added to the backend's session.
    pub fn ends_its_session(&self, id: &str) -> bool {
        let sql = "SELECT EXISTS (SELECT 1 FROM runs run WHERE id = ? AND NOT EXISTS
                   (SELECT 1 FROM runs WHERE seq > run.seq AND parent = run.id))";
        self.read(|db| Ok(db.query_row(sql, [id], |row| row.get(0))?)).unwrap_or(false)
    }

    /// The run's request as it was resolved. For a run of version 1, it is only the request.
    pub fn spec(&self, id: &str) -> Result<Value, StoreError> {
        let sql = "SELECT request FROM runs JOIN run_requests USING (seq) WHERE id = ?";
        self.read(|db| Ok(db.query_row(sql, [id], |row| row.get::<_, Json<_>>(0))?.0))
    }

    /// The run's outcome, with those of its tasks if it is a batch. Of the `known` items, those
    /// that had ended are not read again while the batch is under way.
    pub fn state(&self, run: StoredRun, known: &[BatchItem]) -> Result<RunState, StoreError> {
        let known = if run.summary.status == Status::Running { known } else { &[] };
        let items =
            run.summary.is_batch.then(|| self.read(|db| self.items(db, &run.summary, known)));
        Ok(RunState { items: items.transpose()?, outcome: Arc::new(run.outcome) })
    }

    pub(super) fn get(&self, id: &str) -> Result<Option<StoredRun>, StoreError> {
        self.read(|db| self.load(db, id, &self.settle(db)?))
    }

    fn items(
        &self,
        db: &Connection,
        batch: &RunSummary,
        known: &[BatchItem],
    ) -> Result<Vec<BatchItem>, StoreError> {
        let dead = self.settle(db)?;
        let mut query = db
            .prepare_cached("SELECT item, key FROM batch_items WHERE batch = ? ORDER BY task_id")?;
        let rows = query.query_map([&batch.id], |row| row.try_into())?;
        let whole = |row: rusqlite::Result<(Json<BatchItem>, _)>| {
            let (Json(item), key) = row?;
            let place = known.binary_search_by_key(&item.task_id, |it| it.task_id);
            if let Some(ended) = place.ok().map(|place| &known[place])
                && ended.outcome.status != Status::Running
            {
                return Ok(ended.clone());
            }
            let outcome = match self.load(db, &item.outcome.run_id, &dead)? {
                Some(run) => run.outcome,
                None => without_row(Arc::unwrap_or_clone(item.outcome), batch.status),
            };
            Ok(BatchItem { outcome: Arc::new(outcome), key, ..item })
        };
        rows.map(whole).collect()
    }

    fn load(
        &self,
        db: &Connection,
        id: &str,
        dead: &HashSet<String>,
    ) -> Result<Option<StoredRun>, StoreError> {
        let files = self.files(id)?;
        let mut query = db.prepare_cached(&format!(
            "SELECT {SUMMARY}, attempts, has_started, tools, session, outcome, request, on_failure
             FROM runs JOIN run_requests USING (seq) WHERE id = ?"
        ))?;
        let run = query.query_row([id], |row| {
            let summary = self.summary(row, dead)?;
            let has_started = row.get::<_, i64>("attempts")? > 0;
            let mut outcome = match row.get("outcome")? {
                Some(Json(outcome)) => finished(outcome, row.get("has_started")?, &files),
                None => unfinished(&summary, has_started, &files, row.get("on_failure")?),
            };
            forget_missing_patches(&mut outcome);
            // It may have been saved after a crash.
            let saved = || Some(files.patch(PatchState::Kept)).filter(|patch| patch.exists());
            outcome.meta.patch_file = outcome.meta.patch_file.take().or_else(saved);
            Ok(StoredRun {
                asked_model: match row.get::<_, Option<String>>("reported_model")? {
                    Some(_) => row.get("model")?,
                    None => outcome.meta.model.clone(),
                },
                outcome,
                request: row.get::<_, Json<StoredRequest>>("request")?.0.into(),
                tools: row.get::<_, Json<_>>("tools")?.0,
                session: row.get("session")?,
                summary,
                files,
            })
        });
        Ok(run.optional()?)
    }

    fn summary(&self, row: &Row, dead: &HashSet<String>) -> rusqlite::Result<RunSummary> {
        let id: String = row.get("id")?;
        let Millis(started) = row.get("started_ms")?;
        let ended = row.get::<_, Option<Millis>>("ended_ms")?.map_or_else(|| self.now(), |it| it.0);
        let status = match row.get("status")? {
            Status::Running if dead.contains(&id) => Status::Interrupted,
            status => status,
        };
        let provider: Option<String> = row.get("provider")?;
        let is_batch = row.get::<_, bool>("is_batch")?;
        let is_running = status == Status::Running && !is_batch;
        let log = self.files(&id).ok().filter(|_| is_running && provider.is_some());
        Ok(RunSummary {
            parent: row.get("parent")?,
            status,
            started,
            duration_ms: ended.duration_since(started).as_millis().try_into().unwrap_or(0),
            excerpt: row.get("excerpt")?,
            workdir: row.get::<_, String>("workdir")?.into(),
            project: row.get::<_, String>("project")?.into(),
            role: row.get("role")?,
            provider,
            model: row.get::<_, Option<_>>("reported_model")?.or(row.get("model")?),
            usage: row.get::<_, Json<_>>("usage")?.0,
            batch: row.get("batch")?,
            is_batch,
            is_whole: row.get("is_whole")?,
            activity: row.get::<_, Option<_>>("activity")?.filter(|_| is_running),
            last_output: log.and_then(|files| modified(&files.log())),
            id,
        })
    }
}

/// A patch that a result names may have been applied or discarded since. It blocks.
pub fn forget_missing_patches(outcome: &mut Outcome) {
    outcome.meta.patch_file.take_if(|patch| !patch.exists());
    outcome.candidates.iter_mut().for_each(|it| forget_missing_patches(&mut it.outcome));
}

/// A task has no row of its own if it has not begun, was refused or skipped, or has been pruned.
fn without_row(mut outcome: Outcome, batch: Status) -> Outcome {
    match outcome.status {
        Status::Running if batch != Status::Running => outcome.status = Status::Skipped,
        Status::Success => outcome.meta.warnings.push("the run has been pruned".to_owned()),
        _ => {}
    }
    outcome
}

fn finished(mut outcome: Outcome, has_started: Option<bool>, files: &RunFiles) -> Outcome {
    let meta = &mut outcome.meta;
    // Version 1 does not say, but it counted tokens only for a backend that had started.
    meta.started =
        has_started.unwrap_or(meta.token_estimate > 0 || meta.usage.input_tokens.is_some());
    if meta.truncated
        && let Ok(output) = fs::read_to_string(files.output())
    {
        (meta.truncated, meta.output_file) = (false, None);
        outcome.output = output;
    }
    outcome
}

fn unfinished(
    run: &RunSummary,
    has_started: bool,
    files: &RunFiles,
    on_failure: Option<Json<Value>>,
) -> Outcome {
    let meta = Meta {
        provider: run.provider.clone(),
        model: run.model.clone(),
        started: has_started,
        activity: run.activity.clone(),
        duration_ms: run.duration_ms,
        log_file: Some(files.log()),
        usage: run.usage,
        token_estimate: run.usage.tokens().unwrap_or(0),
        ..Meta::default()
    };
    let mut outcome = Outcome { meta, ..Outcome::new(&run.id, run.status) };
    if run.status == Status::Interrupted {
        let id = &run.id;
        let hint = match (run.is_batch, run.is_whole) {
            (true, _) => format!("continue it with `relay flow --resume {id}`"),
            (_, true) => "each candidate's changes are kept; `relay runs list` shows them".into(),
            _ => format!("continue it with `relay run --resume {id}`"),
        };
        let failure =
            Failure::new(ErrorCode::Incomplete, "relay ended before the run did").with_hint(hint);
        if !run.is_batch {
            let warning = "`files_changed` is empty because it was never measured";
            outcome.meta.warnings.push(warning.into());
        }
        let undelivered = files.messages().undelivered;
        outcome.meta.warnings.extend(undelivered.iter().map(|it| Message::undelivered_warning(it)));
        outcome.error = Some(failure.not_retryable());
        if let Some(Json(answer)) = on_failure {
            outcome.output = answer.to_string();
            outcome.structured_output = Some(answer);
        }
    }
    outcome
}
