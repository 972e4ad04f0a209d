use std::time::Duration;

use clap::Args;
use indicatif::HumanBytes;

use crate::cli::{Exit, terminal};
use crate::store::{Retention, Store};

/// Remove old runs now; relay also does this by itself
#[derive(Args)]
#[command(after_help = "Example:\n  relay runs prune --older-than 7d")]
pub struct Prune {
    /// Such as 12h or 7d; 0s removes every run that has ended [default: history.max_age_days]
    #[arg(long, value_name = "AGE", value_parser = parse_age)]
    older_than: Option<Duration>,
    /// Also remove runs whose patch was never applied, with the patch
    #[arg(long)]
    patches: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Prune {
    pub fn execute(self, store: &Store, configured: Retention) -> anyhow::Result<Exit> {
        let max_age = self.older_than.unwrap_or(configured.max_age);
        let pruned =
            store.prune(Retention { max_age, discard_patches: self.patches, ..configured })?;
        if self.json {
            terminal::print_json(&pruned)?;
            return Ok(Exit::Success);
        }
        terminal::print(&format!("runs removed: {} ({})", pruned.runs, HumanBytes(pruned.bytes)))?;
        if pruned.kept_for_patches > 0 {
            terminal::print(&format!(
                "runs kept for changes that were never applied: {} (--patches removes them)",
                pruned.kept_for_patches
            ))?;
        }
        Ok(Exit::Success)
    }
}

/// humantime's own message would suggest seconds.
fn parse_age(text: &str) -> Result<Duration, &'static str> {
    humantime::parse_duration(text)
        .map_err(|_| "expected a number with its unit, such as 7d or 12h")
}
