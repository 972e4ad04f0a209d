//! Tells what an agent has done in a copy, and keeps a check's writes out of that.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use parking_lot::{Mutex, MutexGuard};

use super::resume;
use crate::sys::{self, Stamp};
use crate::workspace::Git;
use crate::workspace::files::{obstacle, stamp_of, unless_missing};
use crate::workspace::patch::Content;
use crate::workspace::shipping::{Blobs, Parcel};
use crate::workspace::snapshot::{Changes, Comparison, Difference, Limits, Snapshot};

pub struct CopyWatch {
    snapshot: Mutex<Snapshot>,
    /// The files that an earlier run changed, as they were when the copy was ready.
    inherited: BTreeMap<PathBuf, Option<Stamp>>,
}

/// A copy as it was at one moment. The changed files are kept in the comparison's scratch folder.
pub struct Checkpoint(Comparison);

impl CopyWatch {
    pub(super) fn new(snapshot: Snapshot, inherited: &[PathBuf]) -> Self {
        let stamp = |path: &PathBuf| (path.clone(), stamp_of(&snapshot.root().join(path)));
        let inherited = inherited.iter().map(stamp).collect();
        Self { snapshot: Mutex::new(snapshot), inherited }
    }

    pub(super) fn snapshot(&self) -> MutexGuard<'_, Snapshot> {
        self.snapshot.lock()
    }

    /// Lists what has changed since the copy was ready, without line counts.
    pub fn changes(&self, git: &Git) -> Changes {
        let snapshot = self.snapshot();
        let now = match snapshot.compare(git, Limits::NONE, &[]) {
            Ok(now) => now,
            Err(error) => return Changes::unmeasured(error),
        };
        let mut touched: BTreeMap<_, _> =
            now.differences.into_iter().map(|it| (it.path.clone(), it)).collect();
        for (path, stamp) in &self.inherited {
            if *stamp == stamp_of(&snapshot.root().join(path)) {
                touched.remove(path);
            } else {
                let taken_back = Difference { path: path.clone(), old: None, new: None };
                touched.entry(path.clone()).or_insert(taken_back);
            }
        }
        Changes::new(touched.values().map(Difference::outline), now.gaps)
    }

    /// Lists all that the patch would hold, and so also what an earlier run left in the copy.
    pub fn unapplied(&self, git: &Git) -> Changes {
        let now = self.snapshot().compare(git, Limits::NONE, &[]);
        now.map_or_else(Changes::unmeasured, |now| now.outline())
    }

    pub fn checkpoint(&self, git: &Git) -> io::Result<Checkpoint> {
        let snapshot = self.snapshot();
        let checkpoint = Checkpoint(snapshot.compare(git, Limits::NONE, &[])?.complete()?);
        for Difference { path, .. } in &checkpoint.0.differences {
            let content = Content::read(snapshot.root(), path)?;
            content.map(|it| it.create(&checkpoint.files(), path)).transpose()?;
        }
        Ok(checkpoint)
    }

    /// Merges in what a worker changed, given as the files before and after: all of it, or none. A
    /// file in which that clashes becomes the worker's, and is listed.
    pub fn take_in(
        &self,
        git: &Git,
        sides: &[Parcel; 2],
        blobs: &Blobs,
    ) -> io::Result<Vec<PathBuf>> {
        let (before, tree) = (self.checkpoint(git)?, self.snapshot().root().to_owned());
        let merge = || {
            let scratch = before.0.scratch.path().join("returned");
            let sides = Parcel::unpack_sides(sides, blobs, &scratch, &tree)?;
            self.snapshot().expect(&sides.paths);
            let (edits, clashes) = resume::prepare(git, &sides, &tree, &scratch)?;
            edits.make().map_err(io::Error::other).map(|()| clashes)
        };
        merge().or_else(|error| self.restore(git, &before).and(Err(error)))
    }

    /// Reverts the copy to a checkpoint. Ignored files stay, as the next build can use them.
    pub fn restore(&self, git: &Git, checkpoint: &Checkpoint) -> io::Result<()> {
        let (mut snapshot, Checkpoint(then)) = (self.snapshot(), checkpoint);
        let (root, now) = (snapshot.root().to_owned(), snapshot.compare(git, Limits::NONE, &[])?);
        let now = now.complete()?;
        let kept: BTreeSet<_> = then.differences.iter().map(|it| &*it.path).collect();
        let (old, new): (Vec<_>, Vec<_>) = (now.differences.iter())
            .filter(|it| !kept.contains(&*it.path))
            .partition(|it| it.old.is_some());
        // These go first, since one may be in the place of a folder.
        new.iter().try_for_each(|it| fs::remove_file(root.join(&it.path)))?;
        for Difference { path, old, .. } in old {
            put_back(&root, path, old.as_ref().map(Content::of).transpose()?)?;
        }
        for path in kept {
            put_back(&root, path, Content::read(&checkpoint.files(), path)?)?;
        }
        let by_agent: BTreeSet<_> = then.ignored.new.iter().collect();
        snapshot.ignore(now.ignored.new.into_iter().filter(|path| !by_agent.contains(path)));
        Ok(())
    }
}

impl Checkpoint {
    fn files(&self) -> PathBuf {
        self.0.scratch.path().join("checkpoint")
    }
}

fn put_back(root: &Path, path: &Path, wanted: Option<Content>) -> io::Result<()> {
    let found = Content::read(root, path)?;
    if found == wanted {
        return Ok(());
    }
    if obstacle(root, path).is_none() {
        unless_missing(sys::remove_tree(&root.join(path)))?;
    }
    wanted.map_or(Ok(()), |content| content.create(root, path))
}
