//! `relay parallel`.

mod file;
mod progress;

use std::path::PathBuf;

use clap::Args;

use self::progress::Progress;
use super::unread_stdin::UnreadStdin;
use super::{Exit, Global, block_on, terminal};
use crate::diagnostic::{MOST_SHOWN, worth_showing};
use crate::run::{BatchOutcome, ErrorCode, Failure, Status};
use crate::sys;

#[derive(Args)]
#[command(after_help = "Example:
  relay parallel tasks.yaml

tasks.yaml:
  max_concurrency: 2
  tasks:
    - { task: Build the LoginForm component, task_label: login-form }
    - { task: Build the NavBar component, provider: claude }")]
pub struct Parallel {
    /// JSON or YAML, with the `tasks` and options of the MCP tool `delegate_parallel`; `-` is stdin
    file: PathBuf,
    /// Print the whole result as JSON
    #[arg(long)]
    json: bool,
}

impl Parallel {
    pub(super) fn execute(self, global: &Global) -> anyhow::Result<Exit> {
        let engine = global.engine();
        let catalog = engine.catalog.current();
        let batch = match file::read(&self.file, &catalog.settings.limits) {
            Ok(batch) => batch,
            Err(problems) => {
                worth_showing(&problems).for_each(terminal::report_diagnostic);
                if problems.len() > MOST_SHOWN {
                    terminal::warn(&format!("only the first {MOST_SHOWN} mistakes are shown"));
                }
                return Ok(Exit::Code(2));
            }
        };
        let _stdin = (!matches!(self.file.to_str(), Some("-" | "/dev/stdin"))).then(|| {
            UnreadStdin::watch(
                "put it in a task's `context`, or give `-` to read the tasks from it",
            )
        });
        let progress = Progress::new(&batch, &catalog.secrets);
        let outcome = block_on(async {
            let (ticket, stop) = (engine.ticket(), sys::stop_requested()?);
            let cancel = ticket.cancel.clone();
            tokio::spawn(async move {
                stop.await;
                cancel.cancel();
            });
            Ok(engine.run_batch(batch, &ticket, &|task, event| progress.show(task, event)).await?)
        })?;
        progress.finish();
        if self.json {
            terminal::print_json(&outcome)?;
        } else {
            report(&outcome)?;
        }
        Ok(Exit::success_if(outcome.status == Status::Success))
    }
}

fn report(batch: &BatchOutcome) -> anyhow::Result<()> {
    for item in batch.items.iter().filter(|item| item.outcome.status != Status::Skipped) {
        let outcome = &item.outcome;
        let name = progress::name(item.task_id, item.task_label.as_deref(), &item.task_excerpt);
        terminal::print(&format!("## {name}\n{}\n\n", outcome.output.trim_end()))?;
        // Stdout may be going elsewhere, so each line says which task it is about.
        let about = |text: &str| format!("[{}] {text}", item.task_id);
        outcome.meta.warnings.iter().for_each(|warning| terminal::warn(&about(warning)));
        if let Some(failure) = &outcome.error {
            terminal::report_failure(&Failure {
                message: about(&failure.message),
                ..failure.clone()
            });
        }
        let changed = outcome.files_changed.iter().map(|file| format!("changed {file}"));
        let has_clashed = outcome.error.as_ref().is_some_and(|it| it.code == ErrorCode::Conflict);
        let kept =
            outcome.meta.patch_file.iter().filter(|_| !has_clashed).map(|_| {
                format!("not applied; `relay runs apply {:.8}` does that", outcome.run_id)
            });
        changed.chain(kept).for_each(|line| terminal::note(terminal::printable(&about(&line))));
    }
    let summary = batch.summary;
    terminal::note(format_args!(
        "{} succeeded, {} failed, {} timed out, {} skipped · {:.1}s",
        summary.success_count,
        summary.error_count,
        summary.timeout_count,
        summary.skipped_count,
        summary.total_duration_ms as f64 / 1000.0,
    ));
    Ok(())
}
