//! `events.jsonl`: a line when a run starts and one when it ends, with neither task nor answer.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use serde::Serialize;

use super::Store;
use crate::run::{ErrorCode, Outcome, Status, Usage};
use crate::store::StoreError;
use crate::sys;

const VERSION: u32 = 1;

/// Past this the file becomes `events.jsonl.1`, in place of the one before.
pub(super) const MAX_BYTES: u64 = 8 << 20;

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub(super) enum Announcement<'a> {
    Started {
        workdir: &'a str,
        role: Option<&'a str>,
        log_file: &'a str,
    },
    Finished {
        status: Status,
        error_code: Option<&'a ErrorCode>,
        provider: Option<&'a str>,
        model: Option<&'a str>,
        duration_ms: u64,
        files_changed: usize,
        usage: Usage,
    },
    Interrupted,
}

impl<'a> Announcement<'a> {
    pub fn finished(outcome: &'a Outcome) -> Self {
        Self::Finished {
            status: outcome.status,
            error_code: outcome.error.as_ref().map(|failure| &failure.code),
            provider: outcome.meta.provider.as_deref(),
            model: outcome.meta.model.as_deref(),
            duration_ms: outcome.meta.duration_ms,
            files_changed: outcome.files_changed.len(),
            usage: outcome.meta.usage,
        }
    }
}

#[derive(Serialize)]
struct Line<'a> {
    version: u32,
    time: String,
    run_id: &'a str,
    #[serde(flatten)]
    event: Announcement<'a>,
}

impl Store {
    /// The line that [`Self::publish`] takes.
    pub(super) fn announcement(&self, run_id: &str, event: Announcement) -> Vec<u8> {
        let line = Line { version: VERSION, time: format!("{:.3}", self.now()), run_id, event };
        let mut line = serde_json::to_vec(&line).expect("it holds only text and numbers");
        line.push(b'\n');
        line
    }

    pub(super) fn publish(&self, lines: &[u8]) -> Result<(), StoreError> {
        let path = match &self.0.events_file {
            _ if lines.is_empty() => return Ok(()),
            Some(path) => path,
            None => &self.folder()?.path().join("events.jsonl"),
        };
        append(path, lines).map_err(StoreError::at(path))
    }
}

fn append(path: &Path, lines: &[u8]) -> io::Result<()> {
    let mut file = sys::append_private(path)?;
    // One write in append mode, so that lines of different processes do not mix.
    file.write_all(lines)?;
    if file.metadata()?.len() > MAX_BYTES { rotate(path, &file) } else { Ok(()) }
}

/// Of the processes that find the file full, only one moves it. A link to it is never moved.
fn rotate(path: &Path, full: &File) -> io::Result<()> {
    let id = sys::file_id(&full.metadata()?);
    let is_in_place = || fs::symlink_metadata(path).is_ok_and(|named| sys::file_id(&named) == id);
    if full.try_lock().is_ok() && is_in_place() {
        fs::rename(path, path.with_added_extension("1"))?;
    }
    Ok(())
}
