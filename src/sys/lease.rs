//! A file that tells other processes whether a program is still at work, and when it stopped.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::time::SystemTime;

/// Held by a supervisor while any of its program's processes is left.
pub struct Lease(File);

impl Lease {
    pub fn create(path: &Path) -> io::Result<()> {
        File::create(path)?.set_modified(SystemTime::UNIX_EPOCH)
    }

    #[cfg_attr(windows, expect(dead_code, reason = "only a supervisor calls it"))]
    pub(super) fn take(path: &Path) -> Option<Self> {
        File::open(path).ok().filter(|file| file.lock_shared().is_ok()).map(Self)
    }

    pub fn is_held(path: &Path) -> bool {
        File::open(path).is_ok_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
    }

    /// Returns `None` if no supervisor lived to give it up.
    pub fn ended(path: &Path) -> Option<SystemTime> {
        path.metadata().ok()?.modified().ok().filter(|time| *time != SystemTime::UNIX_EPOCH)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let _ = self.0.set_modified(SystemTime::now());
    }
}
