//! A file that a snapshot answers for by itself.

use std::fs::Metadata;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::blob::{Appender, Blob, Contents, Span, Version};
use crate::sys::{Mode, Stamp};
use crate::workspace::files::obstacle;

/// The tick of the coarsest file system clock.
const TICK: Duration = Duration::from_secs(2);
/// What opening a file is charged, in bytes.
const COST_OF_OPENING: u64 = 16 << 10;

/// How much content is kept.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Limits {
    pub file_bytes: u64,
    pub total_bytes: u64,
}

impl Limits {
    pub const NONE: Self = Self { file_bytes: u64::MAX, total_bytes: u64::MAX };

    /// Takes a file's share from the total, if it fits.
    pub fn admits(&mut self, size: u64) -> bool {
        let left = self.total_bytes.checked_sub(size.max(COST_OF_OPENING));
        left.filter(|_| size <= self.file_bytes).map(|left| self.total_bytes = left).is_some()
    }
}

#[derive(Serialize, Deserialize)]
pub struct Watched {
    mode: Mode,
    pub source: Source,
    stamp: Stamp,
    /// Whether the file was old enough that any later write must change its stamp.
    is_settled: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Kept(Span),
    /// The id of an object in the ledger.
    Object(String),
    PastLimits,
    Unreadable,
}

impl Watched {
    pub fn new(found: &Metadata, source: Source) -> Self {
        let age = found.modified().ok().and_then(|time| time.elapsed().ok());
        let is_settled = age.is_some_and(|age| age > TICK);
        Self { mode: Mode::of(found), source, stamp: Stamp::of(found), is_settled }
    }

    /// One that only its content can tell from another.
    pub fn unstamped(mode: Mode, source: Source) -> Self {
        Self { mode, source, stamp: Stamp::default(), is_settled: false }
    }

    /// Keeps the file's content if it is given a place for it, and can read it.
    pub fn kept(
        file: &Path,
        found: &Metadata,
        contents: Option<&mut Appender>,
    ) -> io::Result<Self> {
        let Some(contents) = contents else { return Ok(Self::new(found, Source::PastLimits)) };
        let blob = Blob::on_disk(file, found);
        let source = match blob.as_ref().and_then(|blob| blob.reader().ok()) {
            Some(mut reader) => Source::Kept(contents.add(&mut reader)?),
            None => Source::Unreadable,
        };
        Ok(Self::new(found, source))
    }

    /// Whether the file can be taken to be the same without reading it.
    pub fn vouches_for(&self, now: &Metadata) -> bool {
        let is_comparable = matches!(self.source, Source::Kept(_) | Source::Object(_));
        self.stamp == Stamp::of(now) && (self.is_settled || !is_comparable)
    }

    /// It lacks the content of an object, which has to be fetched.
    pub fn version(&self, contents: &Contents) -> Version {
        Version {
            mode: self.mode,
            blob: if let Source::Kept(span) = self.source {
                Some(contents.get(span))
            } else {
                None
            },
            is_past_limits: matches!(self.source, Source::PastLimits),
            inode: Some(self.stamp.inode()),
        }
    }
}

/// Looks files up in a tree, and never beyond a link. Neighbours in turn are the cheapest.
pub struct Stats<'a> {
    root: &'a Path,
    /// The last folder that was found to be real.
    folder: PathBuf,
}

impl<'a> Stats<'a> {
    pub fn new(root: &'a Path) -> Self {
        Self { root, folder: PathBuf::new() }
    }

    /// Only files and links count: opening a pipe or a device could block.
    pub fn of(&mut self, path: &Path) -> io::Result<Option<Metadata>> {
        if let Some(folder) = path.parent().filter(|it| it.as_os_str() != self.folder) {
            if obstacle(self.root, path).is_some() {
                return Ok(None);
            }
            self.folder = folder.to_owned();
        }
        match self.root.join(path).symlink_metadata() {
            Ok(found) => Ok(Some(found).filter(|it| it.is_file() || it.is_symlink())),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }
}
