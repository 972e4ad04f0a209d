//! Decodes, quotes and hashes text. Slightly broken input is repaired rather than refused.

use std::borrow::Cow;
use std::sync::LazyLock;

use encoding_rs::UTF_8;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use regex::{Captures, Regex};
use sha2::{Digest, Sha256};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Escapes text so that it can stand anywhere in a URL.
pub fn for_url(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// Quotes a word for a POSIX shell, if it needs quotes.
pub fn shell_word(word: &str) -> Cow<'_, str> {
    // shlex would also quote `--flag=value`, which makes a command line hard to read.
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_=,./:@+".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        return Cow::Borrowed(word);
    }
    Cow::Owned(format!("'{}'", word.replace('\'', r"'\''")))
}

/// Returns the SHA-256 digest as 64 hex digits.
pub fn sha256_hex(bytes: &[u8]) -> String {
    hex(&Sha256::digest(bytes))
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Reads UTF-8, or UTF-16 that starts with a byte order mark. What is neither becomes `U+FFFD`.
pub fn decode(bytes: &[u8]) -> String {
    UTF_8.decode(bytes).0.into_owned()
}

/// Replaces what fits no Rust string: bytes that are not UTF-8, and halves of characters.
pub fn mend_json(json: &[u8]) -> Cow<'_, str> {
    // The lossy conversion is several times slower, even on sound text.
    let text = str::from_utf8(json).map_or_else(|_| String::from_utf8_lossy(json), Cow::Borrowed);
    if !text.contains("\\u") {
        return text;
    }
    replace_halves(&text, |_| char::REPLACEMENT_CHARACTER.into()).into_owned().into()
}

/// JavaScript writes half an emoji as an escape such as `\ud83d`, which is valid JSON.
pub fn replace_halves(json: &str, replace: impl Fn(&str) -> String) -> Cow<'_, str> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(\\\\|\\u[dD][89abAB]..\\u[dD][c-fC-F]..)|\\u[dD][89a-fA-F]..")
            .expect("a valid pattern")
    });
    ESCAPE.replace_all(json, |escape: &Captures<'_>| {
        escape.get(1).map_or_else(|| replace(&escape[0]), |sound| sound.as_str().to_owned())
    })
}

/// Whether `text` is one or more ASCII letters, digits and `marks`.
pub fn is_word(text: &str, marks: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::manifest::testing::seeded())]

        #[test]
        fn a_shell_reads_a_quoted_word_back(word in r#"[a=/ '"\\$#\né]{0,8}"#) {
            assert_eq!(shlex::split(&shell_word(&word)), Some(vec![word]));
        }
    }

    #[test]
    fn only_a_word_that_needs_quotes_gets_them() {
        let quoted = ["--a=b,c", "/x/y.z", "", "$HOME", "~", "a;b", "*"].map(shell_word);
        assert_eq!(quoted, ["--a=b,c", "/x/y.z", "''", "'$HOME'", "'~'", "'a;b'", "'*'"]);
    }

    #[test]
    fn a_digest_keeps_its_leading_zeros() {
        let expected = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
        assert_eq!(sha256_hex(b"abc"), expected);
    }

    #[test]
    fn every_encoding_reads_alike() {
        for bytes in [&b"a\n"[..], b"\xef\xbb\xbfa\n", b"\xff\xfea\0\n\0", b"\xfe\xff\0a\0\n"] {
            assert_eq!(decode(bytes), "a\n");
        }
    }
}
