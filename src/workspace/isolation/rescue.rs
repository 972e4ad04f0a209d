//! Keeps the user's uncommitted work that a patch would take away, as an agent's `git stash` or
//! `git clean` in the copy does.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::ledger::Ledger;
use crate::workspace::git::{self, Difference, Entry, Git};

/// Writes to `file` a patch that brings such work back, once the patch that leads to the record
/// `result` has been applied. Gives the paths in it.
pub fn write(
    file: &Path,
    origin: &Path,
    ledger: &Ledger,
    result: &str,
    differences: &[Difference],
) -> io::Result<Vec<PathBuf>> {
    let discarded = discarded(origin, differences);
    if discarded.is_empty() {
        return Ok(Vec::new());
    }
    let scratch = tempfile::tempdir_in(ledger.path())?;
    let git = || ledger.git(scratch.path()).env("GIT_INDEX_FILE", scratch.path().join("index"));
    let entries = git::index_info(discarded.iter().copied());
    git().args(["read-tree", result]).run()?;
    git().args(["update-index", "--replace", "-z", "--index-info"]).input(&entries)?.run()?;
    let diff = ["diff-index", "--cached", "--patch", "--binary", "--full-index", result];
    git().args(diff).writing(File::create(file)?).run()?;
    Ok(discarded.into_iter().map(|(path, _)| path.to_owned()).collect())
}

/// Content that the user's repository lacks, and that was deleted or set back to what it has.
fn discarded<'d>(origin: &Path, differences: &'d [Difference]) -> Vec<(&'d Path, &'d Entry)> {
    let ids: String = differences
        .iter()
        .filter(|difference| difference.old.is_some())
        .flat_map(|difference| difference.old.iter().chain(&difference.new))
        .flat_map(|entry| [&entry.id, "\n"])
        .collect();
    // A partial clone would fetch what it lacks. Outside git this fails, and nothing is stored.
    let ask = Git::at(origin).env("GIT_NO_LAZY_FETCH", "1");
    let ask = ask.args(["cat-file", "--batch-check=%(objectname)"]).input(ids.as_bytes());
    let answers = ask.and_then(Git::text).unwrap_or_default();
    let stored: HashSet<_> = answers.lines().collect();
    let kept: HashSet<_> = differences.iter().flat_map(|it| &it.new).map(|new| &new.id).collect();

    let is_stored = |entry: &Entry| stored.contains(entry.id.as_str());
    differences
        .iter()
        .filter(|difference| difference.new.as_ref().is_none_or(is_stored))
        .filter_map(Difference::before)
        .filter(|(_, old)| !is_stored(old) && !kept.contains(&old.id))
        .collect()
}
