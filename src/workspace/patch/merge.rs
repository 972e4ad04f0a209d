//! Works out what a patch does to a tree that may have moved on. The tree is only read.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use super::content::Content;
use super::file::Sides;
use super::journal::Edits;
use crate::workspace::files::{files_below, obstacle};
use crate::workspace::git::Git;

pub enum Merge {
    Clean(Edits),
    /// The paths that the tree and the patch changed in ways that do not go together.
    Clash(Vec<PathBuf>),
}

/// Keeps the old and new content of each file that has to change in `folder`.
pub fn merge(git: &Git, sides: &Sides, tree: &Path, folder: &Path) -> io::Result<Merge> {
    let mut edits = Edits::new(tree, folder);
    let (mut clashes, mut deleted, mut created) = (Vec::new(), HashSet::new(), Vec::new());
    for path in &sides.paths {
        let base = Content::read(&sides.before, path)?;
        let theirs = Content::read(&sides.after, path)?;
        let ours = Content::read(tree, path)?;
        let files = [tree, &sides.before, &sides.after].map(|side| side.join(path));
        let Some(merged) = merge_one(git, &base, &ours, theirs, &files, folder) else {
            // A merge that was stopped is no clash.
            git.check()?;
            clashes.push(path.clone());
            continue;
        };
        match (&ours, &merged) {
            (ours, merged) if ours == merged => continue,
            (_, None) => _ = deleted.insert(path),
            (None, _) => created.push(path),
            _ => {}
        }
        edits.add(path, ours.as_ref(), merged.as_ref())?;
    }
    for path in created {
        let in_the_way = match obstacle(tree, path) {
            Some(obstacle) => vec![obstacle.to_owned()],
            None => files_below(tree, path)?,
        };
        if !in_the_way.iter().all(|path| deleted.contains(path)) {
            clashes.push(path.clone());
        }
    }
    Ok(if clashes.is_empty() { Merge::Clean(edits) } else { Merge::Clash(clashes) })
}

/// Returns what a path should hold, or `None` for a clash. `files` are ours, the base and theirs.
fn merge_one(
    git: &Git,
    base: &Option<Content>,
    ours: &Option<Content>,
    theirs: Option<Content>,
    files: &[PathBuf; 3],
    folder: &Path,
) -> Option<Option<Content>> {
    use Content::File;
    match (base, ours, theirs) {
        (
            Some(File { bytes: base, mode: base_mode }),
            Some(File { bytes: ours, mode: our_mode }),
            Some(File { bytes: theirs, mode: their_mode }),
        ) => {
            let bytes = if ours == base || *ours == theirs {
                theirs
            } else if theirs == *base {
                ours.clone()
            } else {
                git.own(folder).args(["merge-file", "--stdout", "--"]).args(files).run().ok()?
            };
            // The user's other permissions stay.
            let mode = match their_mode.is_executable() {
                executable if executable == base_mode.is_executable() => *our_mode,
                executable => our_mode.with_executable(executable),
            };
            Some(Some(File { bytes, mode }))
        }
        (base, ours, theirs) => (ours == base || *ours == theirs).then_some(theirs),
    }
}
