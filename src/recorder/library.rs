//! Finds the session that a user means: a file, a name, `name~N` or the start of an id.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;

use super::{Json, Message, Session, fixture};
use crate::run::{ErrorCode, Failure};
use crate::store::recordings::{Entry, Recordings, State};
use crate::store::{StateFolder, StoreError};
use crate::sys;

const MAX_FILE_BYTES: u64 = 1 << 30;
const MAX_CANDIDATES: u32 = 5;

pub struct Library {
    /// A database other than the state folder's.
    pub database: Option<PathBuf>,
}

impl Library {
    fn path(&self) -> Result<PathBuf, StoreError> {
        let default = || StateFolder::from_env().map(|folder| folder.database());
        self.database.clone().map_or_else(default, Ok)
    }

    pub fn create(&self) -> Result<Recordings, StoreError> {
        Recordings::open(&self.path()?)
    }

    pub fn newest(&self, limit: u32) -> Result<Vec<Entry>, StoreError> {
        Recordings::open_existing(&self.path()?)?.map_or(Ok(Vec::new()), |all| all.newest(limit))
    }

    pub fn load(&self, reference: &str) -> anyhow::Result<Session> {
        match Fixture::at(reference)? {
            Some(file) => Ok(file.session()?),
            None => self.load_stored(reference),
        }
    }

    pub fn load_stored(&self, reference: &str) -> anyhow::Result<Session> {
        let (recordings, entry) = self.find(reference)?;
        let messages = recordings.messages(&entry, Message::read)?;
        Ok(Session { recording: entry.recording, redacted: None, messages })
    }

    pub fn delete(&self, reference: &str) -> anyhow::Result<Entry> {
        let (recordings, entry) = self.find(reference)?;
        if entry.recording.state == State::Running {
            let message = format!("`{reference}` is still being recorded");
            Err(Failure::new(ErrorCode::Conflict, message).with_hint("stop its agent first"))?;
        }
        recordings.delete(&entry)?;
        Ok(entry)
    }

    fn find(&self, reference: &str) -> anyhow::Result<(Recordings, Entry)> {
        let recordings = Recordings::open_existing(&self.path()?)?;
        let recordings = recordings.ok_or_else(|| not_found(reference))?;
        let entry = match by_name(&recordings, reference)? {
            Some(entry) => entry,
            None => by_id(&recordings, reference)?,
        };
        Ok((recordings, entry))
    }
}

fn by_name(recordings: &Recordings, reference: &str) -> anyhow::Result<Option<Entry>> {
    let newest = recordings.named(reference, 0)?;
    let earlier = reference.rsplit_once('~').and_then(|(name, n)| Some((name, n.parse().ok()?)));
    let (None, Some((name, back))) = (&newest, earlier) else { return Ok(newest) };
    let entry = recordings.named(name, back)?;
    if entry.is_none() && recordings.named(name, 0)?.is_some() {
        let message = format!("the recordings named `{name}` do not go back as far as `~{back}`");
        Err(invalid(message, "`relay recordings list` shows them"))?;
    }
    Ok(entry)
}

fn by_id(recordings: &Recordings, prefix: &str) -> anyhow::Result<Entry> {
    let mut found = recordings.with_id_prefix(&prefix.to_ascii_lowercase(), MAX_CANDIDATES)?;
    if found.len() > 1 && !prefix.is_empty() {
        let ids: Vec<_> = found.iter().map(|entry| entry.recording.id.as_str()).collect();
        let message = format!("`{prefix}` is the start of more than one id");
        Err(invalid(message, &format!("give more of one, such as: {}", ids.join(", "))))?;
    }
    Ok(found.pop().filter(|_| !prefix.is_empty()).ok_or_else(|| not_found(prefix))?)
}

fn not_found(reference: &str) -> Failure {
    let hint = "`relay recordings list` shows the recordings";
    let message = if Path::new(reference).is_file() {
        format!("`{reference}` is a file, and this command takes a recording from the database")
    } else if reference.contains('/') || reference.ends_with(".json") {
        format!("there is no file `{reference}`, and no recording has that name")
    } else {
        format!("no recording has the name or id `{reference}`")
    };
    invalid(message, hint)
}

fn invalid(message: String, hint: &str) -> Failure {
    Failure::new(ErrorCode::InvalidArgs, message).with_hint(hint)
}

/// An exported file, as it was read.
pub struct Fixture {
    path: PathBuf,
    bytes: Vec<u8>,
}

impl Fixture {
    /// Reads the file, if the reference names one. A pipe counts.
    pub fn at(reference: &str) -> anyhow::Result<Option<Self>> {
        let path = PathBuf::from(reference);
        let Some(metadata) = fs::metadata(&path).ok().filter(|found| !found.is_dir()) else {
            return Ok(None);
        };
        let mut bytes = Vec::new();
        if metadata.len() <= MAX_FILE_BYTES {
            File::open(&path)
                .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
                .with_context(|| format!("cannot read {reference}"))?;
        }
        if metadata.len().max(bytes.len() as u64) > MAX_FILE_BYTES {
            let message = format!("{reference} is larger than 1 GiB, the limit for a session file");
            Err(Failure::new(ErrorCode::InputTooLarge, message))?;
        }
        Ok(Some(Self { path, bytes }))
    }

    pub fn session(&self) -> Result<Session, Failure> {
        fixture::read(&self.bytes).map_err(|cause| self.failure(&cause))
    }

    /// Puts new bodies in the file, all at once or not at all.
    pub fn update(&self, bodies: &[(usize, Json)]) -> anyhow::Result<()> {
        let text = fixture::rewrite(&self.bytes, bodies).map_err(|cause| self.failure(&cause))?;
        replace_file(&self.path, &text)
            .with_context(|| format!("cannot update {}", self.path.display()))
    }

    fn failure(&self, cause: &fixture::Unreadable) -> Failure {
        invalid(format!("{}: {cause}", self.path.display()), cause.hint())
    }
}

fn replace_file(path: &Path, text: &str) -> io::Result<()> {
    let path = path.canonicalize()?;
    let metadata = path.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    sys::write_atomically(&path, |file| {
        file.write_all(text.as_bytes())?;
        file.set_permissions(metadata.permissions())
    })
}
