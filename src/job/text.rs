//! Text that arrives a little broken, and is worth more mended than refused.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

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

/// Replaces what fits no Rust string: bytes that are not UTF-8, and half an emoji, which JavaScript
/// writes as `\ud83d`.
pub fn mend_json(json: &[u8]) -> Cow<'_, str> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(\\\\|\\u[dD][89abAB]..\\u[dD][c-fC-F]..)|\\u[dD][89a-fA-F]..")
            .expect("a valid pattern")
    });
    // The lossy conversion is several times slower, even on sound text.
    let text = str::from_utf8(json).map_or_else(|_| String::from_utf8_lossy(json), Cow::Borrowed);
    if !text.contains("\\u") {
        return text;
    }
    let mend =
        |escape: &Captures<'_>| escape.get(1).map_or("\u{fffd}", |it| it.as_str()).to_owned();
    Cow::Owned(ESCAPE.replace_all(&text, mend).into_owned())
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
