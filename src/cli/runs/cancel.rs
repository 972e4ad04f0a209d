use std::time::{Duration, Instant};

use clap::Args;
use serde_json::json;

use super::{POLL, RunName};
use crate::cli::{Exit, terminal};
use crate::run::Status;
use crate::store::Store;

/// Time for the owner to notice, stop the backend and measure what it changed.
const PATIENCE: Duration = Duration::from_secs(30);

/// Stop a run, whichever relay process started it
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
    pub fn execute(self, store: &Store) -> anyhow::Result<Exit> {
        let id = self.run.find(store)?.summary.id;
        let was_running = store.request_cancel(&id)?;
        let asked = Instant::now();
        while store.is_running(&id) && asked.elapsed() < PATIENCE {
            std::thread::sleep(POLL);
        }
        let status = store.find(&id)?.summary.status;
        if self.json {
            terminal::print_json(&json!({ "run_id": id, "status": status }))?;
        } else {
            terminal::print(&match status {
                Status::Running => format!("run {id} was asked to stop, and has not yet"),
                Status::Cancelled if was_running => format!("cancelled run {id}"),
                _ => format!("run {id} had already ended: {status}"),
            })?;
        }
        Ok(Exit::success_if(status != Status::Running))
    }
}
