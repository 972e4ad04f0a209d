//! A run's log: text that a person can follow, from which the backend's bytes can be had back.
//!
//! ```text
//! % relay-log 1
//! % attempt {"provider":"example","model":null}
//! what the backend printed
//! % stderr
//! %% of a line that begins with the mark, the mark is doubled
//! % no-newline
//! % end {"exited":0}
//! ```

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::run::Ending;
use crate::store::StoreError;

const MARK: u8 = b'%';
const VERSION: &str = "1";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

#[derive(Serialize, Deserialize)]
struct Target {
    provider: String,
    model: Option<String>,
}

/// Holds nothing back: each call is one write.
pub struct LogWriter<W> {
    out: W,
    stream: Stream,
    mid_line: bool,
}

impl<W: Write> LogWriter<W> {
    pub fn new(out: W) -> Self {
        Self { out, stream: Stream::Stdout, mid_line: false }
    }

    pub fn header(&mut self) -> io::Result<()> {
        self.note(&format!("relay-log {VERSION}"))
    }

    pub fn attempt(&mut self, provider: &str, model: Option<&str>) -> io::Result<()> {
        self.stream = Stream::Stdout;
        let target = Target { provider: provider.to_owned(), model: model.map(String::from) };
        self.note(&format!("attempt {}", serde_json::to_string(&target)?))
    }

    pub fn http_status(&mut self, status: u16) -> io::Result<()> {
        self.note(&format!("status {status}"))
    }

    pub fn end(&mut self, ending: &Ending) -> io::Result<()> {
        self.note(&format!("end {}", serde_json::to_string(ending)?))
    }

    pub fn output(&mut self, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        if stream != self.stream {
            self.stream = stream;
            self.note(if stream == Stream::Stdout { "stdout" } else { "stderr" })?;
        }
        let mid_line = std::mem::replace(&mut self.mid_line, !bytes.ends_with(b"\n"));
        if !bytes.contains(&MARK) {
            return self.out.write_all(bytes);
        }
        let mut escaped = Vec::with_capacity(bytes.len());
        for (index, line) in bytes.split_inclusive(|byte| *byte == b'\n').enumerate() {
            if line.starts_with(&[MARK]) && (index > 0 || !mid_line) {
                escaped.push(MARK);
            }
            escaped.extend_from_slice(line);
        }
        self.out.write_all(&escaped)
    }

    fn note(&mut self, note: &str) -> io::Result<()> {
        let line_break = if std::mem::take(&mut self.mid_line) { "\n% no-newline\n" } else { "" };
        self.out.write_all(format!("{line_break}% {note}\n").as_bytes())
    }
}

/// Exactly what one attempt gave the decoder.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Transcript {
    pub provider: String,
    pub model: Option<String>,
    /// Or the body of the response.
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    pub http_status: Option<u16>,
    /// Missing if the attempt is still under way, or relay died in it.
    pub ending: Option<Ending>,
}

impl Transcript {
    /// The last attempt in a log, if any was started.
    pub fn read(log: &Path) -> Result<Option<Self>, StoreError> {
        let parsed = File::open(log).and_then(|file| Self::parse(BufReader::new(file)));
        parsed.map_err(StoreError::at(log))
    }

    fn parse(mut log: impl BufRead) -> io::Result<Option<Self>> {
        let mut last: Option<Self> = None;
        let mut stream = Stream::Stdout;
        let mut line = Vec::new();
        while log.read_until(b'\n', &mut line)? > 0 {
            match (line.as_slice(), &mut last) {
                ([MARK, b' ', note @ .., b'\n'], _) => {
                    Self::read_note(&String::from_utf8_lossy(note), &mut last, &mut stream)?;
                }
                // A note that a crash or a full disk cut short.
                ([MARK] | [MARK, b' ', ..], _) | (_, None) => {}
                ([MARK, bytes @ ..] | bytes, Some(last)) => last.bytes(stream).extend(bytes),
            }
            line.clear();
        }
        Ok(last)
    }

    fn read_note(note: &str, last: &mut Option<Self>, stream: &mut Stream) -> io::Result<()> {
        match (note.split_once(' ').unwrap_or((note, "")), last) {
            (("relay-log", version), _) if version != VERSION => {
                return Err(io::Error::other("it was written by a newer relay; upgrade relay"));
            }
            (("attempt", target), last) => {
                let Target { provider, model } = serde_json::from_str(target)?;
                *last = Some(Self { provider, model, ..Self::default() });
                *stream = Stream::Stdout;
            }
            (("stdout", _), _) => *stream = Stream::Stdout,
            (("stderr", _), _) => *stream = Stream::Stderr,
            (("no-newline", _), Some(last)) => _ = last.bytes(*stream).pop(),
            (("status", status), Some(last)) => last.http_status = serde_json::from_str(status)?,
            (("end", ending), Some(last)) => last.ending = serde_json::from_str(ending)?,
            _ => {}
        }
        Ok(())
    }

    fn bytes(&mut self, stream: Stream) -> &mut Vec<u8> {
        match stream {
            Stream::Stdout => &mut self.stdout,
            Stream::Stderr => &mut self.stderr,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_log_reads_as_text_and_gives_back_its_last_attempt() {
        let mut log = LogWriter::new(Vec::new());
        log.header().unwrap();
        log.attempt("first", None).unwrap();
        log.output(Stream::Stderr, b"over quota\n").unwrap();
        log.end(&Ending::Exited(1)).unwrap();
        log.attempt("second", Some("m")).unwrap();
        log.http_status(200).unwrap();
        log.output(Stream::Stdout, b"% stderr\n100%").unwrap();
        log.end(&Ending::Cancelled).unwrap();
        insta::assert_snapshot!(String::from_utf8_lossy(&log.out), @r#"
        % relay-log 1
        % attempt {"provider":"first","model":null}
        % stderr
        over quota
        % end {"exited":1}
        % attempt {"provider":"second","model":"m"}
        % status 200
        %% stderr
        100%
        % no-newline
        % end "cancelled"
        "#);
        let expected = Transcript {
            provider: "second".into(),
            model: Some("m".into()),
            stdout: b"% stderr\n100%".into(),
            stderr: Vec::new(),
            http_status: Some(200),
            ending: Some(Ending::Cancelled),
        };
        assert_eq!(Transcript::parse(log.out.as_slice()).unwrap(), Some(expected));
        for cut in 0..log.out.len() {
            Transcript::parse(&log.out[..cut]).unwrap();
        }
    }

    #[test]
    fn a_newer_log_is_refused() {
        let error = Transcript::parse(b"% relay-log 2\n".as_slice()).unwrap_err();
        assert!(error.to_string().contains("newer relay"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn both_streams_come_back_exactly(pieces in prop::collection::vec(
            (
                prop::sample::select(&[Stream::Stdout, Stream::Stderr]),
                prop::sample::select(vec![&b""[..], b"%", b"\n", b" ", b"\xff\r", b"% stderr\n", b"a\n%"]),
            ),
            0..24,
        )) {
            let mut log = LogWriter::new(Vec::new());
            log.attempt("p", None).unwrap();
            let mut expected = Transcript { provider: "p".into(), ..Transcript::default() };
            for (stream, bytes) in pieces {
                log.output(stream, bytes).unwrap();
                expected.bytes(stream).extend(bytes);
            }
            prop_assert_eq!(Transcript::parse(log.out.as_slice()).unwrap(), Some(expected));
        }
    }
}
