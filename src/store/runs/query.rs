//! Reads the history, from any process.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Row};
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::columns::{Json, Millis};
use super::events::RunEvent;
use super::files::{self, modified};
use super::{RunFiles, Store};
use crate::run::{ErrorCode, Failure, Outcome, Request, Status, Tools, Usage};
use crate::store::{StoreError, folder, liveness};

const SUMMARY: &str =
    "id, parent, status, started_ms, ended_ms, excerpt, workdir, role, provider, model, usage";

const LAST: &str = "last";

/// How many of the runs that share a prefix are named.
const MATCHES_NAMED: u32 = 5;

/// A run as a listing shows it.
#[derive(Clone, Debug, Serialize)]
pub struct RunSummary {
    #[serde(rename = "run_id")]
    pub id: String,
    /// The run that this one resumed.
    #[serde(rename = "resumes")]
    pub parent: Option<String>,
    pub status: Status,
    #[serde(rename = "started_at", serialize_with = "rfc3339")]
    pub started: Timestamp,
    /// So far, if the run is under way.
    pub duration_ms: u64,
    /// How the task begins.
    #[serde(rename = "task_excerpt")]
    pub excerpt: String,
    pub workdir: PathBuf,
    pub role: Option<String>,
    pub provider: Option<String>,
    pub model: Option<String>,
    pub usage: Usage,
}

/// All that is kept of a run.
#[derive(Clone, Debug)]
pub struct Run {
    pub summary: RunSummary,
    pub request: Request,
    pub tools: Tools,
    /// The backend's own id for the conversation.
    pub session: Option<String>,
    /// A run that is under way or was interrupted has one without the backend's output.
    pub outcome: Outcome,
    pub files: RunFiles,
}

impl Store {
    /// The latest runs, newest first.
    pub fn list(&self, limit: u32) -> Result<Vec<RunSummary>, StoreError> {
        self.read(|db| {
            let dead = self.settle(db)?;
            let sql = format!("SELECT {SUMMARY} FROM runs ORDER BY seq DESC LIMIT ?");
            let mut query = db.prepare_cached(&sql)?;
            Ok(query.query_map([limit], |row| summary(row, &dead))?.collect::<Result<_, _>>()?)
        })
    }

    /// The run that `name` means: an id, the start of one, or `last`.
    pub fn find(&self, name: &str) -> Result<Run, Failure> {
        let run = match self.ids_matching(&name.trim().to_lowercase())?.as_slice() {
            [] => None,
            [id] => self.get(id)?,
            several => {
                let message =
                    format!("`{name}` fits several runs, among them {}", several.join(", "));
                let failure = Failure::new(ErrorCode::InvalidArgs, message);
                return Err(failure.with_hint("give more of the id"));
            }
        };
        run.ok_or_else(|| {
            Failure::new(ErrorCode::RunNotFound, format!("there is no run `{name}`")).with_hint(
                "`relay runs list` shows the runs that are kept; name one by its id, by the start \
                 of its id, or as `last`",
            )
        })
    }

    /// As [`Self::find`], but `last` passes over the runs that ended before any backend started.
    pub fn find_to_resume(&self, name: &str) -> Result<Run, Failure> {
        if !name.trim().eq_ignore_ascii_case(LAST) {
            return self.find(name);
        }
        let sql = "SELECT id FROM runs WHERE attempts > 0 OR ended_ms IS NULL OR status = ?
                   ORDER BY seq DESC LIMIT 1";
        let begun: Option<String> = self.read(|db| {
            Ok(db.query_row(sql, [Status::Interrupted], |row| row.get(0)).optional()?)
        })?;
        self.find(begun.as_deref().unwrap_or(name))
    }

    /// The run that `run` resumed, the one that that resumed, and so on.
    pub fn ancestors(&self, run: &Run) -> Result<Vec<Run>, StoreError> {
        let mut ancestors = Vec::new();
        while let Some(id) = &ancestors.last().unwrap_or(run).summary.parent
            && let Some(parent) = self.get(id)?
        {
            ancestors.push(parent);
        }
        Ok(ancestors)
    }

    /// Whether the run is kept, and no other has resumed it and added to the backend's session.
    pub fn ends_its_session(&self, id: &str) -> bool {
        let sql = "SELECT EXISTS (SELECT 1 FROM runs run WHERE id = ? AND NOT EXISTS
                   (SELECT 1 FROM runs WHERE seq > run.seq AND parent = run.id))";
        self.read(|db| Ok(db.query_row(sql, [id], |row| row.get(0))?)).unwrap_or(false)
    }

    /// Whether a process still owns the run. Cheap enough to ask in a loop.
    pub fn is_running(&self, id: &str) -> bool {
        self.files(id).is_ok_and(|files| liveness::is_held(&files.log()))
    }

    /// Asks the run's owner to cancel it, and says whether there is one.
    pub fn request_cancel(&self, id: &str) -> Result<bool, StoreError> {
        let request = self.files(id)?.cancel_request();
        if self.is_running(id) {
            folder::append_to(&request).map_err(StoreError::at(&request))?;
            return Ok(true);
        }
        Ok(false)
    }

    pub(super) fn writers_since(
        &self,
        since: Timestamp,
        tree: &Path,
        except: &str,
    ) -> Result<Vec<String>, StoreError> {
        self.read(|db| {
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
        let mut open = db.prepare_cached("SELECT id FROM runs WHERE ended_ms IS NULL")?;
        let mut dead: HashSet<String> =
            open.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
        dead.retain(|id| !self.is_running(id));
        for id in &dead {
            if let Err(error) = self.mark_interrupted(db, id) {
                tracing::debug!("run {id} could not be marked as interrupted: {error}");
            }
        }
        Ok(dead)
    }

    fn mark_interrupted(&self, db: &Connection, id: &str) -> Result<(), StoreError> {
        let log = self.files(id)?.log();
        // The owner may have finished since the run was seen to have no end.
        let marked = db.execute(
            "UPDATE runs SET status = ?, ended_ms = max(started_ms, coalesce(?, 0)),
                bytes = bytes + ? WHERE id = ? AND ended_ms IS NULL",
            (Status::Interrupted, modified(&log).map(Millis), files::size(&log), id),
        )?;
        if marked == 0 { Ok(()) } else { self.announce(id, RunEvent::Interrupted) }
    }

    fn ids_matching(&self, name: &str) -> Result<Vec<String>, StoreError> {
        self.read(|db| {
            let id = |row: &Row| row.get(0);
            let ids: rusqlite::Result<_> = match name {
                "" => Ok(Vec::new()),
                LAST => db
                    .prepare("SELECT id FROM runs ORDER BY seq DESC LIMIT 1")?
                    .query_map([], id)?
                    .collect(),
                prefix => db
                    .prepare("SELECT id FROM runs WHERE id >= ? AND id < ? LIMIT ?")?
                    .query_map((prefix, format!("{prefix}{}", char::MAX), MATCHES_NAMED), id)?
                    .collect(),
            };
            Ok(ids?)
        })
    }

    fn get(&self, id: &str) -> Result<Option<Run>, StoreError> {
        let files = self.files(id)?;
        self.read(|db| {
            let dead = self.settle(db)?;
            let mut query = db.prepare_cached(&format!(
                "SELECT {SUMMARY}, tools, session, outcome, request, on_failure
                 FROM runs JOIN run_requests USING (seq) WHERE id = ?"
            ))?;
            let run = query.query_row([id], |row| {
                let summary = summary(row, &dead)?;
                let mut outcome = match row.get("outcome")? {
                    Some(Json(outcome)) => with_whole_output(outcome, &files),
                    None => unfinished(&summary, &files, row.get("on_failure")?),
                };
                // It may have been applied since, or saved after a crash.
                let mut patches = outcome.meta.patch_file.take().into_iter().chain([files.patch()]);
                outcome.meta.patch_file = patches.find(|patch| patch.exists());
                Ok(Run {
                    outcome,
                    request: row.get::<_, Json<_>>("request")?.0,
                    tools: row.get::<_, Json<_>>("tools")?.0,
                    session: row.get("session")?,
                    summary,
                    files,
                })
            });
            Ok(run.optional()?)
        })
    }
}

fn summary(row: &Row, dead: &HashSet<String>) -> rusqlite::Result<RunSummary> {
    let id = row.get("id")?;
    let Millis(started) = row.get("started_ms")?;
    let ended = row.get::<_, Option<Millis>>("ended_ms")?.map_or_else(Timestamp::now, |end| end.0);
    Ok(RunSummary {
        parent: row.get("parent")?,
        status: match row.get("status")? {
            Status::Running if dead.contains(&id) => Status::Interrupted,
            status => status,
        },
        started,
        duration_ms: ended.duration_since(started).as_millis().try_into().unwrap_or(0),
        excerpt: row.get("excerpt")?,
        workdir: row.get::<_, String>("workdir")?.into(),
        role: row.get("role")?,
        provider: row.get("provider")?,
        model: row.get("model")?,
        usage: row.get::<_, Json<_>>("usage")?.0,
        id,
    })
}

fn rfc3339<S: Serializer>(time: &Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(time)
}

fn with_whole_output(mut outcome: Outcome, files: &RunFiles) -> Outcome {
    if outcome.meta.truncated
        && let Ok(output) = fs::read_to_string(files.output())
    {
        outcome.output = output;
        outcome.meta.truncated = false;
        outcome.meta.output_file = None;
    }
    outcome
}

fn unfinished(run: &RunSummary, files: &RunFiles, on_failure: Option<Json<Value>>) -> Outcome {
    let mut outcome = Outcome::new(&run.id, run.status);
    outcome.meta.provider.clone_from(&run.provider);
    outcome.meta.model.clone_from(&run.model);
    outcome.meta.duration_ms = run.duration_ms;
    outcome.meta.log_file = Some(files.log());
    if run.status == Status::Interrupted {
        let failure = Failure::new(ErrorCode::Incomplete, "relay ended before the run did")
            .with_hint(format!("continue it with `relay run --resume {}`", run.id));
        outcome.meta.warnings.push("`files_changed` is empty because it was never measured".into());
        outcome.error = Some(Failure { retryable: false, ..failure });
        if let Some(Json(answer)) = on_failure {
            outcome.output = answer.to_string();
            outcome.structured_output = Some(answer);
        }
    }
    outcome
}
