use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;
use std::{fs, io};

use super::checkout::Origin;
use super::inventory::Inventory;
use super::record::{CopyRecord, EARLIER, Head, LEDGER, SavePaths, TREE};
use super::save::{Saved, write_patch};
use super::{linking, populate, rescue, resume, setup};
use crate::run::Secrets;
use crate::sys::Stamp;
use crate::sys::supervisor::Lease;
use crate::workspace::claim::{self, Claim};
use crate::workspace::files::{RawPath, mention};
use crate::workspace::git::OwnRepository;
use crate::workspace::snapshot::{Changes, Difference, Limits, Snapshot};
use crate::workspace::workdir::is_nested;
use crate::workspace::{Git, Workdir};

/// What to copy, and where.
pub struct CopyPlan<'a> {
    pub workdir: &'a Workdir,
    /// Holds the copy. It is named by a UUID.
    pub folder: &'a Path,
    pub save_to: SavePaths,
    /// Where the runs that this one resumes would have an unapplied patch, newest first. The first
    /// that exists once the folder is claimed counts: until then its last user may be saving one.
    pub earlier_patches: &'a [PathBuf],
    /// Patterns for the ignored paths to link in.
    pub links: &'a [String],
    /// A shell command to run in the new copy. What it writes is no part of the changes.
    pub setup: Option<&'a str>,
    /// This is never copied. It is relay's own state, which may lie within the tree.
    pub leave_out: &'a Path,
    pub max_untracked_files: usize,
}

/// A copy of a tree. Dropped without [`Self::save`], it is left for [`Self::recover`].
pub struct TreeCopy {
    claim: Claim,
    record: CopyRecord,
    watch: Arc<CopyWatch>,
    /// Each says how the copy differs from the tree as it is now.
    warnings: Vec<String>,
}

/// Tells what an agent has done in a copy.
pub struct CopyWatch {
    snapshot: Snapshot,
    /// The files that an earlier run changed, as they were when the copy was ready.
    inherited: BTreeMap<PathBuf, Option<Stamp>>,
}

impl TreeCopy {
    /// Copies the tree as it is now, with what is uncommitted or untracked.
    pub fn create(git: &Git, plan: &CopyPlan) -> io::Result<Self> {
        let claim = Claim::take(git, plan.folder)?;
        // A resumed run may find what its first run left in a crash.
        if let Some(record) = claim::read_record(claim.path())? {
            save_abandoned(git, &claim, &record)?;
        }
        claim.clear()?;
        let mut warnings = Vec::new();
        let make = || {
            Lease::create(&claim.lease())?;
            let (record, mut snapshot) = fill(git, claim.path(), plan, &mut warnings)?;
            let inherited =
                inherit(git, claim.path(), plan, &record, &mut snapshot, &mut warnings)?;
            // Some steps make do without a command that fails, and must not if it was only stopped.
            git.check()?;
            snapshot.store()?;
            claim.write_record(&record)?;
            Ok((record, Arc::new(CopyWatch { snapshot, inherited })))
        };
        match { make }() {
            Ok((record, watch)) => Ok(Self { claim, record, watch, warnings }),
            Err(error) => {
                claim.remove();
                Err(error)
            }
        }
    }

    /// Returns where the run works.
    pub fn workdir(&self) -> Workdir {
        let tree = self.claim.path().join(TREE);
        let path = tree.join(&self.record.prefix).components().collect();
        let git_root = is_nested(&tree).then_some(tree);
        Workdir { path, git_root, allowed_roots: Vec::new() }
    }

    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Returns the root of the tree that was copied.
    pub fn origin(&self) -> &Path {
        &self.record.origin
    }

    /// If that tree is a checkout, returns the branch that it was on.
    pub fn branch(&self) -> Option<Option<PathBuf>> {
        Some(self.record.head.as_ref()?.branch.as_deref().map(Path::to_owned))
    }

    /// Names the file that the run's supervisor is to hold.
    pub fn lease(&self) -> PathBuf {
        self.claim.lease()
    }

    pub fn watch(&self) -> Arc<CopyWatch> {
        Arc::clone(&self.watch)
    }

    /// Writes the patch, and only then removes the copy.
    pub fn save(self, git: &Git) -> io::Result<Saved> {
        self.claim.await_lease(git)?;
        let saved = write_patch(git, self.claim.path(), &self.record, &self.watch.snapshot)?;
        self.claim.retire()?;
        populate::thin_out(&self.claim.path().join(TREE));
        self.claim.remove();
        Ok(saved)
    }

    /// Saves each copy in `parent` whose owner died.
    pub fn recover(git: &Git, parent: &Path, secrets: &Secrets) {
        Claim::recover(parent, secrets, |claim, record| save_abandoned(git, claim, &record));
    }
}

impl CopyWatch {
    /// Lists what has changed since the copy was ready, without line counts.
    pub fn changes(&self, git: &Git) -> Changes {
        let now = match self.snapshot.compare(git, Limits::NONE, &[]) {
            Ok(now) => now,
            Err(error) => return Changes::unmeasured(error),
        };
        let mut touched: BTreeMap<_, _> =
            now.differences.into_iter().map(|it| (it.path.clone(), it)).collect();
        for (path, stamp) in &self.inherited {
            if *stamp == stamp_of(&self.snapshot.root().join(path)) {
                touched.remove(path);
            } else {
                let taken_back = Difference { path: path.clone(), old: None, new: None };
                touched.entry(path.clone()).or_insert(taken_back);
            }
        }
        Changes::new(touched.values().map(Difference::outline), now.gaps)
    }
}

fn stamp_of(file: &Path) -> Option<Stamp> {
    file.symlink_metadata().ok().filter(|found| !found.is_dir()).map(|found| Stamp::of(&found))
}

fn save_abandoned(git: &Git, claim: &Claim, record: &CopyRecord) -> io::Result<()> {
    claim.await_lease(git)?;
    write_patch(git, claim.path(), record, &record.snapshot(git, claim.path())?).map(drop)
}

fn fill(
    git: &Git,
    folder: &Path,
    plan: &CopyPlan,
    warnings: &mut Vec<String>,
) -> io::Result<(CopyRecord, Snapshot)> {
    let tree = folder.join(TREE);
    let git_root = plan.workdir.tracking_root(git);
    let root = git_root.unwrap_or(plan.workdir.path());
    let prefix = if git_root.is_some() { plan.workdir.prefix() } else { Path::new("") };
    let origin = git_root.map(|root| Origin::open(git, root)).transpose()?;
    let object_format = origin.as_ref().map_or("sha1", |it| &it.object_format);
    let ledger = OwnRepository::create(git, folder.join(LEDGER), object_format)?;

    let (lock, listed) = (claim::lock_for_reading(git, root)?, SystemTime::now());
    let Inventory { mut files, ignored, absent_submodules, commit, status } = match &origin {
        Some(origin) => Inventory::of_checkout(git, &origin.repository, plan.max_untracked_files)?,
        None => Inventory::of_folder(root, plan.max_untracked_files)?,
    };
    if let Some(state) = plan.leave_out.canonicalize().ok().filter(|it| it.starts_with(root)) {
        files.retain(|path, _| !root.join(path).starts_with(&state));
    }
    fs::create_dir_all(tree.join(prefix))?;
    let copied = populate::copy_files(git, (root, &tree), files, listed)?;
    drop(lock);

    linking::redirect_links(&tree, &copied.links, root)?;
    let others = [copied.other_files, copied.links].concat();
    let mut snapshot = Snapshot::of_copy(git, (&tree, folder), &ledger, copied.clean, others)?;
    let linked = linking::link_ignored((root, &tree), &ignored, plan.links)?;
    snapshot.ignore(linked.iter().cloned());
    if let Some(origin) = &origin {
        let mut excludes = origin.excludes();
        excludes.extend(linked.iter().flat_map(|path| linking::ignore_rule(path)));
        fs::write(ledger.path().join("info/exclude"), &excludes)?;
        rescue::note_uncommitted(&ledger, &status)?;
        origin.pin_objects(git, &ledger)?;
        origin.check_out_in(git, &tree, &ledger, &excludes)?;
    }
    if let Some(script) = plan.setup {
        setup::run(git, script, &tree, root)?;
        snapshot.renew(git)?;
    } else {
        warnings.extend(linking::missing_dependencies(&tree, &ignored));
    }
    let record = CopyRecord {
        origin: root.into(),
        prefix: prefix.into(),
        linked: linked.into_iter().map(RawPath::from).collect(),
        save_to: plan.save_to.clone(),
        head: origin.map(|origin| Head { branch: origin.branch.map(RawPath::from), commit }),
        absent_submodules: absent_submodules.into_iter().map(RawPath::from).collect(),
        base: None,
    };
    Ok((record, snapshot))
}

/// Makes the changes that an earlier run left unapplied, and stamps their files.
fn inherit(
    git: &Git,
    folder: &Path,
    plan: &CopyPlan,
    record: &CopyRecord,
    snapshot: &mut Snapshot,
    warnings: &mut Vec<String>,
) -> io::Result<BTreeMap<PathBuf, Option<Stamp>>> {
    let Some(patch) = plan.earlier_patches.iter().find(|patch| patch.exists()) else {
        return Ok(BTreeMap::new());
    };
    let tree = folder.join(TREE);
    let (edits, set_back) = resume::prepare(git, patch, &tree, &folder.join(EARLIER))?;
    if let Some(warning) = mention(&set_back, |paths| {
        format!("the copy lacks the latest changes to {paths}, which clash with the earlier run's")
    }) {
        warnings.push(warning);
        snapshot.renew(git)?;
    }
    edits.make().map_err(io::Error::other)?;
    fs::create_dir_all(tree.join(&record.prefix))?;
    let paths: Vec<_> = edits.paths().map(Path::to_owned).collect();
    linking::redirect_links(&tree, &paths, &record.origin)?;
    snapshot.expect(&paths);
    Ok(paths.into_iter().map(|path| (path.clone(), stamp_of(&tree.join(path)))).collect())
}
