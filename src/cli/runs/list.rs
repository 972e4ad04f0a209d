use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::Args;
use serde::Serialize;
use serde_json::json;

use super::{duration, local_time, target, usage_cells};
use crate::cli::{Exit, terminal};
use crate::run::Usage;
use crate::store::{RunSummary, Store};

const ID_CHARS: usize = 8;
const TASK_COLUMNS: usize = 48;

/// List the latest runs, with their usage and cost by provider
#[derive(Args)]
#[command(after_help = "Example:\n  relay runs list --limit 100")]
pub struct List {
    /// How many runs to list and add up
    #[arg(long, short = 'n', default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Listed<'a> {
    #[serde(flatten)]
    run: &'a RunSummary,
    /// Changes that have not been applied.
    patch_file: Option<PathBuf>,
}

#[derive(Default, Serialize)]
struct Total {
    runs: usize,
    usage: Usage,
}

impl List {
    pub fn execute(self, store: &Store) -> anyhow::Result<Exit> {
        let runs = store.list(self.limit)?;
        let totals = totals(&runs);
        let patch_of = |id| store.files(id).map(|it| it.patch()).ok().filter(|it| it.exists());
        let runs: Vec<_> =
            runs.iter().map(|run| Listed { run, patch_file: patch_of(&run.id) }).collect();
        if self.json {
            terminal::print_json(&json!({ "runs": runs, "totals": totals }))?;
        } else if runs.is_empty() {
            terminal::note("no runs yet; start one with `relay run`");
        } else {
            let heading = ["RUN", "STARTED", "STATUS", "TIME", "TARGET", "TASK"];
            terminal::print_table(heading, runs.iter().map(run_row))?;
            if !totals.is_empty() {
                terminal::print("")?;
                let heading = ["PROVIDER", "RUNS", "TOKENS IN", "TOKENS OUT", "COST"];
                terminal::print_table(heading, totals.into_iter().map(total_row))?;
            }
        }
        Ok(Exit::Success)
    }
}

fn totals(runs: &[RunSummary]) -> BTreeMap<&str, Total> {
    let mut totals = BTreeMap::<_, Total>::new();
    for run in runs {
        if let Some(provider) = run.provider.as_deref() {
            let total = totals.entry(provider).or_default();
            total.runs += 1;
            total.usage += run.usage;
        }
    }
    totals
}

fn run_row(Listed { run, patch_file }: &Listed) -> [String; 6] {
    [
        run.id.chars().take(ID_CHARS).collect(),
        local_time(run.started),
        format!("{}{}", run.status, if patch_file.is_some() { ", patch kept" } else { "" }),
        duration(run.duration_ms),
        target(run.provider.as_deref(), run.model.as_deref()),
        console::truncate_str(&terminal::printable(&run.excerpt), TASK_COLUMNS, "…").into_owned(),
    ]
}

fn total_row((provider, total): (&str, Total)) -> [String; 5] {
    let [input, output, cost] = usage_cells(total.usage);
    [provider.to_owned(), total.runs.to_string(), input, output, cost]
}
