use std::time::Duration;

use clap::Args;
use serde_json::json;

use super::RunName;
use crate::cli::{Exit, block_on, terminal};
use crate::engine::Engine;
use crate::run::Status;

/// Time for the owner to notice, stop the backend and measure what it changed.
const STOP_TIMEOUT: Duration = Duration::from_secs(30);

/// Stop a run or a batch, whichever relay process started it
#[derive(Args)]
#[command(after_help = "Example:\n  relay runs cancel 3f2a")]
pub struct Cancel {
    #[command(flatten)]
    run: RunName,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Cancel {
    pub fn execute(self, engine: &Engine) -> anyhow::Result<Exit> {
        let found = self.run.find_run_or_batch(engine.history())?.summary;
        let (id, was_running) = (&found.id, found.status == Status::Running);
        let status = block_on(async {
            let mut run = engine.attach(id).await?;
            run.cancel().await?;
            Ok(match tokio::time::timeout(STOP_TIMEOUT, run.wait()).await {
                Ok(ended) => ended?.outcome.status,
                Err(_) => Status::Running,
            })
        })?;
        let kind = if found.is_batch { "batch" } else { "run" };
        if self.json {
            terminal::print_json(&json!({ "run_id": id, "status": status }))?;
        } else {
            terminal::print(&match status {
                Status::Running => format!("{kind} {id} was asked to stop, and has not yet"),
                Status::Cancelled if was_running => format!("cancelled {kind} {id}"),
                _ => format!("{kind} {id} had already ended: {status}"),
            })?;
        }
        Ok(Exit::success_if(status != Status::Running))
    }
}
