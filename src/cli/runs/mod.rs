//! `relay runs`: the history of runs.

mod apply;
mod as_test;
mod cancel;
mod list;
mod logs;
mod prune;
mod replay;
mod show;

use std::time::Duration;

use clap::{Args, Subcommand};

use super::{Exit, Global, block_on};
use crate::catalog::Catalog;
use crate::engine;
use crate::run::Usage;
use crate::store::{Run, Store};

/// How often a command looks at a run that another process owns.
const POLL: Duration = Duration::from_millis(50);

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
    Logs(logs::Logs),
    Cancel(cancel::Cancel),
    Replay(replay::Replay),
    Prune(prune::Prune),
    Apply(apply::Apply),
}

impl Runs {
    pub fn execute(self, global: &Global) -> anyhow::Result<Exit> {
        let store = &Store::new();
        let load = || Catalog::load(global.config_dir.as_deref());
        let catalog = || {
            let catalog = load();
            catalog.check_settings().map(|()| catalog)
        };
        if engine::has_work_under_way(store) {
            block_on(async {
                engine::recover(store, &load().secrets).await;
                Ok(())
            })?;
        }
        match self.command {
            Command::Apply(command) => command.execute(store, &load().secrets),
            Command::List(command) => command.execute(store),
            Command::Show(command) => command.execute(store),
            Command::Logs(command) => command.execute(store),
            Command::Cancel(command) => command.execute(store),
            Command::Replay(command) => command.execute(store, &catalog()?),
            Command::Prune(command) => {
                command.execute(store, catalog()?.settings.history.retention())
            }
        }
    }
}

#[derive(Args)]
struct RunName {
    /// A run's id, the start of it, or `last`
    run: String,
}

impl RunName {
    fn find(&self, store: &Store) -> anyhow::Result<Run> {
        Ok(store.find(&self.run)?)
    }
}

/// Stands in a table for what is not known.
const UNKNOWN: &str = "-";

fn target(provider: Option<&str>, model: Option<&str>) -> String {
    let provider = provider.unwrap_or(UNKNOWN);
    model.map_or_else(|| provider.to_owned(), |model| format!("{provider}/{model}"))
}

fn local_time(time: jiff::Timestamp) -> String {
    time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%F %T").to_string()
}

fn duration(ms: u64) -> String {
    let rounded = if ms < 1000 { ms } else { ms - ms % 1000 };
    humantime::format_duration(Duration::from_millis(rounded)).to_string()
}

/// Tokens in, tokens out and cost.
fn usage_cells(usage: Usage) -> [String; 3] {
    let tokens = |count: Option<u64>| count.map(|count| count.to_string());
    let cost = usage.cost_usd.map(|cost| format!("${cost:.4}"));
    [tokens(usage.input_tokens), tokens(usage.output_tokens), cost]
        .map(|cell| cell.unwrap_or_else(|| UNKNOWN.to_owned()))
}
