//! Puts the files in a copy, and takes them away again.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::inventory::Object;
use crate::sys;
use crate::workspace::files::{at, obstacle, unless_missing};
use crate::workspace::git::Git;
use crate::workspace::snapshot::CLOCK_LAG;
use crate::workspace::threads::in_parallel;

#[derive(Default)]
pub struct Copied {
    /// The files whose bytes an object has: each as it is in the copy, and the object's id.
    pub clean: Vec<(PathBuf, Metadata, String)>,
    pub other_files: Vec<PathBuf>,
    pub links: Vec<PathBuf>,
}

/// The files keep their times, so the user's index and build caches still fit them. One that was
/// written after it was `listed` does not count as clean.
pub fn copy_files(
    git: &Git,
    (from, to): (&Path, &Path),
    files: BTreeMap<PathBuf, Option<Object>>,
    listed: SystemTime,
) -> io::Result<Copied> {
    let files = Vec::from_iter(files);
    let mut all = Copied::default();
    for part in in_parallel(&files, |files| copy_part(git, (from, to), files, listed)) {
        let part = part?;
        all.clean.extend(part.clean);
        all.other_files.extend(part.other_files);
        all.links.extend(part.links);
    }
    // Links come last, so that nothing is ever written through one.
    for path in &all.links {
        sys::symlink(from.join(path).read_link()?, to.join(path))?;
    }
    Ok(all)
}

fn copy_part(
    git: &Git,
    (from, to): (&Path, &Path),
    files: &[(PathBuf, Option<Object>)],
    listed: SystemTime,
) -> io::Result<Copied> {
    let mut copied = Copied::default();
    let mut folder_made = Path::new("");
    for (path, object) in files {
        git.check()?;
        let (source, copy) = (from.join(path), to.join(path));
        let Ok(found) = source.symlink_metadata() else { continue };
        if let Some(folder) = path.parent().filter(|folder| *folder != folder_made) {
            // The index may still list the files of a folder that has become a link.
            if obstacle(from, path).is_some() {
                continue;
            }
            fs::create_dir_all(to.join(folder))?;
            folder_made = folder;
        }
        if found.is_symlink() {
            copied.links.push(path.clone());
        } else if found.is_dir() {
            fs::create_dir_all(copy)?;
        } else if found.is_file()
            // This shares the blocks where the file system can.
            && let Some(size) = unless_missing(fs::copy(&source, &copy)).map_err(at(&source))?
        {
            sys::copy_modified(&found, &copy)?;
            let is_as_listed = sys::status_changed(&found) + CLOCK_LAG < listed;
            match object.as_ref().filter(|object| object.size == size && is_as_listed) {
                Some(object) => {
                    copied.clean.push((path.clone(), copy.symlink_metadata()?, object.id.clone()));
                }
                None => copied.other_files.push(path.clone()),
            }
        }
    }
    Ok(copied)
}

/// Removes most of a tree, faster than one thread could. Whatever stays is the caller's to remove.
pub fn remove_files(tree: &Path) {
    let entries = walkdir::WalkDir::new(tree).follow_root_links(false).into_iter().flatten();
    let files: Vec<_> = entries.filter(|entry| entry.file_type().is_file()).collect();
    in_parallel(&files, |files| files.iter().for_each(|file| _ = fs::remove_file(file.path())));
}
