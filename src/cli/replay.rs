use std::io::{self, IsTerminal};

use clap::Args;

use super::sessions::{Database, SESSION, warning_if_no_work};
use super::{Exit, terminal};
use crate::recorder::replay::{Matching, Replayer};
use crate::store::recordings::Direction;

#[derive(Args)]
#[command(after_help = "Example:\n  claude mcp add fs -- relay replay tests/fs.json")]
pub struct Replay {
    #[arg(help = SESSION)]
    session: String,
    /// Answer a call only if it was recorded with the same arguments
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    database: Database,
}

impl Replay {
    pub fn execute(self) -> anyhow::Result<Exit> {
        let session = self.database.library().load(&self.session)?;
        if let Some(warning) = warning_if_no_work(&self.session, &session) {
            terminal::warn(&warning);
        }
        let matching = if self.strict { Matching::Strict } else { Matching::Loose };
        let mut replayer = Replayer::new(&session, Direction::ToServer, matching);
        if io::stdin().is_terminal() {
            terminal::note("waiting for MCP requests on stdin; give this command to an agent");
        }
        replayer.serve(io::stdin().lock(), io::stdout().lock())?;
        Ok(Exit::Success)
    }
}
