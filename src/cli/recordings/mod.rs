mod delete;
mod export;
mod list;
mod show;

use clap::{Args, Subcommand};
use jiff::Timestamp;

use self::delete::Delete;
use self::export::Export;
use self::list::List;
use self::show::Show;
use super::Exit;
use super::sessions::Database;
use crate::recorder::Library;
use crate::store::recordings::{Recording, State};

#[derive(Args)]
#[command(after_help = "Example:\n  relay recordings export fs -o tests/fs.json")]
pub struct Recordings {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    database: Database,
}

#[derive(Subcommand)]
enum Action {
    #[command(alias = "ls")]
    List(List),
    Show(Show),
    Export(Export),
    #[command(alias = "rm")]
    Delete(Delete),
}

/// The same actions without `recordings`, as RelayOrb spells them.
#[derive(Subcommand)]
#[command(defer = true)]
pub enum Unlisted {
    #[command(hide = true, alias = "ls")]
    List(Alone<List>),
    #[command(hide = true)]
    Show(Alone<Show>),
    #[command(hide = true)]
    Export(Alone<Export>),
    #[command(hide = true, alias = "rm")]
    Delete(Alone<Delete>),
}

#[derive(Args)]
pub struct Alone<A: Args> {
    #[command(flatten)]
    action: A,
    #[command(flatten)]
    database: Database,
}

impl Recordings {
    pub fn execute(self) -> anyhow::Result<Exit> {
        self.action.execute(&self.database.library())
    }
}

impl Unlisted {
    pub fn execute(self) -> anyhow::Result<Exit> {
        let (action, database) = match self {
            Self::List(Alone { action, database }) => (Action::List(action), database),
            Self::Show(Alone { action, database }) => (Action::Show(action), database),
            Self::Export(Alone { action, database }) => (Action::Export(action), database),
            Self::Delete(Alone { action, database }) => (Action::Delete(action), database),
        };
        Recordings { action, database }.execute()
    }
}

impl Action {
    fn execute(self, library: &Library) -> anyhow::Result<Exit> {
        match self {
            Self::List(list) => list.execute(library)?,
            Self::Show(show) => show.execute(library)?,
            Self::Export(export) => export.execute(library)?,
            Self::Delete(delete) => delete.execute(library)?,
        }
        Ok(Exit::Success)
    }
}

fn started(recording: &Recording) -> String {
    let time = Timestamp::from_millisecond(recording.started_at_ms);
    time.map_or_else(|_| "?".to_owned(), |time| time.strftime("%F %T").to_string())
}

/// How long the session lasted, or why that is not known.
fn duration(recording: &Recording) -> String {
    match (recording.state, recording.ended_at_ms) {
        (State::Ended, Some(end)) => {
            format!("{:.1}s", seconds(end.saturating_sub(recording.started_at_ms)))
        }
        (State::Ended, None) => "no end".to_owned(),
        (state, _) => state.to_string(),
    }
}

fn seconds(ms: i64) -> f64 {
    ms as f64 / 1000.0
}
