//! Brings an earlier run's unapplied changes into a new copy.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::sys;
use crate::workspace::Git;
use crate::workspace::files::{name_some, obstacle, unless_missing};
use crate::workspace::patch::{Content, Edits, Merge, Patch, merge};

/// Prepares the edits, in `folder`. A file in which they clash is first set back to what that run
/// began with, so the clash shows again when the new patch is applied. Those files are listed.
pub fn prepare(
    git: &Git,
    patch: &Path,
    tree: &Path,
    folder: &Path,
) -> io::Result<(Edits, Vec<PathBuf>)> {
    let sides = Patch::open(patch)?.unpack(git, folder)?;
    let clashes = match merge(git, &sides, tree, folder)? {
        Merge::Clean(edits) => return Ok((edits, Vec::new())),
        Merge::Clash(paths) => paths,
    };
    for path in &clashes {
        unless_missing(sys::remove_tree(&tree.join(obstacle(tree, path).unwrap_or(path))))?;
        Content::read(&sides.before, path)?.map(|old| old.create(tree, path)).transpose()?;
    }
    let again = folder.join("again");
    fs::create_dir(&again)?;
    match merge(git, &sides, tree, &again)? {
        Merge::Clean(edits) => Ok((edits, clashes)),
        Merge::Clash(paths) => {
            Err(io::Error::other(format!("cannot restore the changes to {}", name_some(&paths))))
        }
    }
}
