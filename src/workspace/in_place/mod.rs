//! Watches a run that works in the user's own tree, and keeps what is needed to undo it.

mod sorting;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use self::sorting::Sorted;
use super::Git;
use super::claim::{Claim, Record};
use super::files::{RawPath, git_apply, mention, stamp_of, unless_missing};
use super::patch::{Diff, Facts, write_reverse_patch};
use super::snapshot::{Changes, Difference, Limits, Snapshot};
pub use super::snapshot::{Comparison, Scope};
use crate::run::Secrets;
use crate::sys::Stamp;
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

/// A tree as it was before a run. Dropped without [`Self::close`], it is left for
/// [`Self::recover`].
pub struct InPlace {
    snapshot: Snapshot,
    keeping: Keeping,
    /// The files that the run had changed when it was last measured.
    own: BTreeSet<PathBuf>,
    /// What others wrote between two of its rounds, such as its check, as they left it.
    foreign: BTreeMap<PathBuf, Option<Stamp>>,
    /// Whether the patch lacks what the latest round did.
    is_unsaved: bool,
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
        Ok(Self::new(Snapshot::take(git, scope, LIMITS_WITHOUT_UNDO, None)?, keeping))
    }

    fn new(snapshot: Snapshot, keeping: Keeping) -> Self {
        let (own, foreign) = Default::default();
        Self { snapshot, keeping, own, foreign, is_unsaved: false }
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
            Ok(snapshot) => Ok(Self::new(snapshot, Keeping::In(claim, record))),
            Err(error) => {
                claim.remove();
                Err(error)
            }
        }
    }

    pub fn root(&self) -> &Path {
        self.snapshot.root()
    }

    /// Names the file that the run's supervisor is to hold.
    pub fn lease(&self) -> Option<PathBuf> {
        if let Keeping::In(claim, _) = &self.keeping { Some(claim.lease()) } else { None }
    }

    /// Comes before each round but the first, so that what was written since the last one does not
    /// count as the run's.
    pub fn go_on(&mut self, git: &Git) -> io::Result<()> {
        self.lease().map(|lease| Lease::create(&lease)).transpose()?;
        let paths = self.snapshot.compare(git, self.limits(), &[])?.differences.into_iter();
        let paths = paths.map(|it| it.path).filter(|path| !self.own.contains(path));
        let root = self.snapshot.root();
        self.foreign = paths.map(|path| (path.clone(), stamp_of(&root.join(path)))).collect();
        Ok(())
    }

    pub fn compare(&self, git: &Git) -> io::Result<Comparison> {
        let mut now = self.snapshot.compare(git, self.limits(), &[])?;
        let is_foreign = |path: &Path| {
            let stamp = self.foreign.get(path);
            stamp.is_some_and(|it| *it == stamp_of(&self.snapshot.root().join(path)))
        };
        now.differences.retain(|it| !is_foreign(&it.path));
        Ok(now)
    }

    /// Lists all that the run has changed so far, and writes its patch if one is wanted.
    pub fn measure(&mut self, git: &Git, now: io::Result<Comparison>) -> Changes {
        self.is_unsaved = true;
        let now = match now {
            Ok(now) => now,
            Err(error) => return Changes::unmeasured(error),
        };
        self.own = now.differences.iter().map(|it| it.path.clone()).collect();
        let outline = now.outline();
        let record = if let Keeping::In(_, record) = &self.keeping { Some(record) } else { None };
        let (mut changes, error) =
            match save(git, &self.snapshot, now, self.limits(), record, Vec::new()) {
                Ok(changes) => (Changes { hidden: outline.hidden, ..changes }, None),
                Err(error) => (outline, Some(error)),
            };
        self.is_unsaved = error.is_some();
        match (&self.keeping, error.as_ref()) {
            (Keeping::In(..), None) | (Keeping::Unwanted, _) => {}
            (Keeping::In(claim, _), Some(error)) if claim.path().exists() => changes.warnings.push(
                format!("the next relay will try again to save what undoes this run: {error}"),
            ),
            (Keeping::In(..), Some(error)) | (Keeping::Failed(error), _) => {
                let warning = format!("this run cannot be undone: {error}");
                changes.warnings.extend((!changes.list.is_empty()).then_some(warning));
            }
        }
        changes
    }

    /// Removes the snapshot, unless the next relay needs it to write the patch.
    pub fn close(self) {
        if let (Keeping::In(claim, _), false) = (self.keeping, self.is_unsaved) {
            claim.remove();
        }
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
        // An earlier round may have changed what this one has put back.
        record.map(|it| unless_missing(fs::remove_file(&it.undo.patch))).transpose()?;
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
    let facts = Facts { tree, workdir, changes: changes.list.clone(), notes, parts: Vec::new() };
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
        write_reverse_patch(git, file, &at_risk, &later, scratch)?;
        let command = git_apply(snapshot.root(), file);
        notes.extend(mention(&Vec::from_iter(at_risk), |paths| {
            format!("`{command}` sets {paths} back to before the run")
        }));
    }
    Ok(notes)
}
