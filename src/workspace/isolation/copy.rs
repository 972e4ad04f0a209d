use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::checkout::{Origin, bundle_side_commits};
use super::claim::{self, Claim};
use super::content::Content;
use super::journal::Edits;
use super::ledger::Ledger;
use super::merge::{Merge, merge};
use super::patch::{self, Patch};
use super::{name_some, populate};
use crate::workspace::Workdir;
use crate::workspace::workdir::is_nested;

const LEASE: &str = "lease";

/// What to copy, and where.
pub struct CopyPlan<'a> {
    pub workdir: &'a Workdir,
    /// Holds the copy. It is named by a UUID.
    pub folder: &'a Path,
    /// Where the changes will be saved.
    pub patch: &'a Path,
    /// Where commits that the patch does not show will be saved.
    pub bundle: &'a Path,
    /// Where the runs that this one resumes would have an unapplied patch, newest first. The first
    /// that exists once the folder is claimed counts: until then its last user may be saving one.
    pub earlier_patches: &'a [PathBuf],
    /// Patterns for the ignored paths to link in.
    pub links: &'a [String],
    /// Never copied: relay's own state, which may lie within the tree.
    pub leave_out: &'a Path,
    pub max_untracked_files: usize,
}

/// A copy of a tree. Dropped without [`Self::save`], it is left for [`Self::recover`].
pub struct TreeCopy {
    claim: Claim,
    record: Record,
}

#[derive(Serialize, Deserialize)]
struct Record {
    /// The user's tree.
    origin: PathBuf,
    /// The way from the root of either tree to the workdir.
    prefix: PathBuf,
    /// The ledger's id for the copy as it began.
    base: String,
    linked: Vec<PathBuf>,
    patch: PathBuf,
    bundle: PathBuf,
}

/// What came of a copy.
#[derive(Debug, Default)]
pub struct Saved {
    /// `None` if nothing changed.
    pub patch: Option<PathBuf>,
    /// What the patch holds, relative to the root.
    pub files: Vec<String>,
    /// What it does not hold.
    pub warnings: Vec<String>,
}

impl TreeCopy {
    /// Copies the tree as it is now, with what is uncommitted or untracked.
    pub fn create(plan: &CopyPlan) -> io::Result<Self> {
        let claim = Claim::take(plan.folder)?;
        // A resumed run may find what its first run left in a crash.
        if let Some(record) = claim::read_record(claim.path())? {
            write_patch(claim.path(), &record)?;
        }
        claim.clear()?;
        let filled = fill(claim.path(), plan);
        match filled.and_then(|record| claim.write_record(&record).map(|()| record)) {
            Ok(record) => Ok(Self { claim, record }),
            Err(error) => {
                claim.remove();
                Err(error)
            }
        }
    }

    /// Where the run works.
    pub fn workdir(&self) -> Workdir {
        let tree = tree_in(self.claim.path());
        let path = tree.join(&self.record.prefix).components().collect();
        let git_root = is_nested(&tree).then_some(tree);
        Workdir { path, git_root, allowed_roots: Vec::new() }
    }

    /// The root of the tree that was copied.
    pub fn origin(&self) -> &Path {
        &self.record.origin
    }

    /// A file to keep locked while any process works in the copy. After a crash the agent takes a
    /// moment to stop, and this keeps its last writes from being missed.
    pub fn lease(&self) -> PathBuf {
        self.claim.path().join(LEASE)
    }

    /// Writes the patch, and only then removes the copy.
    pub fn save(self) -> io::Result<Saved> {
        let saved = write_patch(self.claim.path(), &self.record)?;
        self.claim.remove();
        Ok(saved)
    }

    /// Saves each copy in `parent` whose owner died.
    pub fn recover(parent: &Path) {
        for claim in Claim::abandoned(parent) {
            let folder = claim.path().to_owned();
            let recovered = claim::read_record(&folder).and_then(|record| match record {
                Some(record) => Self { claim, record }.save().map(drop),
                None => claim::remove(&folder),
            });
            if let Err(error) = recovered {
                tracing::warn!("cannot save the interrupted work in {}: {error}", folder.display());
            }
        }
    }
}

fn tree_in(folder: &Path) -> PathBuf {
    folder.join("tree")
}

fn fill(folder: &Path, plan: &CopyPlan) -> io::Result<Record> {
    let tree = tree_in(folder);
    fs::write(folder.join(LEASE), "")?;
    let git_root = plan.workdir.tracking_root();
    let root = git_root.unwrap_or(plan.workdir.path());
    let prefix = if git_root.is_some() { plan.workdir.prefix() } else { Path::new("") };
    let origin = git_root.map(Origin::open).transpose()?;

    let lock = claim::lock_for_reading(root)?;
    let mut files = match origin {
        Some(_) => populate::files_in_checkout(root, plan.max_untracked_files)?,
        None => populate::files_in_folder(root, plan.max_untracked_files)?,
    };
    if let Ok(state) = plan.leave_out.canonicalize() {
        files.retain(|path| !root.join(path).starts_with(&state));
    }
    fs::create_dir_all(tree.join(prefix))?;
    let mut links = populate::copy_files(root, &tree, &files)?;
    drop(lock);

    let ledger = Ledger::create(folder, origin.as_ref().map_or("sha1", |it| &it.object_format))?;
    if let Some(origin) = &origin {
        origin.lend_objects(ledger.path())?;
    }
    let earlier = plan.earlier_patches.iter().find(|patch| patch.exists());
    let earlier = earlier.map(|patch| prepare_earlier(patch, &tree, folder)).transpose()?;
    let base = ledger.record(&tree, &["--force"])?;
    if let Some(edits) = earlier {
        edits.make()?;
        fs::create_dir_all(tree.join(prefix))?;
        ledger.record(&tree, &["--force"])?;
        links.extend(edits.paths().map(PathBuf::from));
    }
    // One that names the tree by its full path would lead the agent back out of the copy.
    populate::redirect_links(&tree, &links, root, &tree)?;

    let mut linked = Vec::new();
    if let Some(origin) = &origin {
        linked = populate::link_ignored(root, &tree, plan.links)?;
        let mut excludes = origin.excludes();
        excludes.extend(linked.iter().flat_map(|path| populate::ignore_rule(path)));
        fs::write(ledger.path().join("info/exclude"), &excludes)?;
        origin.check_out_in(&tree, &excludes)?;
    }
    Ok(Record {
        origin: root.into(),
        prefix: prefix.into(),
        base,
        linked,
        patch: plan.patch.into(),
        bundle: plan.bundle.into(),
    })
}

/// The edits that bring an earlier run's changes back. A file in which they clash is first set back
/// to what that run began with, so the clash shows again when the new patch is applied.
fn prepare_earlier(patch: &Path, tree: &Path, folder: &Path) -> io::Result<Edits> {
    let sides = Patch::open(patch)?.unpack(&folder.join("earlier"))?;
    let clashes = match merge(&sides, tree, &folder.join("earlier"))? {
        Merge::Clean(edits) => return Ok(edits),
        Merge::Clash(paths) => paths,
    };
    for path in &clashes {
        let in_the_way = super::content::obstacle(tree, path).unwrap_or(path);
        super::unless_missing(claim::remove_all(&tree.join(in_the_way)))?;
        Content::read(&sides.before, path)?.map(|old| old.create(tree, path)).transpose()?;
    }
    let again = folder.join("earlier/again");
    fs::create_dir(&again)?;
    match merge(&sides, tree, &again)? {
        Merge::Clean(edits) => Ok(edits),
        Merge::Clash(paths) => {
            Err(io::Error::other(format!("cannot restore the changes to {}", name_some(&paths))))
        }
    }
}

fn write_patch(folder: &Path, record: &Record) -> io::Result<Saved> {
    let (tree, ledger) = (tree_in(folder), Ledger::open(folder));
    claim::await_release(&folder.join(LEASE));
    let mut saved = Saved::default();
    let mut leave_behind = |what: &str, paths: &[PathBuf]| {
        if !paths.is_empty() {
            saved.warnings.push(format!("not carried over: {what} {}", name_some(paths)));
        }
    };
    fs::create_dir_all(&tree)?;
    leave_behind("the git history in", &flatten_checkouts(&ledger, &tree)?);
    let compare = || {
        let result = ledger.record(&tree, &[])?;
        let diff = ledger.git(&tree).args(["diff-tree", "-r", &record.base, &result]);
        diff.differences().map(|differences| (result, differences))
    };
    let (mut result, mut differences) = compare()?;
    let changed: Vec<_> = differences.iter().map(|it| it.path.clone()).collect();
    if populate::redirect_links(&tree, &changed, &tree, &record.origin)? {
        (result, differences) = compare()?;
    }
    let mut ignored = ledger.git(&tree).files(&["--others", "--ignored", "--directory"])?;
    ignored.retain(|path| !record.linked.iter().any(|link| link.starts_with(path)));
    leave_behind("the ignored", &ignored);

    if !differences.is_empty() {
        let records = (record.base.as_str(), result.as_str());
        patch::write(&record.patch, &record.origin, &ledger, records, &differences)?;
        saved.patch = Some(record.patch.clone());
    }
    saved.files = differences.iter().map(|it| it.path.to_string_lossy().into_owned()).collect();
    saved.warnings.extend(keep_side_commits(&tree, &record.bundle));
    Ok(saved)
}

/// Turns the checkouts that the agent made into plain folders, whose files a patch can hold.
fn flatten_checkouts(ledger: &Ledger, tree: &Path) -> io::Result<Vec<PathBuf>> {
    let mut flattened = Vec::new();
    loop {
        let mut found = ledger.git(tree).files(&["--others"])?;
        found.retain(|path| is_nested(&tree.join(path)));
        if found.is_empty() {
            return Ok(flattened);
        }
        found.iter().try_for_each(|path| claim::remove_all(&tree.join(path).join(".git")))?;
        flattened.extend(found);
    }
}

fn keep_side_commits(tree: &Path, bundle: &Path) -> Option<String> {
    let what = "not carried over: commits on other branches or in the stash";
    let folder = claim::create_private(bundle.parent()?);
    match folder.and_then(|()| bundle_side_commits(tree, bundle)) {
        Ok(0) => None,
        Ok(count) => Some(format!("{what} ({count}); `git fetch` reads {}", bundle.display())),
        Err(error) => Some(format!("{what}, if there were any: {error}")),
    }
}
