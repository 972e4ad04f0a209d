//! Locks on folders. The system frees one however its holder ends, and it leaves no file behind.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Git;
use super::files::{at, create_private, unless_missing};
use crate::run::Secrets;
use crate::sys;
use crate::sys::supervisor::Lease;

pub const RECORD: &str = "record.json";
pub const LEASE: &str = "lease";
/// This is enough for a process that is stopping an agent, or clearing a folder away.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// A working folder that no other process is using.
///
/// Its content counts only while it has a record, which is written last and removed first.
pub struct Claim {
    path: PathBuf,
    lock: File,
}

/// Says what a claimed folder holds.
pub trait Record: Serialize + DeserializeOwned {
    /// The version of the whole folder's format. Every earlier one can be read too.
    const VERSION: u32;
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    record: T,
}

impl Claim {
    /// Creates the folder if need be.
    pub fn take(git: &Git, path: &Path) -> io::Result<Self> {
        let started = Instant::now();
        while started.elapsed() < RELEASE_TIMEOUT {
            create_private(path)?;
            if let Some(claim) = Self::try_take(path).map_err(at(path))? {
                return Ok(claim);
            }
            pause(git)?;
        }
        let message = format!("{} is in use by another run", path.display());
        Err(io::Error::new(io::ErrorKind::ResourceBusy, message))
    }

    /// Claims the folders in `parent` that are named like a run and that nobody holds.
    pub fn abandoned(parent: &Path) -> impl Iterator<Item = Self> {
        let entries = parent.read_dir().into_iter().flatten().flatten();
        entries
            .filter(|entry| uuid::Uuid::try_parse(&entry.file_name().to_string_lossy()).is_ok())
            .filter_map(|entry| Self::try_take(&entry.path()).ok()?)
    }

    /// Has `save` secure the work in each abandoned folder, which then goes. If it fails, the
    /// folder stays for the next relay.
    pub fn recover<R: Record>(
        parent: &Path,
        secrets: &Secrets,
        save: impl Fn(&Self, R) -> io::Result<()>,
    ) {
        for claim in Self::abandoned(parent) {
            match read_record(&claim.path).and_then(|it| it.map_or(Ok(()), |it| save(&claim, it))) {
                Ok(()) => claim.remove(),
                Err(error) => {
                    let (folder, error) = (claim.path.display(), error.to_string());
                    let error = secrets.mask(&error);
                    tracing::warn!("cannot save the interrupted work in {folder}: {error}");
                }
            }
        }
    }

    fn try_take(path: &Path) -> io::Result<Option<Self>> {
        let Some(lock) = unless_missing(File::open(path))? else { return Ok(None) };
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(error),
        }
        // The last holder may have removed it since it was opened.
        let locked = sys::file_id(&lock.metadata()?);
        let in_place = path.metadata().is_ok_and(|now| sys::file_id(&now) == locked);
        in_place.then(|| Ok(Self { path: path.canonicalize()?, lock })).transpose()
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns a handle that keeps the claim for as long as it is open, in whatever process.
    pub fn share(&self) -> io::Result<File> {
        self.lock.try_clone()
    }

    /// Names a file to keep locked while any of a run's processes is left. After a crash the agent
    /// takes a moment to stop, and this keeps its last writes from being missed.
    pub fn lease(&self) -> PathBuf {
        self.path.join(LEASE)
    }

    /// Waits, though not forever, until nobody holds the lease.
    pub fn await_lease(&self, git: &Git) -> io::Result<()> {
        let started = Instant::now();
        while Lease::is_held(&self.lease()) && started.elapsed() < RELEASE_TIMEOUT {
            pause(git)?;
        }
        Ok(())
    }

    pub fn write_record<R: Record>(&self, record: &R) -> io::Result<()> {
        let json = serde_json::to_vec(&Versioned { version: R::VERSION, record })?;
        sys::write_atomically(&self.path.join(RECORD), |file| file.write_all(&json))
    }

    /// From now on the content counts for nothing, and may be taken apart.
    pub fn retire(&self) -> io::Result<()> {
        unless_missing(fs::remove_file(self.path.join(RECORD))).map(drop)
    }

    /// Empties the folder, and keeps the claim.
    pub fn clear(&self) -> io::Result<()> {
        clear(&self.path)
    }

    pub fn remove(self) {
        if let Err(error) = unless_missing(remove(&self.path)) {
            tracing::warn!("cannot remove {}: {error}", self.path.display());
        }
    }
}

pub fn read_record<R: Record>(folder: &Path) -> io::Result<Option<R>> {
    let Some(json) = unless_missing(fs::read(folder.join(RECORD)))? else { return Ok(None) };
    check_version(serde_json::from_slice::<Versioned<()>>(&json)?.version, R::VERSION)?;
    Ok(Some(serde_json::from_slice(&json)?))
}

pub fn check_version(version: u32, newest: u32) -> io::Result<()> {
    if (1..=newest).contains(&version) {
        return Ok(());
    }
    Err(io::Error::other(format!("format {version} needs a newer relay")))
}

/// Only the holder of the folder's claim may call this.
pub fn remove(folder: &Path) -> io::Result<()> {
    clear(folder)?;
    fs::remove_dir(folder)
}

fn clear(folder: &Path) -> io::Result<()> {
    unless_missing(fs::remove_file(folder.join(RECORD)))?;
    folder.read_dir()?.try_for_each(|entry| sys::remove_tree(&entry?.path()))
}

/// Waits until no patch is being applied to the tree, and keeps it so.
pub fn lock_for_reading(git: &Git, tree: &Path) -> io::Result<File> {
    lock_tree(git, tree, File::try_lock_shared)
}

/// Waits until the tree is neither being copied nor patched, and keeps it so.
pub fn lock_for_writing(git: &Git, tree: &Path) -> io::Result<File> {
    lock_tree(git, tree, File::try_lock)
}

fn lock_tree(
    git: &Git,
    tree: &Path,
    try_lock: fn(&File) -> Result<(), TryLockError>,
) -> io::Result<File> {
    let handle = File::open(tree).map_err(at(tree))?;
    loop {
        match try_lock(&handle) {
            Ok(()) => return Ok(handle),
            Err(TryLockError::WouldBlock) => pause(git)?,
            // NFS cannot lock a folder. A journal still checks each file before it replaces any.
            Err(TryLockError::Error(error)) => {
                tracing::debug!("cannot lock {}: {error}", tree.display());
                return Ok(handle);
            }
        }
    }
}

/// Locks are polled, since a thread that blocks on one cannot be stopped.
fn pause(git: &Git) -> io::Result<()> {
    git.check()?;
    std::thread::sleep(POLL_INTERVAL);
    Ok(())
}
