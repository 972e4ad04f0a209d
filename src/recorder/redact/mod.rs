//! Replaces likely secrets with numbered placeholders.

mod detect;
pub mod placeholder;

use std::ops::Range;

use aho_corasick::{AhoCorasick, MatchKind};
use indexmap::IndexMap;
use serde_json::Value;

use super::mask::splice;
use super::{Json, Payload, Session};

/// A shorter secret is hidden only where it was recognised: elsewhere it may be ordinary text.
const MIN_SEARCHED_BYTES: usize = 8;

/// One secret that was replaced.
#[derive(Debug, PartialEq)]
pub struct Hidden {
    pub number: u32,
    /// Why it was taken for a secret.
    pub what: String,
    pub places: usize,
}

/// Hides the secrets of a session, and lists them.
pub fn session(session: &mut Session) -> Vec<Hidden> {
    let mut redactor = Redactor::default();
    edit_strings(session, |key, text| {
        redactor.learn(key, text);
        None
    });
    redactor.prepare();
    edit_strings(session, |key, text| redactor.hide(key, text));
    session.redacted = Some(true);
    redactor.secrets.into_values().filter(|hidden| hidden.places > 0).collect()
}

/// Finds the likely secrets in `text`, which is the value of `key`.
pub fn secrets_in(key: &str, text: &str) -> Vec<String> {
    detect::find(key, text).into_iter().map(|finding| text[finding.span].to_owned()).collect()
}

fn edit_strings(session: &mut Session, mut edit: impl FnMut(&str, &str) -> Option<String>) {
    let mut flag = String::new();
    for argument in &mut session.recording.command {
        let edited = edit(&flag, argument);
        let is_flag = argument.starts_with('-') && !argument.contains('=');
        flag = if is_flag { argument.clone() } else { String::new() };
        *argument = edited.unwrap_or_else(|| std::mem::take(argument));
    }
    for message in &mut session.messages {
        match &mut message.payload {
            Payload::Body(body) => *body = body.map_strings(&mut edit),
            Payload::Raw(text) => *text = edit("", text).unwrap_or_else(|| std::mem::take(text)),
        }
    }
}

#[derive(Default)]
pub struct Redactor {
    secrets: IndexMap<String, Hidden>,
    last_number: u32,
    /// Finds a known secret where nothing marks it as one.
    search: Option<AhoCorasick>,
}

impl Redactor {
    /// Makes a redactor for new answers to a session, whose placeholders keep their numbers.
    pub fn continuing(session: &Session) -> Self {
        let bodies = session.messages.iter().filter_map(|message| message.body());
        let numbers = bodies.flat_map(|body| placeholder::numbers(body.text()));
        Self { last_number: numbers.max().unwrap_or(0), ..Self::default() }
    }

    /// Hides the secrets of one message.
    pub fn message(&mut self, body: &Json) -> Json {
        self.secrets.clear();
        body.for_each_string(|key, text| self.learn(key, text));
        self.prepare();
        body.map_strings(|key, text| self.hide(key, text))
    }

    fn learn(&mut self, key: &str, text: &str) {
        for finding in detect::find(key, text) {
            if !placeholder::is_in(&text[finding.span.clone()]) {
                self.entry(&text[finding.span], &finding.what);
            }
        }
    }

    fn entry(&mut self, secret: &str, what: &str) -> &mut Hidden {
        self.secrets.entry(secret.to_owned()).or_insert_with(|| {
            self.last_number += 1;
            Hidden { number: self.last_number, what: what.to_owned(), places: 0 }
        })
    }

    fn prepare(&mut self) {
        // A password such as `password` is also a word of descriptions and schemas.
        let is_word = |secret: &str| secret.bytes().all(|byte| byte.is_ascii_lowercase());
        let sought = self.secrets.keys().filter(|s| s.len() >= MIN_SEARCHED_BYTES && !is_word(s));
        let spellings = sought.flat_map(|secret| {
            let quoted = Value::from(secret.as_str()).to_string();
            [secret.clone(), quoted[1..quoted.len() - 1].to_owned()]
        });
        let mut builder = AhoCorasick::builder();
        self.search = builder.match_kind(MatchKind::LeftmostLongest).build(spellings).ok();
    }

    fn hide(&mut self, key: &str, text: &str) -> Option<String> {
        let recognised = detect::find(key, text).into_iter().map(|finding| finding.span);
        let repeated = self.search.iter().flat_map(|search| search.find_iter(text));
        let mut spans: Vec<_> = recognised.chain(repeated.map(|found| found.range())).collect();
        spans.retain(|span| !span.is_empty() && !placeholder::is_in(&text[span.clone()]));

        if spans.is_empty() {
            return None;
        }
        let placeholders = merged(spans).into_iter().map(|span| {
            let secret = self.entry(&text[span.clone()], "another spelling of a secret");
            secret.places += 1;
            (span, placeholder::spell(secret.number))
        });
        Some(splice(text, placeholders))
    }
}

/// Sorts the spans, and joins those that overlap or touch.
fn merged(mut spans: Vec<Range<usize>>) -> Vec<Range<usize>> {
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|later, earlier| {
        let touches = later.start <= earlier.end;
        if touches {
            earlier.end = earlier.end.max(later.end);
        }
        touches
    });
    spans
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::recorder::json::tests::seeded;
    use crate::recorder::session::tests::session as transcript;

    #[test]
    fn a_secret_is_hidden_wherever_it_appears() {
        let mut recorded = transcript(
            r#"< starting with hunter2222
               > {"params":{"password":"hunter2222","n":1e999}}
               < {"text":"Welcome, hunter2222!"}"#,
        );
        recorded.recording.command = ["server", "--token", "abcd", "dir"].map(Into::into).into();
        let hidden = session(&mut recorded);

        let expected = transcript(
            r#"< starting with <redacted:2>
               > {"params":{"password":"<redacted:2>","n":1e999}}
               < {"text":"Welcome, <redacted:2>!"}"#,
        );
        assert_eq!(recorded.messages, expected.messages);
        assert_eq!(recorded.recording.command, ["server", "--token", "<redacted:1>", "dir"]);
        let listed: Vec<_> = hidden.iter().map(|one| (one.what.as_str(), one.places)).collect();
        assert_eq!(listed, [("the value of `--token`", 1), ("the value of `password`", 3)]);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_redacted_text_matches_the_original_and_lacks_the_secret(
            before in r#"([a-c ="'\né]|token|://|sk-){0,8}"#,
            after in r#"([a-c ="'\né]|token|://|sk-){0,8}"#,
        ) {
            let text = format!("{before}\nAPI_KEY=Z9Z9Z9Z9\n{after}");
            let redacted = Redactor::default().message(&json!(text).into()).string().unwrap();
            prop_assert!(!redacted.contains("Z9"), "{redacted}");
            prop_assert!(placeholder::reveal(&redacted, &text).is_some(), "{redacted}");
        }
    }
}
