//! An empty folder that stands in a protected path while a sandboxed program runs.
//!
//! Removing it would lift the protection from every run in that tree, so each holds a shared lock
//! on it and the last one removes it. The sticky bit tells it from a folder of the user's, also
//! after a crash.

use std::fs::{self, DirBuilder, File, Permissions, ReadDir, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};

use super::guard::refuse;
use crate::run::EmptyFolder;
use crate::sys::file_id;

const STICKY: u32 = 0o1000;

/// With this in it, `git clean` and `git stash -u` leave the folder alone.
const IGNORE_FILE: &str = ".gitignore";
const IGNORE_ALL: &str = "# relay removes this when its sandboxed run ends.\n*\n";

pub struct Placeholder {
    spec: EmptyFolder,
    folder: File,
}

impl Placeholder {
    /// Returns `None` if the user has something there.
    pub fn hold(spec: &EmptyFolder) -> io::Result<Option<Self>> {
        let path = &spec.path;
        loop {
            let is_new = match DirBuilder::new().mode(STICKY | 0o777).create(path) {
                Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
                made => made.is_ok(),
            };
            // Another run may remove it at any moment until it is locked.
            match Self::lock(spec, is_new) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                held => return held,
            }
        }
    }

    /// If it was removed from outside, its rule went with it. Sets aside what has come since.
    pub fn enforce(&self) -> Option<String> {
        let (path, own) = (&self.spec.path, self.folder.metadata().ok()?);
        let found = path.symlink_metadata().ok().filter(|it| file_id(it) != file_id(&own))?;
        let is_empty =
            |mut names: ReadDir| names.all(|it| it.is_ok_and(|it| it.file_name() == IGNORE_FILE));
        if found.is_dir() && path.read_dir().is_ok_and(is_empty) {
            return None;
        }
        let look =
            || format!("{} was replaced from outside the sandbox, so look at it", path.display());
        // What is git's may well be the user's work, which a rename would break.
        Some(self.spec.is_among_files.then(|| refuse(path).ok()).flatten().unwrap_or_else(look))
    }

    fn lock(spec: &EmptyFolder, is_new: bool) -> io::Result<Option<Self>> {
        let path = &spec.path;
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
        if spec.is_among_files {
            let file = File::create_new(path.join(IGNORE_FILE));
            let _ = file.and_then(|mut file| file.write_all(IGNORE_ALL.as_bytes()));
        }
        Ok(Some(Self { spec: spec.clone(), folder }))
    }
}

impl Drop for Placeholder {
    fn drop(&mut self) {
        let _ = self.folder.unlock();
        let is_shared = matches!(self.folder.try_lock(), Err(TryLockError::WouldBlock));
        let (path, own) = (&self.spec.path, self.folder.metadata().map(|it| file_id(&it)).ok());
        if is_shared || path.symlink_metadata().map(|it| file_id(&it)).ok() != own {
            return;
        }
        let ignore_file = path.join(IGNORE_FILE);
        if fs::read(&ignore_file).is_ok_and(|content| content == IGNORE_ALL.as_bytes()) {
            let _ = fs::remove_file(ignore_file);
        }
        if fs::remove_dir(path).is_ok() {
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
    use std::path::PathBuf;

    use super::*;

    #[test]
    fn the_last_holder_removes_it_unless_it_is_the_users() {
        let tree = tempfile::tempdir().unwrap();
        let [shared, filled, own] = ["shared", "filled", "own"].map(|it| tree.path().join(it));
        fs::create_dir(&own).unwrap();
        let hold = |path: &PathBuf| {
            Placeholder::hold(&EmptyFolder { path: path.clone(), is_among_files: true }).unwrap()
        };
        let [first, second, third, fourth] = [&shared, &shared, &filled, &own].map(hold);
        fs::write(filled.join("settings"), "").unwrap();

        drop((first, third, fourth));
        assert_eq!([&shared, &filled, &own].map(|path| path.exists()), [true; 3]);
        assert!(hold(&filled).is_none() && !filled.join(IGNORE_FILE).exists());
        drop(second);
        assert!(!shared.exists());
    }
}
