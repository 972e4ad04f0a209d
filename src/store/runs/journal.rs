//! A run's journal: its events as numbered JSON lines.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::run::Event;
use crate::store::StoreError;

const VERSION: u32 = 1;

/// One read gives about this many bytes at most, however long the journal is.
const BYTES_PER_READ: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry<E = Event> {
    version: u32,
    /// The event's place in its run, from 0.
    pub seq: u64,
    /// Unknown for a run that an earlier relay recorded.
    pub time: Option<Timestamp>,
    #[serde(flatten)]
    pub event: E,
}

impl<E> Entry<E> {
    pub fn new(seq: u64, time: Option<Timestamp>, event: E) -> Self {
        Self { version: VERSION, seq, time, event }
    }
}

/// Reads a journal that may still be growing.
pub struct JournalReader {
    path: PathBuf,
    file: BufReader<File>,
    /// The start of a line whose end has not been written yet.
    line: Vec<u8>,
}

impl JournalReader {
    /// Gives nothing for a run that has no journal.
    pub fn open(path: PathBuf) -> Result<Option<Self>, StoreError> {
        match File::open(&path) {
            Ok(file) => Ok(Some(Self { path, file: BufReader::new(file), line: Vec::new() })),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(StoreError::at(&path)(error)),
        }
    }

    /// The next entries. There are none when all that has been written so far has been read.
    pub fn read(&mut self) -> Result<Vec<Entry>, StoreError> {
        self.read_lines().map_err(StoreError::at(&self.path))
    }

    fn read_lines(&mut self) -> io::Result<Vec<Entry>> {
        let (mut entries, mut bytes) = (Vec::new(), 0);
        while bytes < BYTES_PER_READ
            && self.file.read_until(b'\n', &mut self.line)? > 0
            && self.line.ends_with(b"\n")
        {
            bytes += self.line.len();
            entries.push(parse(&self.line)?);
            self.line.clear();
        }
        Ok(entries)
    }
}

fn parse(line: &[u8]) -> io::Result<Entry> {
    match serde_json::from_slice::<Entry>(line) {
        Ok(entry) if entry.version == VERSION => Ok(entry),
        _ => Err(io::Error::other("it is damaged, or was written by a newer relay")),
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use proptest::prelude::*;

    use super::*;
    use crate::manifest::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_growing_journal_gives_each_event_once_wherever_it_is_cut(
            texts in prop::collection::vec("[a\n\"é]{0,4}", 0..6),
            step in 1..90usize,
        ) {
            let entry = |(seq, text)| Entry::new(seq, None, Event::Text { text });
            let written: Vec<_> = (0..).zip(texts).map(entry).collect();
            let line = |entry| serde_json::to_string(entry).unwrap() + "\n";
            let bytes: String = written.iter().map(line).collect();

            let mut file = tempfile::NamedTempFile::new().unwrap();
            let mut reader = JournalReader::open(file.path().into()).unwrap().unwrap();
            let mut read = Vec::new();
            for piece in bytes.as_bytes().chunks(step) {
                file.write_all(piece).unwrap();
                read.extend(reader.read().unwrap());
            }
            prop_assert_eq!(read, written);
        }
    }

    #[test]
    fn a_newer_journal_is_refused() {
        let line =
            |version| format!(r#"{{"version":{version},"seq":0,"time":null,"type":"held"}}"#);
        assert_eq!(parse(line(1).as_bytes()).unwrap().event, Event::Held);
        assert!(parse(line(2).as_bytes()).unwrap_err().to_string().contains("newer relay"));
    }
}
