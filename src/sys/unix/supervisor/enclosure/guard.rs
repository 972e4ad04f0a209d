//! Keeps a path as it was, where no rule can: a missing file, or a link.
//!
//! An empty file in its place would break git and the user's own CLI. So whatever appears there is
//! renamed instead. It is never deleted, since the user may have made it.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::sys::{self, FileId, file_id, symlink};

pub struct Guard<'a> {
    path: &'a Path,
    expected: Found,
    /// The folders above it that no rule holds, outermost first.
    loose: Vec<&'a Path>,
}

#[derive(PartialEq)]
enum Found {
    Nothing,
    Link(PathBuf),
    /// A rule holds it in place, for as long as nobody outside replaces it.
    Other(FileId),
}

impl<'a> Guard<'a> {
    pub fn new(path: &'a Path) -> Self {
        let mut loose: Vec<_> = path.ancestors().skip(1).take_while(|it| !it.is_dir()).collect();
        loose.reverse();
        Self { path, expected: Found::at(path).unwrap_or(Found::Nothing), loose }
    }

    /// Says what it had to do. The `last` time, nothing is left that could undo it.
    pub fn enforce(&mut self, is_last: bool) -> Option<String> {
        let mut result = self.restore();
        if is_last && result.as_ref().is_err_and(|it| it.kind() == ErrorKind::PermissionDenied) {
            self.path.ancestors().skip(1).collect::<Vec<_>>().into_iter().rev().for_each(unlock);
            result = self.restore();
        }
        let path = self.path.display();
        result.unwrap_or_else(|error| {
            is_last.then(|| format!("the run may have written {path}, so look at it: {error}"))
        })
    }

    fn restore(&self) -> io::Result<Option<String>> {
        // The path would lead through it to somebody else's file.
        if let Some(link) = self.loose.iter().find(|folder| folder.is_symlink()) {
            return refuse(link).map(Some);
        }
        let (found, path) = (Found::at(self.path)?, self.path.display());
        if found == self.expected {
            return Ok(None);
        } else if let Found::Other(_) = self.expected {
            return Ok(Some(format!(
                "{path} was replaced from outside the sandbox, which may have lifted its protection"
            )));
        }
        let moved = (found != Found::Nothing).then(|| refuse(self.path)).transpose()?;
        if let Found::Link(target) = &self.expected {
            symlink(target, self.path)?;
        }
        Ok(Some(moved.unwrap_or_else(|| format!("the link {path} is protected, and was put back"))))
    }
}

impl Found {
    fn at(path: &Path) -> io::Result<Self> {
        match path.symlink_metadata() {
            Ok(found) if found.is_symlink() => path.read_link().map(Self::Link),
            Ok(found) => Ok(Self::Other(file_id(&found))),
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                Ok(Self::Nothing)
            }
            Err(error) => Err(error),
        }
    }
}

/// Sets what is at `path` aside, and says so.
pub fn refuse(path: &Path) -> io::Result<String> {
    let aside = sys::set_aside(path)?;
    let (path, aside) = (path.display(), aside.display());
    Ok(format!("{path} is protected in the sandbox, so what was written there is now {aside}"))
}

/// The program may have taken its own access to a folder away, to keep what it put there.
fn unlock(folder: &Path) {
    if let Some(found) = folder.metadata().ok().filter(|it| it.mode() & 0o300 != 0o300) {
        let _ = fs::set_permissions(folder, Permissions::from_mode(found.mode() | 0o700));
    }
}
