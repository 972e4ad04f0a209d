//! Output that is read only once it is whole.

use super::{Emit, Piece};
use crate::run::text;

/// Finds the JSON values that start a line, among lines of anything else.
pub fn split(bytes: &[u8], emit: &mut Emit<'_>) {
    let mut text = text::mend_json(bytes);
    if text.contains('\r') {
        text = text.replace("\r\n", "\n").replace('\r', "\n").into();
    }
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
