//! The list of runs.

use ratatui::style::Stylize;
use ratatui::text::{Line, Span};

use super::columns::{Column, Layout};
use super::{fitted, spread, style};
use crate::cli::terminal::Tone;
use crate::cli::top::row::{Kind, Row, tally};
use crate::cli::top::state::State;

const EMPTY: [&str; 6] = [
    "",
    "  No runs yet. Start one in another terminal, and it appears here:",
    "",
    "      relay run --detach \"Explain this project\"",
    "",
    "  So do the runs of MCP clients, pi and `relay serve`, unless history is off.",
];

/// A lower list has no heading, and no line about the selected run.
const LOWEST_FRAMED: usize = 6;

pub fn title(state: &State, width: usize) -> Line<'static> {
    let runs = tally(state.rows().iter().filter(|row| row.kind != Kind::Batch));
    let (place, places) = state.position();
    let position = if places == 0 { String::new() } else { format!("{place}/{places} ") };
    spread(&format!(" relay top  {runs}"), &position, width).reversed()
}

pub fn lines(state: &mut State, width: usize, height: usize) -> Vec<Line<'static>> {
    let is_framed = height >= LOWEST_FRAMED;
    state.fit(if is_framed { height - 2 } else { height });
    let Some(selected) = state.selected() else { return EMPTY.map(Line::raw).into() };
    let layout = Layout::new(state, width);
    let row = |(row, is_selected): (&Row, bool)| {
        let line = line(&layout, |column| {
            let (tone, text) = column.cell(state, row);
            (if is_selected { Tone::Plain } else { tone }, text)
        });
        if is_selected { line.reversed() } else { line }
    };
    let mut lines: Vec<_> = state.on_screen().map(row).collect();
    if is_framed {
        lines.insert(0, line(&layout, |column| (Tone::Strong, column.heading().to_owned())));
        lines.resize(height - 1, Line::default());
        let id = selected.run_id().map(|id| format!("{id:.8}  ")).unwrap_or_default();
        lines.push(Line::raw(fitted(&format!("{id}{}", selected.task), width)).dim());
    }
    lines
}

fn line(layout: &Layout, cell: impl Fn(Column) -> (Tone, String)) -> Line<'static> {
    let mut line = Line::default();
    for &(column, width) in &layout.columns {
        let (tone, text) = cell(column);
        let text = if column.is_number() { format!("{text:>width$}") } else { text };
        line.push_span(Span::styled(fitted(&text, width), style(tone)));
        line.push_span(" ".repeat(layout.gap));
    }
    line
}
