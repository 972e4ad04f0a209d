//! Keeps the user's uncommitted work that a patch would take away, as an agent's `git stash` or
//! `git clean` in the copy does.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::ledger::Ledger;
use super::unless_missing;
use crate::sys;
use crate::workspace::git::{self, Command, Difference, Entry, Git, Kind, Repository};
use crate::workspace::status::Status;
use crate::workspace::workdir::is_nested;

/// This file in the ledger holds what `git status` said of the user's tree when it was copied.
const STATUS: &str = "origin-status";

/// Takes note of what is uncommitted. Without this, as outside git, everything counts as that.
pub fn prepare(git: &Git, origin: &Repository, ledger: &Ledger) -> io::Result<()> {
    fs::write(ledger.path().join(STATUS), status_with_submodules(git, origin)?)
}

/// Returns what `git status` prints, and each submodule with uncommitted work as if it were
/// untracked.
fn status_with_submodules(git: &Git, checkout: &Repository) -> io::Result<Vec<u8>> {
    let mut printed = Status::ask(checkout)?;
    for (path, _) in checkout.submodules()? {
        let inner = checkout.root().join(&path);
        if is_nested(&inner)
            && !Status::parse(&status_with_submodules(git, &git.open(&inner)?)?)?.dirty.is_empty()
        {
            printed.extend([b"? ", sys::os_bytes(&path), b"\0"].concat());
        }
    }
    Ok(printed)
}

/// Writes to `file` a patch that brings such work back, once the patch that leads to the record
/// `result` has been applied. Gives the paths in it.
pub fn write(
    file: &Path,
    ledger: &Ledger,
    result: &str,
    differences: &[Difference],
) -> io::Result<Vec<PathBuf>> {
    let scratch = tempfile::tempdir_in(ledger.path())?;
    let git = || ledger.git(scratch.path()).env("GIT_INDEX_FILE", scratch.path().join("index"));
    let status = unless_missing(fs::read(ledger.path().join(STATUS)))?;
    let status = status.map(|printed| Status::parse(&printed)).transpose()?;
    let discarded = discarded(differences, status.as_ref(), git);
    if discarded.is_empty() {
        return Ok(Vec::new());
    }
    let entries = git::index_info(discarded.iter().copied());
    git().args(["read-tree", result]).run()?;
    git().args(["update-index", "--replace", "-z", "--index-info"]).input(&entries)?.run()?;
    let diff = ["diff-index", "--cached", "--patch", "--binary", "--full-index", result];
    sys::write_atomically_via(scratch.path(), file, |draft| {
        git().args(diff).writing(draft.try_clone()?).run().map(drop)
    })?;
    Ok(discarded.into_iter().map(|(path, _)| path.to_owned()).collect())
}

/// Lists the uncommitted files that were deleted, and not just moved, or whose edits are all gone.
fn discarded<'d>(
    differences: &'d [Difference],
    status: Option<&Status>,
    git: impl Fn() -> Command,
) -> Vec<(&'d Path, &'d Entry)> {
    let kept: HashSet<_> = differences.iter().flat_map(|it| &it.new).map(|new| &new.id).collect();
    let read =
        |entry: &Entry| git().args(["cat-file", "blob", &entry.id]).run().unwrap_or_default();
    let is_discarded = |Difference { path, old, new }: &&Difference| {
        let Some(old) = old.as_ref().filter(|old| !kept.contains(&old.id)) else { return false };
        let Some(status) = status else { return new.is_none() };
        // A nested checkout is listed as one path.
        let Some(dirty) = path.ancestors().find_map(|it| status.dirty.get(it)) else {
            return false;
        };
        match (new, dirty.committed.as_ref().filter(|it| it.kind != Kind::Submodule)) {
            (None, _) => true,
            (Some(new), Some(committed)) => is_reverted(&read(committed), &read(old), &read(new)),
            (Some(_), None) => false,
        }
    };
    differences.iter().filter(is_discarded).filter_map(Difference::before).collect()
}

/// Whether `result` has none of the lines that the user added or, if they only removed lines, all of
/// those again.
fn is_reverted(committed: &[u8], users: &[u8], result: &[u8]) -> bool {
    let [committed, users, result] = [committed, users, result].map(|text| {
        text.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii_end).collect::<HashSet<_>>()
    });
    let (added, removed) = (&users - &committed, &committed - &users);
    if added.is_empty() {
        !removed.is_empty() && removed.is_subset(&result)
    } else {
        added.is_disjoint(&result)
    }
}
