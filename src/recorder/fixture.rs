//! The exported file. Its format is RelayOrb's, plus keys which that ignores.

use std::borrow::Cow;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::{Json, Message, Payload, Session};
use crate::run::text;
use crate::store::recordings::{Direction, Recording};

const VERSION: u8 = 1;

/// Why some bytes are not an exported session.
#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("the file is empty")]
    Empty,
    #[error("the file is cut off at line {0}")]
    Cut(usize),
    #[error("line {0} is not UTF-8 text")]
    NotText(usize),
    #[error("the file is a database, not an exported session")]
    Database,
    #[error("the file is not valid JSON: {0}")]
    NotJson(serde_json::Error),
    #[error("the file is JSON, but not an exported session: it has no `relayorb` version")]
    NoVersion,
    #[error("the file has format version {0}, and this relay reads version {VERSION}")]
    OtherVersion(Json),
    #[error("the session is malformed: {0}")]
    Malformed(serde_json::Error),
}

impl Unreadable {
    pub fn hint(&self) -> &'static str {
        match self {
            Self::Database => "give it with --db, and name a recording in it",
            Self::OtherVersion(found) if found.value().is_u64() => {
                "upgrade relay, or export the session again with this one"
            }
            Self::OtherVersion(_) => "`relayorb` must be a whole number without quotes",
            Self::NotText(_) | Self::NotJson(_) | Self::Malformed(_) => {
                "mend that line, or export the session again"
            }
            Self::Empty | Self::Cut(_) | Self::NoVersion => {
                "write it with `relay recordings export SESSION -o FILE`"
            }
        }
    }
}

#[derive(Serialize, Deserialize)]
struct File<S, M> {
    relayorb: u8,
    #[serde(skip_serializing_if = "Option::is_none")]
    redacted: Option<bool>,
    session: S,
    messages: M,
}

#[derive(Deserialize)]
struct Line {
    seq: u64,
    ts_ms: i64,
    direction: Direction,
    body: Option<Json>,
    raw: Option<String>,
}

pub fn read(bytes: &[u8]) -> Result<Session, Unreadable> {
    let text = decode(bytes)?;
    check_version(&text)?;
    let file: File<Recording, Vec<Line>> =
        serde_json::from_str(&text).map_err(Unreadable::Malformed)?;
    let messages = file.messages.into_iter().map(|Line { seq, ts_ms, direction, body, raw }| {
        let payload = body.map_or_else(|| Payload::Raw(raw.unwrap_or_default()), Payload::Body);
        Message { seq, ts_ms, direction, payload }
    });
    Ok(Session { recording: file.session, redacted: file.redacted, messages: messages.collect() })
}

pub fn write(session: &Session) -> serde_json::Result<String> {
    let Session { recording, redacted, messages } = session;
    let file = File { relayorb: VERSION, redacted: *redacted, session: recording, messages };
    Ok(Json::of(&file)?.pretty() + "\n")
}

/// Returns the file with new bodies for the messages at some places. All else stays, unknown keys
/// too.
pub fn rewrite(bytes: &[u8], bodies: &[(usize, Json)]) -> Result<String, Unreadable> {
    let text = decode(bytes)?;
    let file = Json::parse(&text).map_err(Unreadable::NotJson)?;
    let mut messages = file.at(&["messages"]).and_then(|all| all.items()).unwrap_or_default();
    for (index, body) in bodies {
        if let Some(message) = messages.get_mut(*index) {
            *message = message.with(&["body"], body);
        }
    }
    let rewritten = file.with(&["messages"], &Json::array(&messages)).pretty() + "\n";
    Ok(if text.contains("\r\n") { rewritten.replace('\n', "\r\n") } else { rewritten })
}

/// Takes a byte order mark, and UTF-16, which is what `>` writes in Windows PowerShell.
fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Unreadable> {
    match bytes {
        [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] => {
            // Without its odd last byte, a file that was cut off is reported as such.
            Ok(text::decode(&bytes[..bytes.len() / 2 * 2]).into())
        }
        _ if bytes.starts_with(b"SQLite format 3\0") => Err(Unreadable::Database),
        [0xEF, 0xBB, 0xBF, rest @ ..] | rest => {
            str::from_utf8(rest).map(Cow::from).map_err(|bad| {
                let line = rest[..bad.valid_up_to()].split(|byte| *byte == b'\n').count();
                if bad.error_len().is_some() {
                    Unreadable::NotText(line)
                } else {
                    Unreadable::Cut(line)
                }
            })
        }
    }
}

/// This comes before the rest is read, since another version may have another shape.
fn check_version(text: &str) -> Result<(), Unreadable> {
    #[derive(Deserialize)]
    struct Versioned {
        relayorb: Json,
    }

    if text.trim().is_empty() {
        return Err(Unreadable::Empty);
    }
    serde_json::from_str::<IgnoredAny>(text).map_err(|error| {
        // Within a number, serde_json takes the end of the input for a wrong digit.
        let completed = || serde_json::from_str::<IgnoredAny>(&format!("{text}0"));
        let is_cut = error.is_eof() || completed().is_err_and(|error| error.is_eof());
        if is_cut { Unreadable::Cut(error.line()) } else { Unreadable::NotJson(error) }
    })?;
    // serde would also take a list for a struct.
    let is_object = text.trim_start().starts_with('{');
    match serde_json::from_str(text).ok().filter(|_| is_object) {
        Some(Versioned { relayorb }) if relayorb.text().parse() == Ok(VERSION) => Ok(()),
        Some(Versioned { relayorb }) => Err(Unreadable::OtherVersion(relayorb)),
        None => Err(Unreadable::NoVersion),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::recorder::json::tests::{any_value, seeded};
    use crate::recorder::session::tests::session;

    const PLAIN: &str = r#"{"relayorb": 1, "later": {"x": 1},
      "session": {"id": "any", "command": ["node", "é.js"], "started_at_ms": 5, "later": 2},
      "messages": [
        {"seq": 0, "ts_ms": 6, "direction": "c2s", "body": {"n": 1e999}, "raw": "loses"},
        {"seq": 1, "ts_ms": 7, "direction": "s2c", "raw": "starting", "later": 3},
        {"seq": 2, "ts_ms": 8, "direction": "s2c"}
      ]}"#;

    #[test]
    fn optional_and_unknown_keys_are_tolerated() {
        let messages = read(PLAIN.as_bytes()).unwrap().messages;
        let payloads: Vec<_> = messages.into_iter().map(|message| message.payload).collect();
        let body = Payload::Body(Json::parse(r#"{"n":1e999}"#).unwrap());
        assert_eq!(payloads, [body, Payload::Raw("starting".into()), Payload::Raw("".into())]);
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let marked = format!("\u{feff}{}", PLAIN.replace('\n', "\r\n"));
        let little = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for saved in [little, big, marked.into_bytes()] {
            assert_eq!(read(&saved).unwrap(), read(PLAIN.as_bytes()).unwrap());
        }
    }

    #[test]
    fn a_bad_file_is_refused_with_its_cause() {
        let sideways = PLAIN.replace("c2s", "up");
        for (bytes, expected) in [
            (&b" \n"[..], "is empty"),
            (br#"{"relayorb": 2, "other": "shape"}"#, "format version 2"),
            (br#"{"relayorb": "1"}"#, r#"format version "1""#),
            (br#"{"session": {}, "calls": []}"#, "not an exported session"),
            (b"[1]", "not an exported session"),
            (b"{\n<<<<<<< HEAD\n", "not valid JSON: key must be a string at line 2"),
            (b"{\n\"\xE9\": 1}", "line 2 is not UTF-8"),
            (b"SQLite format 3\0", "a database"),
            (sideways.as_bytes(), "expected `c2s` or `s2c` at line 4"),
        ] {
            let message = read(bytes).unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }

    #[test]
    fn a_file_cut_anywhere_is_called_cut() {
        for length in 1..PLAIN.len() {
            let error = read(&PLAIN.as_bytes()[..length]).unwrap_err();
            assert!(matches!(error, Unreadable::Cut(_)), "at {length}: {error}");
        }
    }

    #[test]
    fn rewriting_changes_only_the_bodies_given() {
        let rewritten = rewrite(PLAIN.as_bytes(), &[(0, json!("new").into())]).unwrap();
        let expected = PLAIN.replace(r#"{"n": 1e999}"#, r#""new""#);
        assert_eq!(Json::parse(&rewritten).unwrap(), Json::parse(&expected).unwrap());
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn what_is_written_reads_back(bodies in prop::collection::vec(any_value(), 0..4)) {
            let lines: Vec<_> = bodies.iter().map(|body| format!("> [{body}]\n< x{body}")).collect();
            let session = session(&lines.join("\n"));
            prop_assert_eq!(read(write(&session).unwrap().as_bytes()).unwrap(), session);
        }

        #[test]
        fn a_damaged_file_is_refused_or_can_be_written_again(
            damage in prop::collection::vec((0..PLAIN.len(), any::<u8>()), 1..3),
        ) {
            let mut bytes = PLAIN.as_bytes().to_vec();
            for (place, byte) in damage {
                bytes[place] = byte;
            }
            if let Ok(session) = read(&bytes) {
                prop_assert_eq!(read(write(&session).unwrap().as_bytes()).unwrap(), session);
            }
        }
    }
}
