//! Remembers when runs could write in which trees.
//!
//! A run that is writing holds a locked marker in `writing/`, whose time is when it began. At its
//! end the marker becomes a line of the log: `START END TREE`, in nanoseconds and as a digest.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::run::text::sha256_hex;
use crate::sys;

/// Past this, some 14,000 runs, the log takes the place of the one before.
const MAX_LOG_BYTES: u64 = 1 << 20;
/// An agent may go on for this long after its relay was killed.
const STOP_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct WriteLog {
    markers: PathBuf,
    log: PathBuf,
}

/// Ends the period when it is dropped.
pub struct Writing {
    log: WriteLog,
    marker: PathBuf,
    _lock: File,
}

struct Period {
    start: u128,
    end: u128,
    tree: String,
}

impl WriteLog {
    pub fn at(folder: &Path) -> Self {
        Self { markers: folder.join("writing"), log: folder.join("writes.log") }
    }

    pub fn begin(self, tree: &Path) -> io::Result<Writing> {
        for marker in self.markers() {
            if let Ok(file) = File::open(&marker)
                && file.try_lock().is_ok()
            {
                self.end(&marker, SystemTime::now() + STOP_TIMEOUT);
            }
        }
        let marker = self.markers.join(uuid::Uuid::new_v4().to_string());
        let mut lock = sys::append_private(&marker)?;
        // An empty marker is left alone, so this one is not taken for abandoned before it is locked.
        lock.lock()?;
        lock.write_all(name_of(tree).as_bytes())?;
        Ok(Writing { log: self, marker, _lock: lock })
    }

    /// Whether any of `files` last changed while a run could write to it, or in the checkout `root`.
    pub fn covers_any(&self, files: &BTreeSet<PathBuf>, root: &Path) -> bool {
        // Markers come first, since one that ends meanwhile is then in the log.
        let mut periods: Vec<_> = self.markers().filter_map(|it| Period::begun(&it)).collect();
        for log in [self.log.clone(), self.older_log()] {
            periods.extend(fs::read_to_string(log).unwrap_or_default().lines().filter_map(parse));
        }
        files.iter().any(|file| {
            let trees: HashSet<_> = file.ancestors().chain(root.ancestors()).map(name_of).collect();
            let times = [file.symlink_metadata(), file.metadata()].map(|it| it.map(changed).ok());
            periods.iter().filter(|period| trees.contains(&period.tree)).any(|period| {
                times
                    .iter()
                    .any(|time| time.is_none_or(|it| (period.start..=period.end).contains(&it)))
            })
        })
    }

    fn markers(&self) -> impl Iterator<Item = PathBuf> + use<> {
        self.markers.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
    }

    fn older_log(&self) -> PathBuf {
        self.log.with_added_extension("1")
    }

    /// A marker that cannot be logged stays, and goes on counting.
    fn end(&self, marker: &Path, end: SystemTime) {
        let Some(Period { start, tree, .. }) = Period::begun(marker) else { return };
        let end = nanoseconds(end);
        let logged = sys::append_private(&self.log).and_then(|mut log| {
            log.write_all(format!("{start} {end} {tree}\n").as_bytes())?;
            if log.metadata()?.len() > MAX_LOG_BYTES {
                fs::rename(&self.log, self.older_log())?;
            }
            fs::remove_file(marker)
        });
        if let Err(error) = logged {
            tracing::debug!("cannot write {}: {error}", self.log.display());
        }
    }
}

impl Drop for Writing {
    fn drop(&mut self) {
        self.log.end(&self.marker, SystemTime::now());
    }
}

impl Period {
    fn begun(marker: &Path) -> Option<Self> {
        let tree = fs::read_to_string(marker).ok().filter(|tree| !tree.is_empty())?;
        Some(Self { start: changed(marker.metadata().ok()?), end: u128::MAX, tree })
    }
}

fn parse(line: &str) -> Option<Period> {
    let mut words = line.split(' ');
    let (start, end) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
    Some(Period { start, end, tree: words.next()?.to_owned() })
}

fn changed(file: Metadata) -> u128 {
    nanoseconds(sys::status_changed(&file))
}

fn nanoseconds(time: SystemTime) -> u128 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos()
}

fn name_of(tree: &Path) -> String {
    // A trailing slash must make no difference.
    digest(&[sys::os_bytes(tree.components().as_path())])
}

/// Returns 128 bits, in hexadecimal. Only the last part may hold a zero byte.
pub fn digest(parts: &[&[u8]]) -> String {
    format!("{:.32}", sha256_hex(&parts.join(&0)))
}
