//! A diff on a screen, as `relay runs diff` and `relay top` show it.

use std::io;

use crate::cli::terminal::{Tone, printable};
use crate::engine::{DiffView, LineKind, RunDiff};
use crate::store::PatchState;

/// As [`DiffView::read`], with a tone for each line and no control character but tabs.
pub fn read_lines(
    view: &DiffView,
    mut visit: impl FnMut(Tone, &str) -> io::Result<bool>,
) -> io::Result<()> {
    view.read(|kind, line| {
        let tone = match kind {
            LineKind::Task => Tone::Warning,
            LineKind::FileHeader => Tone::Strong,
            LineKind::HunkHeader => Tone::Active,
            LineKind::Added => Tone::Good,
            LineKind::Deleted => Tone::Bad,
            LineKind::Context => Tone::Plain,
        };
        visit(tone, &printable(line))
    })
}

/// What the diff does not show: files that it leaves out, and changes that are not in the tree.
pub fn notes(view: &DiffView) -> Vec<(Tone, String)> {
    let mut notes = Vec::new();
    for run in &view.runs {
        let name = view.name_of(run);
        let about = if view.is_batch { format!("{name}: ") } else { String::new() };
        notes.extend(run.warnings.iter().map(|it| (Tone::Warning, format!("{about}{it}"))));
        notes.extend(standing(run).map(|it| (Tone::Dim, format!("{name} {it}"))));
    }
    if notes.is_empty() && view.runs.iter().all(|run| run.changes.is_empty()) {
        let kind = if view.is_batch { "batch" } else { "run" };
        notes.push((Tone::Dim, format!("{kind} {:.8} changed no files", view.id)));
    }
    notes.into_iter().map(|(tone, note)| (tone, printable(&note).into_owned())).collect()
}

fn standing(run: &RunDiff) -> Option<String> {
    let apply = format!("`relay runs apply {:.8}`", run.run_id);
    match run.state {
        Some(PatchState::Kept) => Some(format!("is not applied; {apply} does that")),
        Some(PatchState::Undone) => Some(format!("was undone; {apply} does it again")),
        Some(PatchState::Superseded) => Some("was applied with a run that resumed it".into()),
        None if !run.changes.is_empty() && run.warnings.is_empty() => Some("has no patch".into()),
        Some(PatchState::Applied) | None => None,
    }
}
