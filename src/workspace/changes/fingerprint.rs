use std::collections::HashMap;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::sys::{self, FileId, Mode};

/// How much is read in all so that a touch can be told from a change.
const READ_BUDGET: u64 = 16 << 20;
/// What opening a file is charged, in bytes.
const COST_OF_OPENING: u64 = 16 << 10;
/// The tick of the coarsest file system clock.
const TICK: Duration = Duration::from_secs(2);

/// Files as they once were, by their path from one root.
pub struct Fingerprints {
    root: PathBuf,
    /// This holds `None` where there was no file.
    files: HashMap<PathBuf, Option<Fingerprint>>,
    budget: u64,
}

struct Fingerprint {
    stamp: Stamp,
    /// Whether the file was old enough that any later write must change its stamp.
    settled: bool,
    digest: Option<u64>,
}

#[derive(PartialEq, Eq)]
struct Stamp {
    /// The file's type and whether it is executable, which is all that git keeps of a mode.
    mode: (fs::FileType, bool),
    size: u64,
    id: FileId,
    modified: Option<SystemTime>,
    status_changed: SystemTime,
}

impl Fingerprints {
    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), files: HashMap::new(), budget: READ_BUDGET }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn record(&mut self, path: PathBuf) {
        let file = self.root.join(&path);
        let fingerprint = Stamp::of(&file).map(|stamp| {
            let settled = stamp.status_changed.elapsed().is_ok_and(|age| age > TICK);
            let left = self.budget.checked_sub(stamp.size.max(COST_OF_OPENING));
            self.budget = left.unwrap_or(self.budget);
            let worth_reading = left.is_some() || (!settled && stamp.size <= READ_BUDGET);
            let digest = worth_reading.then(|| digest(&file, &stamp).ok()).flatten();
            Fingerprint { stamp, settled, digest }
        });
        self.files.insert(path, fingerprint);
    }

    pub fn covers(&self, path: &Path) -> bool {
        self.files.contains_key(path)
    }

    pub fn changed(&self) -> impl Iterator<Item = &Path> {
        let differs = |file: &Path, before: Option<&Fingerprint>| match (before, Stamp::of(file)) {
            (Some(before), Some(now)) => before.differs(file, &now),
            (before, now) => before.is_some() != now.is_some(),
        };
        self.files
            .iter()
            .filter(move |(path, before)| differs(&self.root.join(path), before.as_ref()))
            .map(|(path, _)| path.as_path())
    }
}

impl Fingerprint {
    fn differs(&self, file: &Path, now: &Stamp) -> bool {
        match self.digest {
            None => *now != self.stamp,
            Some(_) if self.settled && *now == self.stamp => false,
            Some(_) if (now.mode, now.size) != (self.stamp.mode, self.stamp.size) => true,
            before => digest(file, now).ok() != before,
        }
    }
}

impl Stamp {
    /// Only files and links have one: opening a pipe or a device could block.
    fn of(file: &Path) -> Option<Self> {
        let found = file.symlink_metadata().ok().filter(|it| it.is_file() || it.is_symlink())?;
        Some(Self {
            mode: (found.file_type(), Mode::of(&found).is_executable()),
            size: found.len(),
            id: sys::file_id(&found),
            modified: found.modified().ok(),
            status_changed: sys::status_changed(&found),
        })
    }
}

fn digest(file: &Path, stamp: &Stamp) -> io::Result<u64> {
    let mut hasher = DefaultHasher::new();
    if stamp.mode.0.is_symlink() {
        hasher.write(sys::os_bytes(&file.read_link()?));
    } else {
        let mut reader = BufReader::new(File::open(file)?);
        while let chunk @ [_, ..] = reader.fill_buf()? {
            hasher.write(chunk);
            let length = chunk.len();
            reader.consume(length);
        }
    }
    Ok(hasher.finish())
}
