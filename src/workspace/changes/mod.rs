//! Measures what a run created, changed or deleted, without writing anything.
//!
//! In a repository, git vouches for every clean file, so only the dirty ones are fingerprinted.
//! Elsewhere every file is.

mod fingerprint;
mod repository;
#[cfg(test)]
mod tests;
mod walk;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use self::fingerprint::Fingerprints;
use self::repository::CheckoutState;
use self::walk::Walk;
use super::{Git, Workdir};
use crate::run::Failure;

/// A tree as it was before a run.
pub struct Baseline {
    fingerprints: Fingerprints,
    repository: Option<CheckoutState>,
    /// Covers a workdir that git does not see into.
    walk: Option<Walk>,
    warnings: Vec<String>,
}

/// What differs from a [`Baseline`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Changes {
    /// Sorted, and relative to the repository's root; outside git, to the workdir.
    pub files: Vec<String>,
    /// Each says why `files` may be incomplete.
    pub warnings: Vec<String>,
}

impl Changes {
    /// Whether the whole tree was measured, and found as it was.
    pub fn is_certainly_empty(&self) -> bool {
        self.files.is_empty() && self.warnings.is_empty()
    }

    /// Drops what is in `folder`, such as relay's own logs, if that lies within the tree.
    pub fn leave_out(&mut self, folder: &Path, workdir: &Workdir) {
        if !self.files.is_empty()
            && let Some(folder) = workdir.locate(folder)
        {
            self.files.retain(|file| !Path::new(file).starts_with(&folder));
        }
    }
}

impl Baseline {
    /// Where git cannot help, looks at no more than `walk_cap` files and folders.
    /// Fails only if git was stopped.
    pub fn take(git: &Git, workdir: &Workdir, walk_cap: usize) -> Result<Self, Failure> {
        let mut fingerprints = Fingerprints::new(workdir.root());
        let mut warnings = Vec::new();
        let capture = |_| CheckoutState::capture(git, PathBuf::new(), &mut fingerprints);
        let repository = match workdir.git_root().map(capture).transpose() {
            Ok(repository) => repository,
            Err(_) if let Some(failure) = git.stopped() => return Err(failure),
            Err(error) => {
                warnings.push(format!("files_changed covers only the workdir: {error}"));
                None
            }
        };
        let seen_by_git = repository.as_ref().is_some_and(|it| !it.ignores(workdir.prefix()));
        let walk =
            (!seen_by_git).then(|| Walk::capture(workdir.prefix(), walk_cap, &mut fingerprints));
        Ok(Self { fingerprints, repository, walk, warnings })
    }

    /// Compares the tree as it is now. May be asked more than once.
    pub fn changes(&self, git: &Git) -> Changes {
        let root = self.fingerprints.root();
        let mut warnings = self.warnings.clone();
        let mut found = Vec::new();
        if let Some(repository) = &self.repository
            && let Err(error) = repository.changes(git, root, &mut found)
        {
            warnings.push(format!("files_changed may be incomplete: {error}"));
        }
        if let Some(walk) = &self.walk {
            warnings.extend(walk.changes(root, &mut found));
        }
        // A fingerprint has the last word on its file.
        found.retain(|path| !self.fingerprints.covers(path));
        let paths = found.iter().map(PathBuf::as_path).chain(self.fingerprints.changed());
        let files: BTreeSet<_> = paths.map(|path| path.to_string_lossy().into_owned()).collect();
        Changes { files: files.into_iter().collect(), warnings }
    }
}
