//! A JSON array of frames, a line at a time. Each is passed on as soon as it is whole, so an array
//! that is cut short still tells what happened until then.

use std::mem::take;

use super::{Emit, Piece, parse};

/// Whether the line starts like an array of objects, and not like `[warn]`.
pub fn is_opened_by(line: &[u8]) -> bool {
    line.strip_prefix(b"[").is_some_and(|rest| matches!(rest.trim_ascii_start(), [] | [b'{', ..]))
}

/// The unfinished item of an array that has been opened.
#[derive(Default)]
pub struct Array {
    item: Vec<u8>,
    depth: usize,
    in_string: bool,
    after_backslash: bool,
}

impl Array {
    pub fn held(&self) -> usize {
        self.item.len()
    }

    /// Returns the rest of the line if the array ends in it, well or not.
    pub fn read_line<'l>(&mut self, line: &'l [u8], emit: &mut Emit<'_>) -> Option<&'l [u8]> {
        // What lies inside an item is indented, and a string does not span lines.
        if self.in_string || self.depth > 0 && line.starts_with(b"{") {
            self.abandon_item(emit);
            return Some(line);
        }
        for (index, &byte) in line.iter().enumerate() {
            match byte {
                _ if self.depth > 0 || byte == b'{' => self.push(byte, emit),
                b']' => return Some(&line[index + 1..]),
                _ if byte == b',' || byte.is_ascii_whitespace() => {}
                _ => return Some(&line[index..]),
            }
        }
        None
    }

    pub fn abandon_item(&mut self, emit: &mut Emit<'_>) {
        emit(broken(&take(&mut self.item)));
    }

    fn push(&mut self, byte: u8, emit: &mut Emit<'_>) {
        self.item.push(byte);
        match byte {
            _ if take(&mut self.after_backslash) => {}
            b'"' => self.in_string = !self.in_string,
            _ if self.in_string => self.after_backslash = byte == b'\\',
            b'{' => self.depth += 1,
            b'}' => self.depth -= 1,
            _ => {}
        }
        if self.depth == 0 {
            let item = take(&mut self.item);
            emit(parse(&item).map_or_else(|| broken(&item), Piece::Frame));
        }
    }
}

fn broken(item: &[u8]) -> Piece<'_> {
    let has_field = item.get(1..).is_some_and(|rest| rest.trim_ascii_start().starts_with(b"\""));
    if has_field { Piece::Damaged(item) } else { Piece::Noise(item) }
}
