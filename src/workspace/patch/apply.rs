use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::file::Patch;
use super::journal::{EditError, JournalRecord, apply_journal};
use super::merge::{Merge, merge};
use crate::run::{ErrorCode, Failure, Secrets};
use crate::sys;
use crate::workspace::claim::{self, Claim};
use crate::workspace::files::{git_apply, name_some};
use crate::workspace::git::{Git, name_branch};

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

/// What to do with a patch.
#[derive(Clone)]
pub struct Order {
    pub patch: PathBuf,
    pub direction: Direction,
    /// Where the patch goes afterwards. Without a place, it is removed.
    pub keep_at: Option<PathBuf>,
    /// The branch that the tree must be on, or `Some(None)` for none at all.
    pub branch: Option<Option<PathBuf>>,
    /// The command with which the user can try again.
    pub retry: String,
    /// Whether only to say what would happen.
    pub is_dry: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Apply,
    Undo,
}

impl Applier {
    /// Changes working files only, and all of them or none. Lists those that it changed.
    pub fn apply(&self, order: &Order) -> Result<Vec<String>, Failure> {
        self.try_apply(order).map_err(|error| order.failure(self.git.stopped(), &error))
    }

    /// Finishes what killed processes had begun to apply.
    pub fn recover(&self) {
        for journal in Claim::abandoned(&self.journals) {
            let (folder, mask) = (journal.path(), |it: String| self.secrets.mask(&it).into_owned());
            let locked = claim::read_record(folder).and_then(|record: Option<JournalRecord>| {
                let lock =
                    |it: JournalRecord| Ok((claim::lock_for_writing(&self.git, &it.tree)?, it));
                record.map(lock).transpose()
            });
            let finished = match locked {
                Ok(Some((lock, record))) => self.finish(&journal, &record.tree, &lock),
                Ok(None) => Ok(()),
                // The tree may be half patched, so the journal waits for the next relay.
                Err(_) if self.git.stopped().is_some() => return,
                Err(error) => Err(error.into()),
            };
            match finished {
                Ok(()) => {}
                Err(EditError::Refused(error)) => {
                    let error = mask(error.to_string());
                    tracing::warn!("an interrupted patch or undo was given up: {error}");
                }
                Err(error) => {
                    let (error, folder) = (mask(error.to_string()), folder.display());
                    tracing::warn!("the patch or undo in {folder} is still half done: {error}");
                    continue;
                }
            }
            journal.remove();
        }
    }

    fn try_apply(&self, order: &Order) -> Result<Vec<String>, EditError> {
        self.recover();
        let tree = Patch::open(&order.patch)?.facts().tree.clone();
        if !tree.try_exists()? {
            let message = format!("{} is gone; make it, or move it back", tree.display());
            return Err(io::Error::other(message).into());
        }
        let lock = claim::lock_for_writing(&self.git, &tree)?;
        // Another process may have applied it while this one waited.
        let patch = Patch::open(&order.patch)?;
        self.check_branch(&tree, order)?;
        let journal =
            Claim::take(&self.git, &self.journals.join(uuid::Uuid::new_v4().to_string()))?;
        let applied = self.prepare(&patch, order, &journal).map_err(EditError::from);
        let applied = applied.and_then(|files| self.finish(&journal, &tree, &lock).map(|()| files));
        if !matches!(applied, Err(EditError::HalfDone { .. })) {
            journal.remove();
        }
        applied
    }

    fn check_branch(&self, tree: &Path, order: &Order) -> io::Result<()> {
        let Some(expected) = &order.branch else { return Ok(()) };
        let now = self.git.without_filters().open(tree)?.branch();
        self.git.check()?;
        if now == *expected {
            return Ok(());
        }
        let [expected, now] = [expected, &now].map(|branch| name_branch(branch.as_deref()));
        Err(io::Error::other(format!(
            "they were made on {expected}, and your tree is now on {now}"
        )))
    }

    /// Fills the journal, and lists its files. That of a dry run gets no record, and so does nothing.
    fn prepare(&self, patch: &Patch, order: &Order, journal: &Claim) -> io::Result<Vec<String>> {
        let (facts, sides) = (patch.facts(), patch.unpack(&self.git, journal.path())?);
        let (sides, others) = match order.direction {
            Direction::Apply => (sides, "others"),
            Direction::Undo => (sides.reversed(), "later ones"),
        };
        let edits = match merge(&self.git, &sides, &facts.tree, journal.path())? {
            Merge::Clean(edits) => edits,
            Merge::Clash(paths) => {
                let paths = name_some(&paths);
                return Err(io::Error::other(format!("they clash with {others} in {paths}")));
            }
        };
        if !order.is_dry {
            journal.write_record(&JournalRecord {
                tree: facts.tree.clone(),
                workdir: facts.workdir.clone(),
                patch: order.patch.canonicalize()?,
                keep_at: order.keep_at.clone(),
            })?;
        }
        Ok(edits.paths().map(|path| path.to_string_lossy().into_owned()).collect())
    }

    /// Neither a cancel nor a time limit stops this step, which is what keeps it all or nothing.
    fn finish(&self, journal: &Claim, tree: &Path, tree_lock: &File) -> Result<(), EditError> {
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

impl Order {
    /// `stopped` says why the work had to stop, if it did.
    pub(super) fn failure(&self, stopped: Option<Failure>, error: &EditError) -> Failure {
        let code = stopped.map_or(ErrorCode::Conflict, |stop| stop.code);
        let failure = |message| Failure::new(code, message).not_retryable();
        let (done, options) = match self.direction {
            Direction::Apply => ("applied", "--reject"),
            Direction::Undo => ("undone", "--reverse --reject"),
        };
        if let EditError::HalfDone { .. } = error {
            return failure(format!("the changes were only partly {done}: {error}")).with_hint(
                "nothing is lost; once the cause is gone, any `relay runs` command finishes it",
            );
        }
        let otherwise = Patch::open(&self.patch).ok().map(|patch| {
            let apply = git_apply(&patch.facts().tree, &self.patch);
            format!(", or take what fits with `{apply} {options}`")
        });
        failure(format!("the changes were not {done}: {error}")).with_hint(format!(
            "your files are as they were; once the cause is gone use `{}`{}",
            self.retry,
            otherwise.unwrap_or_default()
        ))
    }
}
