//! `relay parallel`.

mod file;
mod progress;

use std::path::PathBuf;
use std::pin::pin;

use clap::Args;
use futures::FutureExt;
use serde::Serialize;

use self::progress::{BatchView, TICK};
use super::run::print_receipt;
use super::unread_stdin::UnreadStdin;
use super::{Exit, Global, block_on, changes, terminal};
use crate::diagnostic::{MOST_SHOWN, worth_showing};
use crate::engine::RunHandle;
use crate::run::{BatchOutcome, ErrorCode, Failure, RunState, Status};
use crate::store::{PatchState, Store};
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
    /// Print the batch's id and return, while the batch goes on; see `relay runs wait`
    #[arg(long)]
    detach: bool,
    /// Print the whole result as JSON
    #[arg(long)]
    json: bool,
}

impl Parallel {
    pub(super) fn execute(self, global: &Global) -> anyhow::Result<Exit> {
        let (engine, catalog) = global.engine();
        let mut batch = match file::read(&self.file, &catalog.current()) {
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
        batch.options.detach = self.detach.then_some(true).or(batch.options.detach);
        block_on(async {
            let stop = sys::stop_requested()?;
            let batch = engine.submit_batch(batch).await?;
            let exit = match batch.receipt() {
                Some(it) => Ok(print_receipt(&it.outcome, self.json.then(|| as_json(it)))),
                None => follow(batch, engine.history(), self.json, stop).await,
            };
            engine.shut_down().await;
            exit
        })
    }
}

/// Shows a batch until it ends, and then its result. It is interrupted when `stop` resolves.
pub async fn follow(
    mut batch: RunHandle,
    store: &Store,
    json: bool,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<Exit> {
    let (mut stop, mut view) = (pin!(stop.fuse()), BatchView::default());
    let ended = loop {
        let state = tokio::select! {
            ended = batch.wait() => ended?,
            () = tokio::time::sleep(TICK) => batch.state().await?,
            () = &mut stop => {
                batch.interrupt();
                continue;
            }
        };
        state.items.iter().flatten().for_each(|item| view.show(item));
        if !state.is_running() {
            break state;
        }
    };
    view.finish();
    match ended.batch() {
        Some(outcome) if !json => report(&ended.outcome.run_id, &outcome, store)?,
        _ => terminal::print_json(&as_json(&ended))?,
    }
    Ok(Exit::success_if(ended.outcome.status == Status::Success))
}

pub fn as_json(state: &RunState) -> impl Serialize {
    #[derive(Serialize)]
    struct Named<'a> {
        run_id: &'a str,
        #[serde(flatten)]
        outcome: Option<BatchOutcome>,
    }
    Named { run_id: &state.outcome.run_id, outcome: state.batch() }
}

fn report(id: &str, batch: &BatchOutcome, store: &Store) -> anyhow::Result<()> {
    for item in batch.items.iter().filter(|item| item.outcome.status != Status::Skipped) {
        let outcome = &item.outcome;
        let name = progress::name(item);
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
        let changed = changes::summary(outcome).into_iter();
        let has_clashed = outcome.error.as_ref().is_some_and(|it| it.code == ErrorCode::Conflict);
        let kept =
            outcome.meta.patch_file.iter().filter(|_| !has_clashed).map(|_| {
                format!("not applied; `relay runs apply {:.8}` does that", outcome.run_id)
            });
        changed.chain(kept).for_each(|line| terminal::note(terminal::printable(&about(&line))));
    }
    let patches: Vec<_> =
        batch.items.iter().filter_map(|item| changes::patch_state(store, &item.outcome)).collect();
    if !patches.is_empty() {
        let may_undo = patches.contains(&PatchState::Applied);
        let undo = if may_undo { "; `relay runs undo RUN` takes one task back" } else { "" };
        terminal::note(format_args!("`relay runs diff {id:.8}` shows it all{undo}"));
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
