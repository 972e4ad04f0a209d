//! Names, permissions, identity and links of files.
//!
//! Stable Rust gives neither a file's index nor its change time, so [`file_id`], [`Stamp`] and
//! [`status_changed`] make do with times that a program can set. That is too weak for locks,
//! snapshots and trust in git filters, which all need a private folder first and so never start.

use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::windows::fs::{FileTypeExt, MetadataExt};
use std::path::Path;
use std::time::SystemTime;

use tempfile::NamedTempFile;

use super::unsupported;
use crate::sys::{FileId, Mode, Stamp};

const KEEP_PRIVATE: &str = "keep its files private";
const SET_PERMISSIONS: &str = "set a file's permissions";

/// Git writes names in UTF-8 here. Other bytes give a name that no file can have.
pub fn os_str(bytes: &[u8]) -> &OsStr {
    str::from_utf8(bytes).unwrap_or("<not UTF-8>").as_ref()
}

pub fn file_id(file: &Metadata) -> FileId {
    FileId { device: 0, inode: file.creation_time() }
}

impl Stamp {
    pub fn of(file: &Metadata) -> Self {
        Self(file.creation_time(), [file.last_write_time().cast_signed(), 0, 0, 0])
    }
}

impl Mode {
    /// The access list is not read, so no file counts as private.
    pub fn of(file: &Metadata) -> Self {
        if file.is_symlink() { Self::LINK } else { Self::FILE }
    }
}

pub fn status_changed(file: &Metadata) -> SystemTime {
    file.modified().unwrap_or_else(|_| SystemTime::now())
}

/// Named pipes are in no folder here.
pub fn is_named_pipe(_file: &Metadata) -> bool {
    false
}

/// Nothing may be executed without a supervisor.
pub fn may_execute(_path: &Path) -> bool {
    false
}

/// Every process has the same limit on its handles.
pub fn max_open_files() -> io::Result<usize> {
    Ok(1 << 24)
}

pub fn make_private(_path: &Path) -> io::Result<()> {
    unsupported(KEEP_PRIVATE)
}

pub fn create_private_folders(_path: &Path) -> io::Result<()> {
    unsupported(KEEP_PRIVATE)
}

pub fn create_private_draft(_folder: &Path) -> io::Result<NamedTempFile> {
    unsupported(KEEP_PRIVATE)
}

pub fn append_private(_path: &Path) -> io::Result<File> {
    unsupported(KEEP_PRIVATE)
}

pub fn set_mode(_path: &Path, _mode: Mode) -> io::Result<()> {
    unsupported(SET_PERMISSIONS)
}

pub fn make_readable(_path: &Path) -> io::Result<bool> {
    unsupported(SET_PERMISSIONS)
}

pub fn create_with_mode(_path: &Path, _mode: Mode) -> io::Result<File> {
    unsupported(SET_PERMISSIONS)
}

pub fn copy_modified(_from: &Metadata, _to: &Path) -> io::Result<()> {
    unsupported("copy a file's times")
}

/// An ordinary process may not give a file away.
pub fn copy_owner(_from: &Metadata, _to: &File) {}

pub fn symlink(_target: impl AsRef<Path>, _link: impl AsRef<Path>) -> io::Result<()> {
    unsupported("make symbolic links")
}

pub fn remove_tree(path: &Path) -> io::Result<()> {
    // A link to a folder is removed as a folder, and is not followed.
    let kind = path.symlink_metadata()?.file_type();
    if kind.is_dir() || kind.is_symlink_dir() {
        fs::remove_dir_all(path)
    } else {
        fs::remove_file(path)
    }
}
