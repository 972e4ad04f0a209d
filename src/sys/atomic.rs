//! Writes a file whole or not at all: a private draft is filled, and then renamed.

use std::fs::File;
use std::io;
use std::path::Path;

use tempfile::NamedTempFile;

use super::platform::files::create_private_draft;

/// Replaces the file at `path` with what `fill` writes. If `fill` fails, nothing changes.
pub fn write_atomically(
    path: &Path,
    fill: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    write_atomically_via(folder_of(path), path, fill)
}

/// Keeps the draft in `staging`, so that a crash leaves none beside `path`. Both must be on one
/// file system.
pub fn write_atomically_via(
    staging: &Path,
    path: &Path,
    fill: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    draft(staging, fill)?.persist(path)?;
    Ok(())
}

/// Writes the file only if there is none. Of two processes that race, one wins and neither fails.
pub fn create_atomically(
    path: &Path,
    fill: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    match draft(folder_of(path), fill)?.persist_noclobber(path) {
        Err(lost) if lost.error.kind() != io::ErrorKind::AlreadyExists => Err(lost.error),
        _ => Ok(()),
    }
}

fn draft(
    folder: &Path,
    fill: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<NamedTempFile> {
    let mut draft = create_private_draft(folder)?;
    fill(draft.as_file_mut())?;
    Ok(draft)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::io::Write;

    use super::*;

    #[test]
    fn a_failed_or_late_write_leaves_the_file_and_no_draft() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        create_atomically(&path, |file| file.write_all(b"first")).unwrap();
        write_atomically(&path, |file| file.write_all(b"second")).unwrap();

        create_atomically(&path, |file| file.write_all(b"late")).unwrap();
        let fail = |file: &mut File| file.write_all(b"half").and(Err(io::Error::other("full")));
        assert!(write_atomically(&path, fail).is_err());

        assert_eq!(fs::read(&path).unwrap(), b"second");
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }
}
