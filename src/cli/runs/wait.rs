use std::future::pending;

use clap::Args;

use super::RunName;
use crate::cli::{Exit, block_on, parallel, run};
use crate::engine::Engine;

/// Wait for a run or a batch, then print and exit as `relay run` or `relay parallel` would have
///
/// Ctrl-C ends only the waiting.
#[derive(Args)]
#[command(after_help = "Example:\n  relay runs wait 3f2a")]
pub struct Wait {
    #[command(flatten)]
    run: RunName,
    /// Print the whole result as JSON
    #[arg(long)]
    json: bool,
}

impl Wait {
    pub fn execute(self, engine: &Engine) -> anyhow::Result<Exit> {
        let found = self.run.find_run_or_batch(engine.history())?.summary;
        block_on(async {
            let handle = engine.attach(&found.id).await?;
            if found.is_batch {
                parallel::follow(handle, engine.history(), self.json, pending()).await
            } else {
                run::follow(handle, engine.history(), self.json, pending()).await
            }
        })
    }
}
