//! `relay runs`: the history of runs.

mod as_test;
mod cancel;
mod diff;
mod edit;
mod list;
mod logs;
mod prune;
mod replay;
mod send;
mod show;
mod transcript;
mod wait;

use clap::{Args, Subcommand};
use futures::FutureExt;

pub(super) use self::list::parse_since;
use super::{Exit, Global, block_on, project_of};
use crate::run::Failure;
use crate::store::{Newest, Store, StoredRun};

#[derive(Args)]
#[command(after_help = "Example:\n  relay runs show last")]
pub struct Runs {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    List(list::List),
    Show(show::Show),
    Wait(wait::Wait),
    Transcript(transcript::Transcript),
    Logs(logs::Logs),
    Send(send::Send),
    Cancel(cancel::Cancel),
    Replay(replay::Replay),
    Prune(prune::Prune),
    Diff(diff::Diff),
    Apply(edit::Apply),
    Undo(edit::Undo),
    Discard(edit::Discard),
}

impl Runs {
    pub fn execute(self, global: &Global) -> anyhow::Result<Exit> {
        let (engine, live) = &global.engine();
        let store = engine.history();
        let catalog = || {
            let catalog = live.current();
            catalog.check_settings().map(|()| catalog)
        };
        if engine.may_need_recovery() {
            block_on(engine.recover().map(Ok))?;
        }
        match self.command {
            Command::Diff(command) => command.execute(engine),
            Command::Apply(command) => command.execute(engine),
            Command::Undo(command) => command.execute(engine),
            Command::Discard(command) => command.execute(engine),
            Command::List(command) => command.execute(store),
            Command::Show(command) => command.execute(store),
            Command::Wait(command) => command.execute(engine),
            Command::Transcript(command) => command.execute(engine),
            Command::Logs(command) => command.execute(store),
            Command::Send(command) => command.execute(engine),
            Command::Cancel(command) => command.execute(engine),
            Command::Replay(command) => command.execute(engine, &*catalog()?),
            Command::Prune(command) => {
                command.execute(store, catalog()?.settings.history.retention())
            }
        }
    }
}

#[derive(Args)]
struct RunName {
    /// A run's id, the start of it, or `last` for the newest of any project [default: this project's newest]
    run: Option<String>,
}

impl RunName {
    fn find(&self, store: &Store) -> Result<StoredRun, Failure> {
        store.find(&self.or_newest(store, Newest::Run)?)
    }

    /// Finds a run or a batch by name. Without a name it is the newest run, and never a batch.
    fn find_any(&self, store: &Store) -> Result<StoredRun, Failure> {
        store.find_run_or_batch(&self.or_newest(store, Newest::Run)?)
    }

    fn find_run_or_batch(&self, store: &Store) -> Result<StoredRun, Failure> {
        store.find_run_or_batch(&self.or_newest(store, Newest::RunOrBatch)?)
    }

    fn or_newest(&self, store: &Store, kind: Newest) -> Result<String, Failure> {
        self.run.clone().map_or_else(|| store.newest_in(&project_of(None)?, kind), Ok)
    }
}
