use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;
use std::{fs, io};

use super::checkout::Origin;
use super::inventory::Inventory;
use super::record::{CopyRecord, EARLIER, Head, LEDGER, SavePaths, TREE};
use super::save::{Saved, write_patch};
use super::watch::CopyWatch;
use super::{linking, populate, rescue, resume, setup};
use crate::run::Secrets;
use crate::sys::supervisor::Lease;
use crate::workspace::claim::{self, Claim};
use crate::workspace::files::{RawPath, mention};
use crate::workspace::git::OwnRepository;
use crate::workspace::patch::Patch;
use crate::workspace::snapshot::Snapshot;
use crate::workspace::workdir::is_nested;
use crate::workspace::{Git, Workdir};

/// What to copy, and where.
pub struct CopyPlan<'a> {
    pub workdir: &'a Workdir,
    /// Holds the copy. It is named by a UUID.
    pub folder: &'a Path,
    pub save_to: SavePaths,
    /// A patch that the copy starts from, and that is no part of its changes.
    pub base: Option<&'a Path>,
    /// Where the runs that this one resumes would have an unapplied patch, newest first. The first
    /// that exists once the folder is claimed counts: until then its last user may be saving one.
    pub earlier_patches: &'a [PathBuf],
    /// Patterns for the ignored paths to link in.
    pub links: &'a [String],
    /// A shell command to run in the new copy. What it writes is no part of the changes.
    pub setup: Option<&'a str>,
    /// Whether the copy is only sent to a worker. It then gets no links, and `setup` runs there.
    pub is_sent: bool,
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
            if let Some(patch) = plan.base {
                snapshot.expect(&resume::lay(git, patch, claim.path(), &record)?);
                snapshot.renew(git)?;
            }
            let inherited =
                inherit(git, claim.path(), plan, &record, &mut snapshot, &mut warnings)?;
            // Some steps make do without a command that fails, and must not if it was only stopped.
            git.check()?;
            snapshot.store()?;
            claim.write_record(&record)?;
            Ok((record, Arc::new(CopyWatch::new(snapshot, &inherited))))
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
        workdir_in(self.claim.path(), &self.record)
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
        let saved = write_patch(git, self.claim.path(), &self.record, &self.watch.snapshot())?;
        self.claim.retire()?;
        populate::remove_files(&self.claim.path().join(TREE));
        self.claim.remove();
        Ok(saved)
    }

    /// Saves each copy in `parent` whose owner died.
    pub fn recover(git: &Git, parent: &Path, secrets: &Secrets) {
        Claim::recover(parent, secrets, |claim, record| save_abandoned(git, claim, &record));
    }
}

pub(super) fn workdir_in(folder: &Path, record: &CopyRecord) -> Workdir {
    let tree = folder.join(TREE);
    let path = tree.join(&record.prefix).components().collect();
    let git_root = is_nested(&tree).then_some(tree);
    Workdir { path, git_root, allowed_roots: Vec::new() }
}

fn save_abandoned(git: &Git, claim: &Claim, record: &CopyRecord) -> io::Result<()> {
    claim.await_lease(git)?;
    write_patch(git, claim.path(), record, &record.snapshot(git, claim.path())?).map(drop)
}

pub(super) fn fill(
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
    let links = if plan.is_sent { &[] } else { plan.links };
    let linked = linking::link_ignored((root, &tree), &ignored, links)?;
    snapshot.ignore(linked.iter().cloned());
    if let Some(origin) = &origin {
        let mut excludes = origin.excludes();
        excludes.extend(linked.iter().flat_map(|path| linking::ignore_rule(path)));
        ledger.ignore_only(&excludes)?;
        rescue::note_uncommitted(&ledger, &status)?;
        origin.pin_objects(git, &ledger)?;
        origin.check_out_in(git, &tree, &ledger, &excludes)?;
    }
    match plan.setup {
        Some(_) if plan.is_sent => {}
        Some(script) => {
            setup::run(git, script, &tree, root)?;
            snapshot.renew(git)?;
        }
        None => warnings.extend(linking::missing_dependencies(&tree, &ignored)),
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

/// Makes the changes that an earlier run left unapplied, and lists their files.
fn inherit(
    git: &Git,
    folder: &Path,
    plan: &CopyPlan,
    record: &CopyRecord,
    snapshot: &mut Snapshot,
    warnings: &mut Vec<String>,
) -> io::Result<Vec<PathBuf>> {
    let Some(patch) = plan.earlier_patches.iter().find(|patch| patch.exists()) else {
        return Ok(Vec::new());
    };
    let (tree, scratch) = (folder.join(TREE), folder.join(EARLIER));
    let sides = Patch::open(patch)?.unpack(git, &scratch)?;
    let (edits, set_back) = resume::prepare(git, &sides, &tree, &scratch)?;
    if let Some(warning) = mention(&set_back, |paths| {
        format!("the copy lacks the latest changes to {paths}, which clash with the earlier run's")
    }) {
        warnings.push(warning);
        snapshot.renew(git)?;
    }
    let paths = resume::make(&edits, &tree, record)?;
    snapshot.expect(&paths);
    Ok(paths)
}
