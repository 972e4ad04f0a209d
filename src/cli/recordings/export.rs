use std::path::PathBuf;

use clap::Args;

use crate::cli::format::counted;
use crate::cli::sessions::{warning_if_no_work, write_file};
use crate::cli::terminal;
use crate::recorder::redact::{self, Hidden, placeholder};
use crate::recorder::{Library, fixture, shorten};

const MOST_LISTED: usize = 50;

/// Save a recording as a JSON file, with likely secrets hidden
#[derive(Args)]
#[command(after_help = "Example:\n  relay recordings export fs -o tests/fs.json")]
pub struct Export {
    /// A name, NAME~N for an earlier one, or the start of an id
    session: String,
    /// Write to this file instead of stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Keep what looks like a secret
    #[arg(long)]
    no_redact: bool,
}

impl Export {
    pub fn execute(self, library: &Library) -> anyhow::Result<()> {
        let mut session = library.load_stored(&self.session)?;
        let hidden = if self.no_redact { Vec::new() } else { redact::session(&mut session) };
        session.redacted = Some(!self.no_redact);
        let text = fixture::write(&session)?;
        match self.output.filter(|path| path.as_os_str() != "-") {
            Some(path) => {
                write_file(&path, &text)?;
                let messages = counted(session.messages.len(), "message");
                terminal::note(format_args!("wrote {messages} to {}", path.display()));
            }
            None => terminal::print(&text)?,
        }
        report(&hidden);
        if let Some(warning) = warning_if_no_work(&self.session, &session) {
            terminal::warn(&warning);
        }
        Ok(())
    }
}

fn report(hidden: &[Hidden]) {
    if hidden.is_empty() {
        return;
    }
    let count = counted(hidden.len(), "likely secret");
    terminal::note(format_args!("hid {count} (--no-redact keeps them):"));
    for Hidden { number, what, places } in hidden.iter().take(MOST_LISTED) {
        let (what, places) = (shorten(what), counted(*places, "place"));
        let line = format!("  {}  {what}, in {places}", placeholder::spell(*number));
        terminal::note(terminal::printable(&line));
    }
    if hidden.len() > MOST_LISTED {
        terminal::note(format_args!("  … and {} more", hidden.len() - MOST_LISTED));
    }
}
