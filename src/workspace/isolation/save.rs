//! Turns a copy into a patch, and accounts for what a patch cannot hold.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::checkout::bundle_side_commits;
use super::content::obstacle;
use super::ledger::{Ignored, Ledger};
use super::{claim, git_apply, name_some, patch, populate, quoted, rescue};
use crate::sys;
use crate::workspace::git::Git;
use crate::workspace::workdir::is_nested;

pub const LEASE: &str = "lease";

/// The files that saving a copy may write.
#[derive(Clone, Serialize, Deserialize)]
pub struct SavePaths {
    /// The changes.
    pub patch: PathBuf,
    /// Commits that the patch does not show.
    pub bundle: PathBuf,
    /// The user's uncommitted work that the patch takes away.
    pub rescue: PathBuf,
}

/// All that is needed to save a copy, by any process.
#[derive(Serialize, Deserialize)]
pub struct CopyRecord {
    /// The user's tree.
    pub origin: PathBuf,
    /// The path from the root of either tree to the workdir.
    pub prefix: PathBuf,
    /// The ledger's id for the copy as it began.
    pub base: String,
    pub linked: Vec<PathBuf>,
    pub save_to: SavePaths,
}

/// What came of a copy.
#[derive(Debug, Default)]
pub struct Saved {
    /// This is `None` if nothing changed.
    pub patch: Option<PathBuf>,
    /// What the patch holds, relative to the root.
    pub files: Vec<String>,
    /// Each names something that the patch does not hold.
    pub warnings: Vec<String>,
    /// Whether the copy itself was removed, which must not pass for deleting every file.
    pub had_vanished: bool,
}

pub fn tree_in(folder: &Path) -> PathBuf {
    folder.join("tree")
}

pub fn write_patch(git: &Git, folder: &Path, record: &CopyRecord) -> io::Result<Saved> {
    let git = &git.without_filters();
    let (tree, ledger) = (tree_in(folder), Ledger::open(git, folder));
    let CopyRecord { origin, base, save_to, .. } = record;
    claim::await_release(git, &folder.join(LEASE))?;
    if !tree.try_exists()? || tree.is_symlink() {
        return Ok(Saved { had_vanished: true, ..Saved::default() });
    }
    let mut saved = Saved::default();
    let mut leave_behind = |what: &str, paths: &[PathBuf]| {
        if !paths.is_empty() {
            saved.warnings.push(format!("not carried over: {what} {}", name_some(paths)));
        }
    };
    leave_behind("the git history in", &flatten_checkouts(&ledger, &tree)?);
    let forced = added_by_force(git, &tree, &record.linked);
    let compare = || {
        let result = ledger.record(&tree, Ignored::Only(&forced))?;
        let diff = ledger.git(&tree).args(["diff-tree", "-r", base, &result]);
        diff.differences().map(|differences| (result, differences))
    };
    let (mut result, mut differences) = compare()?;
    let changed: Vec<_> = differences.iter().map(|it| it.path.clone()).collect();
    if populate::redirect_links(&tree, &changed, &tree, origin)? {
        (result, differences) = compare()?;
    }
    let mut ignored = ledger.git(&tree).files(&["--others", "--ignored", "--directory"])?;
    ignored.retain(|path| !record.linked.iter().any(|link| link.starts_with(path)));
    leave_behind("the ignored", &ignored);

    if !differences.is_empty() {
        patch::write(&save_to.patch, origin, &ledger, (base, &result), &differences)?;
        saved.patch = Some(save_to.patch.clone());
        let rescued = rescue::write(&save_to.rescue, &ledger, &result, &differences)?;
        saved.warnings.extend((!rescued.is_empty()).then(|| {
            let (paths, command) = (name_some(&rescued), git_apply(origin, &save_to.rescue));
            format!("the changes delete or revert uncommitted work in {paths}; `{command}` brings it back")
        }));
    }
    saved.files = differences.iter().map(|it| it.path.to_string_lossy().into_owned()).collect();
    saved.warnings.extend(keep_side_commits(git, &tree, &save_to.bundle));
    // Some steps make do without a command that fails, and must not if it was only stopped.
    git.check()?;
    Ok(saved)
}

/// Lists the files that the copy's own git tracks although it would ignore them.
fn added_by_force(git: &Git, tree: &Path, linked: &[PathBuf]) -> Vec<PathBuf> {
    let listed = git.open(tree).and_then(|copy| copy.command().files(&["--cached", "--ignored"]));
    let mut paths = listed.unwrap_or_default();
    paths.retain(|path| {
        let is_file = || tree.join(path).symlink_metadata().is_ok_and(|found| !found.is_dir());
        !linked.contains(path) && obstacle(tree, path).is_none() && is_file()
    });
    paths
}

/// Turns the checkouts that the agent made into plain folders, whose files a patch can hold.
fn flatten_checkouts(ledger: &Ledger, tree: &Path) -> io::Result<Vec<PathBuf>> {
    let mut flattened = Vec::new();
    loop {
        // One that took a file's place is listed only as that file.
        let mut found = ledger.git(tree).files(&["--others", "--cached"])?;
        found.retain(|path| is_nested(&tree.join(path)) && obstacle(tree, path).is_none());
        found.dedup();
        if found.is_empty() {
            return Ok(flattened);
        }
        found.iter().try_for_each(|path| sys::remove_tree(&tree.join(path).join(".git")))?;
        flattened.extend(found);
    }
}

fn keep_side_commits(git: &Git, tree: &Path, bundle: &Path) -> Option<String> {
    let what = "not carried over: commits on other branches or in the stash";
    let folder = claim::create_private(bundle.parent()?);
    match folder.and_then(|()| bundle_side_commits(git, tree, bundle)) {
        Ok(0) => None,
        Ok(count) => Some(format!(
            "{what} ({count}); `git fetch {} 'refs/*:refs/relay/*'` gets them",
            quoted(bundle)
        )),
        Err(error) => Some(format!("{what}, if there were any: {error}")),
    }
}
