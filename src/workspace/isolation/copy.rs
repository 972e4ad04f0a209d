use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::checkout::Origin;
use super::claim::{self, Claim};
use super::content::Content;
use super::journal::Edits;
use super::ledger::{Ignored, Ledger};
use super::merge::{Merge, merge};
use super::patch::Patch;
use super::save::{CopyRecord, LEASE, SavePaths, Saved, tree_in, write_patch};
use super::{name_some, populate, rescue};
use crate::run::Secrets;
use crate::sys;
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
    /// This is never copied. It is relay's own state, which may lie within the tree.
    pub leave_out: &'a Path,
    pub max_untracked_files: usize,
}

/// A copy of a tree. Dropped without [`Self::save`], it is left for [`Self::recover`].
pub struct TreeCopy {
    claim: Claim,
    record: CopyRecord,
    /// Files that changed after an earlier run changed them too. The copy has that run's version.
    set_back: Vec<PathBuf>,
}

impl TreeCopy {
    /// Copies the tree as it is now, with what is uncommitted or untracked.
    pub fn create(git: &Git, plan: &CopyPlan) -> io::Result<Self> {
        let claim = Claim::take(git, plan.folder)?;
        // A resumed run may find what its first run left in a crash.
        if let Some(record) = claim::read_record(claim.path())? {
            write_patch(git, claim.path(), &record)?;
        }
        claim.clear()?;
        let filled = fill(git, claim.path(), plan);
        match filled.and_then(|filled| claim.write_record(&filled.0).map(|()| filled)) {
            Ok((record, set_back)) => Ok(Self { claim, record, set_back }),
            Err(error) => {
                claim.remove();
                Err(error)
            }
        }
    }

    /// Returns where the run works.
    pub fn workdir(&self) -> Workdir {
        let tree = tree_in(self.claim.path());
        let path = tree.join(&self.record.prefix).components().collect();
        let git_root = is_nested(&tree).then_some(tree);
        Workdir { path, git_root, allowed_roots: Vec::new() }
    }

    /// Says so if the copy is not the tree as it is now.
    pub fn warning(&self) -> Option<String> {
        (!self.set_back.is_empty()).then(|| {
            format!(
                "the copy lacks the latest changes to {}, which clash with the earlier run's",
                name_some(&self.set_back)
            )
        })
    }

    /// Returns the root of the tree that was copied.
    pub fn origin(&self) -> &Path {
        &self.record.origin
    }

    /// Names a file to keep locked while any process works in the copy. After a crash the agent
    /// takes a moment to stop, and this keeps its last writes from being missed.
    pub fn lease(&self) -> PathBuf {
        self.claim.path().join(LEASE)
    }

    /// Writes the patch, and only then removes the copy.
    pub fn save(self, git: &Git) -> io::Result<Saved> {
        let saved = write_patch(git, self.claim.path(), &self.record)?;
        self.claim.remove();
        Ok(saved)
    }

    /// Saves each copy in `parent` whose owner died.
    pub fn recover(git: &Git, parent: &Path, secrets: &Secrets) {
        for claim in Claim::abandoned(parent) {
            let folder = claim.path().to_owned();
            let recovered = claim::read_record(&folder).and_then(|record| match record {
                Some(record) => Self { claim, record, set_back: Vec::new() }.save(git).map(drop),
                None => claim::remove(&folder),
            });
            if let Err(error) = recovered {
                let error = secrets.mask(&error.to_string()).into_owned();
                tracing::warn!("cannot save the interrupted work in {}: {error}", folder.display());
            }
        }
    }
}

fn fill(git: &Git, folder: &Path, plan: &CopyPlan) -> io::Result<(CopyRecord, Vec<PathBuf>)> {
    let tree = tree_in(folder);
    fs::write(folder.join(LEASE), "")?;
    let git_root = plan.workdir.tracking_root(git);
    let root = git_root.unwrap_or(plan.workdir.path());
    let prefix = if git_root.is_some() { plan.workdir.prefix() } else { Path::new("") };
    let origin = git_root.map(|root| Origin::open(git, root)).transpose()?;

    let lock = claim::lock_for_reading(git, root)?;
    let mut files = match origin {
        Some(_) => populate::files_in_checkout(git, root, plan.max_untracked_files)?,
        None => populate::files_in_folder(root, plan.max_untracked_files)?,
    };
    if let Ok(state) = plan.leave_out.canonicalize() {
        files.retain(|path| !root.join(path).starts_with(&state));
    }
    fs::create_dir_all(tree.join(prefix))?;
    let mut links = populate::copy_files(git, root, &tree, &files)?;
    drop(lock);

    let ledger =
        Ledger::create(git, folder, origin.as_ref().map_or("sha1", |it| &it.object_format))?;
    if let Some(origin) = &origin {
        origin.lend_objects(ledger.path())?;
        rescue::prepare(git, &origin.repository, &ledger)?;
    }
    let earlier = plan.earlier_patches.iter().find(|patch| patch.exists());
    let earlier = earlier.map(|patch| prepare_earlier(git, patch, &tree, folder)).transpose()?;
    let base = ledger.record(&tree, Ignored::All)?;
    let (edits, set_back) = earlier.unzip();
    if let Some(edits) = edits {
        edits.make()?;
        fs::create_dir_all(tree.join(prefix))?;
        ledger.record(&tree, Ignored::All)?;
        links.extend(edits.paths().map(PathBuf::from));
    }
    // One that names the tree by its full path would lead the agent back out of the copy.
    populate::redirect_links(&tree, &links, root, &tree)?;

    let mut linked = Vec::new();
    if let Some(origin) = &origin {
        linked = populate::link_ignored(&origin.repository, &tree, plan.links)?;
        let mut excludes = origin.excludes();
        excludes.extend(linked.iter().flat_map(|path| populate::ignore_rule(path)));
        fs::write(ledger.path().join("info/exclude"), &excludes)?;
        origin.check_out_in(git, &tree, &excludes)?;
    }
    // Some steps make do without a command that fails, and must not if it was only stopped.
    git.check()?;
    let save_to = plan.save_to.clone();
    let record = CopyRecord { origin: root.into(), prefix: prefix.into(), base, linked, save_to };
    Ok((record, set_back.unwrap_or_default()))
}

/// Prepares the edits that bring an earlier run's changes back. A file in which they clash is first
/// set back to what that run began with, so the clash shows again when the new patch is applied.
fn prepare_earlier(
    git: &Git,
    patch: &Path,
    tree: &Path,
    folder: &Path,
) -> io::Result<(Edits, Vec<PathBuf>)> {
    let sides = Patch::open(patch)?.unpack(git, &folder.join("earlier"))?;
    let clashes = match merge(git, &sides, tree, &folder.join("earlier"))? {
        Merge::Clean(edits) => return Ok((edits, Vec::new())),
        Merge::Clash(paths) => paths,
    };
    for path in &clashes {
        let in_the_way = super::content::obstacle(tree, path).unwrap_or(path);
        super::unless_missing(sys::remove_tree(&tree.join(in_the_way)))?;
        Content::read(&sides.before, path)?.map(|old| old.create(tree, path)).transpose()?;
    }
    let again = folder.join("earlier/again");
    fs::create_dir(&again)?;
    match merge(git, &sides, tree, &again)? {
        Merge::Clean(edits) => Ok((edits, clashes)),
        Merge::Clash(paths) => {
            Err(io::Error::other(format!("cannot restore the changes to {}", name_some(&paths))))
        }
    }
}
