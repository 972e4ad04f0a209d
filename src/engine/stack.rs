//! The changes of a race or a flow so far: one patch, which lands whole or is kept.
//!
//! It is made from its parts' own patches, which stay. So a crash at any moment loses nothing, and
//! a flow that is resumed makes it again.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempPath;
use tokio::sync::Mutex;

use super::changes::Edit;
use super::checks::CheckCommand;
use super::isolation::{CopyStore, Delivered};
use super::landing::{Destination, Pending};
use super::live::new_id;
use super::steps::{Steps, TIME_TO_SAVE};
use super::{Site, blocking};
use crate::run::{ErrorCode, Failure};
use crate::store::{PatchState, Store};
use crate::sys;
use crate::workspace::patch::{self, Order, Patch};
use crate::workspace::{Changes, Git};

pub struct Stack {
    store: Store,
    /// The id of the run whose kept patch this is.
    id: String,
    top: Mutex<Top>,
}

#[derive(Default)]
struct Top {
    /// How many patches are in it.
    height: usize,
    /// The branch that the first was made on.
    branch: Option<Option<PathBuf>>,
    /// The last, if its checks saw all the others.
    last: Option<Pending>,
}

/// The stack as a step finds it.
#[derive(Default)]
pub struct Base {
    pub height: usize,
    /// A copy of its patch, as the stack may grow before the step has read that.
    pub patch: Option<TempPath>,
}

impl Stack {
    pub fn new(store: &Store, id: &str) -> Self {
        Self { store: store.clone(), id: id.to_owned(), top: Mutex::default() }
    }

    pub async fn base(&self) -> Result<Base, Failure> {
        let top = self.top.lock().await;
        if top.height == 0 {
            return Ok(Base::default());
        }
        let (file, copy) = (self.file()?, interim_patch(&self.store)?);
        let copy = blocking(move || {
            copy.parent().map(sys::create_private_folders).transpose()?;
            fs::copy(file, &copy).map(|_| copy)
        });
        Ok(Base { height: top.height, patch: Some(copy.await.map_err(unreadable)?) })
    }

    /// Adds the changes of the run `id`, which saw the first `seen` patches.
    pub async fn push(
        &self,
        id: &str,
        pending: Pending,
        seen: usize,
        steps: &mut Steps,
    ) -> Result<(), Failure> {
        let mut top = self.top.lock().await;
        let branch = pending.edit.order.branch.clone();
        if top.branch.as_ref().zip(branch.as_ref()).is_some_and(|(first, own)| first != own) {
            return Err(unmerged(ErrorCode::Conflict, "your tree has gone to another branch"));
        }
        self.add(id, &pending.edit.order.patch, steps).await?;
        let last = (seen == top.height).then_some(pending);
        *top = Top { height: top.height + 1, branch: top.branch.take().or(branch), last };
        Ok(())
    }

    /// Adds the patch of a run that has ended.
    pub async fn push_kept(
        &self,
        id: &str,
        patch: &Path,
        steps: &mut Steps,
    ) -> Result<(), Failure> {
        let mut top = self.top.lock().await;
        self.add(id, patch, steps).await?;
        (top.height, top.last) = (top.height + 1, None);
        Ok(())
    }

    pub async fn is_empty(&self) -> bool {
        self.top.lock().await.height == 0
    }

    /// Sends it on, or without a destination keeps it. `checks` must pass before it is applied, and
    /// the patches of the `earlier` runs then go with it.
    pub async fn deliver(
        &self,
        site: &Site<'_>,
        checks: Vec<CheckCommand>,
        earlier: Vec<String>,
        to: Option<Destination>,
        steps: &mut Steps,
    ) -> Result<Delivered, Failure> {
        let Top { height: 1.., branch, last } = std::mem::take(&mut *self.top.lock().await) else {
            return Ok(Delivered::default());
        };
        let (patch, file) = (self.file()?, self.file()?);
        let opened = blocking(move || Patch::open(&file)).await.map_err(unreadable)?;
        let changes = Some(Changes::new(opened.facts().changes.clone(), Vec::new()));
        let kept = Delivered { changes, patch: Some(patch.clone()), ..Delivered::default() };
        let Some(to) = to else { return Ok(kept) };

        let history = Some(&self.store).filter(|_| site.catalog.settings.history.enabled);
        let edit = Edit::applying(&self.id, patch, earlier, history);
        let pending = Pending {
            edit: Edit { order: Order { branch, ..edit.order }, ..edit },
            tree: opened.facts().tree.to_path_buf(),
            kept_in: CopyStore::of(self.store.clone()),
            passed_on: last.filter(|last| last.checks == checks).and_then(|last| last.passed_on),
            checks,
        };
        Ok(kept.after(pending.land(to, site, steps).await))
    }

    async fn add(&self, id: &str, patch: &Path, steps: &mut Steps) -> Result<(), Failure> {
        add_to(&self.store, self.file()?, id, patch, steps).await
    }

    fn file(&self) -> Result<PathBuf, Failure> {
        Ok(self.store.files(&self.id)?.patch(PatchState::Kept))
    }
}

/// Names a patch that goes when the name is dropped. One that a crash leaves is pruned.
pub fn interim_patch(store: &Store) -> Result<TempPath, Failure> {
    TempPath::try_from_path(store.files(&new_id())?.interim_patch()).map_err(unreadable)
}

/// Adds the patch of the run `id` to the one in `file`.
pub async fn add_to(
    store: &Store,
    file: PathBuf,
    id: &str,
    patch: &Path,
    steps: &mut Steps,
) -> Result<(), Failure> {
    let (id, patch, journals) = (id.to_owned(), patch.to_owned(), store.folder()?.journals());
    let add = move |git: &Git| {
        patch::add_to(git, &file, &id, &patch, &journals).map_err(|error| {
            unmerged(git.stopped().map_or(ErrorCode::Conflict, |stop| stop.code), error)
        })
    };
    steps.wrap_up(TIME_TO_SAVE, add).await
}

fn unmerged(code: ErrorCode, why: impl std::fmt::Display) -> Failure {
    let failure = Failure::new(code, format!("the changes were not merged: {why}"))
        .with_hint("they are kept; in a flow, `--resume` does the step again on top of the others");
    failure.not_retryable()
}

fn unreadable(error: std::io::Error) -> Failure {
    Failure::new(ErrorCode::ConfigError, format!("cannot read the merged changes: {error}"))
        .with_hint("keep RELAY_STATE_DIR writable, with room for the patches")
}
