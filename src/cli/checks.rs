//! How checks and a race's candidates are written for people.

use super::format::{UNKNOWN, counted, duration, usage_cells};
use super::{changes, terminal};
use crate::run::{Candidate, Check, Status};

/// A result has more of the output, and so does `relay runs show`.
const LINES_SHOWN: usize = 20;

/// Such as `failed with exit code 1 (2s): cargo test`.
pub fn line(check: &Check) -> String {
    let code =
        check.exit_code.filter(|code| *code != 0).map(|code| format!(" with exit code {code}"));
    let place = if check.merged { " on the merged tree" } else { "" };
    let (verdict, time) = (check.verdict(), duration(check.duration_ms));
    terminal::one_line(&format!(
        "{verdict}{place}{} ({time}): {}",
        code.unwrap_or_default(),
        check.command
    ))
}

/// The end of the output of a check that did not pass.
pub fn last_lines(check: &Check) -> Vec<&str> {
    let lines = Vec::from_iter(check.output.lines().filter(|_| check.passed != Some(true)));
    lines[lines.len().saturating_sub(LINES_SHOWN)..].to_vec()
}

pub fn note_last_failure(checks: &[Check]) {
    for line in checks.last().map(last_lines).unwrap_or_default() {
        terminal::note_dimly(&format!("│ {line}"));
    }
}

pub fn note_candidates(candidates: &[Candidate]) {
    if !candidates.is_empty() {
        terminal::note(table(candidates));
    }
}

pub fn table(candidates: &[Candidate]) -> String {
    let row = |Candidate { name, won, reason, outcome }: &Candidate| {
        let own = Vec::from_iter(outcome.checks.iter().filter(|check| !check.merged));
        let check = match (own.last(), own.len()) {
            (None, _) => UNKNOWN.to_owned(),
            (Some(last), 1) => last.verdict().to_owned(),
            (Some(last), count) => {
                format!("{} after {}", last.verdict(), counted(count - 1, "failure"))
            }
        };
        let result = match (won, outcome.status) {
            (true, _) => "won".to_owned(),
            (_, Status::Success) if outcome.changes.is_empty() && reason.is_none() => {
                "answered".to_owned()
            }
            (_, Status::Success) => "kept".to_owned(),
            _ => "out".to_owned(),
        };
        let [_, _, cost] = usage_cells(outcome.meta.usage);
        [
            name.clone(),
            format!("{:.8}", outcome.run_id),
            check,
            if outcome.changes.is_empty() {
                UNKNOWN.to_owned()
            } else {
                changes::totals(&outcome.changes)
            },
            duration(outcome.meta.duration_ms),
            cost,
            reason.as_ref().map_or(result.clone(), |reason| format!("{result}: {reason:.300}")),
        ]
    };
    terminal::table(
        ["MODEL", "RUN", "CHECK", "CHANGED", "TIME", "COST", "RESULT"],
        candidates.iter().map(row),
    )
}
