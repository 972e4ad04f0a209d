//! Server-sent events, read as leniently as their standard asks.

use std::mem::take;

#[derive(Debug, Default, PartialEq)]
pub struct Event {
    pub kind: String,
    pub data: Vec<u8>,
    pub id: Option<String>,
    pub retry_ms: Option<u64>,
}

#[derive(Default)]
pub struct EventReader {
    line: Vec<u8>,
    event: Event,
    /// Whether a line feed that comes next belongs to the line end before it.
    follows_return: bool,
}

impl EventReader {
    /// The events that these bytes complete.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<Event> {
        let mut events = Vec::new();
        for part in bytes.split_inclusive(|byte| matches!(byte, b'\r' | b'\n')) {
            let follows_return = std::mem::replace(&mut self.follows_return, part.ends_with(b"\r"));
            match part {
                b"\n" if follows_return => {}
                [text @ .., b'\r' | b'\n'] => {
                    self.line.extend_from_slice(text);
                    events.extend(self.end_line());
                }
                unfinished => self.line.extend_from_slice(unfinished),
            }
        }
        events
    }

    /// How many bytes of an unfinished event are held.
    pub fn held(&self) -> usize {
        self.line.len() + self.event.data.len()
    }

    fn end_line(&mut self) -> Option<Event> {
        let line = take(&mut self.line);
        if line.is_empty() {
            return Some(take(&mut self.event)).filter(|event| *event != Event::default());
        }
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
        let mut parts = line.splitn(2, |byte| *byte == b':');
        let (name, value) = (parts.next()?, parts.next().unwrap_or_default());
        let value = value.strip_prefix(b" ").unwrap_or(value);
        let (event, text) = (&mut self.event, || String::from_utf8_lossy(value).into_owned());
        match name {
            b"data" => event.data.extend(value.iter().chain(b"\n")),
            b"event" => event.kind = text(),
            b"id" => event.id = Some(text()),
            b"retry" => event.retry_ms = text().parse().ok().or(event.retry_ms),
            _ => {}
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::recorder::json::tests::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn odd_fields_and_line_ends_do_not_matter(end in "\n|\r|\r\n", size in 1..30usize) {
            let stream = "\u{feff}id: 1\nfoo: bar\nid: 2\nretry: 1.5\nevent:\ndata: a\ndata:b\n\n: ping\n\ndata: cut";
            let (stream, mut reader) = (stream.replace('\n', &end), EventReader::default());
            let events: Vec<_> = stream.as_bytes().chunks(size).flat_map(|it| reader.push(it)).collect();
            let expected = Event { data: b"a\nb\n".into(), id: Some("2".into()), ..Event::default() };
            prop_assert_eq!(events, [expected]);
        }
    }
}
