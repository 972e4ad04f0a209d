//! The one reader of users' files.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use encoding_rs::UTF_8;

use crate::diagnostic::{Diagnostic, Origin, Source};
use crate::sys;

/// Reads UTF-8, or UTF-16 that starts with a byte order mark. It never waits on a pipe or device.
pub fn read_file(path: &Path, max_bytes: u64) -> Result<Arc<Source>, Diagnostic> {
    let found = fs::metadata(path).map_err(|error| unreadable(path, &error))?;
    if !found.is_file() {
        let kind = if found.is_dir() { "a folder" } else { "a pipe or device" };
        return Err(refusal("unreadable", path, format!("this is {kind}, not a file"))
            .with_hint("put an ordinary file in its place"));
    }
    if found.len() > max_bytes {
        return Err(too_large(path, max_bytes));
    }
    read_all(path, File::open(path), max_bytes)
}

/// Reads a file that is named on the command line, which may be a pipe, or `-` for stdin.
pub fn read_input(path: &Path, max_bytes: u64) -> Result<Arc<Source>, Diagnostic> {
    if path == "-" {
        read_all(Path::new("<stdin>"), Ok(io::stdin()), max_bytes)
    } else if fs::metadata(path).is_ok_and(|found| sys::is_named_pipe(&found)) {
        read_all(path, File::open(path), max_bytes)
    } else {
        read_file(path, max_bytes)
    }
}

fn read_all(
    path: &Path,
    opened: io::Result<impl Read>,
    max_bytes: u64,
) -> Result<Arc<Source>, Diagnostic> {
    let mut bytes = Vec::new();
    opened
        .and_then(|file| file.take(max_bytes.saturating_add(1)).read_to_end(&mut bytes))
        .map_err(|error| unreadable(path, &error))?;
    if bytes.len() as u64 > max_bytes {
        return Err(too_large(path, max_bytes));
    }
    decode(path, &bytes)
}

fn too_large(path: &Path, max_bytes: u64) -> Diagnostic {
    refusal("too-large", path, format!("the file is larger than {max_bytes} bytes"))
        .with_hint("shorten it, or raise `limits.file_bytes` in relay.toml")
}

pub fn is_markdown(path: &Path) -> bool {
    let ending = path.extension().unwrap_or_default();
    ending.eq_ignore_ascii_case("md") || ending.eq_ignore_ascii_case("markdown")
}

pub fn decode(path: &Path, bytes: &[u8]) -> Result<Arc<Source>, Diagnostic> {
    // A byte order mark overrides the encoding that is asked for.
    let (text, encoding, is_malformed) = UTF_8.decode(bytes);
    let source = Source::new(path, &text);
    let problem = if text.contains('\0') || is_malformed && encoding != UTF_8 {
        refusal("encoding", path, "the file is not UTF-8: it is binary, UTF-32 or unmarked UTF-16")
    } else if is_malformed {
        let origin = Origin::new(&source, 0..source.text.len()).narrowed_to("\u{fffd}");
        Diagnostic::error("encoding", &origin, "the file is not UTF-8")
    } else {
        return Ok(source);
    };
    Err(problem.with_hint("save it as UTF-8"))
}

pub(super) fn unreadable(path: &Path, error: &io::Error) -> Diagnostic {
    match fs::read_link(path) {
        Ok(target) if error.kind() == io::ErrorKind::NotFound => {
            let message = format!("this links to {}, which does not exist", target.display());
            refusal("unreadable", path, message).with_hint("mend the link, or remove it")
        }
        _ => refusal("unreadable", path, format!("cannot be read: {error}"))
            .with_hint("check the path and its permissions"),
    }
}

fn refusal(code: &'static str, path: &Path, message: impl Into<String>) -> Diagnostic {
    Diagnostic::error(code, &Origin::of_path(path), message)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: &[u8]) -> Result<String, Diagnostic> {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("a.toml");
        fs::write(&path, bytes).unwrap();
        read_file(&path, 32).map(|source| source.text.clone())
    }

    #[test]
    fn a_file_reads_the_same_however_an_editor_saved_it() {
        let utf16 = |bytes: fn(u16) -> [u8; 2]| -> Vec<u8> {
            "\u{feff}a = 'é'\r\n".encode_utf16().flat_map(bytes).collect()
        };
        let marked = "\u{feff}a = 'é'\r\n".as_bytes().to_vec();
        for bytes in [marked, utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
            assert_eq!(read(&bytes).unwrap(), "a = 'é'\n");
        }
    }

    #[test]
    fn other_encodings_are_named() {
        let latin1 = read(b"a = 1\nb = '\xe9'").unwrap_err();
        assert_eq!((latin1.code, latin1.origin.line_and_column()), ("encoding", (2, 6)));
        for broken in [&b"\xff\xfea"[..], b"\xff\xfe\x00\xd8a\0", b"\xff\xfe\0\0a\0\0\0"] {
            assert_eq!(read(broken).unwrap_err().code, "encoding");
        }
        assert!(read(b"a\0=\x001\0").unwrap_err().message.contains("UTF-16"));
    }

    #[test]
    fn the_size_limit_is_exact() {
        assert!(read(&[b'#'; 32]).is_ok());
        assert_eq!(read(&[b'#'; 33]).unwrap_err().code, "too-large");
    }

    #[test]
    fn a_pipe_and_a_dangling_link_are_refused_at_once() {
        let folder = tempfile::tempdir().unwrap();
        let (pipe, link) = (folder.path().join("pipe"), folder.path().join("link"));
        assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
        sys::symlink("gone.toml", &link).unwrap();
        assert!(read_file(&pipe, 32).unwrap_err().message.contains("a pipe"));
        assert!(read_file(&link, 32).unwrap_err().message.contains("links to gone.toml"));
    }
}
