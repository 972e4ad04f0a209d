//! Prints text within a terminal's width. A pipe has no width, and gets each line whole.

use std::io;

use console::{Term, measure_text_width, truncate_str};

use super::wrap::{Spans, wrap};
use super::{Tone, note, print, print_styled, printable};

/// The columns of stdout, if it is a terminal.
pub fn width() -> Option<usize> {
    width_of(&Term::stdout())
}

fn width_of(stream: &Term) -> Option<usize> {
    stream.size_checked().map(|(_, columns)| columns.into())
}

/// Cuts a text to so many columns, but only for a terminal.
pub fn shortened(text: &str, columns: usize) -> String {
    if width().is_some() {
        truncate_str(&printable(text), columns, "…").into()
    } else {
        text.into()
    }
}

pub fn print_wrapped(text: &str) -> io::Result<()> {
    match width() {
        Some(width) => print_styled(rows(text, width).join("\n")),
        None => print(text),
    }
}

pub fn note_wrapped(text: &str) {
    note(rows(text, width_of(&Term::stderr()).unwrap_or(usize::MAX)).join("\n"));
}

/// Prints text in a column to the right of its label, or below it if that leaves little room.
pub fn print_beside(label: &[(Tone, &str)], text: &str) -> io::Result<()> {
    const INDENT_BELOW: usize = 2;

    let width = width().unwrap_or(usize::MAX);
    let label: Spans = label.iter().map(|(tone, text)| (*tone, printable(text).into())).collect();
    let label_width: usize = label.iter().map(|(_, text)| measure_text_width(text)).sum();
    let is_beside = label_width <= width / 3;
    let indent = if is_beside { label_width + 1 } else { INDENT_BELOW };
    let paint = |row: &Spans| row.iter().map(|(tone, text)| tone.paint(text).to_string()).collect();
    let label: Vec<String> = wrap(&label, width).iter().map(paint).collect();
    let next_row = format!("\n{}", " ".repeat(indent));
    let text = rows(text, width.saturating_sub(indent)).join(&next_row);
    let gap = if is_beside { " " } else { &next_row };
    print_styled(format!("{}{gap}{text}", label.join("\n")).trim_end())
}

/// Makes a text [`printable`], and breaks each line of it that is wider than this.
pub(super) fn rows(text: &str, width: usize) -> Vec<String> {
    let break_line = |line: &str| {
        // A tab's width depends on where it stands.
        let spaced = line.replace('\t', "    ");
        if measure_text_width(&spaced) <= width {
            return vec![spaced];
        }
        let unindented = vec![(Tone::Gutter, String::new()), (Tone::Plain, spaced)];
        let join = |row: Spans| row.into_iter().map(|(_, text)| text).collect();
        wrap(&unindented, width.max(1)).into_iter().map(join).collect()
    };
    printable(text).split('\n').flat_map(break_line).collect()
}
