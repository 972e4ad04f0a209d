//! What the folder of a copy holds.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::workspace::claim::{LEASE, RECORD, Record};
use crate::workspace::files::RawPath;
use crate::workspace::git::{Git, OwnRepository};
use crate::workspace::snapshot::{self, Snapshot};

pub const TREE: &str = "tree";
/// A repository with the user's objects, from which the copy's changes are measured.
pub const LEDGER: &str = "ledger";
/// The patch of the run that is being resumed, unpacked.
pub const EARLIER: &str = "earlier";

/// The files that saving a copy may write.
#[derive(Clone, Serialize, Deserialize)]
pub struct SavePaths {
    /// The changes.
    pub patch: PathBuf,
    /// Commits that the patch does not show.
    pub bundle: PathBuf,
    /// The user's uncommitted work that the patch takes away.
    pub rescue: PathBuf,
    /// A folder for work that has no place in the user's tree. Version 1 lacks it.
    #[serde(default)]
    pub aside: Option<PathBuf>,
}

/// All that is needed to save a copy, by any process.
#[derive(Serialize, Deserialize)]
pub struct CopyRecord {
    /// The user's tree.
    pub origin: RawPath,
    /// The path from the root of either tree to the workdir.
    pub prefix: RawPath,
    pub linked: BTreeSet<RawPath>,
    pub save_to: SavePaths,
    /// Where the user's checkout was, if it is one.
    #[serde(default)]
    pub head: Option<Head>,
    /// The submodules that the user has not checked out.
    #[serde(default)]
    pub absent_submodules: BTreeSet<RawPath>,
    /// Version 1 has no snapshot beside it, but this tree in the ledger.
    #[serde(default, skip_serializing)]
    pub base: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Head {
    pub branch: Option<RawPath>,
    pub commit: Option<String>,
}

impl Record for CopyRecord {
    const VERSION: u32 = 2;
}

impl CopyRecord {
    pub fn snapshot(&self, git: &Git, folder: &Path) -> io::Result<Snapshot> {
        let Some(base) = &self.base else { return Snapshot::load(folder) };
        let ledger = OwnRepository::open(git, folder.join(LEDGER));
        let mut snapshot = Snapshot::of_tree(&folder.join(TREE), &ledger, base)?;
        snapshot.ignore(self.linked.iter().map(|path| path.to_path_buf()));
        Ok(snapshot)
    }
}

/// Lists what the agent has put in the folder, beside its copy.
pub fn stray_entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let is_ours = |name: &str| {
        [TREE, LEDGER, EARLIER, LEASE, RECORD].contains(&name) || snapshot::is_part(name)
    };
    let names = folder.read_dir()?.flatten().map(|entry| entry.file_name());
    Ok(names.filter(|name| !name.to_str().is_some_and(is_ours)).map(PathBuf::from).collect())
}
