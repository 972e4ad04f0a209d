//! Reading and replacing a file that belongs to the user.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

use crate::sys;

/// As many as Linux follows.
const MAX_SYMLINKS: usize = 40;

/// The text, or `None` if there is no such file.
pub fn read(path: &Path) -> anyhow::Result<Option<String>> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        read => read.with_context(|| format!("cannot read {}", path.display()))?,
    };
    String::from_utf8(bytes).map(Some).or_else(|error| {
        let valid = error.as_bytes().iter().take(error.utf8_error().valid_up_to());
        let line = valid.filter(|byte| **byte == b'\n').count() + 1;
        bail!("{}:{line}: this is not UTF-8; save the file as UTF-8", path.display())
    })
}

/// Puts `new` in the place of `old` in one step. `None` is no file. A symlink stays, and so do the
/// mode and the owner; a new file is private.
pub fn replace(path: &Path, old: Option<&str>, new: Option<&str>) -> anyhow::Result<()> {
    let target = behind_symlinks(path);
    let Some(new) = new else { return Ok(fs::remove_file(target)?) };
    let folder = target.parent().context("it has no folder")?;
    fs::create_dir_all(folder)?;
    Ok(sys::write_atomically(&target, |draft| {
        if let Ok(present) = target.metadata() {
            if present.permissions().readonly() {
                return Err(io::Error::other("it is read-only"));
            }
            sys::copy_owner(&present, draft);
            draft.set_permissions(present.permissions())?;
        }
        draft.write_all(new.as_bytes())?;
        draft.sync_all()?;
        // A running host saves its settings whenever it likes.
        if read(&target).map_err(io::Error::other)?.as_deref() != old {
            return Err(io::Error::other("another program changed it just now; try again"));
        }
        Ok(())
    })?)
}

/// Unlike `canonicalize`, this also follows a link to a file that does not exist yet.
fn behind_symlinks(path: &Path) -> PathBuf {
    let follow = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
    let chain = std::iter::successors(Some(path.to_owned()), follow);
    chain.take(MAX_SYMLINKS).last().unwrap_or_else(|| path.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_changed_since_it_was_read_is_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("settings.json");
        fs::write(&path, "theirs").unwrap();

        assert!(replace(&path, Some("stale"), Some("ours")).is_err());
        assert_eq!(fs::read_to_string(&path).unwrap(), "theirs");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);

        replace(&path, Some("theirs"), Some("ours")).unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), "ours");
    }
}
