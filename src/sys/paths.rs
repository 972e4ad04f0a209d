//! Paths as bytes, and paths that start at the home folder.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Returns the bytes of a path or a name, as git reads them.
pub fn os_bytes(text: &(impl AsRef<OsStr> + ?Sized)) -> &[u8] {
    text.as_ref().as_bytes()
}

/// This is the inverse of [`os_bytes`].
pub fn os_str(bytes: &[u8]) -> &OsStr {
    OsStr::from_bytes(bytes)
}

/// Expands a leading `~`, since no shell has seen a settings file or a host's JSON. Returns `None`
/// if the path needs a home folder and there is none.
pub fn expand_tilde(path: &Path, home: Option<&Path>) -> Option<PathBuf> {
    match path.strip_prefix("~") {
        Ok(rest) => Some(home?.join(rest)),
        Err(_) => Some(path.to_owned()),
    }
}
