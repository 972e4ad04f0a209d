//! Splits bytes into frames, however they are cut up on the way. What frames mean is up to rules.

mod array;
mod document;
mod sse;

use std::borrow::Cow;
use std::mem::take;
use std::sync::LazyLock;

use regex::bytes::Regex;
use serde_json::Value;

use self::array::Array;
use self::sse::Events;
use crate::provider::spec::Framing;
use crate::run::text;

pub enum Piece<'a> {
    Frame(Value),
    /// A part of unframed output that is itself the answer.
    Text(&'a str),
    Noise(&'a [u8]),
    /// Noise that begins as a frame does.
    Damaged(&'a [u8]),
    /// A frame over this limit was dropped.
    TooLong(usize),
}

type Emit<'e> = dyn FnMut(Piece<'_>) + 'e;

pub struct Framer {
    framing: Framing,
    limit: usize,
    /// Whether the items of an array among the lines are frames.
    splits_arrays: bool,
    /// The unfinished line, character or document.
    pending: Vec<u8>,
    rest: Rest,
    /// Whether the last byte was a CR, so that an LF would end no further line.
    after_cr: bool,
    events: Events,
    array: Option<Array>,
}

/// What becomes of the rest of the current line or document.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Rest {
    Kept,
    Noise,
    Dropped,
}

impl Framer {
    pub fn new(framing: Framing, limit: usize, splits_arrays: bool) -> Self {
        Self {
            framing,
            limit,
            splits_arrays,
            pending: Vec::new(),
            rest: Rest::Kept,
            after_cr: false,
            events: Events::default(),
            array: None,
        }
    }

    pub fn push(&mut self, bytes: &[u8], emit: &mut Emit<'_>) {
        match self.framing {
            Framing::Text => self.push_text(bytes, emit),
            Framing::Json => self.keep(bytes, emit),
            Framing::Jsonl | Framing::Sse => self.push_lines(bytes, emit),
        }
    }

    pub fn finish(&mut self, emit: &mut Emit<'_>) {
        match self.framing {
            Framing::Text => emit(Piece::Text(&String::from_utf8_lossy(&take(&mut self.pending)))),
            Framing::Json => document::split(&plain(&take(&mut self.pending)), emit),
            Framing::Jsonl | Framing::Sse => {
                self.end_line(emit);
                self.events.end_event(emit);
                if let Some(mut array) = self.array.take() {
                    array.abandon_item(emit);
                }
            }
        }
    }

    fn push_text(&mut self, bytes: &[u8], emit: &mut Emit<'_>) {
        self.pending.extend_from_slice(bytes);
        let last_invalid =
            self.pending.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let is_unfinished =
            str::from_utf8(last_invalid).is_err_and(|error| error.error_len().is_none());
        let whole = self.pending.len() - if is_unfinished { last_invalid.len() } else { 0 };
        emit(Piece::Text(&String::from_utf8_lossy(&self.pending[..whole])));
        self.pending.drain(..whole);
    }

    /// A lone CR ends a line too: SSE allows it, and a spinner draws itself with it.
    fn push_lines(&mut self, bytes: &[u8], emit: &mut Emit<'_>) {
        for part in bytes.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
            let after_cr = std::mem::replace(&mut self.after_cr, part.ends_with(b"\r"));
            match part {
                b"\n" if after_cr => {}
                [line @ .., b'\r'] => {
                    self.push_line_part(line, emit);
                    self.push_line_part(b"\n", emit);
                }
                _ => self.push_line_part(part, emit),
            }
        }
    }

    fn keep(&mut self, bytes: &[u8], emit: &mut Emit<'_>) {
        if self.rest == Rest::Kept && !self.has_room_for(bytes) {
            (self.pending, self.rest) = (Vec::new(), Rest::Dropped);
            (self.events, self.array) = (Events::default(), None);
            emit(Piece::TooLong(self.limit));
        }
        match self.rest {
            Rest::Kept => self.pending.extend_from_slice(bytes),
            Rest::Noise => emit(Piece::Noise(bytes)),
            Rest::Dropped => {}
        }
    }

    fn has_room_for(&self, bytes: &[u8]) -> bool {
        let held = self.events.held() + self.array.as_ref().map_or(0, Array::held);
        held + self.pending.len() + bytes.len() <= self.limit
    }

    fn push_line_part(&mut self, part: &[u8], emit: &mut Emit<'_>) {
        let ends_line = part.ends_with(b"\n");
        if self.rest == Rest::Kept && self.pending.is_empty() {
            let cannot_be_frame = part
                .first()
                .is_some_and(|first| first.is_ascii_graphic() && !matches!(first, b'{' | b'['));
            if self.framing == Framing::Jsonl && self.array.is_none() && cannot_be_frame {
                // It is passed on as it comes, however long it gets.
                self.rest = Rest::Noise;
            } else if ends_line && self.has_room_for(part) {
                return self.read_line(part, emit);
            }
        }
        self.keep(part, emit);
        if ends_line {
            self.end_line(emit);
        }
    }

    fn end_line(&mut self, emit: &mut Emit<'_>) {
        let line = take(&mut self.pending);
        if std::mem::replace(&mut self.rest, Rest::Kept) == Rest::Kept {
            self.read_line(&line, emit);
        }
    }

    fn read_line(&mut self, line: &[u8], emit: &mut Emit<'_>) {
        let line = plain(line);
        let Some(line) = self.read_array(&line, emit) else { return };
        if self.framing == Framing::Sse {
            self.events.read_line(line, emit);
        } else {
            emit(object_or_noise(line));
        }
    }

    /// Returns what of the line belongs to no array.
    fn read_array<'l>(&mut self, mut line: &'l [u8], emit: &mut Emit<'_>) -> Option<&'l [u8]> {
        if self.splits_arrays && self.array.is_none() && array::is_opened_by(line) {
            (self.array, line) = (Some(Array::default()), &line[1..]);
        }
        let Some(array) = &mut self.array else { return Some(line) };
        let outside = array.read_line(line, emit)?;
        self.array = None;
        Some(outside)
    }
}

/// Removes a byte order mark and terminal escapes, neither of which JSON can hold.
fn plain(bytes: &[u8]) -> Cow<'_, [u8]> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?x-u)
              \x1b \[ [0-?]* [\x20-/]* [@-~]                    # CSI, such as a colour
            | \x1b [\]PX^_] [^\x07\x1b\n]* (?: \x07 | \x1b \\ ) # OSC, DCS and their kin
            | \x1b [\x20-/]* [0-~]                              # the short ones
            | [\x07\x08\x0f]                                    # bell, backspace, shift in";
        Regex::new(pattern).expect("a valid pattern")
    });
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let has_escapes = b"\x1b\x07\x08".iter().any(|control| bytes.contains(control));
    if has_escapes { ESCAPE.replace_all(bytes, b"") } else { bytes.into() }
}

fn object_or_noise(line: &[u8]) -> Piece<'_> {
    parse(line).filter(Value::is_object).map_or_else(|| noise(line), Piece::Frame)
}

fn noise(bytes: &[u8]) -> Piece<'_> {
    if bytes.trim_ascii_start().starts_with(b"{\"") {
        Piece::Damaged(bytes)
    } else {
        Piece::Noise(bytes)
    }
}

fn parse(bytes: &[u8]) -> Option<Value> {
    let sound = str::from_utf8(bytes).ok().and_then(|text| serde_json::from_str(text).ok());
    sound.or_else(|| match text::mend_json(bytes) {
        Cow::Owned(mended) => serde_json::from_str(&mended).ok(),
        Cow::Borrowed(_) => None,
    })
}

#[cfg(test)]
mod tests;
