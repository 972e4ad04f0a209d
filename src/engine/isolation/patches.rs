//! What can be done about an isolated run from outside it.

use std::path::PathBuf;
use std::time::Duration;

use crate::engine::nested;
use crate::engine::steps::{GRACE, Steps};
use crate::run::{Failure, Secrets};
use crate::store::{Store, StoreError};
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

/// Applies a patch with no time limit, and lists the files that it changed.
pub async fn apply_patch(
    store: &Store,
    secrets: &Secrets,
    patch: KeptPatch,
) -> Result<Vec<String>, Failure> {
    patch.apply(store, secrets, &mut Steps::unlimited(store)).await
}

impl KeptPatch {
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

/// Finishes the patches, and saves the copies, that a killed relay left.
pub async fn recover(store: &Store, secrets: &Secrets) {
    recover_with(store, secrets, &Steps::unlimited(store)).await;
}

pub(super) async fn recover_with(store: &Store, secrets: &Secrets, steps: &Steps) {
    let (store, secrets) = (store.clone(), secrets.clone());
    let recover = move |git: &Git| {
        if let (Ok(applier), Ok(state)) = (applier(git, &store, secrets), store.folder()) {
            applier.recover();
            TreeCopy::recover(git, &state.copies(), &applier.secrets);
        }
    };
    steps.aside(RECOVERY_LIMIT, recover).await;
}

/// Cheap enough to ask before every run.
pub fn has_work_under_way(store: &Store) -> bool {
    let holds_any = |folder: &PathBuf| folder.read_dir().is_ok_and(|mut it| it.next().is_some());
    store.folder().is_ok_and(|state| [state.copies(), state.journals()].iter().any(holds_any))
}

fn applier(git: &Git, store: &Store, secrets: Secrets) -> Result<Applier, StoreError> {
    let helper = || {
        let mut command = sys::relay_command()?;
        command.arg("finish-patch").current_dir("/");
        Ok(command)
    };
    Ok(Applier { git: git.clone(), secrets, journals: store.folder()?.journals(), helper })
}
