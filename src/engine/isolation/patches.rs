//! What can be done about an isolated run from outside it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::catalog::Catalog;
use crate::engine::resume::Resumed;
use crate::engine::steps::{GRACE, Steps};
use crate::engine::{Engine, nested};
use crate::run::{ErrorCode, Failure, Secrets};
use crate::store::{Store, StoreError, StoredRun};
use crate::sys;
use crate::workspace::Git;
use crate::workspace::isolation::{Applier, TreeCopy};

/// What takes longer is left for the next relay, so that one stuck copy cannot hold up every command.
const RECOVERY_LIMIT: Duration = Duration::from_secs(60);

/// A run's changes that are still to be applied.
pub struct KeptPatch {
    pub run_id: String,
    pub file: PathBuf,
    /// The runs that it resumed. Their patches are part of this one, and go with it.
    pub earlier: Vec<String>,
}

impl Engine {
    /// Applies the patch that a run left, with no time limit, and lists the files that it changed.
    /// The outer error says why there is nothing to apply.
    pub async fn apply(&self, run: StoredRun) -> Result<Result<Vec<String>, Failure>, Failure> {
        let catalog = self.catalog().await;
        let (store, secrets, snapshot) = (self.history(), &catalog.secrets, Arc::clone(&catalog));
        let patch = self.off_runtime(move |it| KeptPatch::of(run, it.history(), &snapshot)).await?;
        let mut applied = patch.apply(store, secrets, &mut Steps::unlimited(store)).await;
        match &mut applied {
            Ok(files) => secrets.hide_all(files),
            Err(failure) => failure.hide(secrets),
        }
        Ok(applied)
    }

    /// Whether [`Self::recover`] may have anything to do. It blocks, but is cheap enough for every run.
    pub fn may_need_recovery(&self) -> bool {
        let holds_any =
            |folder: &PathBuf| folder.read_dir().is_ok_and(|mut it| it.next().is_some());
        self.history()
            .folder()
            .is_ok_and(|state| [state.copies(), state.journals()].iter().any(holds_any))
    }

    /// Finishes the patches, and saves the copies, that a killed relay left.
    pub async fn recover(&self) {
        let (store, catalog) = (self.history(), self.catalog().await);
        recover_with(store, &catalog.secrets, &Steps::unlimited(store)).await;
    }
}

impl KeptPatch {
    fn of(run: StoredRun, store: &Store, catalog: &Catalog) -> Result<Self, Failure> {
        let run_id = run.summary.id.clone();
        let refuse = |what, hint| {
            Failure::new(ErrorCode::InvalidArgs, format!("run {run_id} {what}")).with_hint(hint)
        };
        if store.is_running(&run_id) {
            return Err(refuse("has not ended", "wait for it, or use `relay runs cancel`"));
        }
        let hint = "a run has one if it changed files in a copy, until that is applied";
        let file =
            run.outcome.meta.patch_file.clone().ok_or_else(|| refuse("has no patch", hint))?;
        let mut earlier = Resumed::after(store, run)?.lineage(catalog).runs;
        earlier.retain(|id| *id != run_id);
        Ok(Self { run_id, file, earlier })
    }

    pub(super) async fn apply(
        self,
        store: &Store,
        secrets: &Secrets,
        steps: &mut Steps,
    ) -> Result<Vec<String>, Failure> {
        let (store, secrets) = (store.clone(), secrets.clone());
        steps.wrap_up(GRACE, move |git| self.apply_with(git, &store, secrets)).await
    }

    fn apply_with(
        self,
        git: &Git,
        store: &Store,
        secrets: Secrets,
    ) -> Result<Vec<String>, Failure> {
        nested::check_may_write()?;
        let Self { run_id, file, earlier } = self;
        let files = applier(git, store, secrets)?.apply(&file).map_err(|failure| {
            let otherwise = failure.hint.as_ref().map(|hint| format!(", or {hint}"));
            failure.with_hint(format!(
                "your files are as they were; once the cause is gone use \
                 `relay runs apply {run_id:.8}`{}",
                otherwise.unwrap_or_default()
            ))
        })?;
        for id in earlier {
            let _ = std::fs::remove_file(store.files(&id)?.patch());
        }
        Ok(files)
    }
}

pub async fn recover_with(store: &Store, secrets: &Secrets, steps: &Steps) {
    let (store, secrets) = (store.clone(), secrets.clone());
    let recover = move |git: &Git| {
        if let (Ok(applier), Ok(state)) = (applier(git, &store, secrets), store.folder()) {
            applier.recover();
            TreeCopy::recover(git, &state.copies(), &applier.secrets);
        }
    };
    steps.aside(RECOVERY_LIMIT, recover).await;
}

fn applier(git: &Git, store: &Store, secrets: Secrets) -> Result<Applier, StoreError> {
    let helper = || {
        let mut command = sys::relay_command()?;
        command.arg("finish-patch").current_dir("/");
        Ok(command)
    };
    Ok(Applier { git: git.clone(), secrets, journals: store.folder()?.journals(), helper })
}
