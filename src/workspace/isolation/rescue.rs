//! Finds the user's uncommitted work that a patch would take away, as an agent's `git stash` or
//! `git clean` in the copy does.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::workspace::files::unless_missing;
use crate::workspace::git::{Kind, OwnRepository, Status};
use crate::workspace::patch::MAX_TEXT_BYTES;
use crate::workspace::snapshot::{Blob, Difference, Version, read_objects};

/// This file in the ledger holds what `git status` said of the user's tree when it was copied.
const STATUS: &str = "origin-status";

/// Keeps the status for [`discarded`]. Without it, as outside git, every file is uncommitted.
pub fn note_uncommitted(ledger: &OwnRepository, status: &[u8]) -> io::Result<()> {
    fs::write(ledger.path().join(STATUS), status)
}

/// Lists the uncommitted files that were deleted, and not just `moved`, or whose edits are all gone.
pub fn discarded<'d>(
    ledger: &OwnRepository,
    differences: &'d [Difference],
    moved: &HashSet<PathBuf>,
) -> io::Result<BTreeSet<&'d Path>> {
    let status = unless_missing(fs::read(ledger.path().join(STATUS)))?;
    let status = status.map(|printed| Status::parse(&printed)).transpose()?;
    let (mut discarded, mut edited, mut ids) = (BTreeSet::new(), Vec::new(), Vec::new());
    for Difference { path, old, new } in differences {
        let Some(old) = blob(old).filter(|_| !moved.contains(path)) else { continue };
        // A nested checkout may be listed as one path.
        let dirty = status.as_ref().map(|it| path.ancestors().find_map(|path| it.dirty.get(path)));
        let committed = dirty.flatten().and_then(|dirty| dirty.committed.as_ref());
        match (dirty, blob(new), committed.filter(|it| it.kind != Kind::Submodule)) {
            (Some(None), ..) | (_, Some(_), None) => {}
            (_, None, _) => _ = discarded.insert(&**path),
            (_, Some(new), Some(committed)) => {
                edited.push((path, old, new));
                ids.push(&*committed.id);
            }
        }
    }
    let commits = read_objects(ledger.command(), &ids, ledger.path())?;
    for ((path, old, new), committed) in edited.into_iter().zip(commits) {
        let committed = committed.unwrap_or(Blob::Bytes(Vec::new()));
        let is_gone = if [&committed, old, new].iter().all(|it| it.size() <= MAX_TEXT_BYTES) {
            is_reverted(&committed.read()?, &old.read()?, &new.read()?)
        } else {
            committed.equals(new)?
        };
        discarded.extend(is_gone.then_some(&**path));
    }
    Ok(discarded)
}

fn blob(version: &Option<Version>) -> Option<&Blob> {
    version.as_ref()?.blob.as_ref()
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
