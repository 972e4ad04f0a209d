//! `relay usage`: tokens and cost by day, provider and project.

use std::collections::BTreeMap;

use clap::Args;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::format::{UNKNOWN, cost, counted, usage_cells};
use super::runs::parse_since;
use super::{Exit, Global, project_of, terminal};
use crate::store::UsageTotal;

#[derive(Args)]
#[command(after_help = "Example:\n  relay usage --here --since 7d")]
pub struct Usage {
    /// Only the runs that started since, such as 2h, 7d or 2026-03-01
    #[arg(long, value_name = "AGE|DATE", value_parser = parse_since)]
    since: Option<Timestamp>,
    /// Only the runs of this project
    #[arg(long)]
    here: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Usage {
    pub fn execute(self, global: &Global) -> anyhow::Result<Exit> {
        let (engine, _) = global.engine();
        let project = self.here.then(|| project_of(None)).transpose()?;
        let totals = engine.history().usage(project.as_deref(), self.since, &TimeZone::system())?;
        if self.json {
            terminal::print_json(&totals)?;
        } else if totals.total.runs == 0 && (self.here || self.since.is_some()) {
            terminal::note("no run fits");
        } else if totals.total.runs == 0 {
            terminal::note("no runs yet; start one with `relay run`");
        } else {
            print_table("DAY", &totals.days)?;
            print_table("PROVIDER", &totals.providers)?;
            print_table("PROJECT", &totals.projects)?;
            terminal::print(&summary(&totals.total))?;
        }
        Ok(Exit::Success)
    }
}

fn print_table(key: &str, totals: &BTreeMap<impl ToString, UsageTotal>) -> std::io::Result<()> {
    let heading = [key, "RUNS", "TOKENS IN", "CACHED", "TOKENS OUT", "COST"];
    let rows = totals.iter().map(|(name, total)| {
        let [input, output, _] = usage_cells(total.usage);
        let cached = total.usage.cached_input_tokens.map_or(UNKNOWN.into(), |it| it.to_string());
        [name.to_string(), total.runs.to_string(), input, cached, output, cost_cell(total)]
    });
    terminal::print_table(heading, rows)?;
    terminal::print("")
}

fn cost_cell(total: &UsageTotal) -> String {
    match (cost(total.usage), total.runs_without_cost) {
        (None, _) => "unknown".to_owned(),
        (Some(known), 0) => known,
        (Some(known), unknown) => format!("{known} + {unknown} unknown"),
    }
}

fn summary(total: &UsageTotal) -> String {
    let mut parts = vec![counted(total.runs as usize, "run")];
    if let Some(cost) = cost(total.usage) {
        let note = if total.usage.is_estimated() { " (~ includes estimates)" } else { "" };
        parts.push(format!("{cost}{note}"));
    }
    if total.runs_without_cost > 0 {
        parts.push(format!(
            "{} with no known cost",
            counted(total.runs_without_cost as usize, "run")
        ));
    }
    parts.join(" · ")
}
