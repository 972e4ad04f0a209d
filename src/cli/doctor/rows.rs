//! What `relay doctor` prints for people.

use std::io;

use crate::catalog::{Catalog, LauncherListing};
use crate::cli::terminal::{self, Tone};
use crate::config::LayerKind;
use crate::diagnostic::Diagnostic;
use crate::engine::Checkup;
use crate::run::Failure;

/// With no provider ready, this many of the default ones are shown with their fixes.
const SUGGESTED: usize = 3;

/// Rows are shown in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Ready,
    Failing,
    NotSetUp,
}

/// A provider or a launcher.
pub struct Row<'a> {
    pub verdict: Verdict,
    id: &'a str,
    facts: Vec<String>,
    problem: Option<&'a Failure>,
    drift: &'a [Diagnostic],
    /// Whether the user has installed or configured any of it.
    is_set_up: bool,
}

impl<'a> Row<'a> {
    pub fn of_provider(checkup: &'a Checkup, verdict: Verdict) -> Self {
        let keys = checkup.keys.iter().map(|name| format!("{name} is set"));
        let found = checkup.address.iter().chain(&checkup.version).cloned().chain(keys);
        let mut facts = vec![found.collect::<Vec<_>>().join(", ")];
        facts.extend(checkup.live.iter().map(|outcome| {
            format!("live task: {} after {} ms", outcome.status, outcome.meta.duration_ms)
        }));
        Self {
            verdict,
            id: &checkup.id,
            facts,
            problem: checkup.problem.as_ref().or(checkup.live_error()),
            drift: &checkup.drift,
            is_set_up: checkup.set_up,
        }
    }

    pub fn of_launcher(launcher: &'a LauncherListing, verdict: Verdict, catalog: &Catalog) -> Self {
        let has_settings = catalog.settings.launchers.keys().any(|id| id.value == launcher.id);
        Self {
            verdict,
            id: &launcher.id,
            facts: Vec::from_iter(launcher.program.clone()),
            problem: launcher.problem.as_ref(),
            drift: &[],
            is_set_up: launcher.layer != LayerKind::Bundled
                || launcher.program.is_some()
                || has_settings,
        }
    }

    pub fn print(&self) -> io::Result<()> {
        let mark = match self.verdict {
            Verdict::Ready => (Tone::Good, "ok  "),
            Verdict::NotSetUp => (Tone::Dim, "--  "),
            Verdict::Failing => (Tone::Bad, "FAIL"),
        };
        let mut lines = self.facts.clone();
        if let Some(problem) = self.problem {
            lines.push(problem.message.clone());
            lines.extend(problem.hint.iter().map(|hint| format!("fix: {hint}")));
        }
        lines.retain(|line| !line.is_empty());
        let id = format!(" {:11}", self.id);
        terminal::print_beside(&[mark, (Tone::Plain, &id)], &lines.join("\n"))?;
        self.drift.iter().try_for_each(terminal::print_diagnostic)
    }
}

/// Prints what is left after the providers that are ready. Unless `unfolded`, whatever was never
/// set up is only named.
pub fn print_rest(
    providers: &[Row],
    launchers: &[Row],
    catalog: &Catalog,
    unfolded: bool,
) -> io::Result<()> {
    let is_any_ready = providers.iter().any(|row| row.verdict == Verdict::Ready);
    let defaults = catalog.settings.default_providers.iter().take(SUGGESTED);
    let is_suggested = |row: &Row| !is_any_ready && defaults.clone().any(|id| id == row.id);
    let others = providers.iter().filter(|row| row.verdict != Verdict::Ready);
    let mut is_any_folded = print_group(others, |row| unfolded || is_suggested(row))?;
    if !providers.is_empty() && !launchers.is_empty() {
        terminal::print("\nLaunchers:")?;
    }
    is_any_folded |= print_group(launchers.iter(), |_| unfolded)?;
    if is_any_folded {
        terminal::print_wrapped(
            "\n`relay doctor NAME` says how to set one up, and --all does for each.",
        )?;
    }
    Ok(())
}

/// Returns whether any row was folded.
fn print_group<'a>(
    rows: impl Iterator<Item = &'a Row<'a>>,
    is_wanted: impl Fn(&Row) -> bool,
) -> io::Result<bool> {
    let (mut shown, folded): (Vec<_>, Vec<_>) =
        rows.partition(|row| row.verdict != Verdict::NotSetUp || row.is_set_up || is_wanted(row));
    shown.sort_by_key(|row| row.verdict);
    shown.into_iter().try_for_each(Row::print)?;
    if !folded.is_empty() {
        let ids: Vec<_> = folded.iter().map(|row| row.id).collect();
        terminal::print_beside(&[(Tone::Dim, "--   not set up:")], &ids.join(", "))?;
    }
    Ok(!folded.is_empty())
}

pub fn summarize(
    catalog: &Catalog,
    errors: &[&Diagnostic],
    ready: usize,
    all: usize,
) -> io::Result<()> {
    terminal::print("")?;
    if let Some(first) = errors.first() {
        terminal::print_diagnostic(first)?;
        terminal::print_wrapped("`relay lint` shows every problem in the configuration.")?;
    }
    catalog.warnings().iter().for_each(|warning| terminal::warn(warning));
    terminal::print(&format!("Ready: {ready} of {all}."))
}
