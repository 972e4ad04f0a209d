//! The files and the row of a run that this process owns. All of it runs on the store's thread.

use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::mem::take;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::MutexGuard;
use serde::Serialize;

use super::events::Announcement;
use super::messages::Note;
use super::row::{NewRun, Row};
use super::{RunFiles, Store, files, log};
use crate::run::{Candidate, Outcome};
use crate::store::StoreError;
use crate::store::liveness::LockFile;
use crate::sys;

/// A longer answer goes to a file, which spares two copies of it in memory.
pub(super) const LONGEST_INLINE_OUTPUT: usize = 256 << 10;

pub(super) struct OnDisk {
    store: Store,
    id: String,
    started: Timestamp,
    /// Absent until the run is opened, and if the state folder cannot be written.
    files: Option<OwnFiles>,
    pub row: Row,
    is_batch: bool,
    /// Lines for `events.jsonl`, which wait until the row is as they say.
    announcements: Vec<u8>,
    first_error: Option<String>,
}

struct OwnFiles {
    paths: RunFiles,
    log: Appender,
    journal: Appender,
    _alive: LockFile,
}

/// Opens its file for each write, so that a run that waits holds no descriptor.
struct Appender {
    path: PathBuf,
    /// After a failed write the file stops, so that it has no hole.
    is_broken: bool,
}

impl OnDisk {
    pub fn new(store: &Store, id: &str) -> Self {
        Self {
            store: store.clone(),
            id: id.to_owned(),
            started: store.now(),
            files: None,
            row: Row::new(id),
            is_batch: false,
            announcements: Vec::new(),
            first_error: None,
        }
    }

    pub fn open(&mut self, run: NewRun<impl Serialize>) {
        self.is_batch = run.items.is_some();
        let created = self.create_files();
        self.files = self.keep_going(created);
        let Some(log) = self.log_file() else { return };
        let (workdir, log_file) = (&run.workdir.to_string_lossy(), &log.to_string_lossy());
        self.announce(Announcement::Started { workdir, role: run.role.as_deref(), log_file });
        let begun = self.row.begin(self.started, run);
        self.keep_going(begun);
    }

    pub fn check_row(&self) -> Result<(), String> {
        match &self.first_error {
            Some(error) if !self.row.exists() => Err(error.clone()),
            _ => Ok(()),
        }
    }

    pub fn log_file(&self) -> Option<PathBuf> {
        Some(self.files.as_ref()?.log.path.clone())
    }

    pub fn append(&mut self, log: &[u8], journal: &[u8]) {
        if let Some(files) = &mut self.files {
            let written = files.log.append(log).and(files.journal.append(journal));
            self.keep_going(written);
        }
    }

    pub fn note_message(&mut self, note: Note) {
        if let Some(files) = &self.files {
            let written = files.paths.note_message(note);
            self.keep_going(written);
        }
    }

    pub fn others_writing_in(&mut self, tree: &Path) -> Vec<String> {
        let others = self.store.writers_since(self.started, tree, &self.id);
        self.keep_going(others).unwrap_or_default()
    }

    pub fn save(&mut self, mut outcome: Arc<Outcome>, asked_model: Option<String>) {
        let Some(files) = self.files.as_ref().map(|it| it.paths.clone()) else { return };
        self.announce(Announcement::finished(&outcome));
        let mut bytes = files.recorded_bytes();
        if outcome.output.len() > LONGEST_INLINE_OUTPUT {
            self.keep_going(files.save_output(&outcome.output));
            bytes += files::size(&files.output());
            outcome = Arc::new(leave_output_in(files.output(), &outcome));
        }
        self.row.end(self.store.now(), outcome, asked_model, bytes);
    }

    /// Frees the lock, which tells other processes that the outcome is there.
    pub fn close(&mut self) -> Option<String> {
        if let Some(files) = self.files.take() {
            self.keep_going(files::remove(&files.paths.cancel_request()));
        }
        self.first_error.as_ref().map(|error| format!("this run was not fully recorded: {error}"))
    }

    /// Writes what the runs have gathered for the database, and then what they have to announce.
    pub fn commit(mut runs: Vec<MutexGuard<'_, Self>>) {
        let Some(store) = runs.first().map(|run| run.store.clone()) else { return };
        let errors = Row::commit(&store, runs.iter_mut().map(|run| &mut run.row).collect());
        let lines = Vec::from_iter(runs.iter().flat_map(|run| &run.announcements).copied());
        let announced = store.publish(&lines);
        for (run, error) in runs.iter_mut().zip(errors) {
            run.first_error = run.first_error.take().or(error);
            if !take(&mut run.announcements).is_empty() {
                run.keep_going(announced.as_ref());
            }
        }
    }

    fn create_files(&self) -> Result<OwnFiles, StoreError> {
        let paths = self.store.files(&self.id)?;
        let lock = paths.lock();
        Ok(OwnFiles {
            _alive: LockFile::hold(lock.clone()).map_err(StoreError::at(&lock))?,
            log: Appender::create(paths.log(), log::HEADER)?,
            journal: Appender::create(paths.journal(), "")?,
            paths,
        })
    }

    /// `events.jsonl` has only ever had runs in it, so a batch is left out.
    fn announce(&mut self, announcement: Announcement) {
        if !self.is_batch {
            self.announcements.extend(self.store.announcement(&self.id, announcement));
        }
    }

    fn keep_going<T>(&mut self, result: Result<T, impl Display>) -> Option<T> {
        result.map_err(|error| _ = self.first_error.get_or_insert_with(|| error.to_string())).ok()
    }
}

impl Appender {
    fn create(path: PathBuf, header: &str) -> Result<Self, StoreError> {
        let created = sys::append_private(&path).and_then(|mut it| it.write_all(header.as_bytes()));
        created.map_err(StoreError::at(&path))?;
        Ok(Self { path, is_broken: false })
    }

    fn append(&mut self, bytes: &[u8]) -> Result<(), StoreError> {
        if self.is_broken || bytes.is_empty() {
            return Ok(());
        }
        let opened = File::options().append(true).open(&self.path);
        let written = opened.and_then(|mut file| file.write_all(bytes));
        self.is_broken = written.is_err();
        written.map_err(StoreError::at(&self.path))
    }
}

fn leave_output_in(file: PathBuf, outcome: &Outcome) -> Outcome {
    let mut meta = outcome.meta.clone();
    meta.truncated = true;
    meta.output_file = Some(file);
    let without_answer = |candidate: &Candidate| {
        let mut candidate = candidate.clone();
        (candidate.outcome.output, candidate.outcome.meta.truncated) = (String::new(), true);
        candidate
    };
    Outcome {
        structured_output: outcome.structured_output.clone(),
        files_changed: outcome.files_changed.clone(),
        changes: outcome.changes.clone(),
        checks: outcome.checks.clone(),
        // Each has a row of its own, with its answer.
        candidates: outcome.candidates.iter().map(without_answer).collect(),
        error: outcome.error.clone(),
        meta,
        ..Outcome::new(&outcome.run_id, outcome.status)
    }
}
