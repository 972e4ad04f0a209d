use std::borrow::Cow;
use std::sync::Arc;

use serde_json::Value;

use super::text;

const MASK: &str = "***";

/// Shorter values are placeholders such as `none`; hiding those would garble ordinary text.
const SHORTEST_SECRET: usize = 8;

/// Values that must not reach a log, a record or any output.
#[derive(Clone, Default)]
pub struct Secrets(Arc<[String]>);

impl Secrets {
    pub fn new(values: impl IntoIterator<Item = String>) -> Self {
        let mut spellings: Vec<_> = values
            .into_iter()
            .filter(|value| value.len() >= SHORTEST_SECRET)
            .flat_map(|value| {
                let quoted = Value::from(value.as_str()).to_string();
                let in_json = quoted[1..quoted.len() - 1].to_owned();
                [in_json.replace('/', "\\/"), in_json, text::for_url(&value), value]
            })
            .collect();
        // Longest first, so that a secret that holds another is hidden whole.
        spellings.sort_by(|a, b| b.len().cmp(&a.len()).then_with(|| a.cmp(b)));
        spellings.dedup();
        Self(spellings.into())
    }

    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.0.iter().fold(Cow::Borrowed(text), |text, secret| {
            if text.contains(secret) { Cow::Owned(text.replace(secret, MASK)) } else { text }
        })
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
        self.0.iter().any(|secret| text.contains(secret))
    }

    /// For output that arrives in pieces, which may split a secret.
    pub fn stream(&self) -> MaskedStream {
        MaskedStream { secrets: self.clone(), held: Vec::new() }
    }

    pub fn mask_bytes(&self, bytes: &[u8]) -> Vec<u8> {
        let mut masked = Vec::with_capacity(bytes.len());
        for chunk in bytes.utf8_chunks() {
            masked.extend_from_slice(self.mask(chunk.valid()).as_bytes());
            masked.extend_from_slice(chunk.invalid());
        }
        masked
    }

    /// How many bytes at the end could be the start of a secret.
    fn unfinished_len(&self, bytes: &[u8]) -> usize {
        let starts = self.0.iter().flat_map(|secret| {
            (1..secret.len()).rev().find(|len| bytes.ends_with(&secret.as_bytes()[..*len]))
        });
        starts.max().unwrap_or(0)
    }
}

pub struct MaskedStream {
    secrets: Secrets,
    held: Vec<u8>,
}

impl MaskedStream {
    /// Returns what is safe to pass on so far.
    pub fn push<'a>(&mut self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        if self.secrets.0.is_empty() {
            return Cow::Borrowed(bytes);
        }
        self.held.extend_from_slice(bytes);
        let mut masked = self.secrets.mask_bytes(&self.held);
        self.held = masked.split_off(masked.len() - self.secrets.unfinished_len(&masked));
        Cow::Owned(masked)
    }

    /// Returns what was held back.
    pub fn finish(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.held)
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
