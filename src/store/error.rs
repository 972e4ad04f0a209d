use std::io;
use std::path::{Path, PathBuf};

use crate::run::{ErrorCode, Failure};

/// Why the store could not be read or written.
#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("there is no home folder to keep state in; set RELAY_STATE_DIR")]
    NoFolder,
    #[error("{} is not a relay database; move it away or choose another path", .0.display())]
    Foreign(PathBuf),
    #[error(
        "{} was written by a newer relay (format {found}; this one reads up to {known}); upgrade relay",
        path.display()
    )]
    Newer { path: PathBuf, found: u32, known: u32 },
    #[error("cannot use {}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("the history was removed while the run was under way")]
    Removed,
    #[error("cannot use the database: {0}")]
    Database(rusqlite::Error),
}

impl StoreError {
    /// For `map_err`: names the file that an operation failed on.
    pub fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::File { path: path.to_owned(), cause }
    }
}

// Not `#[from]`: as a source, the cause would be printed twice.
impl From<rusqlite::Error> for StoreError {
    fn from(cause: rusqlite::Error) -> Self {
        Self::Database(cause)
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::new(ErrorCode::ConfigError, error.to_string())
            .with_hint("RELAY_STATE_DIR chooses the folder that relay keeps its state in")
    }
}
