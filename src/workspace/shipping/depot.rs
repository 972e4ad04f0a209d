//! What a worker keeps between jobs: the contents that it was sent, and a folder for each run.
//!
//! A cluster's nodes often share a home folder, where a lock on a folder holds for one node only. So
//! only age, and never a free lock, tells that something here is no longer in use.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use uuid::Uuid;

use super::parcel::is_own_file;
use super::{Blobs, Parcel};
use crate::sys;
use crate::workspace::Git;
use crate::workspace::claim::Claim;
use crate::workspace::files::unless_missing;

const BLOBS: &str = "blobs";
const RUNS: &str = "runs";
const PRUNED: &str = "pruned";
const TREE: &str = "tree";
const EXCLUDES: &str = ".git/info/exclude";

const KEPT_FOR: Duration = Duration::from_hours(30 * 24);
const PRUNED_EVERY: Duration = Duration::from_hours(24);

#[derive(Clone)]
pub struct Depot(PathBuf);

/// The folder of a run and of those that resume it. Some CLIs tie a session to its path.
pub struct JobFolder {
    claim: Claim,
    /// Whether an earlier run had it, and so may have left its session on this machine.
    pub is_known: bool,
}

impl Depot {
    pub fn at(folder: PathBuf) -> Self {
        Self(folder)
    }

    pub fn blobs(&self) -> io::Result<Blobs> {
        Blobs::at(self.0.join(BLOBS))
    }

    pub fn job_folder(&self, git: &Git, first_run: Uuid) -> io::Result<JobFolder> {
        let folder = self.0.join(RUNS).join(first_run.to_string());
        let is_known = folder.exists();
        Ok(JobFolder { claim: Claim::take(git, &folder)?, is_known })
    }

    /// Removes what has not been used for a long time. What cannot be removed stays.
    pub fn prune(&self) {
        let age = |path: &Path| path.symlink_metadata().ok()?.modified().ok()?.elapsed().ok();
        let stamp = self.0.join(PRUNED);
        if age(&stamp).is_some_and(|age| age < PRUNED_EVERY) || fs::write(stamp, "\n").is_err() {
            return;
        }
        let folders = [BLOBS, RUNS].into_iter().flat_map(|name| self.0.join(name).read_dir());
        let paths = folders.flatten().flatten().map(|entry| entry.path());
        paths.filter(|path| age(path) > Some(KEPT_FOR)).for_each(|old| _ = sys::remove_tree(&old));
    }
}

impl JobFolder {
    pub fn path(&self) -> &Path {
        self.claim.path()
    }

    pub fn tree(&self) -> PathBuf {
        self.path().join(TREE)
    }

    /// Makes the tree anew, and returns the folder in it that `prefix` names.
    pub fn fill(&self, parcel: &Parcel, blobs: &Blobs, prefix: &Path) -> io::Result<PathBuf> {
        let tree = self.tree();
        if !(prefix.as_os_str().is_empty() || is_own_file(prefix)) {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "the workdir leaves the tree"));
        }
        unless_missing(sys::remove_tree(&tree))?;
        // The folder is there before any link, and so is not made through one.
        let folder = PathBuf::from_iter(tree.iter().chain(prefix));
        fs::create_dir_all(&folder)?;
        parcel.unpack(blobs, &tree, &tree).map(|()| folder)
    }

    /// Makes the tree a checkout with one commit, so that an agent's git shows its own changes. It
    /// has the sender's `ignore_rules`, and not this machine's.
    pub fn commit(&self, git: &Git, ignore_rules: &[u8]) -> io::Result<()> {
        let tree = self.tree();
        let command = || {
            let author = ["-c", "user.name=relay", "-c", "user.email=relay@localhost"];
            git.own(&tree).args(author).args(["-c", "core.compression=1", "-c", "gc.auto=0"])
        };
        command().args(["init", "--quiet", "--template=", "--initial-branch=main"]).run()?;
        command().args(["config", "--file=.git/config", "core.excludesFile", "/dev/null"]).run()?;
        sys::append_private(&tree.join(EXCLUDES))?.write_all(ignore_rules)?;
        command().args(["add", "--all", "--force"]).run()?;
        let message = "--message=The files as they were sent";
        command().args(["commit", "--quiet", "--allow-empty", message]).run().map(drop)
    }

    /// Removes the tree. The rest may be work that never reached the other side.
    pub fn leave(self) {
        let _ = sys::remove_tree(&self.tree());
    }
}

/// Reads the ignore rules that a copy's checkout has outside its files.
pub fn ignore_rules(copy: &Path) -> Vec<u8> {
    fs::read(copy.join(EXCLUDES)).unwrap_or_default()
}
