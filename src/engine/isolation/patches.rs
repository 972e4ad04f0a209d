//! What can be done about an isolated run from outside it.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::engine::nested;
use crate::job::Failure;
use crate::store::{Store, StoreError};
use crate::transport;
use crate::workspace::isolation::{Applier, TreeCopy};

/// Applies a run's patch, and lists the files that it changed. The patches of the `earlier` runs
/// that it resumed are part of it, and go with it.
pub fn apply_patch(
    store: &Store,
    run_id: &str,
    patch: &Path,
    earlier: &[String],
) -> Result<Vec<String>, Failure> {
    nested::check_may_write()?;
    let files = applier(store)?.apply(patch).map_err(|failure| {
        let otherwise = failure.hint.as_ref().map(|hint| format!(", or {hint}")).unwrap_or_default();
        failure.with_hint(format!(
            "your files are as they were; once the cause is gone use `relay runs apply {run_id:.8}`{otherwise}"
        ))
    })?;
    for id in earlier {
        let _ = std::fs::remove_file(store.files(id)?.patch());
    }
    Ok(files)
}

/// Finishes the patches, and saves the copies, that a killed relay left.
pub fn recover(store: &Store) {
    if let (Ok(applier), Ok(state)) = (applier(store), store.folder()) {
        applier.recover();
        TreeCopy::recover(&state.copies());
    }
}

/// Cheap enough to ask before every run.
pub fn has_work_under_way(store: &Store) -> bool {
    let holds_any = |folder: &PathBuf| folder.read_dir().is_ok_and(|mut it| it.next().is_some());
    store.folder().is_ok_and(|state| [state.copies(), state.journals()].iter().any(holds_any))
}

fn applier(store: &Store) -> Result<Applier, StoreError> {
    let helper = || {
        let mut command = Command::new(transport::own_program()?);
        command.arg0("relay").arg("finish-patch").current_dir("/");
        Ok(command)
    };
    Ok(Applier { journals: store.folder()?.journals(), helper })
}
