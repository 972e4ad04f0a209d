//! Paths as bytes, paths that start at the home folder, and setting a file aside.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// Returns the bytes of a path or a name, as git reads them.
pub fn os_bytes(text: &(impl AsRef<OsStr> + ?Sized)) -> &[u8] {
    text.as_ref().as_encoded_bytes()
}

/// Expands a leading `~`, since no shell has seen a settings file or a host's JSON. Returns `None`
/// if the path needs a home folder and there is none.
pub fn expand_tilde(path: &Path, home: Option<&Path>) -> Option<PathBuf> {
    match path.strip_prefix("~") {
        Ok(rest) => Some(home?.join(rest)),
        Err(_) => Some(path.to_owned()),
    }
}

/// Gives what is at `path` a new name that no program reads, and returns that.
pub fn set_aside(path: &Path) -> io::Result<PathBuf> {
    let mut aside = path.with_added_extension("refused");
    for number in 2.. {
        if aside.symlink_metadata().is_err() {
            break;
        }
        aside = path.with_added_extension(format!("refused-{number}"));
    }
    fs::rename(path, &aside).map(|()| aside)
}
