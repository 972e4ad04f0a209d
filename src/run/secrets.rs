//! Masks keys in whole texts, in JSON and in streams.

use std::borrow::Cow;
use std::sync::Arc;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use serde_json::Value;

use super::text;

pub const MASK: &str = "***";

/// Shorter values are placeholders such as `none`; hiding those would garble ordinary text.
const MIN_SECRET_BYTES: usize = 8;

/// Values that must not reach a log, a record or any output.
#[derive(Clone, Default)]
pub struct Secrets(Option<Arc<Matcher>>);

struct Matcher {
    /// Each secret is here as it is, as JSON escapes it, and as a URL escapes it.
    spellings: Vec<String>,
    automaton: AhoCorasick,
}

impl Secrets {
    pub fn new(values: impl IntoIterator<Item = String>) -> Self {
        Self::default().and(values)
    }

    /// These secrets, and more.
    pub fn and(&self, values: impl IntoIterator<Item = String>) -> Self {
        let known = self.0.iter().flat_map(|matcher| matcher.spellings.iter().cloned());
        let mut spellings: Vec<_> = values
            .into_iter()
            .filter(|value| value.len() >= MIN_SECRET_BYTES)
            .flat_map(|value| {
                let quoted = Value::from(value.as_str()).to_string();
                let in_json = quoted[1..quoted.len() - 1].to_owned();
                [in_json.replace('/', "\\/"), in_json, text::for_url(&value), value]
            })
            .chain(known)
            .collect();
        if spellings.is_empty() {
            return Self(None);
        }
        spellings.sort();
        spellings.dedup();
        let automaton = AhoCorasick::builder()
            // A secret that holds another must be hidden whole.
            .match_kind(MatchKind::LeftmostLongest)
            // A DFA would take hundreds of bytes for each byte of a secret.
            .kind(Some(AhoCorasickKind::ContiguousNFA))
            .build(&spellings)
            .expect("secrets come from the environment and from small files");
        Self(Some(Arc::new(Matcher { spellings, automaton })))
    }

    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match &self.0 {
            Some(matcher) if matcher.automaton.is_match(text) => {
                Cow::Owned(matcher.automaton.replace_all(text, &matcher.masks()))
            }
            _ => Cow::Borrowed(text),
        }
    }

    pub fn hide(&self, text: &mut String) {
        if let Cow::Owned(masked) = self.mask(text) {
            *text = masked;
        }
    }

    pub fn hide_all<'t>(&self, texts: impl IntoIterator<Item = &'t mut String>) {
        for text in texts {
            self.hide(text);
        }
    }

    /// Masks every string and every field's name.
    pub fn hide_in_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.hide(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.hide_in_json(item)),
            Value::Object(fields) => {
                for (mut name, mut field) in std::mem::take(fields) {
                    self.hide(&mut name);
                    self.hide_in_json(&mut field);
                    fields.insert(name, field);
                }
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }

    pub fn are_in(&self, text: &str) -> bool {
        self.0.as_ref().is_some_and(|matcher| matcher.automaton.is_match(text))
    }

    /// Masks output that arrives in pieces, which may split a secret.
    pub fn stream(&self) -> MaskedStream {
        MaskedStream { secrets: self.clone(), held: Vec::new() }
    }

    pub fn mask_bytes(&self, bytes: &[u8]) -> Vec<u8> {
        match &self.0 {
            Some(matcher) => matcher.automaton.replace_all_bytes(bytes, &matcher.masks()),
            None => bytes.to_vec(),
        }
    }
}

impl Matcher {
    fn masks(&self) -> Vec<&'static str> {
        vec![MASK; self.spellings.len()]
    }

    /// Returns where a secret could begin that the end of `bytes` cuts off, or else that end.
    fn unfinished_start(&self, bytes: &[u8]) -> usize {
        let lengths = self.spellings.iter().flat_map(|secret| {
            (1..secret.len()).rev().find(|len| bytes.ends_with(&secret.as_bytes()[..*len]))
        });
        bytes.len() - lengths.max().unwrap_or(0)
    }
}

pub struct MaskedStream {
    secrets: Secrets,
    held: Vec<u8>,
}

impl MaskedStream {
    /// Returns what is safe to pass on so far.
    pub fn push<'a>(&mut self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let Some(matcher) = &self.secrets.0 else { return Cow::Borrowed(bytes) };
        self.held.extend_from_slice(bytes);
        let (mut masked, mut done) = (Vec::with_capacity(self.held.len()), 0);
        let mut undecided = matcher.unfinished_start(&self.held);
        for found in matcher.automaton.find_iter(&self.held) {
            // The next bytes may make this a part of a longer secret.
            if found.start() >= undecided {
                break;
            }
            masked.extend_from_slice(&self.held[done..found.start()]);
            masked.extend_from_slice(MASK.as_bytes());
            done = found.end();
            if done > undecided {
                undecided = done + matcher.unfinished_start(&self.held[done..]);
            }
        }
        masked.extend_from_slice(&self.held[done..undecided]);
        self.held.drain(..undecided);
        Cow::Owned(masked)
    }

    /// Returns what was held back.
    pub fn finish(&mut self) -> Vec<u8> {
        self.secrets.mask_bytes(&std::mem::take(&mut self.held))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_hidden_wherever_the_stream_splits_it() {
        let secrets = Secrets::new(["sk-é-123456".to_owned()]);
        let text = "key sk-é-123456, twice sk-é-123456 and sk-".as_bytes();
        for size in 1..text.len() {
            let mut stream = secrets.stream();
            let mut seen: Vec<u8> =
                text.chunks(size).flat_map(|piece| stream.push(piece).into_owned()).collect();
            seen.extend(stream.finish());
            assert_eq!(String::from_utf8(seen).unwrap(), "key ***, twice *** and sk-");
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::manifest::testing::seeded())]

        #[test]
        fn a_stream_is_masked_as_the_whole_text_is(
            values in proptest::collection::vec("(abab|baba){2,3}c?", 1..4),
            text in "(abab|baba|ab|c){0,16}",
            size in 1..12usize,
        ) {
            let secrets = Secrets::new(values.clone());
            let mut stream = secrets.stream();
            let pieces = text.as_bytes().chunks(size);
            let mut seen: Vec<u8> = pieces.flat_map(|it| stream.push(it).into_owned()).collect();
            seen.extend(stream.finish());
            let masked = secrets.mask(&text);
            assert_eq!(seen, masked.as_bytes());
            assert!(values.iter().all(|value| !masked.contains(value)));
        }
    }

    #[test]
    fn a_secret_that_holds_another_is_hidden_whole() {
        let secrets = Secrets::new(["12345678", "12345678-tail"].map(String::from));
        assert_eq!(secrets.mask("12345678-tail 12345678-"), "*** ***-");
        assert_eq!(secrets.mask_bytes(b"\xff12345678-tail"), b"\xff***");
    }

    #[test]
    fn a_secret_is_hidden_with_its_slash_escaped() {
        assert_eq!(
            Secrets::new(["abcd/efgh".to_owned()]).mask(r"abcd\/efgh abcd%2Fefgh"),
            "*** ***"
        );
    }

    #[test]
    fn a_secret_is_hidden_inside_json_text() {
        let secrets = Secrets::new([r#"pass"word\1"#.to_owned()]);
        assert_eq!(secrets.mask(r#"{"key":"pass\"word\\1"}"#), r#"{"key":"***"}"#);
    }
}
