use std::fmt::Write;
use std::path::{Path, PathBuf};

use clap::Args;
use serde::Serialize;

use super::RunName;
use crate::cli::format::{UNKNOWN, duration, local_time, target, usage_cells};
use crate::cli::{Exit, batch, changes, checks, terminal};
use crate::run::{BatchItem, Outcome, Request, RunState, Status, Tools, Usage};
use crate::store::{PatchState, Store, StoredRun};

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
        let run = self.run.find_any(store)?;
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
        return terminal::print_json(&batch::as_json(batch));
    }
    let row = |item @ BatchItem { task_id, outcome, .. }: &BatchItem| {
        let has_begun = !outcome.run_id.is_empty() && outcome.status != Status::Skipped;
        [
            task_id.to_string(),
            if has_begun { format!("{:.8}", outcome.run_id) } else { UNKNOWN.to_owned() },
            match outcome.status {
                Status::Running if !has_begun => "waiting".to_owned(),
                status => changes::status(status, changes::patch_state(store, outcome)),
            },
            target(outcome.meta.provider.as_deref(), outcome.meta.model.as_deref()),
            item.skip_reason
                .iter()
                .fold(item.name().to_owned(), |name, why| format!("{name} ({why})")),
        ]
    };
    let whole = &batch.outcome;
    let is_flow = batch.items.iter().flatten().any(|item| !item.needs.is_empty());
    let status = changes::status(whole.status, changes::patch_state(store, whole));
    let mut text =
        format!("{} {}: {status}\n", if is_flow { "Flow" } else { "Batch" }, whole.run_id);
    if let Some(error) = &whole.error {
        text += &format!("{}: {error}\n", error.code);
        text.extend(error.hint.iter().map(|hint| format!("{hint}\n")));
    }
    text.push('\n');
    text += &terminal::table(
        ["#", "RUN", "STATUS", "TARGET", "TASK"],
        batch.items.iter().flatten().map(row),
    );
    text.push('\n');
    text += &section("Checks", &describe_checks(whole));
    text += &section("Files changed", &changes::files(whole).join("\n"));
    terminal::print(&text)
}

fn section(heading: &str, body: &str) -> String {
    let lines: String = body.lines().map(|line| format!("  {line}\n")).collect();
    if lines.is_empty() { lines } else { format!("\n{heading}\n{lines}") }
}

/// Only the last has its output, and only if it did not pass.
fn describe_checks(outcome: &Outcome) -> String {
    let last = outcome.checks.last().filter(|check| check.passed != Some(true));
    let output =
        last.into_iter().flat_map(|check| check.output.lines().map(|line| format!("│ {line}")));
    Vec::from_iter(outcome.checks.iter().map(checks::line).chain(output)).join("\n")
}

fn describe(run: &StoredRun, patch: Option<PatchState>) -> Result<String, std::fmt::Error> {
    let StoredRun { summary, outcome, .. } = run;
    let path = |path: &PathBuf| path.display().to_string();
    let usage = Some(outcome.meta.usage).filter(|usage| *usage != Usage::default());
    let queued = outcome.meta.queued_ms.map(|ms| format!(", queued for {}", duration(ms)));
    let queued = queued.unwrap_or_default();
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
        ("On", outcome.meta.launcher.as_ref().map(|launcher| format!("{launcher}{queued}"))),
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
    let is_race = !outcome.candidates.is_empty();
    let candidates = if is_race { checks::table(&outcome.candidates) } else { String::new() };
    let sections = [
        ("Task", &run.request.task),
        ("Output", &outcome.output),
        ("Candidates", &candidates),
        ("Checks", &describe_checks(outcome)),
        ("Files changed", &changes::files(outcome).join("\n")),
        ("Warnings", &outcome.meta.warnings.join("\n")),
    ];
    let mut text = String::new();
    for (label, value) in facts.iter().filter_map(|(label, value)| Some((label, value.as_ref()?))) {
        writeln!(text, "{label:8} {value}")?;
    }
    text.extend(sections.map(|(heading, body)| section(heading, body)));
    Ok(text)
}
