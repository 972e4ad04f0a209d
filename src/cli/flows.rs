//! `relay flows`

use clap::Args;
use serde::Serialize;

use super::terminal::{self, Column};
use super::{Exit, Global, format};
use crate::catalog::{Catalog, FlowEntry};
use crate::config::LayerKind;
use crate::flow::Flow;
use crate::role::DeclaredInputs;
use crate::run::Failure;

const COLUMNS: [Column; 5] = [
    Column::new("FLOW"),
    Column::new("LAYER").optional(),
    Column::new("INPUTS").wrapping_to(16),
    Column::new("STEPS"),
    Column::new("DESCRIPTION").wrapping_to(28),
];

#[derive(Args)]
#[command(after_help = "Example:\n  relay flows")]
pub struct Flows {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Summary<'a> {
    name: &'a str,
    description: Option<&'a str>,
    layer: LayerKind,
    file: String,
    inputs: Option<&'a DeclaredInputs>,
    steps: Vec<StepSummary<'a>>,
    error: Option<Failure>,
}

#[derive(Serialize)]
struct StepSummary<'a> {
    id: Option<&'a str>,
    label: Option<&'a str>,
    role: Option<&'a str>,
    needs: Vec<&'a str>,
}

impl Flows {
    pub fn execute(self, global: &Global) -> anyhow::Result<Exit> {
        let catalog = Catalog::load(global.config_dir.as_deref());
        catalog.check_settings()?;
        let flows: Vec<_> = catalog.flows().map(Summary::of).collect();
        if self.json {
            terminal::print_json(&flows)?;
        } else {
            terminal::print_fitted_table(COLUMNS, flows.iter().map(Summary::row))?;
            for failure in flows.iter().filter_map(|flow| flow.error.as_ref()) {
                terminal::warn(&failure.message);
            }
        }
        catalog.warnings().iter().for_each(|warning| terminal::warn(warning));
        Ok(Exit::Success)
    }
}

impl<'a> Summary<'a> {
    fn of(entry: &'a FlowEntry) -> Self {
        let flow = entry.get().ok();
        Self {
            name: &entry.name,
            description: flow.and_then(|flow| flow.description.as_deref()),
            layer: entry.layer,
            file: entry.path.display().to_string(),
            inputs: flow.map(|flow| &flow.inputs),
            steps: flow.map(|flow| steps_of(flow)).unwrap_or_default(),
            error: entry.get().err(),
        }
    }

    fn row(&self) -> [String; 5] {
        [
            self.name.to_owned(),
            self.layer.to_string(),
            self.inputs.and_then(format::inputs).unwrap_or_else(|| format::UNKNOWN.to_owned()),
            if self.error.is_some() { "broken".to_owned() } else { self.steps.len().to_string() },
            format::description(self.description),
        ]
    }
}

fn steps_of(flow: &Flow) -> Vec<StepSummary<'_>> {
    let summaries = flow.steps.iter().map(|step| StepSummary {
        id: step.id.as_deref(),
        label: step.label.as_deref(),
        role: step.request.as_ref().ok().and_then(|request| request.role.as_deref()),
        needs: step.needs.iter().filter_map(|need| flow.steps[*need].id.as_deref()).collect(),
    });
    summaries.collect()
}
