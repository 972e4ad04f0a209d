//! Finds room for a copy, and has it made.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::catalog::Catalog;
use crate::engine::live::new_id;
use crate::engine::spec::Lineage;
use crate::run::{ErrorCode, Failure};
use crate::store::{PatchState, Store};
use crate::workspace::isolation::{
    BaseClashes, CopyPlan, SavePaths, SetupFailed, TreeCopy, TrialCopy,
};
use crate::workspace::{Git, Workdir};

/// Where a copy and its patch are kept.
pub struct CopyStore {
    pub store: Store,
    /// Says so if that is not the state folder.
    pub warning: Option<String>,
    temporary: Option<PathBuf>,
}

impl CopyStore {
    pub fn of(store: Store) -> Self {
        Self { store, warning: None, temporary: None }
    }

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

pub struct CopyOrder<'a> {
    pub catalog: &'a Catalog,
    pub workdir: &'a Workdir,
    pub run_id: String,
    pub lineage: Lineage,
    pub base: Option<&'a Path>,
    /// Whether the copy is only sent to a worker.
    pub is_sent: bool,
}

impl<'a> CopyOrder<'a> {
    /// For a copy that belongs to no run.
    pub fn on_base(catalog: &'a Catalog, workdir: &'a Workdir, base: Option<&'a Path>) -> Self {
        Self {
            catalog,
            workdir,
            run_id: new_id(),
            lineage: Lineage::default(),
            base,
            is_sent: false,
        }
    }

    /// Only a copy that something is to run in needs `setup`.
    pub fn trial(&self, git: &Git, store: &Store, is_set_up: bool) -> Result<TrialCopy, Failure> {
        let create = |plan: CopyPlan| {
            TrialCopy::create(git, &CopyPlan { setup: plan.setup.filter(|_| is_set_up), ..plan })
        };
        self.with_plan(store, create).map_err(|error| cannot_copy(error, git.stopped()))
    }

    /// Where the state folder has no room, a temporary one stands in for it, with a warning.
    pub fn make(&self, git: &Git, store: Store) -> io::Result<(TreeCopy, CopyStore)> {
        let error = match self.copy_into(git, &store) {
            Ok(copy) => return Ok((copy, CopyStore::of(store))),
            // A session may be tied to the usual path.
            Err(error) if !self.lineage.runs.is_empty() => return Err(error),
            Err(error) if error.kind() == ErrorKind::FileTooLarge => return Err(error),
            Err(error) if Failure::of_sandbox(&error).is_some() => return Err(error),
            Err(error) if is_of::<SetupFailed>(&error) || is_of::<BaseClashes>(&error) => {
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
        self.with_plan(store, |plan| TreeCopy::create(git, &plan))
    }

    fn with_plan<T>(
        &self,
        store: &Store,
        create: impl FnOnce(CopyPlan) -> io::Result<T>,
    ) -> io::Result<T> {
        let files = |id: &String| store.files(id).map_err(io::Error::other);
        let earlier = self.lineage.runs.iter().take(self.lineage.with_changes).flat_map(files);
        let earlier_patches: Vec<_> = earlier.map(|run| run.patch(PatchState::Kept)).collect();
        let own = files(&self.run_id)?;
        create(CopyPlan {
            workdir: self.workdir,
            base: self.base,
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
            is_sent: self.is_sent,
            leave_out: store.folder().map_err(io::Error::other)?.path(),
            max_untracked_files: self.catalog.settings.limits.walked_files,
        })
    }
}

fn is_of<E: std::error::Error + 'static>(error: &io::Error) -> bool {
    error.get_ref().is_some_and(|cause| cause.is::<E>())
}

/// `stopped` says why the work had to stop, if it did.
pub fn cannot_copy(error: io::Error, stopped: Option<Failure>) -> Failure {
    let (code, hint) = match (stopped, error.kind()) {
        (Some(stop), _) if stop.code == ErrorCode::Timeout && is_of::<SetupFailed>(&error) => {
            (stop.code, "raise `timeout_ms` (--timeout), or use `isolation.link` instead")
        }
        (Some(stop), _) => return stop,
        _ if let Some(refusal) = Failure::of_sandbox(&error) => return refusal.clone(),
        _ if is_of::<SetupFailed>(&error) => (
            ErrorCode::ConfigError,
            "mend the command in relay.toml; it runs at the top of the copy",
        ),
        _ if is_of::<BaseClashes>(&error) => {
            let failure = Failure::new(ErrorCode::Conflict, error.to_string());
            return failure
                .with_hint("your files are as they were, and the changes are kept; take your edits there back, or merge by hand");
        }
        (_, ErrorKind::FileTooLarge) => (
            ErrorCode::InputTooLarge,
            "have git ignore some, or raise `limits.walked_files` in relay.toml",
        ),
        (_, ErrorKind::ResourceBusy) => (ErrorCode::Conflict, "wait for that run, or cancel it"),
        _ => (ErrorCode::Unsupported, "mend that, or work in place with the isolation `none`"),
    };
    Failure::new(code, format!("cannot copy the tree: {error}")).with_hint(hint)
}
