//! Finds room for a copy, and has it made.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::Arc;

use crate::catalog::Catalog;
use crate::engine::spec::Lineage;
use crate::run::{ErrorCode, Failure};
use crate::store::{PatchState, Store};
use crate::workspace::isolation::{CopyPlan, SavePaths, SetupFailed, TreeCopy};
use crate::workspace::{Git, Workdir};

/// Where a copy and its patch are kept.
pub struct CopyStore {
    pub store: Store,
    /// Says so if that is not the state folder.
    pub warning: Option<String>,
    temporary: Option<PathBuf>,
}

impl CopyStore {
    pub fn is_temporary(&self) -> bool {
        self.temporary.is_some()
    }
}

/// A temporary folder goes unless there is work left in it.
impl Drop for CopyStore {
    fn drop(&mut self) {
        let Some(folder) = &self.temporary else { return };
        let parts = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        parts.chain([folder.clone()]).for_each(|empty| _ = fs::remove_dir(empty));
    }
}

pub struct CopyOrder {
    pub catalog: Arc<Catalog>,
    pub workdir: Workdir,
    pub run_id: String,
    pub lineage: Lineage,
}

impl CopyOrder {
    /// Where the state folder has no room, a temporary one stands in for it, with a warning.
    pub fn make(&self, git: &Git, store: Store) -> io::Result<(TreeCopy, CopyStore)> {
        let error = match self.copy_into(git, &store) {
            Ok(copy) => return Ok((copy, CopyStore { store, warning: None, temporary: None })),
            // A session may be tied to the usual path.
            Err(error) if !self.lineage.runs.is_empty() => return Err(error),
            Err(error) if error.kind() == ErrorKind::FileTooLarge || is_of_setup(&error) => {
                return Err(error);
            }
            Err(error) => error,
        };
        git.check()?;
        let folder = tempfile::Builder::new().prefix("relay-copy-").tempdir()?;
        let spare = Store::at(folder.path());
        let copy = self.copy_into(git, &spare)?;
        let folder = folder.keep();
        let warning = format!(
            "the copy is in {}, where a crash would leave it unsaved: {error}",
            folder.display()
        );
        Ok((copy, CopyStore { store: spare, warning: Some(warning), temporary: Some(folder) }))
    }

    fn copy_into(&self, git: &Git, store: &Store) -> io::Result<TreeCopy> {
        let files = |id: &String| store.files(id).map_err(io::Error::other);
        let earlier = self.lineage.runs.iter().take(self.lineage.with_changes).flat_map(files);
        let earlier_patches: Vec<_> = earlier.map(|run| run.patch(PatchState::Kept)).collect();
        let own = files(&self.run_id)?;
        TreeCopy::create(
            git,
            &CopyPlan {
                workdir: &self.workdir,
                folder: &files(self.lineage.runs.last().unwrap_or(&self.run_id))?.copy(),
                save_to: SavePaths {
                    patch: own.patch(PatchState::Kept),
                    bundle: own.bundle(),
                    rescue: own.rescue(),
                    aside: Some(own.aside()),
                },
                earlier_patches: &earlier_patches,
                links: &self.catalog.settings.isolation.link,
                setup: self.catalog.settings.isolation.setup.as_deref().filter(|it| !it.is_empty()),
                leave_out: store.folder().map_err(io::Error::other)?.path(),
                max_untracked_files: self.catalog.settings.limits.walked_files,
            },
        )
    }
}

fn is_of_setup(error: &io::Error) -> bool {
    error.get_ref().is_some_and(|cause| cause.is::<SetupFailed>())
}

/// `stopped` says why the work had to stop, if it did.
pub fn cannot_copy(error: io::Error, stopped: Option<Failure>) -> Failure {
    let (code, hint) = match (stopped, error.kind()) {
        (Some(stop), _) if stop.code == ErrorCode::Timeout && is_of_setup(&error) => {
            (stop.code, "raise `timeout_ms` (--timeout), or use `isolation.link` instead")
        }
        (Some(stop), _) => return stop,
        _ if is_of_setup(&error) => (
            ErrorCode::ConfigError,
            "mend the command in relay.toml; it runs at the top of the copy",
        ),
        (_, ErrorKind::FileTooLarge) => (
            ErrorCode::InputTooLarge,
            "have git ignore some, or raise `limits.walked_files` in relay.toml",
        ),
        (_, ErrorKind::ResourceBusy) => (ErrorCode::Conflict, "wait for that run, or cancel it"),
        _ => (ErrorCode::Unsupported, "mend that, or work in place with the isolation `none`"),
    };
    Failure::new(code, format!("cannot copy the tree: {error}")).with_hint(hint)
}
