use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::claim::{self, Claim};
use super::journal::{JournalRecord, apply_journal};
use super::merge::{Merge, merge};
use super::patch::Patch;
use super::{git_apply, name_some};
use crate::run::{ErrorCode, Failure, Secrets};
use crate::sys;
use crate::workspace::Git;

/// Applies patches to the trees that they came from.
pub struct Applier {
    pub git: Git,
    /// These are kept out of what is logged.
    pub secrets: Secrets,
    /// Holds a journal for each patch that is being applied.
    pub journals: PathBuf,
    /// A command that calls [`apply_journal`] with one more argument. It goes on if relay is killed.
    pub helper: fn() -> io::Result<Command>,
}

impl Applier {
    /// Changes working files only, and all of them or none. Removes the patch once it is applied,
    /// and lists the files that it changed.
    pub fn apply(&self, patch: &Path) -> Result<Vec<String>, Failure> {
        self.try_apply(patch).map_err(|error| {
            let hint = Patch::open(patch).ok().map(|opened| {
                format!("take what fits with `{} --reject`", git_apply(opened.tree(), patch))
            });
            let message = format!("the changes were not applied: {error}");
            match self.git.stopped() {
                Some(stop) => Failure { retryable: false, ..Failure::new(stop.code, message) },
                None => Failure { hint, ..Failure::new(ErrorCode::Conflict, message) },
            }
        })
    }

    /// Finishes what killed processes had begun to apply.
    pub fn recover(&self) {
        for journal in Claim::abandoned(&self.journals) {
            let finish = || match claim::read_record::<JournalRecord>(journal.path())? {
                Some(JournalRecord { tree, .. }) => {
                    self.finish(&journal, &tree, &claim::lock_for_writing(&self.git, &tree)?)
                }
                None => Ok(()),
            };
            match finish() {
                Ok(()) => {}
                // The tree may be half patched, so the journal waits for the next relay.
                Err(_) if self.git.stopped().is_some() => return,
                Err(error) => {
                    let error = self.secrets.mask(&error.to_string()).into_owned();
                    tracing::warn!("an interrupted patch was kept, not applied: {error}");
                }
            }
            journal.remove();
        }
    }

    fn try_apply(&self, file: &Path) -> io::Result<Vec<String>> {
        self.recover();
        let tree = Patch::open(file).map_err(super::at(file))?.tree().to_owned();
        let lock = claim::lock_for_writing(&self.git, &tree)?;
        // Another process may have applied it while this one waited.
        let patch = Patch::open(file).map_err(super::at(file))?;
        let journal =
            Claim::take(&self.git, &self.journals.join(uuid::Uuid::new_v4().to_string()))?;
        let apply = || {
            let sides = patch.unpack(&self.git, journal.path())?;
            let edits = match merge(&self.git, &sides, &tree, journal.path())? {
                Merge::Clean(edits) => edits,
                Merge::Clash(paths) => {
                    let paths = name_some(&paths);
                    return Err(io::Error::other(format!("they clash with others in {paths}")));
                }
            };
            journal
                .write_record(&JournalRecord { tree: tree.clone(), patch: file.canonicalize()? })?;
            self.finish(&journal, &tree, &lock)?;
            Ok(edits.paths().map(|path| path.to_string_lossy().into_owned()).collect())
        };
        let applied = apply();
        journal.remove();
        applied
    }

    /// Neither a cancel nor a time limit stops this step, which is what keeps it all or nothing.
    fn finish(&self, journal: &Claim, tree: &Path, tree_lock: &File) -> io::Result<()> {
        let _writing = self.git.writing_in(tree);
        let helper = || {
            // It holds both locks by having them open, and no signal to relay's group reaches it.
            sys::in_own_process_group(&mut (self.helper)()?)
                .arg(journal.path())
                .stdin(tree_lock.try_clone()?)
                .stdout(journal.share()?)
                .stderr(Stdio::null())
                .status()
        };
        if let Err(error) = helper() {
            tracing::debug!("applying without a helper: {error}");
        }
        // There is nothing left to do unless the helper failed, and then this learns why.
        apply_journal(journal.path())
    }
}
