//! Splits bytes into frames, however they are cut up on the way. What frames mean is up to rules.

use std::borrow::Cow;
use std::mem::take;

use serde_json::{Value, json};

use crate::job::text;
use crate::provider::spec::Framing;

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
    /// The unfinished line, character or document.
    pending: Vec<u8>,
    /// The earlier `data:` lines of an unfinished event.
    data: Vec<u8>,
    /// Whether the unfinished event is named `error`.
    is_error: bool,
    rest: Rest,
}

/// What becomes of the rest of the current line or document.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Rest {
    Kept,
    Noise,
    Dropped,
}

impl Framer {
    pub fn new(framing: Framing, limit: usize) -> Self {
        Self {
            framing,
            limit,
            pending: Vec::new(),
            data: Vec::new(),
            is_error: false,
            rest: Rest::Kept,
        }
    }

    pub fn push(&mut self, bytes: &[u8], emit: &mut Emit<'_>) {
        match self.framing {
            Framing::Text => self.push_text(bytes, emit),
            Framing::Json => self.keep(bytes, emit),
            Framing::Jsonl | Framing::Sse => {
                for part in bytes.split_inclusive(|byte| *byte == b'\n') {
                    self.push_line_part(part, emit);
                }
            }
        }
    }

    pub fn finish(&mut self, emit: &mut Emit<'_>) {
        match self.framing {
            Framing::Text => emit(Piece::Text(&String::from_utf8_lossy(&take(&mut self.pending)))),
            Framing::Json => split_document(&take(&mut self.pending), emit),
            Framing::Jsonl | Framing::Sse => {
                self.end_line(emit);
                self.end_event(emit);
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

    fn keep(&mut self, bytes: &[u8], emit: &mut Emit<'_>) {
        if self.rest == Rest::Kept && !self.has_room_for(bytes) {
            (self.pending, self.data, self.rest) = (Vec::new(), Vec::new(), Rest::Dropped);
            emit(Piece::TooLong(self.limit));
        }
        match self.rest {
            Rest::Kept => self.pending.extend_from_slice(bytes),
            Rest::Noise => emit(Piece::Noise(bytes)),
            Rest::Dropped => {}
        }
    }

    fn has_room_for(&self, bytes: &[u8]) -> bool {
        self.pending.len() + self.data.len() + bytes.len() <= self.limit
    }

    fn push_line_part(&mut self, part: &[u8], emit: &mut Emit<'_>) {
        let ends_line = part.ends_with(b"\n");
        if self.rest == Rest::Kept && self.pending.is_empty() {
            let cannot_be_frame =
                part.first().is_some_and(|first| first.is_ascii_graphic() && *first != b'{');
            if self.framing == Framing::Jsonl && cannot_be_frame {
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
        if self.framing == Framing::Sse {
            self.read_event_line(line, emit);
        } else {
            emit(object_or_noise(line));
        }
    }

    fn read_event_line(&mut self, line: &[u8], emit: &mut Emit<'_>) {
        let field = without_bom(line);
        let colon = field.iter().position(|byte| *byte == b':').unwrap_or(field.len());
        let (name, value) = (&field[..colon], field.get(colon + 1..).unwrap_or_default());
        match name {
            // Some servers leave out the blank line, so data that is whole does not wait for it.
            b"data" => match self.data.is_empty().then(|| parse(value)).flatten() {
                Some(frame) => emit(self.frame(frame)),
                None => self.data.extend_from_slice(value),
            },
            b"event" => self.is_error = value.trim_ascii() == b"error",
            b"error" => emit(Piece::Frame(as_error(parse_or_quote(value)))),
            _ if field.trim_ascii().is_empty() => self.end_event(emit),
            b"" | b"id" | b"retry" => {}
            // The lines of a value that is printed over many are indented.
            _ if field.starts_with(b"{") => emit(object_or_noise(line)),
            _ => emit(Piece::Noise(line)),
        }
    }

    fn end_event(&mut self, emit: &mut Emit<'_>) {
        let data = take(&mut self.data);
        if self.is_error && !data.is_empty() {
            emit(self.frame(parse_or_quote(&data)));
        } else if !data.is_empty() {
            emit(parse(&data).map_or_else(|| noise(&data), Piece::Frame));
        }
        self.is_error = false;
    }

    fn frame(&mut self, data: Value) -> Piece<'static> {
        Piece::Frame(if take(&mut self.is_error) { as_error(data) } else { data })
    }
}

/// Rules do not see an event's name, so the data of an error is put under that key.
fn as_error(data: Value) -> Value {
    if data.get("error").is_some() { data } else { json!({ "error": data }) }
}

fn parse_or_quote(bytes: &[u8]) -> Value {
    parse(bytes).unwrap_or_else(|| String::from_utf8_lossy(bytes.trim_ascii()).into())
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

fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

fn parse(bytes: &[u8]) -> Option<Value> {
    let bytes = without_bom(bytes);
    let sound = str::from_utf8(bytes).ok().and_then(|text| serde_json::from_str(text).ok());
    sound.or_else(|| match text::mend_json(bytes) {
        Cow::Owned(mended) => serde_json::from_str(&mended).ok(),
        Cow::Borrowed(_) => None,
    })
}

/// Finds the JSON values that start a line, among lines of anything else.
fn split_document(bytes: &[u8], emit: &mut Emit<'_>) {
    let text = text::mend_json(without_bom(bytes));
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let mut values = serde_json::Deserializer::from_str(rest).into_iter();
        let read = match rest.starts_with(['{', '[']).then(|| values.next()).flatten() {
            Some(Ok(frame)) => {
                emit(Piece::Frame(frame));
                values.byte_offset()
            }
            // What lies inside a broken value must not pass for a value of its own.
            failed => {
                let lines = match failed {
                    Some(Err(error)) if error.is_eof() => usize::MAX,
                    Some(Err(error)) => error.line().saturating_sub(1).max(1),
                    _ => 1,
                };
                let length = rest.split_inclusive('\n').take(lines).map(str::len).sum();
                emit(Piece::Noise(&rest.as_bytes()[..length]));
                length
            }
        };
        rest = rest[read..].trim_start();
    }
}
