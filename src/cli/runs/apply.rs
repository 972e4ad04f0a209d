use clap::Args;
use serde_json::json;

use super::RunName;
use crate::cli::{Exit, block_on, terminal};
use crate::engine::{self, KeptPatch};
use crate::run::{ErrorCode, Failure, Secrets};
use crate::store::Store;

/// Apply the patch that an isolated run left, all of it or none
#[derive(Args)]
#[command(after_help = "Example:\n  relay runs apply last")]
pub struct Apply {
    #[command(flatten)]
    run: RunName,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Apply {
    pub fn execute(self, store: &Store, secrets: &Secrets) -> anyhow::Result<Exit> {
        let run = self.run.find(store)?;
        let id = run.summary.id.clone();
        if store.is_running(&id) {
            let failure = Failure::new(ErrorCode::InvalidArgs, format!("run {id} has not ended"));
            return Err(failure.with_hint("wait for it, or use `relay runs cancel`").into());
        }
        let Some(patch) = &run.outcome.meta.patch_file else {
            let failure = Failure::new(ErrorCode::InvalidArgs, format!("run {id} has no patch"));
            let hint = "a run has one if it changed files in a copy, until that is applied";
            return Err(failure.with_hint(hint).into());
        };
        // A resumed run began with the changes of those before it.
        let earlier: Vec<_> =
            store.ancestors(&run)?.into_iter().map(|run| run.summary.id).collect();
        let patch = KeptPatch { run_id: id.clone(), file: patch.clone(), earlier };
        let mut applied = block_on(async { Ok(engine::apply_patch(store, secrets, patch).await) })?;
        match &mut applied {
            Ok(files) => secrets.hide_all(files),
            Err(failure) => failure.hide(secrets),
        }
        match (&applied, self.json) {
            (Ok(files), true) => {
                terminal::print_json(&json!({ "run_id": id, "files_changed": files }))?
            }
            (Ok(files), false) if files.is_empty() => {
                terminal::note("the changes were there already")
            }
            (Ok(files), false) => terminal::print(&files.join("\n"))?,
            (Err(failure), true) => {
                terminal::print_json(
                    &json!({ "run_id": id, "files_changed": [], "error": failure }),
                )?;
            }
            (Err(failure), false) => terminal::report_failure(failure),
        }
        Ok(Exit::success_if(applied.is_ok()))
    }
}
