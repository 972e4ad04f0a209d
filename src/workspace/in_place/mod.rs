//! Watches a run that works in the user's own tree, and keeps what is needed to undo it.

mod sorting;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use self::sorting::Sorted;
use super::Git;
use super::claim::{Claim, Record};
use super::files::{RawPath, git_apply, mention};
use super::patch::{Diff, Facts, write_way_back};
use super::snapshot::{Changes, Difference, Limits, Snapshot};
pub use super::snapshot::{Comparison, Scope};
use crate::run::Secrets;
use crate::sys::supervisor::Lease;

/// For a run that is not to be undone, this is enough to tell a touch from a change, and to count
/// lines.
const LIMITS_WITHOUT_UNDO: Limits = Limits { file_bytes: 16 << 20, total_bytes: 16 << 20 };

/// Where to keep what undoes a run, and how much of it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Undo {
    pub patch: PathBuf,
    /// Takes the uncommitted work that a killed run's patch cannot give back.
    pub rescue: PathBuf,
    pub limits: Limits,
}

#[derive(Serialize, Deserialize)]
struct InPlaceRecord {
    workdir: RawPath,
    undo: Undo,
}

impl Record for InPlaceRecord {
    const VERSION: u32 = 1;
}

/// A tree as it was before a run. Dropped without [`Self::finish`], it is left for
/// [`Self::recover`].
pub struct InPlace {
    snapshot: Snapshot,
    keeping: Keeping,
}

enum Keeping {
    Unwanted,
    Failed(io::Error),
    In(Claim, InPlaceRecord),
}

impl InPlace {
    /// With `undo`, the snapshot goes in that folder, which is named by a UUID, and outlives relay.
    pub fn begin(git: &Git, scope: &Scope, undo: Option<(PathBuf, Undo)>) -> io::Result<Self> {
        let keeping = match undo.map(|(folder, undo)| Self::begin_in(git, scope, &folder, undo)) {
            Some(Ok(kept)) => return Ok(kept),
            Some(Err(error)) => Keeping::Failed(error),
            None => Keeping::Unwanted,
        };
        git.check()?;
        Ok(Self { snapshot: Snapshot::take(git, scope, LIMITS_WITHOUT_UNDO, None)?, keeping })
    }

    fn begin_in(git: &Git, scope: &Scope, folder: &Path, undo: Undo) -> io::Result<Self> {
        let claim = Claim::take(git, folder)?;
        let record = InPlaceRecord { workdir: scope.workdir.prefix().into(), undo };
        let take = || {
            claim.clear()?;
            Lease::create(&claim.lease())?;
            let snapshot = Snapshot::take(git, scope, record.undo.limits, Some(claim.path()))?;
            snapshot.store()?;
            claim.write_record(&record).map(|()| snapshot)
        };
        match take() {
            Ok(snapshot) => Ok(Self { snapshot, keeping: Keeping::In(claim, record) }),
            Err(error) => {
                claim.remove();
                Err(error)
            }
        }
    }

    /// Names the file that the run's supervisor is to hold.
    pub fn lease(&self) -> Option<PathBuf> {
        if let Keeping::In(claim, _) = &self.keeping { Some(claim.lease()) } else { None }
    }

    /// For a run that never started.
    pub fn abandon(self) {
        if let Keeping::In(claim, _) = self.keeping {
            claim.remove();
        }
    }

    pub fn compare(&self, git: &Git) -> io::Result<Comparison> {
        self.snapshot.compare(git, self.limits(), &[])
    }

    /// Writes the patch, if one is wanted and anything changed.
    pub fn finish(self, git: &Git, now: Comparison) -> Changes {
        let outline = now.outline();
        let record = if let Keeping::In(_, record) = &self.keeping { Some(record) } else { None };
        let counted = save(git, &self.snapshot, now, self.limits(), record, Vec::new());
        let (mut changes, error) = match counted {
            Ok(changes) => (changes, None),
            Err(error) => (outline, Some(error)),
        };
        match (self.keeping, error) {
            (Keeping::In(claim, _), None) => claim.remove(),
            (Keeping::In(claim, _), Some(error)) if claim.path().exists() => changes.warnings.push(
                format!("the next relay will try again to save what undoes this run: {error}"),
            ),
            (Keeping::In(..), Some(error)) | (Keeping::Failed(error), _) => {
                let warning = format!("this run cannot be undone: {error}");
                changes.warnings.extend((!changes.list.is_empty()).then_some(warning));
            }
            (Keeping::Unwanted, _) => {}
        }
        changes
    }

    /// Writes the patch of each run in `parent` whose owner died.
    pub fn recover(git: &Git, parent: &Path, secrets: &Secrets) {
        Claim::recover(parent, secrets, |claim, record: InPlaceRecord| {
            claim.await_lease(git)?;
            let (snapshot, limits) = (Snapshot::load(claim.path())?, record.undo.limits);
            if !snapshot.root().exists() {
                return Ok(());
            }
            let mut now = snapshot.compare(git, limits, &[])?;
            git.check()?;
            let notes = match Lease::ended(&claim.lease()) {
                Some(end) => {
                    let later = sorting::take_later(&mut now.differences, snapshot.root(), end);
                    rescue(git, &snapshot, &later, &record.undo.rescue, now.scratch.path())?
                }
                None => vec![format!(
                    "the run's end is not known, so all that changed until {:.0} counts as its work",
                    jiff::Timestamp::now()
                )],
            };
            save(git, &snapshot, now, limits, Some(&record), notes).map(drop)
        });
    }

    fn limits(&self) -> Limits {
        match &self.keeping {
            Keeping::In(_, record) => record.undo.limits,
            _ => LIMITS_WITHOUT_UNDO,
        }
    }
}

/// Counts the lines, and with a record writes the patch.
fn save(
    git: &Git,
    snapshot: &Snapshot,
    now: Comparison,
    limits: Limits,
    record: Option<&InPlaceRecord>,
    mut notes: Vec<String>,
) -> io::Result<Changes> {
    let ignored = &now.ignored;
    let has_news = now.has_new_head
        || [&now.gaps, &notes].iter().any(|it| !it.is_empty())
        || [&ignored.written, &ignored.gone].iter().any(|it| !it.is_empty());
    if now.differences.is_empty() && !(has_news && record.is_some()) {
        return Ok(now.outline());
    }
    let sorted = Sorted::of(now.differences, snapshot, limits);
    let diff = Diff::of(git, &sorted.held, now.scratch.path())?;
    let list = diff.changes()?.into_iter().chain(sorted.left_out().map(Difference::outline));
    let mut changes = Changes::new(list, now.gaps);
    let Some(InPlaceRecord { workdir, undo }) = record else { return Ok(changes) };

    // What may be lost is for the result to say. The rest matters only to whoever looks back.
    changes.warnings.extend(sorted.warnings(limits));
    changes.warnings.extend(mention(&ignored.gone, |paths| {
        format!("the run removed the ignored {paths}, which undo cannot bring back")
    }));
    notes.extend(changes.warnings.iter().cloned());
    notes.extend(now.has_new_head.then(|| {
        "the run made commits or moved HEAD, which undo leaves as it is: see `git reflog`".into()
    }));
    notes.extend(mention(&now.new_checkouts, |paths| format!("undo leaves the .git in {paths}")));
    notes.extend(mention(&[&ignored.written[..], &ignored.new].concat(), |paths| {
        format!("the run wrote the ignored {paths}, which undo leaves as it is")
    }));
    let (tree, workdir) = (snapshot.root().into(), workdir.clone());
    let facts = Facts { tree, workdir, changes: changes.list.clone(), notes };
    diff.write(&undo.patch, facts, &sorted.held)?;
    Ok(changes)
}

/// In files that were written after a killed run, its work cannot be told from the user's. Keeps
/// what only the snapshot has of those, and returns notes on them.
fn rescue(
    git: &Git,
    snapshot: &Snapshot,
    later: &[Difference],
    file: &Path,
    scratch: &Path,
) -> io::Result<Vec<String>> {
    let paths: Vec<_> = later.iter().map(|it| &it.path).collect();
    let mut notes = Vec::from_iter(mention(&paths, |paths| {
        format!("left out, as written after the run was killed: {paths}")
    }));
    let later: Vec<_> = later.iter().filter(|it| it.fits_a_patch()).cloned().collect();
    let at_risk: BTreeSet<_> =
        later.iter().map(|it| &*it.path).filter(|path| snapshot.alone_has(path)).collect();
    if !at_risk.is_empty() {
        write_way_back(git, file, &at_risk, &later, scratch)?;
        let command = git_apply(snapshot.root(), file);
        notes.extend(mention(&Vec::from_iter(at_risk), |paths| {
            format!("`{command}` sets {paths} back to before the run")
        }));
    }
    Ok(notes)
}
