use clap::Args;

use crate::cli::sessions::title;
use crate::cli::terminal;
use crate::recorder::Library;

/// Delete a recording
#[derive(Args)]
#[command(after_help = "Example:\n  relay recordings delete fs~1")]
pub struct Delete {
    /// A name, NAME~N for an earlier one, or the start of an id
    session: String,
}

impl Delete {
    pub fn execute(self, library: &Library) -> anyhow::Result<()> {
        let deleted = library.delete(&self.session)?.recording;
        let title = title(&deleted.id, deleted.name.as_deref());
        terminal::note(format_args!("deleted {}", terminal::printable(&title)));
        Ok(())
    }
}
