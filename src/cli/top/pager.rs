//! The end of a transcript or the start of a diff, and the part of it that is on the screen.

use std::collections::VecDeque;

use super::wrap::{Spans, push, wrap};
use crate::cli::terminal::Tone;

/// Beyond either of these the oldest lines are dropped.
const MOST_LINES: usize = 20_000;
const MOST_BYTES: usize = 4 << 20;

/// A longer line is cut in pieces, since each picture wraps its lines anew.
const LONGEST_LINE: usize = 16 << 10;

const TAB: &str = "    ";

#[derive(Default)]
pub struct Pager {
    is_diff: bool,
    lines: VecDeque<Spans>,
    bytes: usize,
    is_line_open: bool,
    has_dropped: bool,
    /// The first row on the screen. With none, the screen follows the end.
    top: Option<Position>,
    width: usize,
    height: usize,
}

/// A line, and one of the rows that it wraps to.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    line: usize,
    row: usize,
}

impl Pager {
    /// A diff is read from its start.
    pub fn for_diff() -> Self {
        Self { is_diff: true, top: Some(Position::default()), ..Self::default() }
    }

    pub fn is_diff(&self) -> bool {
        self.is_diff
    }

    /// Adds a line unless that could push the first one out. It leaves room for a last, short one.
    pub fn try_push_line(&mut self, tone: Tone, line: &str) -> bool {
        let bytes = line.len() + line.matches('\t').count() * TAB.len();
        let has_room = self.bytes + bytes <= MOST_BYTES
            && self.lines.len() + bytes.div_ceil(LONGEST_LINE) + 1 < MOST_LINES;
        if has_room {
            self.push(tone, line);
            self.push(tone, "\n");
        }
        has_room
    }

    pub fn push(&mut self, tone: Tone, text: &str) {
        for (index, part) in text.split('\n').enumerate() {
            if index > 0 {
                self.open_line();
                self.is_line_open = false;
            }
            self.extend_line(tone, part);
        }
    }

    pub fn fit(&mut self, width: usize, height: usize) {
        (self.width, self.height) = (width, height);
        self.scroll(0);
    }

    pub fn height(&self) -> usize {
        self.height
    }

    pub fn is_following(&self) -> bool {
        self.top.is_none()
    }

    /// Whether the screen is at the first line that is kept, and there were earlier ones.
    pub fn is_at_gap(&self) -> bool {
        self.has_dropped && self.top == Some(Position::default())
    }

    /// Scrolling to the end follows it again.
    pub fn scroll(&mut self, rows: isize) {
        let last = self.last_top();
        let top = self.top.unwrap_or(last);
        let top = match rows {
            isize::MIN => Position::default(),
            isize::MAX => last,
            _ if rows < 0 => self.above(top, rows.unsigned_abs()),
            _ => self.below(top, rows.unsigned_abs()),
        };
        self.top = (top < last).then_some(top);
    }

    pub fn on_screen(&self) -> impl Iterator<Item = Spans> {
        let top = self.top.unwrap_or_else(|| self.last_top());
        let rows = self.lines.iter().skip(top.line).flat_map(|line| wrap(line, self.width));
        rows.skip(top.row).take(self.height)
    }

    fn last_top(&self) -> Position {
        self.above(Position { line: self.lines.len(), row: 0 }, self.height)
    }

    fn above(&self, Position { mut line, mut row }: Position, rows: usize) -> Position {
        while row < rows && line > 0 {
            line -= 1;
            row += self.rows_of(line);
        }
        Position { line, row: row.saturating_sub(rows) }
    }

    fn below(&self, Position { mut line, row }: Position, rows: usize) -> Position {
        let mut row = row + rows;
        while line < self.lines.len()
            && let Some(further) = row.checked_sub(self.rows_of(line))
        {
            (line, row) = (line + 1, further);
        }
        Position { line, row }
    }

    fn rows_of(&self, line: usize) -> usize {
        wrap(&self.lines[line], self.width).len()
    }

    fn open_line(&mut self) -> &mut Spans {
        if !std::mem::replace(&mut self.is_line_open, true) {
            self.drop_oldest();
            self.lines.push_back(Spans::new());
        }
        self.lines.back_mut().expect("a line is open")
    }

    fn drop_oldest(&mut self) {
        while (self.lines.len() >= MOST_LINES || self.bytes > MOST_BYTES)
            && let Some(line) = self.lines.pop_front()
        {
            self.bytes -= bytes_of(&line);
            self.has_dropped = true;
            self.top = self.top.map(|Position { line, row }| match line.checked_sub(1) {
                Some(line) => Position { line, row },
                None => Position::default(),
            });
        }
    }

    fn extend_line(&mut self, tone: Tone, mut text: &str) {
        while !text.is_empty() {
            let line = self.open_line();
            let room = LONGEST_LINE.saturating_sub(bytes_of(line));
            let (piece, rest) = text.split_at(text.floor_char_boundary(room));
            let piece = piece.replace('\t', TAB);
            push(line, tone, &piece);
            self.bytes += piece.len();
            self.is_line_open = rest.is_empty();
            text = rest;
        }
    }
}

fn bytes_of(line: &Spans) -> usize {
    line.iter().map(|(_, text)| text.len()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn add(pager: &mut Pager, lines: impl IntoIterator<Item: ToString>) {
        for line in lines {
            pager.push(Tone::Plain, &(line.to_string() + "\n"));
        }
    }

    fn shown(pager: &Pager) -> Vec<String> {
        pager.on_screen().map(|row| row.into_iter().map(|(_, text)| text).collect()).collect()
    }

    #[test]
    fn it_follows_the_end_unless_it_is_scrolled_up() {
        let mut pager = Pager::default();
        pager.fit(5, 2);
        add(&mut pager, ["a", "bb cc dd", "e"]);
        assert_eq!(shown(&pager), ["  dd", "e"]);
        pager.scroll(-1);
        add(&mut pager, ["f"]);
        assert_eq!(shown(&pager), ["bb cc", "  dd"]);
        pager.scroll(-9);
        assert_eq!(shown(&pager), ["a", "bb cc"]);
        pager.scroll(3);
        add(&mut pager, ["g"]);
        assert_eq!(shown(&pager), ["f", "g"]);
    }

    #[test]
    fn a_diff_keeps_its_start_however_long_it_is() {
        for line in ["x".to_owned(), "\t".repeat(LONGEST_LINE)] {
            let mut pager = Pager::for_diff();
            add(&mut pager, ["first"]);
            while pager.try_push_line(Tone::Plain, &line) {}
            add(&mut pager, ["cut"]);
            pager.fit(9, 1);
            assert_eq!(shown(&pager), ["first"]);
        }
    }

    #[test]
    fn the_oldest_lines_go_and_the_screen_stays_where_it_is() {
        let mut pager = Pager::default();
        pager.fit(9, 1);
        add(&mut pager, 0..100);
        pager.scroll(-1);
        add(&mut pager, 100..MOST_LINES + 50);
        assert_eq!(shown(&pager), ["98"]);
        pager.scroll(isize::MIN);
        assert!(shown(&pager) == ["50"] && pager.is_at_gap());

        pager.push(Tone::Plain, &"é".repeat(MOST_BYTES));
        assert!(pager.lines.iter().map(bytes_of).sum::<usize>() <= MOST_BYTES + LONGEST_LINE);
    }
}
