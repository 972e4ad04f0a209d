//! The result of a batch or a flow, for a person to read.

use std::collections::{HashMap, HashSet};

use super::progress::name;
use crate::cli::format::{cost, seconds};
use crate::cli::{changes, checks, terminal};
use crate::run::{BatchItem, BatchOutcome, ErrorCode, Failure, Outcome, Status};
use crate::store::{PatchState, Store};

/// Prints the answers and a summary. `whole` is the outcome of the batch itself.
pub fn report(whole: &Outcome, batch: &BatchOutcome, store: &Store) -> anyhow::Result<()> {
    let ran = Vec::from_iter(batch.items.iter().filter(|it| it.outcome.status != Status::Skipped));
    let is_flow = batch.items.iter().any(|item| !item.needs.is_empty());
    let shown = last_steps(&batch.items, &ran);
    for item in &ran {
        let output = item.outcome.output.trim_end();
        match shown[..] {
            [only] if is_flow && only == item.task_id => terminal::print(output)?,
            _ if shown.contains(&item.task_id) => {
                terminal::print(&format!("## {}\n{output}\n\n", name(item)))?;
            }
            _ => {}
        }
        note_task(item, is_flow, whole);
    }
    whole.meta.warnings.iter().for_each(|warning| terminal::warn(warning));
    checks::note_last_failure(&whole.checks);
    whole.error.iter().for_each(terminal::report_failure);
    if is_flow {
        changes::note_result(whole, store);
    } else {
        note_patches(&whole.run_id, batch, store);
    }
    let summary = batch.summary;
    let cost = cost(batch.meta.usage).map(|cost| format!(" · {cost}")).unwrap_or_default();
    let id = if is_flow {
        format!(" · flow {:.8}: {}", whole.run_id, whole.status)
    } else {
        String::new()
    };
    terminal::note(format_args!(
        "{} succeeded, {} failed, {} timed out, {} skipped · {}{cost}{id}",
        summary.success_count,
        summary.error_count,
        summary.timeout_count,
        summary.skipped_count,
        seconds(summary.total_duration_ms),
    ));
    Ok(())
}

/// The ids of the tasks that no later one has built on.
fn last_steps(all: &[BatchItem], ran: &[&BatchItem]) -> Vec<usize> {
    let needs: HashMap<_, _> =
        all.iter().filter_map(|it| Some((it.step.as_ref()?, &it.needs))).collect();
    let (mut needed, mut ahead) =
        (HashSet::new(), Vec::from_iter(ran.iter().flat_map(|it| &it.needs)));
    while let Some(id) = ahead.pop() {
        if needed.insert(id) {
            ahead.extend(needs.get(id).copied().into_iter().flatten());
        }
    }
    let is_last = |item: &&&BatchItem| item.step.as_ref().is_none_or(|id| !needed.contains(id));
    ran.iter().filter(is_last).map(|item| item.task_id).collect()
}

/// Stdout may be going elsewhere, so each line says which task it is about.
fn note_task(item: &BatchItem, is_flow: bool, whole: &Outcome) {
    let (outcome, about) = (&item.outcome, |text: &str| format!("[{}] {text}", item.task_id));
    if item.reused {
        return;
    }
    outcome.meta.warnings.iter().for_each(|warning| terminal::warn(&about(warning)));
    checks::note_candidates(&outcome.candidates);
    // A check of all tasks together is shown once, at the end.
    if outcome.checks.last().is_some_and(|last| !whole.checks.contains(last)) {
        checks::note_last_failure(&outcome.checks);
    }
    if let Some(failure) = &outcome.error {
        terminal::report_failure(&Failure { message: about(&failure.message), ..failure.clone() });
    }
    if is_flow {
        return;
    }
    let has_clashed = outcome.error.as_ref().is_some_and(|it| it.code == ErrorCode::Conflict);
    let kept = outcome.meta.patch_file.as_ref().filter(|_| !has_clashed);
    let kept =
        kept.map(|_| format!("not applied; `relay runs apply {:.8}` does that", outcome.run_id));
    let lines = changes::summary(outcome).into_iter().chain(kept);
    lines.for_each(|line| terminal::note(terminal::printable(&about(&line))));
}

fn note_patches(id: &str, batch: &BatchOutcome, store: &Store) {
    let patches: Vec<_> =
        batch.items.iter().filter_map(|item| changes::patch_state(store, &item.outcome)).collect();
    if !patches.is_empty() {
        let may_undo = patches.contains(&PatchState::Applied);
        let undo = if may_undo { "; `relay runs undo RUN` takes one task back" } else { "" };
        terminal::note(format_args!("`relay runs diff {id:.8}` shows it all{undo}"));
    }
}
