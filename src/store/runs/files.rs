use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use crate::store::{StateFolder, StoreError, folder};
use crate::sys;

pub(super) const LOGS: &str = "runs";
pub(super) const OUTPUTS: &str = "outputs";
pub(super) const RESULT: &str = "-result";

/// Where one run's files belong. Neither they nor their folders need exist.
#[derive(Clone, Debug)]
pub struct RunFiles {
    state: PathBuf,
    id: String,
}

impl RunFiles {
    pub(super) fn new(state: &StateFolder, id: &str) -> Self {
        Self { state: state.path().to_owned(), id: id.to_owned() }
    }

    /// What the backend printed.
    pub fn log(&self) -> PathBuf {
        self.path(LOGS, ".log")
    }

    pub fn journal(&self) -> PathBuf {
        self.path(LOGS, ".jsonl")
    }

    /// The run's owner holds this for as long as the run is under way.
    pub(super) fn lock(&self) -> PathBuf {
        self.path(LOGS, ".lock")
    }

    /// The whole result, when not even a shortened one fits in a reply.
    fn result(&self) -> PathBuf {
        self.path(OUTPUTS, &format!("{RESULT}.txt"))
    }

    /// The whole answer, when it is too long for a reply or for the database.
    pub fn output(&self) -> PathBuf {
        self.path(OUTPUTS, ".txt")
    }

    /// Changes that have not been applied. Whoever applies them removes it.
    pub fn patch(&self) -> PathBuf {
        self.path("patches", ".patch")
    }

    /// The commits that an isolated run left on other branches of its copy.
    pub fn bundle(&self) -> PathBuf {
        self.path("patches", ".bundle")
    }

    /// A patch that brings back the uncommitted work which an isolated run's changes take away.
    pub fn rescue(&self) -> PathBuf {
        self.path("patches", ".rescue")
    }

    /// The folder that an isolated run works in.
    pub fn copy(&self) -> PathBuf {
        StateFolder::at(&self.state).copies().join(&self.id)
    }

    /// Asks the owner to cancel, by existing.
    pub(super) fn cancel_request(&self) -> PathBuf {
        self.path(LOGS, ".cancel")
    }

    pub fn save_output(&self, output: &str) -> Result<PathBuf, StoreError> {
        save(self.output(), output)
    }

    pub fn save_result(&self, result: &str) -> Result<PathBuf, StoreError> {
        save(self.result(), result)
    }

    /// The size of the log and the journal.
    pub(super) fn recorded_bytes(&self) -> i64 {
        size(&self.log()) + size(&self.journal())
    }

    /// Every file that goes when the run is pruned.
    pub(super) fn all(&self) -> [PathBuf; 9] {
        [
            self.log(),
            self.journal(),
            self.lock(),
            self.cancel_request(),
            self.output(),
            self.result(),
            self.patch(),
            self.bundle(),
            self.rescue(),
        ]
    }

    fn path(&self, folder: &str, extension: &str) -> PathBuf {
        self.state.join(folder).join(format!("{}{extension}", self.id))
    }
}

fn save(path: PathBuf, text: &str) -> Result<PathBuf, StoreError> {
    let write = || sys::write_atomically(&path, |file| file.write_all(text.as_bytes()));
    folder::create_parent(&path).and_then(|()| write()).map_err(StoreError::at(&path))?;
    Ok(path)
}

/// A file that is missing takes no room.
pub(super) fn size(path: &Path) -> i64 {
    fs::metadata(path).map_or(0, |metadata| metadata.len().cast_signed())
}

pub(super) fn modified(path: &Path) -> Option<Timestamp> {
    fs::metadata(path).ok()?.modified().ok()?.try_into().ok()
}

/// A file that is already gone is no error.
pub(super) fn remove(path: &Path) -> Result<(), StoreError> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(StoreError::at(path)(error)),
        _ => Ok(()),
    }
}
