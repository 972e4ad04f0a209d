//! Writes a run down as it happens. Nothing here can fail the run.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use rusqlite::{Params, TransactionBehavior, params};
use serde_json::Value;

use super::columns::{Json, Millis};
use super::events::RunEvent;
use super::log::{LogWriter, Stream};
use super::{RunFiles, Store, files};
use crate::run::{Ending, Outcome, Request, Status, Tools};
use crate::store::{StoreError, liveness};

const EXCERPT_CHARS: usize = 80;
const CANCEL_POLL: Duration = Duration::from_millis(250);

/// A longer answer goes to a file, which spares two copies of it in memory.
pub(super) const LONGEST_INLINE_OUTPUT: usize = 256 << 10;

/// What is known of a run before its first attempt.
pub struct NewRun<'a> {
    pub id: &'a str,
    pub request: &'a Request,
    /// The user's folder, also when the run works in a copy of it.
    pub workdir: &'a Path,
    pub role: Option<&'a str>,
    /// The role's answer for a run that did not succeed.
    pub on_failure: Option<&'a Value>,
    /// What was granted, and so the most that a resumed run may have.
    pub tools: Tools,
    /// The full id of the run that this one resumes.
    pub parent: Option<&'a str>,
}

/// A run that this process owns. Dropped without [`Self::finish`], it reads as interrupted.
pub struct RunRecord {
    store: Store,
    id: String,
    started: Timestamp,
    log: Option<Log>,
    /// The run's row, if it could be written.
    seq: Option<i64>,
    session: Option<String>,
    first_error: Option<StoreError>,
}

struct Log {
    files: RunFiles,
    path: PathBuf,
    /// Its file holds the lock that shows the run to be alive.
    writer: LogWriter<File>,
    /// After a failed write the log stops, so that it has no hole.
    broken: bool,
}

impl Store {
    pub fn begin(&self, run: NewRun) -> RunRecord {
        let mut record = RunRecord {
            store: self.clone(),
            id: run.id.to_owned(),
            started: Timestamp::now(),
            log: None,
            seq: None,
            session: None,
            first_error: None,
        };
        let opened = record.open(&run);
        record.keep_going(opened);
        record
    }
}

impl RunRecord {
    /// Missing if it could not be created.
    pub fn log_file(&self) -> Option<&Path> {
        self.log.as_ref().map(|log| log.path.as_path())
    }

    /// `writes_in` is the folder that the backend can change: none for a read-only run or a model.
    pub fn start_attempt(&mut self, provider: &str, model: Option<&str>, writes_in: Option<&Path>) {
        self.log(|log| log.attempt(provider, model));
        self.session = None;
        self.update(
            "UPDATE runs SET provider = ?2, model = ?3, writes_in = coalesce(?4, writes_in),
                session = NULL, attempts = attempts + 1 WHERE seq = ?1",
            (self.seq, provider, model, writes_in.map(Path::to_string_lossy)),
        );
    }

    /// For a run that worked in a copy, and now brings its changes to `tree`.
    pub fn applies_to(&mut self, tree: &Path) {
        let sql = "UPDATE runs SET writes_in = ?2 WHERE seq = ?1";
        self.update(sql, (self.seq, tree.to_string_lossy()));
    }

    /// Or the body of a response.
    pub fn stdout(&mut self, bytes: &[u8]) {
        self.log(|log| log.output(Stream::Stdout, bytes));
    }

    pub fn stderr(&mut self, bytes: &[u8]) {
        self.log(|log| log.output(Stream::Stderr, bytes));
    }

    pub fn http_status(&mut self, status: u16) {
        self.log(|log| log.http_status(status));
    }

    pub fn end_attempt(&mut self, ending: &Ending) {
        self.log(|log| log.end(ending));
    }

    /// Saves the backend's session id at once. Repeating it costs nothing.
    pub fn session(&mut self, id: &str) {
        if self.session.as_deref() != Some(id) {
            self.session = Some(id.to_owned());
            self.update("UPDATE runs SET session = ?2 WHERE seq = ?1", (self.seq, id));
        }
    }

    /// Resolves soon after any process calls [`Store::request_cancel`] for this run.
    pub fn cancel_requested(&self) -> impl Future<Output = ()> + use<> {
        let request = self.log.as_ref().map(|log| log.files.cancel_request());
        async move {
            while !request.as_deref().is_some_and(Path::exists) {
                tokio::time::sleep(CANCEL_POLL).await;
            }
        }
    }

    pub fn is_asked_to_cancel(&self) -> bool {
        self.log.as_ref().is_some_and(|log| log.files.cancel_request().exists())
    }

    /// The other runs, of any process, that could write in `tree` since this one began.
    pub fn others_writing_in(&mut self, tree: &Path) -> Vec<String> {
        let others = self.store.writers_since(self.started, tree, &self.id);
        self.keep_going(others).unwrap_or_default()
    }

    /// Returns a warning if any of the run could not be recorded.
    #[must_use]
    pub fn finish(mut self, outcome: &Outcome) -> Option<String> {
        if let Some(files) = self.log.as_ref().map(|log| log.files.clone()) {
            self.save(outcome, &files);
            let announced = self.store.announce(&self.id, RunEvent::finished(outcome));
            self.keep_going(announced.and(files::remove(&files.cancel_request())));
        }
        self.first_error.map(|error| format!("this run was not fully recorded: {error}"))
    }

    fn open(&mut self, run: &NewRun) -> Result<(), StoreError> {
        let files = self.store.files(run.id)?;
        let path = files.log();
        let writer = LogWriter::new(liveness::hold(&path).map_err(StoreError::at(&path))?);
        self.log = Some(Log { files, path: path.clone(), writer, broken: false });
        self.log(LogWriter::header);
        let inserted = self.insert(run);
        self.seq = self.keep_going(inserted);
        let (workdir, log_file) = (&run.workdir.to_string_lossy(), &path.to_string_lossy());
        self.store.announce(run.id, RunEvent::Started { workdir, role: run.role, log_file })
    }

    fn insert(&self, run: &NewRun) -> Result<i64, StoreError> {
        let request = Json(run.request).text()?;
        let excerpt: String = run.request.task.trim().chars().take(EXCERPT_CHARS).collect();
        self.store.write(|db| {
            let tx = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let seq = tx
                .prepare_cached(
                    "INSERT INTO runs
                        (id, parent, status, started_ms, excerpt, workdir, role, tools, bytes)
                     VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                )?
                .insert(params![
                    run.id,
                    run.parent,
                    Status::Running,
                    Millis(self.started),
                    excerpt,
                    run.workdir.to_string_lossy(),
                    run.role,
                    Json(run.tools),
                    request.len().cast_signed(),
                ])?;
            tx.prepare_cached("INSERT INTO run_requests VALUES (?, ?, ?)")?.execute((
                seq,
                &request,
                run.on_failure.map(Json),
            ))?;
            tx.commit()?;
            Ok(seq)
        })
    }

    fn save(&mut self, outcome: &Outcome, files: &RunFiles) {
        let mut bytes = files::size(&files.log());
        let mut stored = outcome;
        let without_output;
        if outcome.output.len() > LONGEST_INLINE_OUTPUT {
            self.keep_going(files.save_output(&outcome.output));
            bytes += files::size(&files.output());
            without_output = leave_output_in(files.output(), outcome);
            stored = &without_output;
        }
        let meta = &outcome.meta;
        self.update(
            "UPDATE runs SET status = ?2, ended_ms = ?3, provider = coalesce(provider, ?4),
                usage = ?5, bytes = bytes + ?6 + octet_length(?7), outcome = ?7 WHERE seq = ?1",
            (
                self.seq,
                outcome.status,
                Millis(Timestamp::now()),
                &meta.provider,
                Json(meta.usage),
                bytes,
                Json(stored),
            ),
        );
    }

    fn log(&mut self, write: impl FnOnce(&mut LogWriter<File>) -> io::Result<()>) {
        if let Some(log) = self.log.as_mut().filter(|log| !log.broken) {
            let written = write(&mut log.writer).map_err(StoreError::at(&log.path));
            log.broken = written.is_err();
            self.keep_going(written);
        }
    }

    fn update(&mut self, sql: &str, values: impl Params) {
        if self.seq.is_some() {
            let updated = self.store.write(|db| Ok(db.prepare_cached(sql)?.execute(values)?));
            self.keep_going(updated);
        }
    }

    fn keep_going<T>(&mut self, result: Result<T, StoreError>) -> Option<T> {
        result.map_err(|error| self.first_error.get_or_insert(error)).ok()
    }
}

fn leave_output_in(file: PathBuf, outcome: &Outcome) -> Outcome {
    let mut meta = outcome.meta.clone();
    meta.truncated = true;
    meta.output_file = Some(file);
    Outcome {
        structured_output: outcome.structured_output.clone(),
        files_changed: outcome.files_changed.clone(),
        error: outcome.error.clone(),
        meta,
        ..Outcome::new(&outcome.run_id, outcome.status)
    }
}
