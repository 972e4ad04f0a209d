//! Breaks a line into rows. ratatui's own wrapping can neither indent nor count them.

use ratatui::style::Style;
use ratatui::text::Span;

use super::Tone;

pub type Spans = Vec<(Tone, String)>;

/// Stands before the later rows of a line that has no gutter.
const INDENT: &str = "  ";

/// Breaks after a space where it can. There is always at least one row.
pub fn wrap(line: &Spans, width: usize) -> Vec<Spans> {
    let gutter = line.first().filter(|(tone, _)| *tone == Tone::Gutter);
    let indent = gutter.map_or(INDENT, |(_, text)| text);
    let indent = if Span::raw(indent).width() * 2 < width { indent } else { "" };
    let indent_width = Span::raw(indent).width();

    let spans: Vec<_> = line.iter().map(|(tone, text)| (*tone, Span::raw(text))).collect();
    let cells: Vec<_> = spans
        .iter()
        .flat_map(|(tone, span)| span.styled_graphemes(Style::new()).map(|it| (*tone, it.symbol)))
        .collect();
    let (mut rows, mut rest) = (Vec::new(), &cells[..]);
    loop {
        let is_first = rows.is_empty();
        let room = if is_first { width } else { width - indent_width };
        let (taken, after) = rest.split_at(row_length(rest, room, is_first));
        let mut row = if is_first { Vec::new() } else { vec![(Tone::Gutter, indent.to_owned())] };
        taken.iter().for_each(|(tone, symbol)| push(&mut row, *tone, symbol));
        rows.push(row);
        rest = &after[after.iter().take_while(|(_, symbol)| *symbol == " ").count()..];
        if rest.is_empty() {
            return rows;
        }
    }
}

/// Adds to the last span if that has the same tone.
pub fn push(spans: &mut Spans, tone: Tone, text: &str) {
    match spans.last_mut() {
        Some((last, so_far)) if *last == tone => so_far.push_str(text),
        _ => spans.push((tone, text.to_owned())),
    }
}

/// How many of the cells go in the next row.
fn row_length(cells: &[(Tone, &str)], room: usize, has_mark: bool) -> usize {
    let mut used = 0;
    let overflows = |(_, symbol): &(Tone, &str)| {
        used += Span::raw(*symbol).width();
        used > room
    };
    let Some(fitting) = cells.iter().position(overflows) else { return cells.len() };
    // A break within the mark or the indentation would leave a row with no text.
    let is_space = |(_, symbol): &(Tone, &str)| *symbol == " ";
    let mark = usize::from(has_mark);
    let text = mark + cells[mark..].iter().take_while(|cell| is_space(cell)).count();
    let space = cells[..=fitting].iter().rposition(is_space).filter(|at| *at > text);
    space.unwrap_or(fitting).max(1)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::manifest::testing::seeded;

    fn rows(line: &[(Tone, &str)], width: usize) -> Vec<String> {
        let line = line.iter().map(|(tone, text)| (*tone, (*text).to_owned())).collect();
        let text = |row: Spans| row.into_iter().map(|(_, text)| text).collect();
        wrap(&line, width).into_iter().map(text).collect()
    }

    #[test]
    fn later_rows_are_indented_or_repeat_the_gutter() {
        assert_eq!(rows(&[], 9), [""]);
        assert_eq!(rows(&[(Tone::Plain, "● one two three")], 9), ["● one two", "  three"]);
        assert_eq!(rows(&[(Tone::Gutter, "┊ "), (Tone::Dim, "abcdefg")], 6), ["┊ abcd", "┊ efg"]);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn every_row_fits_and_only_spaces_are_lost(text in "[a é漢]{0,40}", width in 2..20usize) {
            let rows = rows(&[(Tone::Plain, &text)], width);
            prop_assert!(rows.iter().all(|row| Span::raw(row).width() <= width), "{rows:?}");
            prop_assert_eq!(rows.concat().replace(' ', ""), text.replace(' ', ""));
        }
    }
}
