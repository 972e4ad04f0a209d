//! Names, permissions, identity and links of files.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File, Metadata, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::time::{Duration, SystemTime};

use nix::fcntl::AT_FDCWD;
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::stat::{UtimensatFlags, utimensat};
use nix::sys::time::TimeSpec;
use nix::unistd::{AccessFlags, access};
use tempfile::NamedTempFile;

use crate::sys::{FileId, Mode, Stamp};

const PRIVATE_FILE: u32 = 0o600;
const PRIVATE_FOLDER: u32 = 0o700;

/// This is the inverse of [`os_bytes`](crate::sys::os_bytes).
pub fn os_str(bytes: &[u8]) -> &OsStr {
    OsStr::from_bytes(bytes)
}

pub fn file_id(file: &Metadata) -> FileId {
    FileId { device: file.dev(), inode: file.ino() }
}

impl Stamp {
    pub fn of(file: &Metadata) -> Self {
        Self(file.ino(), [file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec()])
    }
}

impl Mode {
    pub fn of(file: &Metadata) -> Self {
        Self(file.mode())
    }
}

/// Says when the file or its metadata last changed. No program can set this time back.
pub fn status_changed(file: &Metadata) -> SystemTime {
    let seconds = file.ctime().try_into().unwrap_or_default();
    let nanoseconds = file.ctime_nsec().try_into().unwrap_or_default();
    SystemTime::UNIX_EPOCH + Duration::new(seconds, nanoseconds)
}

pub fn is_named_pipe(file: &Metadata) -> bool {
    file.file_type().is_fifo()
}

/// Whether `path` is a file that this process may execute.
pub fn may_execute(path: &Path) -> bool {
    path.is_file() && access(path, AccessFlags::X_OK).is_ok()
}

/// How many files and sockets this process may have open.
pub fn max_open_files() -> io::Result<usize> {
    let (soft_limit, _) = getrlimit(Resource::RLIMIT_NOFILE)?;
    Ok(soft_limit.try_into().unwrap_or(usize::MAX))
}

/// Leaves a file readable and writable by its owner alone.
pub fn make_private(path: &Path) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(PRIVATE_FILE))
}

/// Sets who may read, write and execute a file. No special bit is ever set.
pub fn set_mode(path: &Path, Mode(mode): Mode) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode & 0o777))
}

/// Lets the owner read a file, or look into a folder. Says whether that had been denied.
pub fn make_readable(path: &Path) -> io::Result<bool> {
    let found = path.symlink_metadata()?;
    let needed = if found.is_dir() { 0o500 } else { 0o400 };
    let is_denied = found.mode() & needed != needed && !found.is_symlink();
    if is_denied {
        fs::set_permissions(path, Permissions::from_mode(found.mode() | needed))?;
    }
    Ok(is_denied)
}

/// Gives `to` the time at which `from` was last written.
pub fn copy_modified(from: &Metadata, to: &Path) -> io::Result<()> {
    let modified = TimeSpec::new(from.mtime(), from.mtime_nsec());
    Ok(utimensat(AT_FDCWD, to, &TimeSpec::UTIME_OMIT, &modified, UtimensatFlags::NoFollowSymlink)?)
}

/// Creates the folder and those above it that are missing, for their owner alone.
pub fn create_private_folders(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(PRIVATE_FOLDER).create(path)
}

/// Creates one folder for its owner alone, and fails if it exists.
pub(super) fn create_new_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().mode(PRIVATE_FOLDER).create(path)
}

/// Creates a temporary file in `folder`, for its owner alone.
pub fn create_private_draft(folder: &Path) -> io::Result<NamedTempFile> {
    NamedTempFile::with_prefix_in(".relay-", folder)
}

/// Opens a file for appending. It and its folders are created if need be, for their owner alone.
pub fn append_private(path: &Path) -> io::Result<File> {
    let open = || File::options().append(true).create(true).mode(PRIVATE_FILE).open(path);
    match (open(), path.parent()) {
        (Err(error), Some(folder)) if error.kind() == io::ErrorKind::NotFound => {
            create_private_folders(folder)?;
            open()
        }
        (opened, _) => opened,
    }
}

/// Creates a file that does not exist yet, with exactly this mode.
pub fn create_with_mode(path: &Path, Mode(mode): Mode) -> io::Result<File> {
    let file = File::options().write(true).create_new(true).mode(mode).open(path)?;
    // This gives back what the umask took. Not every file system has permissions.
    let _ = file.set_permissions(Permissions::from_mode(mode));
    Ok(file)
}

/// Gives `to` the owner and group of `from`, if this process may.
pub fn copy_owner(from: &Metadata, to: &File) {
    // Only root can give a file away, and only root would otherwise take it.
    let _ = std::os::unix::fs::fchown(to, Some(from.uid()), Some(from.gid()));
}

pub fn symlink(target: impl AsRef<Path>, link: impl AsRef<Path>) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

/// Removes whatever is at `path`. It follows no link, and is not stopped by a read-only folder.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    if !path.symlink_metadata()?.is_dir() {
        return fs::remove_file(path);
    }
    fs::remove_dir_all(path).or_else(|_| {
        fs::set_permissions(path, Permissions::from_mode(PRIVATE_FOLDER))?;
        // One entry that cannot be removed must not keep the others.
        let results: Vec<_> = path.read_dir()?.map(|entry| remove_tree(&entry?.path())).collect();
        results.into_iter().collect::<io::Result<()>>()?;
        fs::remove_dir(path)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn new_files_and_folders_are_private() {
        let root = tempfile::tempdir().unwrap();
        append_private(&root.path().join("state/runs/a.log")).unwrap();
        let mode = |path| root.path().join(path).metadata().unwrap().mode() & 0o777;
        assert_eq!(["state", "state/runs", "state/runs/a.log"].map(mode), [0o700, 0o700, 0o600]);
    }

    #[test]
    fn a_file_keeps_its_identity_under_a_new_name_and_its_successor_has_another() {
        let root = tempfile::tempdir().unwrap();
        let (old, new) = (root.path().join("old"), root.path().join("new"));
        let id = |path: &Path| file_id(&path.metadata().unwrap());
        fs::write(&old, "").unwrap();
        let first = id(&old);
        fs::rename(&old, &new).unwrap();
        fs::write(&old, "").unwrap();
        assert_eq!(id(&new), first);
        assert_ne!(id(&old), first);
    }

    #[test]
    fn a_read_only_tree_is_removed_but_not_what_it_links_to() {
        let root = tempfile::tempdir().unwrap();
        let (tree, kept) = (root.path().join("tree"), root.path().join("kept/file"));
        append_private(&tree.join("inner/file")).unwrap();
        append_private(&kept).unwrap();
        symlink(root.path().join("kept"), tree.join("link")).unwrap();
        fs::set_permissions(tree.join("inner"), Permissions::from_mode(0o000)).unwrap();
        remove_tree(&tree).unwrap();
        assert!(!tree.exists() && kept.exists());
    }
}
