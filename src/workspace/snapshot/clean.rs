//! Gets back the bytes that clean files had on the disk.
//!
//! git may store other bytes than it shows, because of line endings or a filter, and a clean file
//! may hold either. The size that the index has on record tells which.

use std::io;
use std::path::Path;

use super::blob::{Blob, Version, read_objects};
use super::compare::Survey;
use crate::sys::Mode;
use crate::workspace::git::{Entry, Kind, Repository, Seen};

/// A file that was as the index has it.
pub struct File<'a> {
    pub path: &'a Path,
    pub entry: &'a Entry,
    /// Whether git sees no change in its mode, which it may have been told to overlook.
    pub keeps_mode: bool,
}

pub fn recall(
    survey: &mut Survey,
    repository: &Repository,
    prefix: &Path,
    files: &[File],
) -> io::Result<()> {
    if files.is_empty() {
        return Ok(());
    }
    // They are listed even if git then fails.
    files.iter().for_each(|file| survey.add_old(prefix.join(file.path), Version::UNKNOWN));
    let seen = repository.last_seen(&Vec::from_iter(files.iter().map(|file| file.path)))?;
    let seen = |file: &File| seen.get(file.path).copied().unwrap_or_default();
    let size_of = |file: &File| seen(file).size;
    let (wanted, too_much): (Vec<_>, Vec<_>) =
        files.iter().partition(|file| survey.limits.admits(size_of(file).unwrap_or(0)));
    for file in too_much {
        survey
            .add_old(prefix.join(file.path), Version { is_past_limits: true, ..Version::UNKNOWN });
    }

    let folder = survey.new_folder()?;
    // An index of these files alone is read much faster than the whole.
    let few = repository.with_index(survey.new_folder()?.join("index"));
    few.command().add_to_index(wanted.iter().map(|file| (file.path, file.entry)))?;
    let checkout = few.command().args(["checkout-index", "--all", "--prefix"]);
    // One file that cannot be had must not cost the others.
    if checkout.args([folder.join("")]).run().is_err() {
        survey.git.check()?;
    }
    let mut unconverted = Vec::new();
    for file in wanted {
        let copy = folder.join(file.path);
        match copy.symlink_metadata() {
            Ok(found) if size_of(file).is_none_or(|size| size == found.len()) => {
                let old = Version::on_disk(&copy, &found);
                survey.add_old(prefix.join(file.path), file.as_it_was(old, seen(file), repository));
            }
            _ => unconverted.push(file),
        }
    }

    let ids: Vec<_> = unconverted.iter().map(|file| &*file.entry.id).collect();
    for (file, blob) in unconverted.iter().zip(read_objects(repository.command(), &ids, &folder)?) {
        let blob = blob.zip(size_of(file)).and_then(|(blob, size)| fitted(blob, size));
        let old = Version { mode: usual_mode(file.entry.kind), blob, ..Version::UNKNOWN };
        survey.add_old(prefix.join(file.path), file.as_it_was(old, seen(file), repository));
    }
    Ok(())
}

/// Returns the stored bytes as they are, or with CRLF for line ends, if either has the right size.
fn fitted(stored: Blob, size: u64) -> Option<Blob> {
    if stored.size() >= size {
        return (stored.size() == size).then_some(stored);
    }
    let mut bytes = Vec::new();
    for byte in stored.read().ok()? {
        bytes.extend((byte == b'\n').then_some(b'\r').into_iter().chain([byte]));
    }
    Some(Blob::Bytes(bytes)).filter(|blob| blob.size() == size)
}

impl File<'_> {
    fn as_it_was(&self, fetched: Version, seen: Seen, repository: &Repository) -> Version {
        let mode = match repository.root().join(self.path).symlink_metadata() {
            Ok(now) if self.keeps_mode => Mode::of(&now),
            _ => fetched.mode,
        };
        Version { mode, inode: seen.inode, ..fetched }
    }
}

pub fn usual_mode(kind: Kind) -> Mode {
    match kind {
        Kind::Link => Mode::LINK,
        Kind::Executable => Mode::EXECUTABLE,
        Kind::File | Kind::Submodule => Mode::FILE,
    }
}
