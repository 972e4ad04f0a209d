//! Finishes what a killed relay left: patches half applied, copies, and runs in place.

use std::path::PathBuf;
use std::time::Duration;

use super::Engine;
use super::changes::applier;
use super::steps::Steps;
use crate::run::Secrets;
use crate::store::Store;
use crate::workspace::Git;
use crate::workspace::in_place::InPlace;
use crate::workspace::isolation::TreeCopy;

/// What takes longer is left for the next relay, so that one stuck copy cannot hold up every command.
const RECOVERY_LIMIT: Duration = Duration::from_secs(60);

impl Engine {
    /// Whether [`Self::recover`] may have anything to do. It blocks, but is cheap enough for every run.
    pub fn may_need_recovery(&self) -> bool {
        let holds_any =
            |folder: &PathBuf| folder.read_dir().is_ok_and(|mut it| it.next().is_some());
        self.history().folder().is_ok_and(|state| {
            [state.copies(), state.snapshots(), state.journals()].iter().any(holds_any)
        })
    }

    pub async fn recover(&self) {
        let (store, catalog) = (self.history(), self.catalog().await);
        recover_with(store, &catalog.secrets, &Steps::unlimited(store)).await;
    }
}

pub async fn recover_with(store: &Store, secrets: &Secrets, steps: &Steps) {
    let (store, secrets) = (store.clone(), secrets.clone());
    let recover = move |git: &Git| {
        if let (Ok(applier), Ok(state)) = (applier(git, &store, secrets), store.folder()) {
            // These come first, as what is written in their trees meanwhile is hard to tell apart.
            InPlace::recover(git, &state.snapshots(), &applier.secrets);
            applier.recover();
            TreeCopy::recover(git, &state.copies(), &applier.secrets);
        }
    };
    steps.aside(RECOVERY_LIMIT, recover).await;
}
