use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use crate::store::{StateFolder, StoreError, folder};

pub(super) const LOGS: &str = "runs";
pub(super) const OUTPUTS: &str = "outputs";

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

    /// What the backend printed. The run's owner holds a lock on it.
    pub fn log(&self) -> PathBuf {
        self.path(LOGS, ".log")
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

    /// Writes [`Self::output`], whole or not at all.
    pub fn save_output(&self, output: &str) -> Result<PathBuf, StoreError> {
        let path = self.output();
        let save = || {
            folder::create_parent(&path)?;
            let mut file = tempfile::NamedTempFile::new_in(self.state.join(OUTPUTS))?;
            file.write_all(output.as_bytes())?;
            file.persist(&path).map_err(io::Error::from)
        };
        save().map_err(StoreError::at(&path))?;
        Ok(path)
    }

    fn path(&self, folder: &str, extension: &str) -> PathBuf {
        self.state.join(folder).join(format!("{}{extension}", self.id))
    }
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
