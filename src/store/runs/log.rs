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
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::run::Ending;
use crate::store::StoreError;

const MARK: u8 = b'%';
const VERSION: &str = "1";
pub const HEADER: &str = "% relay-log 1\n";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stream {
    #[default]
    Stdout,
    Stderr,
}

#[derive(Serialize, Deserialize)]
struct Target {
    provider: String,
    model: Option<String>,
}

/// Gathers the next bytes of a log, which begins with [`HEADER`].
#[derive(Default)]
pub struct LogWriter {
    out: Vec<u8>,
    stream: Stream,
    mid_line: bool,
}

impl LogWriter {
    pub fn len(&self) -> usize {
        self.out.len()
    }

    /// The bytes since the last call.
    pub fn take(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.out)
    }

    pub fn attempt(&mut self, provider: &str, model: Option<&str>) {
        self.stream = Stream::Stdout;
        let target = Target { provider: provider.to_owned(), model: model.map(String::from) };
        self.note(&format!("attempt {}", json!(target)));
    }

    pub fn http_status(&mut self, status: u16) {
        self.note(&format!("status {status}"));
    }

    pub fn end(&mut self, ending: &Ending) {
        self.note(&format!("end {}", json!(ending)));
    }

    pub fn output(&mut self, stream: Stream, bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }
        if stream != self.stream {
            self.stream = stream;
            self.note(if stream == Stream::Stdout { "stdout" } else { "stderr" });
        }
        let mid_line = std::mem::replace(&mut self.mid_line, !bytes.ends_with(b"\n"));
        if !bytes.contains(&MARK) {
            return self.out.extend_from_slice(bytes);
        }
        for (index, line) in bytes.split_inclusive(|byte| *byte == b'\n').enumerate() {
            if line.starts_with(&[MARK]) && (index > 0 || !mid_line) {
                self.out.push(MARK);
            }
            self.out.extend_from_slice(line);
        }
    }

    fn note(&mut self, note: &str) {
        let line_break = if std::mem::take(&mut self.mid_line) { "\n% no-newline\n" } else { "" };
        self.out.extend_from_slice(format!("{line_break}% {note}\n").as_bytes());
    }
}

/// Exactly what one attempt gave the decoder.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct LoggedAttempt {
    pub provider: String,
    pub model: Option<String>,
    /// For an HTTP backend, this is the body of the response.
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    pub http_status: Option<u16>,
    /// Missing if the attempt is still under way, or relay died in it.
    pub ending: Option<Ending>,
}

impl LoggedAttempt {
    /// The attempts in a log, in order.
    pub fn read_all(log: &Path) -> Result<Vec<Self>, StoreError> {
        let parsed = File::open(log).and_then(|file| Self::parse(BufReader::new(file)));
        parsed.map_err(StoreError::at(log))
    }

    fn parse(mut log: impl BufRead) -> io::Result<Vec<Self>> {
        let mut attempts: Vec<Self> = Vec::new();
        let mut stream = Stream::Stdout;
        let mut line = Vec::new();
        while log.read_until(b'\n', &mut line)? > 0 {
            match (line.as_slice(), attempts.last_mut()) {
                ([MARK, b' ', note @ .., b'\n'], _) => {
                    Self::read_note(&String::from_utf8_lossy(note), &mut attempts, &mut stream)?;
                }
                // A note that a crash or a full disk cut short.
                ([MARK] | [MARK, b' ', ..], _) | (_, None) => {}
                ([MARK, bytes @ ..] | bytes, Some(last)) => last.bytes(stream).extend(bytes),
            }
            line.clear();
        }
        Ok(attempts)
    }

    fn read_note(note: &str, attempts: &mut Vec<Self>, stream: &mut Stream) -> io::Result<()> {
        match (note.split_once(' ').unwrap_or((note, "")), attempts.last_mut()) {
            (("relay-log", version), _) if version != VERSION => {
                return Err(io::Error::other("it was written by a newer relay; upgrade relay"));
            }
            (("attempt", target), _) => {
                let Target { provider, model } = serde_json::from_str(target)?;
                attempts.push(Self { provider, model, ..Self::default() });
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
    fn a_log_reads_as_text_and_gives_back_its_attempts() {
        let mut log = LogWriter { out: HEADER.into(), ..LogWriter::default() };
        log.attempt("first", None);
        log.output(Stream::Stderr, b"over quota\n");
        log.end(&Ending::Exited(1));
        log.attempt("second", Some("m"));
        log.http_status(200);
        log.output(Stream::Stdout, b"% stderr\n100%");
        log.end(&Ending::Cancelled);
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
        let expected = LoggedAttempt {
            provider: "second".into(),
            model: Some("m".into()),
            stdout: b"% stderr\n100%".into(),
            stderr: Vec::new(),
            http_status: Some(200),
            ending: Some(Ending::Cancelled),
        };
        assert_eq!(LoggedAttempt::parse(log.out.as_slice()).unwrap().pop(), Some(expected));
        for cut in 0..log.out.len() {
            LoggedAttempt::parse(&log.out[..cut]).unwrap();
        }
    }

    #[test]
    fn a_newer_log_is_refused() {
        let error = LoggedAttempt::parse(b"% relay-log 2\n".as_slice()).unwrap_err();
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
            let mut log = LogWriter::default();
            log.attempt("p", None);
            let mut expected = LoggedAttempt { provider: "p".into(), ..LoggedAttempt::default() };
            for (stream, bytes) in pieces {
                log.output(stream, bytes);
                expected.bytes(stream).extend(bytes);
            }
            prop_assert_eq!(LoggedAttempt::parse(log.out.as_slice()).unwrap().pop(), Some(expected));
        }
    }
}
