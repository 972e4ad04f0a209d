use clap::Args;

use super::{duration, started};
use crate::cli::format::{UNKNOWN, command_line};
use crate::cli::terminal;
use crate::recorder::{Library, shorten};
use crate::store::recordings::Entry;

/// List recordings, newest first
#[derive(Args)]
#[command(after_help = "Example:\n  relay recordings list --limit 5")]
pub struct List {
    /// How many to list
    #[arg(long, default_value_t = 20)]
    limit: u32,
    /// Print the list as JSON
    #[arg(long)]
    json: bool,
}

impl List {
    pub fn execute(self, library: &Library) -> anyhow::Result<()> {
        let entries = library.newest(self.limit)?;
        if self.json {
            terminal::print_json(&entries)?;
        } else if entries.is_empty() && self.limit > 0 {
            terminal::note(
                "no recordings yet; put `relay record --` before an MCP server's command",
            );
        } else {
            let heading = ["ID", "NAME", "STARTED (UTC)", "MESSAGES", "DURATION", "COMMAND"];
            terminal::print_table(heading, entries.iter().map(row))?;
        }
        Ok(())
    }
}

fn row(Entry { recording, messages, .. }: &Entry) -> [String; 6] {
    [
        format!("{:.8}", recording.id),
        shorten(recording.name.as_deref().unwrap_or(UNKNOWN)),
        started(recording),
        messages.to_string(),
        duration(recording),
        shorten(&command_line(&recording.command)),
    ]
}
