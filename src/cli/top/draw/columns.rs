//! Which columns a window has room for, and what each says of a row.

use jiff::Timestamp;
use ratatui::text::Span;

use crate::cli::format::local_time;
use crate::cli::terminal::Tone;
use crate::cli::top::row::{Kind, Row};
use crate::cli::top::state::State;

/// A run that has printed nothing for this many seconds stands out.
const LONG_SILENCE: u64 = 120;

/// From this width on, two spaces part the columns.
const ROOMY: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Column {
    Run,
    State,
    Project,
    Target,
    Task,
    /// What a run is doing.
    Activity,
    /// The activity where there is one, and else the task.
    Either,
    Started,
    Time,
    Quiet,
    Tokens,
    Cost,
}

/// Each column in order, with the narrowest window that shows it.
const COLUMNS: [(Column, usize); 12] = [
    (Column::Run, 110),
    (Column::State, 0),
    (Column::Project, 70),
    (Column::Target, 50),
    (Column::Either, 0),
    (Column::Task, 150),
    (Column::Activity, 150),
    (Column::Started, 130),
    (Column::Time, 100),
    (Column::Quiet, 40),
    (Column::Tokens, 76),
    (Column::Cost, 60),
];

pub struct Layout {
    /// Each with its width.
    pub columns: Vec<(Column, usize)>,
    pub gap: usize,
}

impl Layout {
    /// All rows are measured, so that scrolling moves no column.
    pub fn new(state: &State, width: usize) -> Self {
        let gap = if width < ROOMY { 1 } else { 2 };
        let mut shown: Vec<_> =
            COLUMNS.iter().filter(|(_, least)| width >= *least).map(|(it, _)| *it).collect();
        if shown.contains(&Column::Task) {
            shown.retain(|column| *column != Column::Either);
        }
        let widest = |column: Column, text: fn(&Row) -> &str, most: usize| {
            let texts = state.rows().iter().map(text).chain([column.heading()]);
            texts.map(|text| Span::raw(text).width()).max().unwrap_or(0).min(most)
        };
        let fixed = |column| match column {
            Column::Run => Some(8),
            Column::State => state.rows().iter().map(|row| state_width(state, row)).max(),
            Column::Project => Some(widest(column, |row| &row.project, width / 8)),
            Column::Target => Some(widest(column, |row| &row.target, width / 5)),
            Column::Task | Column::Activity | Column::Either => None,
            Column::Started => Some(11),
            Column::Time | Column::Tokens | Column::Cost => Some(6),
            Column::Quiet => Some(5),
        };
        let widths: Vec<_> = shown.iter().copied().map(fixed).collect();
        let taken = widths.iter().flatten().sum::<usize>() + gap * (shown.len() - 1);
        let sharing = widths.iter().filter(|width| width.is_none()).count();
        let share = width.saturating_sub(taken) / sharing;
        let widths = widths.into_iter().map(|width| width.unwrap_or(share));
        Self { columns: shown.into_iter().zip(widths).collect(), gap }
    }
}

impl Column {
    pub fn heading(self) -> &'static str {
        match self {
            Self::Run => "RUN",
            Self::State => "STATE",
            Self::Project => "PROJECT",
            Self::Target => "TARGET",
            Self::Task => "TASK",
            Self::Activity => "ACTIVITY",
            Self::Either => "ACTIVITY OR TASK",
            Self::Started => "STARTED",
            Self::Time => "TIME",
            Self::Quiet => "QUIET",
            Self::Tokens => "TOKENS",
            Self::Cost => "COST",
        }
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Time | Self::Quiet | Self::Tokens | Self::Cost)
    }

    pub fn cell(self, state: &State, row: &Row) -> (Tone, String) {
        let since =
            |time: Timestamp| state.now.duration_since(time).as_secs().max(0).unsigned_abs();
        let quiet = row.last_output.map(since);
        let label = match &row.kind {
            Kind::Task { label: Some(label), .. } => format!("{label}: "),
            _ => String::new(),
        };
        let text = match self {
            Self::Run => row.run_id().map(|id| format!("{id:.8}")),
            Self::State => Some(branch(state, row).to_owned() + &state_word(state, row)),
            Self::Project => Some(row.project.clone()),
            Self::Target => Some(row.target.clone()),
            Self::Task => Some(label + &row.task),
            Self::Activity => row.activity.clone(),
            Self::Either => Some(label + row.activity.as_ref().unwrap_or(&row.task)),
            Self::Started => row.started.map(|time| day_and_minute(&local_time(time))),
            Self::Time if row.is_under_way() => row.started.map(since).map(span),
            Self::Time => row.started.map(|_| span(row.duration_ms / 1000)),
            Self::Quiet => quiet.map(age),
            Self::Tokens => row.usage.tokens().map(count),
            // The column has no room for both signs, and a bound is vague enough without one.
            Self::Cost if row.usage.is_estimated() => {
                row.usage.cost_usd.map(|cost| dollars(cost).replace('$', "~").replace("<~", "<$"))
            }
            Self::Cost => row.usage.cost_usd.map(dollars),
        };
        let tone = match self {
            Self::State if state.is_cancelling(row) => Tone::Warning,
            Self::State if row.is_queued => Tone::Plain,
            Self::State => Tone::of(row.status),
            Self::Quiet if quiet >= Some(LONG_SILENCE) => Tone::Warning,
            Self::Either if row.activity.is_none() => Tone::Dim,
            Self::Run | Self::Started => Tone::Dim,
            _ => Tone::Plain,
        };
        (tone, text.unwrap_or_default())
    }
}

pub fn state_word(state: &State, row: &Row) -> String {
    if state.is_cancelling(row) { "stopping".to_owned() } else { row.state() }
}

/// It has room for `cancelled`, so that a cancel moves no column.
fn state_width(state: &State, row: &Row) -> usize {
    branch(state, row).chars().count() + row.state().len().max("cancelled".len())
}

fn branch(state: &State, row: &Row) -> &'static str {
    match row.kind {
        Kind::Run => "",
        Kind::Batch if state.is_folded(row) => "▸ ",
        Kind::Batch => "▾ ",
        Kind::Task { is_last: false, .. } => "├ ",
        Kind::Task { is_last: true, .. } => "└ ",
    }
}

fn day_and_minute(time: &str) -> String {
    time.chars().skip("2026-".len()).take("03-01 14:02".len()).collect()
}

/// In one unit, so that a run that has long been silent does not redraw the screen each second.
fn age(seconds: u64) -> String {
    match seconds {
        0..60 => format!("{seconds}s"),
        60..3600 => format!("{}m", seconds / 60),
        _ => format!("{}h", seconds / 3600),
    }
}

fn span(seconds: u64) -> String {
    match seconds {
        0 => "<1s".to_owned(),
        3600..360_000 => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
        _ => age(seconds),
    }
}

fn count(tokens: u64) -> String {
    match tokens {
        0..1000 => tokens.to_string(),
        1000..999_950 => format!("{:.1}k", tokens as f64 / 1e3),
        _ => format!("{:.1}M", tokens as f64 / 1e6),
    }
}

fn dollars(cost: f64) -> String {
    match cost {
        0.0 => "$0".to_owned(),
        ..0.001 => "<$.001".to_owned(),
        ..0.0995 => format!("${cost:.3}"),
        ..99.995 => format!("${cost:.2}"),
        _ => format!("${cost:.0}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_fit_their_six_columns() {
        assert_eq!([0, 59, 60, 3660, 360_000].map(span), ["<1s", "59s", "1m", "1h01m", "100h"]);
        assert_eq!([999, 1000, 999_949, 999_950].map(count), ["999", "1.0k", "999.9k", "1.0M"]);
        let costs = [0.0, 0.0002, 0.068, 99.99, 99.999];
        assert_eq!(costs.map(dollars), ["$0", "<$.001", "$0.068", "$99.99", "$100"]);
    }
}
