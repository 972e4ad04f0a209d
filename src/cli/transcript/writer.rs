//! Lays a transcript out in blocks, and lets no control character through.

use std::mem::{replace, take};

use super::styled::Styled;
use crate::cli::terminal::{Tone, one_line, printable};

/// More line breaks in a row than this are shown as this many.
const MOST_BREAKS: usize = 3;

/// Lines that belong together. A blank line sets one block apart from the next.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Block {
    Facts,
    Task,
    Message,
    Reasoning,
    Steps,
}

#[derive(Default)]
pub struct Writer {
    untaken: Styled,
    block: Option<Block>,
    has_begun: bool,
    is_line_open: bool,
    /// Line breaks wait for more text, so that no block ends with blank lines.
    held_breaks: usize,
    /// A carriage return waits too, since it may be half of a line break.
    held_return: bool,
}

impl Writer {
    pub fn take(&mut self) -> Styled {
        take(&mut self.untaken)
    }

    /// Begins a line, which stays open for [`Self::add`].
    pub fn line(&mut self, block: Block, tone: Tone, text: &str) {
        if self.block == Some(block) {
            self.end_line();
        } else {
            self.begin(block);
        }
        self.add(tone, text);
    }

    pub fn add(&mut self, tone: Tone, text: &str) {
        self.untaken.push(tone, &one_line(text));
        self.is_line_open = true;
    }

    /// Adds text of any number of lines. Each is indented, so none can pass for relay's own.
    pub fn prose(&mut self, block: Block, text: &str) {
        if self.block.is_some_and(|open| open != block) && text.trim().is_empty() {
            return;
        }
        let text = if take(&mut self.held_return) { &format!("\r{text}") } else { text };
        let shown = printable(text.strip_suffix('\r').unwrap_or(text));
        for (index, line) in shown.split('\n').enumerate() {
            self.held_breaks += usize::from(index > 0);
            if !line.is_empty() {
                self.continue_prose(block, line);
            }
        }
        self.held_return = text.ends_with('\r');
    }

    pub fn end_line(&mut self) {
        if take(&mut self.is_line_open) {
            self.untaken.push(Tone::Plain, "\n");
        }
    }

    /// What comes next is a new block, even if it is of the same kind.
    pub fn end_block(&mut self) {
        self.end_line();
        (self.block, self.held_breaks, self.held_return) = (None, 0, false);
    }

    fn begin(&mut self, block: Block) {
        self.end_block();
        if replace(&mut self.has_begun, true) {
            self.untaken.push(Tone::Plain, "\n");
        }
        self.block = Some(block);
    }

    fn continue_prose(&mut self, block: Block, text: &str) {
        let (mark, gutter, tone) = match block {
            Block::Task => (None, "> ", Tone::Plain),
            Block::Reasoning => (None, "┊ ", Tone::Dim),
            _ => (Some("● "), "  ", Tone::Plain),
        };
        if self.block != Some(block) {
            self.begin(block);
            let (tone, mark) = mark.map_or((Tone::Gutter, gutter), |mark| (Tone::Strong, mark));
            self.untaken.push(tone, mark);
        }
        for left in (0..take(&mut self.held_breaks).min(MOST_BREAKS)).rev() {
            self.untaken.push(Tone::Plain, "\n");
            self.untaken.push(Tone::Gutter, if left == 0 { gutter } else { gutter.trim_end() });
        }
        self.untaken.push(tone, text);
        self.is_line_open = true;
    }
}
