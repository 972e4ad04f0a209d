//! Draws the state: a title, the list or the pager, and a footer.

mod columns;
mod list;

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};

use super::draft::Draft;
use super::pager::Pager;
use super::row::Kind;
use super::state::{Prompt, State};
use crate::cli::terminal::{Tone, one_line};

/// A lower window shows only rows, and the footer when it asks something.
const LOWEST_FRAMED: u16 = 6;

pub fn draw(frame: &mut Frame, state: &mut State) {
    let area = frame.area();
    let is_framed = area.height >= LOWEST_FRAMED;
    let body =
        if is_framed { Rect { y: area.y + 1, height: area.height - 2, ..area } } else { area };
    let (width, height) = (body.width.into(), body.height.into());
    let (title, lines) = match &mut state.pager {
        Some(pager) => {
            pager.fit(width, height);
            let span = |(tone, text)| Span::styled(text, style(tone));
            let lines = pager.on_screen().map(|row| row.into_iter().map(span).collect()).collect();
            (pager_title(state, width), lines)
        }
        None => (list::title(state, width), list::lines(state, width, height)),
    };
    for (line, row) in lines.into_iter().zip(body.rows()) {
        frame.render_widget(line, row);
    }
    if is_framed {
        frame.render_widget(title, Rect { height: 1, ..area });
    }
    if is_framed || state.prompt.is_some() || state.draft.is_some() {
        for (line, row) in footer(state, width).into_iter().rev().zip(area.rows().rev()) {
            frame.render_widget(ratatui::widgets::Clear, row);
            frame.render_widget(line, row);
        }
    }
}

fn pager_title(state: &State, width: usize) -> Line<'static> {
    let (Some(row), Some(pager)) = (state.selected(), &state.pager) else { return Line::default() };
    let place = match (pager.is_following(), row.is_under_way()) {
        (true, true) => "following",
        (true, false) => "end",
        (false, _) if pager.is_at_gap() => "`relay runs transcript` has the start",
        (false, _) => "more below",
    };
    let (id, word) = (row.run_id().unwrap_or_default(), columns::state_word(state, row));
    let of = if pager.is_diff() { "diff of " } else { "" };
    let name = format!(" {of}{id:.8}  {word}  {}  {}", row.target, row.project);
    spread(&name, &format!("{place} "), width).reversed()
}

/// Only a draft or an error may take more than one line.
fn footer(state: &State, width: usize) -> Vec<Line<'static>> {
    if let Some(draft) = &state.draft {
        return draft_lines(draft, width);
    }
    let (tone, text) = match &state.prompt {
        None => return vec![keys(state, width)],
        Some(Prompt::Cancel { id, is_batch: true }) => {
            (Tone::Warning, format!("Cancel batch {id:.8} and all its tasks? y/n"))
        }
        Some(Prompt::Cancel { id, .. }) => (Tone::Warning, format!("Cancel run {id:.8}? y/n")),
        Some(Prompt::Notice(notice)) => (Tone::Warning, (*notice).to_owned()),
        Some(Prompt::Receipt(receipt)) => (Tone::Good, receipt.clone()),
        Some(Prompt::Error(message)) => (Tone::Bad, format!("error: {}", one_line(message))),
    };
    let line = |row: Vec<(Tone, String)>| {
        Line::styled(row.into_iter().map(|(_, text)| text).collect::<String>(), style(tone).bold())
    };
    super::wrap::wrap(&vec![(tone, text)], width).into_iter().map(line).collect()
}

/// A long text shows its end, where the typing is.
fn draft_lines(Draft { run_id, message }: &Draft, width: usize) -> Vec<Line<'static>> {
    let (verb, other) =
        if message.now { ("Interrupt", "do not interrupt") } else { ("Send to", "interrupt") };
    let label = format!("{verb} {run_id:.8}: ");
    let (text, mut used) = (one_line(&message.text), label.len() + 1);
    let fits = |(_, symbol): &(usize, char)| {
        used += Span::raw(symbol.to_string()).width();
        used <= width
    };
    let start = text.char_indices().rev().take_while(fits).last().map_or(text.len(), |it| it.0);
    vec![
        Line::from_iter([label.bold(), text[start..].to_owned().into(), " ".reversed()]),
        key_line(&[("Tab", other), ("Enter", "send"), ("Esc", "back")], width),
    ]
}

/// The keys that do something now.
fn keys(state: &State, width: usize) -> Line<'static> {
    let mut keys = match (state.selected(), &state.pager) {
        (None, _) => Vec::new(),
        (_, Some(pager)) if pager.is_diff() => {
            vec![("PgUp/PgDn", "page"), ("↑↓", "scroll"), ("Esc", "back")]
        }
        (_, Some(_)) => {
            vec![("PgUp/PgDn", "page"), ("↑↓", "scroll"), ("End", "follow"), ("Esc", "back")]
        }
        (Some(row), None) => {
            let enter = match row.kind {
                Kind::Batch if state.is_folded(row) => "unfold",
                Kind::Batch => "fold",
                _ => "transcript",
            };
            let own = (row.kind == Kind::Batch).then_some(("t", "transcript"));
            [("PgUp/PgDn", "page"), ("↑↓", "move"), ("Enter", enter)]
                .into_iter()
                .chain(own)
                .collect()
        }
    };
    match state.selected() {
        Some(row) if row.is_under_way() => {
            keys.extend((row.kind != Kind::Batch).then_some(("s", "send")));
            keys.push(("c", "cancel"));
        }
        Some(_) if !state.pager.as_ref().is_some_and(Pager::is_diff) => keys.push(("d", "diff")),
        _ => {}
    }
    keys.push(("q", "quit"));
    key_line(&keys, width)
}

/// A narrow window leaves the first ones out.
fn key_line(keys: &[(&'static str, &str)], width: usize) -> Line<'static> {
    let line = |from: usize| -> Line<'static> {
        let spans = |(key, does): &(&'static str, &str)| [key.bold(), format!(" {does}   ").dim()];
        keys[from..].iter().flat_map(spans).collect()
    };
    (0..keys.len()).map(line).find(|line| line.width() <= width + 3).unwrap_or_default()
}

/// One text at each end of a line, or only the left one if there is no room for both.
fn spread(left: &str, right: &str, width: usize) -> Line<'static> {
    match width.checked_sub(Span::raw(right).width() + 1).filter(|room| *room >= width / 2) {
        Some(room) => Line::raw(format!("{} {right}", fitted(left, room))),
        None => Line::raw(fitted(left, width)),
    }
}

/// Anyone's text, made safe and exactly `width` columns wide.
fn fitted(text: &str, width: usize) -> String {
    let text = Span::raw(one_line(text));
    let mut shown = text.content.to_string();
    if text.width() > width {
        let mut used = 0;
        let symbols = text.styled_graphemes(Style::new()).map(|grapheme| grapheme.symbol);
        let fits = |symbol: &&str| {
            used += Span::raw(*symbol).width();
            used < width
        };
        shown = symbols.take_while(fits).chain((width > 0).then_some("…")).collect();
    }
    let padding = width.saturating_sub(Span::raw(&shown).width());
    shown + &" ".repeat(padding)
}

fn style(tone: Tone) -> Style {
    match tone {
        Tone::Plain => Style::new(),
        Tone::Strong => Style::new().bold(),
        Tone::Dim | Tone::Gutter => Style::new().dim(),
        Tone::Active => Style::new().cyan(),
        Tone::Good => Style::new().green(),
        Tone::Warning => Style::new().yellow(),
        Tone::Bad => Style::new().red(),
    }
}
