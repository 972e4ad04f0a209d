//! Encodings of text. What arrives a little broken is worth more mended than refused.

use std::borrow::Cow;
use std::sync::LazyLock;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use regex::{Captures, Regex};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Text that can stand anywhere in a URL.
pub fn for_url(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// Reads UTF-8, or UTF-16 that starts with a byte order mark. What is neither becomes `U+FFFD`.
pub fn decode(bytes: &[u8]) -> String {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8_lossy(rest).into_owned(),
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_encoding_reads_alike() {
        for bytes in [&b"a\n"[..], b"\xef\xbb\xbfa\n", b"\xff\xfea\0\n\0", b"\xfe\xff\0a\0\n"] {
            assert_eq!(decode(bytes), "a\n");
        }
    }
}
