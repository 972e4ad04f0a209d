use std::fmt::Write;
use std::path::{Path, PathBuf};

use clap::Args;
use serde::Serialize;

use super::RunName;
use crate::cli::format::{UNKNOWN, duration, local_time, target, usage_cells};
use crate::cli::{Exit, changes, parallel, terminal};
use crate::run::{BatchItem, Outcome, Request, RunState, Status, Tools, Usage};
use crate::store::{Newest, PatchState, Store, StoredRun};

/// Show a run's request and result, or the tasks of a batch
#[derive(Args)]
#[command(after_help = "Example:\n  relay runs show last --json")]
pub struct Show {
    #[command(flatten)]
    run: RunName,
    /// Print JSON: the run's result, and what was asked
    #[arg(long)]
    json: bool,
    /// Print the request as it was resolved, with its prompts, limits and targets
    #[arg(long, conflicts_with = "json")]
    spec: bool,
}

#[derive(Serialize)]
struct Details<'a> {
    #[serde(flatten)]
    outcome: &'a Outcome,
    patch_state: Option<PatchState>,
    started_at: String,
    resumes: Option<&'a str>,
    workdir: &'a Path,
    tools: Tools,
    session: Option<&'a str>,
    request: &'a Request,
}

impl Show {
    pub fn execute(self, store: &Store) -> anyhow::Result<Exit> {
        let run = store.find_run_or_batch(&self.run.or_newest(store, Newest::Run)?)?;
        let patch_state = run.files.find_patch().map(|(state, _)| state);
        if self.spec {
            terminal::print_json(&store.spec(&run.summary.id)?)?;
        } else if run.summary.is_batch {
            show_batch(&store.state(run, &[])?, store, self.json)?;
        } else if self.json {
            terminal::print_json(&Details {
                outcome: &run.outcome,
                patch_state,
                started_at: run.summary.started.to_string(),
                resumes: run.summary.parent.as_deref(),
                workdir: &run.summary.workdir,
                tools: run.tools,
                session: run.session.as_deref(),
                request: &run.request,
            })?;
        } else {
            terminal::print(&describe(&run, patch_state)?)?;
        }
        Ok(Exit::Success)
    }
}

fn show_batch(batch: &RunState, store: &Store, json: bool) -> std::io::Result<()> {
    if json {
        return terminal::print_json(&parallel::as_json(batch));
    }
    let row = |BatchItem { task_id, task_label, task_excerpt, outcome }: &BatchItem| {
        let has_begun = !outcome.run_id.is_empty();
        [
            task_id.to_string(),
            if has_begun { format!("{:.8}", outcome.run_id) } else { UNKNOWN.to_owned() },
            match outcome.status {
                Status::Running if !has_begun => "waiting".to_owned(),
                status => changes::status(status, changes::patch_state(store, outcome)),
            },
            target(outcome.meta.provider.as_deref(), outcome.meta.model.as_deref()),
            task_label.as_ref().unwrap_or(task_excerpt).clone(),
        ]
    };
    terminal::print(&format!("Batch {}: {}\n\n", batch.outcome.run_id, batch.outcome.status))?;
    terminal::print_table(
        ["#", "RUN", "STATUS", "TARGET", "TASK"],
        batch.items.iter().flatten().map(row),
    )
}

fn describe(run: &StoredRun, patch: Option<PatchState>) -> Result<String, std::fmt::Error> {
    let StoredRun { summary, outcome, .. } = run;
    let path = |path: &PathBuf| path.display().to_string();
    let usage = Some(outcome.meta.usage).filter(|usage| *usage != Usage::default());
    let facts = [
        ("Run", Some(summary.id.clone())),
        ("Resumes", summary.parent.clone()),
        ("Batch", summary.batch.clone()),
        ("Status", Some(changes::status(summary.status, patch))),
        ("Doing", summary.activity.clone()),
        ("Error", outcome.error.as_ref().map(|error| format!("{}: {error}", error.code))),
        ("Hint", outcome.error.as_ref().and_then(|error| error.hint.clone())),
        ("Started", Some(local_time(summary.started))),
        ("Time", Some(duration(summary.duration_ms))),
        ("Target", Some(target(summary.provider.as_deref(), summary.model.as_deref()))),
        ("Role", summary.role.clone()),
        ("Tools", Some(run.tools.to_string())),
        ("Folder", Some(path(&summary.workdir))),
        ("Session", run.session.clone()),
        (
            "Usage",
            usage.map(usage_cells).map(|[i, o, cost]| format!("{i} in, {o} out, cost {cost}")),
        ),
        ("Log", outcome.meta.log_file.as_ref().map(path)),
        ("Patch", outcome.meta.patch_file.as_ref().map(path)),
    ];
    let sections = [
        ("Task", &run.request.task),
        ("Output", &outcome.output),
        ("Files changed", &changes::files(outcome).join("\n")),
        ("Warnings", &outcome.meta.warnings.join("\n")),
    ];
    let mut text = String::new();
    for (label, value) in facts.iter().filter_map(|(label, value)| Some((label, value.as_ref()?))) {
        writeln!(text, "{label:8} {value}")?;
    }
    for (heading, body) in sections.iter().filter(|(_, body)| !body.is_empty()) {
        writeln!(text, "\n{heading}")?;
        for line in body.lines() {
            writeln!(text, "  {line}")?;
        }
    }
    Ok(text)
}
