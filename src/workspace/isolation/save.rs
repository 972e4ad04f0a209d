//! Turns a copy into a patch, and accounts for what a patch cannot hold.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::history::History;
use super::record::{self, CopyRecord, LEDGER, TREE};
use super::{linking, rescue};
use crate::sys;
use crate::workspace::files::{create_private, git_apply, is_within, mention, obstacle, quoted};
use crate::workspace::git::{self, Git, OwnRepository};
use crate::workspace::patch::{Diff, Facts, write_reverse_patch};
use crate::workspace::snapshot::{
    Blob, Changes, Comparison, Difference, Limits, Snapshot, Version,
};

/// What came of a copy.
#[derive(Debug, Default)]
pub struct Saved {
    /// This is `None` if nothing changed.
    pub patch: Option<PathBuf>,
    /// What the patch holds, with a warning for each thing that it does not.
    pub changes: Changes,
    /// Why only the user may decide to apply it.
    pub objection: Option<String>,
    /// Whether the copy itself was removed, which must not pass for deleting every file.
    pub had_vanished: bool,
}

struct Saver<'a> {
    git: &'a Git,
    folder: &'a Path,
    tree: PathBuf,
    record: &'a CopyRecord,
    warnings: Vec<String>,
}

pub fn write_patch(
    git: &Git,
    folder: &Path,
    record: &CopyRecord,
    snapshot: &Snapshot,
) -> io::Result<Saved> {
    let (git, tree) = (&git.without_filters(), folder.join(TREE));
    if !tree.try_exists()? || tree.is_symlink() {
        return Ok(Saved { had_vanished: true, ..Saved::default() });
    }
    Saver { git, folder, tree, record, warnings: Vec::new() }.save(snapshot)
}

impl Saver<'_> {
    fn save(mut self, snapshot: &Snapshot) -> io::Result<Saved> {
        let CopyRecord { origin, prefix, save_to, head, .. } = self.record;
        let mut unlocked = unlock_folders(&self.tree)?;
        let history = History::open(self.git, &self.tree);
        let copy = history.as_ref().ok().and_then(Option::as_ref);
        let objection = copy.zip(head.as_ref()).and_then(|(copy, head)| copy.departure(head));
        let forced = copy.and_then(|it| it.repository.added_by_force().ok()).unwrap_or_default();
        let mut now = snapshot.compare(self.git, Limits::NONE, &forced)?.complete()?;
        for difference in &mut now.differences {
            unlocked.extend(self.mend(difference)?.then(|| difference.path.clone()));
        }
        now.differences.retain(|it| it.is_real() && !is_within(&it.path, &self.record.linked));
        self.warn(&unlocked, |paths| format!("the agent left {paths} unreadable; relay read it"));
        let submodules = self.leave_behind(&mut now);
        let side_commits = history.and_then(|history| {
            history.map_or(Ok(0), |history| history.bundle_side_commits(&save_to.bundle))
        });
        // Some steps make do without a command that fails, and must not if it was only stopped.
        self.git.check()?;

        let strays = [record::stray_entries(self.folder)?, submodules].concat();
        let aside = save_to.aside.clone().unwrap_or_else(|| save_to.patch.with_extension("aside"));
        let note = name_aside(&aside, &strays);
        let mut saved = Saved::default();
        if !now.differences.is_empty() {
            saved.objection = objection;
            let diff = Diff::of(self.git, &now.differences, now.scratch.path())?;
            saved.changes =
                Changes { hidden: now.hidden(), ..Changes::new(diff.changes()?, Vec::new()) };
            self.rescue(&diff, &now)?;
            let facts = Facts {
                tree: origin.clone(),
                workdir: prefix.clone(),
                changes: saved.changes.list.clone(),
                notes: saved.objection.iter().chain(&note).cloned().collect(),
                parts: Vec::new(),
            };
            diff.write(&save_to.patch, facts, &now.differences)?;
            saved.patch = Some(save_to.patch.clone());
        }
        self.move_aside(&aside, &strays)?;
        self.warnings.extend(note);
        self.warn_of_side_commits(side_commits);
        saved.changes.warnings = self.warnings;
        Ok(saved)
    }

    /// Makes a difference fit for the user's tree, and says whether its file had to be unlocked.
    fn mend(&self, difference: &mut Difference) -> io::Result<bool> {
        let file = self.tree.join(&difference.path);
        let is_locked = difference.new.is_some() && sys::make_readable(&file)?;
        if is_locked {
            difference.new = Some(Version::on_disk(&file, &file.symlink_metadata()?));
        }
        // Without its old content the file can only be given whole, and will clash.
        if difference.new.is_some() {
            difference.old.take_if(|old| old.blob.is_none());
        }
        let links = difference.old.iter_mut().chain(&mut difference.new);
        for blob in links.filter(|it| it.mode.is_link()).filter_map(|it| it.blob.as_mut()) {
            let target = git::path(&blob.read()?);
            let target = linking::redirected(&target, &self.tree, &self.record.origin);
            *blob = match target {
                Some(target) => Blob::Bytes(sys::os_bytes(&target).to_vec()),
                None => Blob::Bytes(blob.read()?),
            };
        }
        Ok(is_locked)
    }

    /// Takes out what has no place in the patch. Returns the submodules in which there was any.
    fn leave_behind(&mut self, now: &mut Comparison) -> Vec<PathBuf> {
        let absent = &self.record.absent_submodules;
        let in_submodules = now
            .differences
            .extract_if(.., |it| it.path.parent().is_some_and(|folder| is_within(folder, absent)));
        let submodule_of = |it: Difference| {
            it.path
                .ancestors()
                .find(|path| absent.contains(*path))
                .map(|it| Path::new(TREE).join(it))
        };
        let submodules = BTreeSet::from_iter(in_submodules.filter_map(submodule_of));
        let unfit = now.differences.extract_if(.., |it| !it.fits_a_patch()).map(|it| it.path);
        let unfit = Vec::from_iter(unfit);
        now.new_checkouts.retain(|path| !is_within(path, absent));
        now.ignored.new.retain(|path| !is_within(path, absent));
        for (what, paths) in [
            ("the git history in", &now.new_checkouts),
            ("the ignored", &now.ignored.new),
            ("the change to", &unfit),
        ] {
            self.warn(paths, |paths| format!("not carried over: {what} {paths}"));
        }
        submodules.into_iter().collect()
    }

    fn rescue(&mut self, diff: &Diff, now: &Comparison) -> io::Result<()> {
        let CopyRecord { origin, save_to, .. } = self.record;
        let ledger = OwnRepository::open(self.git, self.folder.join(LEDGER));
        let discarded = rescue::discarded(&ledger, &now.differences, &diff.moved)?;
        if !discarded.is_empty() {
            let (file, scratch) = (&save_to.rescue, now.scratch.path());
            write_reverse_patch(self.git, file, &discarded, &now.differences, scratch)?;
        }
        self.warn(&Vec::from_iter(discarded), |paths| {
            let command = git_apply(origin, &save_to.rescue);
            format!("the changes delete or revert uncommitted work in {paths}; `{command}` brings it back")
        });
        Ok(())
    }

    /// The paths are from the copy's folder.
    fn move_aside(&self, aside: &Path, strays: &[PathBuf]) -> io::Result<()> {
        for path in strays.iter().filter(|path| obstacle(self.folder, path).is_none()) {
            let kept = aside.join(path);
            create_private(kept.parent().unwrap_or(&kept))?;
            fs::rename(self.folder.join(path), &kept)?;
            // Such a file names a repository that goes with the copy.
            if !kept.is_symlink() && kept.join(".git").is_file() {
                let _ = fs::remove_file(kept.join(".git"));
            }
        }
        Ok(())
    }

    fn warn_of_side_commits(&mut self, count: io::Result<usize>) {
        let what = "not carried over: commits on other branches or in the stash";
        let bundle = quoted(&self.record.save_to.bundle);
        self.warnings.extend(match count {
            Ok(0) => None,
            Ok(count) => Some(format!(
                "{what} ({count}); `git fetch {bundle} 'refs/*:refs/relay/*'` gets them"
            )),
            Err(error) => Some(format!("{what}, if there were any: {error}")),
        });
    }

    fn warn(&mut self, paths: &[impl AsRef<Path>], say: impl FnOnce(String) -> String) {
        self.warnings.extend(mention(paths, say));
    }
}

fn name_aside(aside: &Path, strays: &[PathBuf]) -> Option<String> {
    mention(&Vec::from_iter(strays.iter().map(|path| aside.join(path))), |paths| {
        format!(
            "not carried over: work beside the copy, or in a submodule that you have not checked \
             out; it is kept in {paths}"
        )
    })
}

/// git passes over a folder that it may not read. Lists those that were so.
fn unlock_folders(tree: &Path) -> io::Result<Vec<PathBuf>> {
    let (mut unlocked, mut queue) = (Vec::new(), vec![PathBuf::new()]);
    while let Some(folder) = queue.pop() {
        // One that belongs to somebody else cannot be helped.
        if sys::make_readable(&tree.join(&folder)).unwrap_or(false) {
            unlocked.push(folder.clone());
        }
        for entry in tree.join(&folder).read_dir().into_iter().flatten() {
            let entry = entry?;
            if entry.file_type()?.is_dir() && entry.file_name() != ".git" {
                queue.push(folder.join(entry.file_name()));
            }
        }
    }
    Ok(unlocked)
}
