//! Server-sent events, a line at a time.

use std::mem::take;

use serde_json::{Value, json};

use super::{Emit, Piece, noise, object_or_noise, parse};

#[derive(Default)]
pub struct Events {
    /// The `data:` lines of the current event.
    data: Vec<u8>,
    /// Whether `data` was a whole value, and has been passed on.
    is_sent: bool,
    /// Whether the current event is named `error`.
    is_error: bool,
}

impl Events {
    /// How many bytes wait for the rest of their frame.
    pub fn held(&self) -> usize {
        if self.is_sent { 0 } else { self.data.len() }
    }

    pub fn read_line(&mut self, line: &[u8], emit: &mut Emit<'_>) {
        let colon = line.iter().position(|byte| *byte == b':').unwrap_or(line.len());
        let (name, value) = (&line[..colon], line.get(colon + 1..).unwrap_or_default());
        match name {
            b"data" => self.read_data(value, emit),
            b"event" => self.is_error = value.trim_ascii() == b"error",
            b"error" => emit(Piece::Frame(as_error(parse_or_quote(value)))),
            _ if line.trim_ascii().is_empty() => self.end_event(emit),
            b"" | b"id" | b"retry" => {}
            // The lines of a value that is printed over many are indented.
            _ if line.starts_with(b"{") => emit(object_or_noise(line)),
            _ => emit(Piece::Noise(line)),
        }
    }

    /// Some servers leave out the blank line, so data that is whole does not wait for it.
    fn read_data(&mut self, value: &[u8], emit: &mut Emit<'_>) {
        if take(&mut self.is_sent) {
            self.data.clear();
        }
        if self.data.is_empty()
            && let Some(frame) = parse(value)
        {
            self.is_sent = true;
            emit(Piece::Frame(if take(&mut self.is_error) { as_error(frame) } else { frame }));
        }
        self.data.extend_from_slice(value);
    }

    pub fn end_event(&mut self, emit: &mut Emit<'_>) {
        match take(self) {
            Self { data, .. } if data.is_empty() => {}
            // The name may follow the data, which is then passed on again as what it is.
            Self { data, is_error: true, .. } => {
                emit(Piece::Frame(as_error(parse_or_quote(&data))))
            }
            Self { is_sent: true, .. } => {}
            Self { data, .. } => emit(parse(&data).map_or_else(|| noise(&data), Piece::Frame)),
        }
    }
}

/// Rules do not see an event's name, so the data of an error is put under that key.
fn as_error(data: Value) -> Value {
    if data.get("error").is_some() { data } else { json!({ "error": data }) }
}

fn parse_or_quote(bytes: &[u8]) -> Value {
    parse(bytes).unwrap_or_else(|| String::from_utf8_lossy(bytes.trim_ascii()).into())
}
