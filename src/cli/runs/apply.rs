use clap::Args;
use serde_json::json;

use super::RunName;
use crate::cli::{Exit, block_on, last, terminal};
use crate::engine::Engine;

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
    pub fn execute(self, engine: &Engine) -> anyhow::Result<Exit> {
        let run = self.run.find(engine.history())?;
        if let (Some(name), Some(_)) = (&self.run.run, &run.outcome.meta.patch_file) {
            last::warn_if_elsewhere(name, &run);
        }
        let id = run.summary.id.clone();
        let applied = block_on(async { Ok(engine.apply(run).await?) })?;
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
