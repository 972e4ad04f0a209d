//! Whether the process that owns something is still alive.
//!
//! The owner locks a file, and the system frees the lock however the owner ends. Unlike a process
//! id, a lock is never reused, and programs that the owner starts do not inherit it.
//!
//! The owner takes the lock before it announces its work, and frees it after it has stored the end.
//! So a reader that finds the lock free, and then still no end, knows that the owner died.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use crate::sys;

/// The locks of this process, by path.
static HELD: Mutex<BTreeMap<PathBuf, Arc<File>>> = Mutex::new(BTreeMap::new());

/// Opens a file for appending, and holds its lock until it is closed.
fn hold(path: &Path) -> io::Result<File> {
    let file = sys::append_private(path)?;
    file.lock()?;
    Ok(file)
}

/// Whether any process, this one included, holds the lock. In doubt the owner counts as alive.
pub fn is_held(path: &Path) -> bool {
    match File::open(path) {
        // Shared, so that two readers do not take each other for the owner.
        Ok(file) => {
            matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock | TryLockError::Error(_)))
        }
        Err(error) => error.kind() != io::ErrorKind::NotFound,
    }
}

/// A file that exists only to be locked, and is removed on drop.
///
/// A process's lock files are hard links to one file, so a thousand queued runs take one descriptor.
#[derive(Debug)]
pub struct LockFile {
    path: PathBuf,
}

impl LockFile {
    pub fn hold(path: PathBuf) -> io::Result<Self> {
        let mut held = held();
        let id = |file: io::Result<fs::Metadata>| file.ok().map(|file| sys::file_id(&file));
        let link = |(other, file): &(&PathBuf, &Arc<File>)| {
            id(other.metadata()) == id(file.metadata()) && fs::hard_link(other, &path).is_ok()
        };
        let file = match held.first_key_value().filter(link) {
            Some((_, file)) => Arc::clone(file),
            None => Arc::new(hold(&path)?),
        };
        held.insert(path.clone(), file);
        Ok(Self { path })
    }

    /// Whether the owner is gone. If so, the file that it may have left is removed.
    pub fn reap(path: &Path) -> bool {
        let gone = !is_held(path);
        if gone {
            let _ = fs::remove_file(path);
        }
        gone
    }
}

impl Drop for LockFile {
    fn drop(&mut self) {
        let mut held = held();
        let _ = fs::remove_file(&self.path);
        held.remove(&self.path);
    }
}

fn held() -> MutexGuard<'static, BTreeMap<PathBuf, Arc<File>>> {
    HELD.lock()
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};
    use std::time::{Duration, Instant};

    use super::*;

    #[test]
    fn a_lock_file_lasts_as_long_as_its_owner() {
        let root = tempfile::tempdir().unwrap();
        let path = root.path().join("live/a.lock");
        let lock = LockFile::hold(path.clone()).unwrap();
        assert!(!LockFile::reap(&path));
        drop(lock);
        assert!(!path.exists());

        fs::write(&path, "").unwrap();
        assert!(LockFile::reap(&path));
        assert!(!path.exists());
    }

    #[test]
    fn a_child_does_not_keep_the_lock() {
        let root = tempfile::tempdir().unwrap();
        let path = root.path().join("a.log");
        let file = hold(&path).unwrap();
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        assert!(is_held(&path));
        drop(file);
        // Another test may be between fork and exec.
        let deadline = Instant::now() + Duration::from_secs(30);
        while is_held(&path) {
            assert!(Instant::now() < deadline, "the lock was inherited");
            std::thread::yield_now();
        }
        child.wait().unwrap();
    }
}
