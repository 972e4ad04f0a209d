//! An empty folder that stands in a protected path while a sandboxed program runs.
//!
//! Removing it would lift the protection from every run in that tree, so each holds a shared lock
//! on it and the last one removes it. The sticky bit tells it from a folder of the user's, also
//! after a crash.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::sys::file_id;

const STICKY: u32 = 0o1000;

pub struct Placeholder {
    path: PathBuf,
    folder: File,
}

impl Placeholder {
    /// Returns `None` if the user has something there.
    pub fn hold(path: &Path) -> io::Result<Option<Self>> {
        loop {
            let is_new = match DirBuilder::new().mode(STICKY | 0o777).create(path) {
                Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
                made => made.is_ok(),
            };
            // Another run may remove it at any moment until it is locked.
            match Self::lock(path, is_new) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                held => return held,
            }
        }
    }

    fn lock(path: &Path, is_new: bool) -> io::Result<Option<Self>> {
        let found = path.symlink_metadata()?;
        if !found.is_dir() || !is_new && found.mode() & STICKY == 0 {
            return Ok(None);
        }
        let folder = File::open(path)?;
        // Not every file system has locks, and some drop the bit from a new folder.
        let _ = folder.lock_shared();
        if is_new {
            let _ = folder.set_permissions(Permissions::from_mode(found.mode() | STICKY));
        }
        if file_id(&folder.metadata()?) != file_id(&path.symlink_metadata()?) {
            return Err(ErrorKind::NotFound.into());
        }
        Ok(Some(Self { path: path.to_owned(), folder }))
    }
}

impl Drop for Placeholder {
    fn drop(&mut self) {
        let _ = self.folder.unlock();
        let is_shared = matches!(self.folder.try_lock(), Err(TryLockError::WouldBlock));
        if is_shared || fs::remove_dir(&self.path).is_ok() {
            return;
        }
        // The user has put something in it, so it is theirs now.
        if let Ok(found) = self.folder.metadata() {
            let _ = self.folder.set_permissions(Permissions::from_mode(found.mode() & !STICKY));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_holder_removes_it_unless_it_is_the_users() {
        let tree = tempfile::tempdir().unwrap();
        let [shared, filled, own] = ["shared", "filled", "own"].map(|it| tree.path().join(it));
        fs::create_dir(&own).unwrap();
        let [first, second, third, fourth] =
            [&shared, &shared, &filled, &own].map(|path| Placeholder::hold(path).unwrap());
        fs::write(filled.join("settings"), "").unwrap();

        drop((first, third, fourth));
        assert_eq!([&shared, &filled, &own].map(|path| path.exists()), [true; 3]);
        assert!(Placeholder::hold(&filled).unwrap().is_none());
        drop(second);
        assert!(!shared.exists());
    }
}
