//! A copy to look at, or to run a check in. Nothing that is written in it is kept.

use std::io;
use std::path::{Path, PathBuf};

use super::copy::{CopyPlan, fill, workdir_in};
use super::record::TREE;
use super::{resume, setup};
use crate::workspace::claim::Claim;
use crate::workspace::{Git, Workdir};

/// Its folder has no record, so after a crash the next relay just removes it.
pub struct TrialCopy {
    claim: Claim,
    origin: PathBuf,
    workdir: Workdir,
}

impl TrialCopy {
    /// `setup` comes after `base` here, so that it installs what those changes need.
    pub fn create(git: &Git, plan: &CopyPlan) -> io::Result<Self> {
        let claim = Claim::take(git, plan.folder)?;
        let make = || {
            let bare = CopyPlan { setup: None, save_to: plan.save_to.clone(), ..*plan };
            let (record, _) = fill(git, claim.path(), &bare, &mut Vec::new())?;
            plan.base.map(|patch| resume::lay(git, patch, claim.path(), &record)).transpose()?;
            let tree = claim.path().join(TREE);
            plan.setup.map(|script| setup::run(git, script, &tree, &record.origin)).transpose()?;
            git.check().map(|()| record)
        };
        match make() {
            Ok(record) => {
                let workdir = workdir_in(claim.path(), &record);
                Ok(Self { claim, origin: record.origin.to_path_buf(), workdir })
            }
            Err(error) => {
                claim.remove();
                Err(error)
            }
        }
    }

    pub fn workdir(&self) -> &Workdir {
        &self.workdir
    }

    pub fn origin(&self) -> &Path {
        &self.origin
    }

    /// Where a folder of the user's tree is in the copy.
    pub fn moved(&self, folder: &Path) -> PathBuf {
        self.claim
            .path()
            .join(TREE)
            .join(folder.strip_prefix(&self.origin).unwrap_or(Path::new("")))
    }

    pub fn remove(self) {
        self.claim.remove();
    }
}
