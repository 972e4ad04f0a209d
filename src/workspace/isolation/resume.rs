//! Brings unapplied changes into a new copy: an earlier run's, or those of a flow's earlier steps.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::linking;
use super::record::{CopyRecord, TREE};
use crate::sys;
use crate::workspace::Git;
use crate::workspace::files::{name_some, obstacle, unless_missing};
use crate::workspace::patch::{Content, Edits, Merge, Patch, Sides, merge};

#[derive(Debug, thiserror::Error)]
#[error("the changes clash with your tree in {0}")]
pub struct BaseClashes(String);

/// Applies all of `patch` to the copy in `folder`, and lists the files that it changed.
pub fn lay(
    git: &Git,
    patch: &Path,
    folder: &Path,
    record: &CopyRecord,
) -> io::Result<Vec<PathBuf>> {
    let (tree, scratch) = (folder.join(TREE), tempfile::tempdir_in(folder)?);
    let sides = Patch::open(patch)?.unpack(git, scratch.path())?;
    match merge(git, &sides, &tree, scratch.path())? {
        Merge::Clean(edits) => make(&edits, &tree, record),
        Merge::Clash(paths) => Err(io::Error::other(BaseClashes(name_some(&paths)))),
    }
}

/// Makes the edits in a copy, and lists their files.
pub fn make(edits: &Edits, tree: &Path, record: &CopyRecord) -> io::Result<Vec<PathBuf>> {
    edits.make().map_err(io::Error::other)?;
    fs::create_dir_all(tree.join(&record.prefix))?;
    let paths: Vec<_> = edits.paths().map(Path::to_owned).collect();
    linking::redirect_links(tree, &paths, &record.origin)?;
    Ok(paths)
}

/// Prepares the edits, in `folder`. A file in which they clash is first set back to what that run
/// began with, so the clash shows again when the new patch is applied. Those files are listed.
pub fn prepare(
    git: &Git,
    sides: &Sides,
    tree: &Path,
    folder: &Path,
) -> io::Result<(Edits, Vec<PathBuf>)> {
    let clashes = match merge(git, sides, tree, folder)? {
        Merge::Clean(edits) => return Ok((edits, Vec::new())),
        Merge::Clash(paths) => paths,
    };
    for path in &clashes {
        unless_missing(sys::remove_tree(&tree.join(obstacle(tree, path).unwrap_or(path))))?;
        Content::read(&sides.before, path)?.map(|old| old.create(tree, path)).transpose()?;
    }
    let again = folder.join("again");
    fs::create_dir(&again)?;
    match merge(git, sides, tree, &again)? {
        Merge::Clean(edits) => Ok((edits, clashes)),
        Merge::Clash(paths) => {
            Err(io::Error::other(format!("cannot restore the changes to {}", name_some(&paths))))
        }
    }
}
