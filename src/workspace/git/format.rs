//! What git prints, and what it reads.

use std::io;
use std::path::{Path, PathBuf};

use crate::sys::{self, Mode};

/// What a tree or an index holds at one path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub kind: Kind,
    pub id: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    Executable,
    Link,
    /// A commit of another repository.
    Submodule,
}

impl Entry {
    /// Returns `None` for the mode that git gives to a path with nothing at it.
    pub fn new(mode: &str, id: &str) -> Option<Self> {
        let kind = match mode {
            "000000" => return None,
            "100755" => Kind::Executable,
            "120000" => Kind::Link,
            "160000" => Kind::Submodule,
            _ => Kind::File,
        };
        Some(Self { kind, id: id.to_owned() })
    }
}

impl Kind {
    /// All that git keeps of a file's mode.
    pub fn of(mode: Mode) -> Self {
        match (mode.is_link(), mode.is_executable()) {
            (true, _) => Self::Link,
            (false, true) => Self::Executable,
            (false, false) => Self::File,
        }
    }

    pub fn mode(self) -> &'static str {
        match self {
            Self::File => "100644",
            Self::Executable => "100755",
            Self::Link => "120000",
            Self::Submodule => "160000",
        }
    }
}

/// Yields the items in the output of a command that was given `-z`.
pub fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|record| !record.is_empty())
}

/// Builds the input of `update-index -z --index-info`.
pub fn index_info<'e>(entries: impl IntoIterator<Item = (&'e Path, &'e Entry)>) -> Vec<u8> {
    let line = |(path, Entry { kind, id }): (&Path, &Entry)| {
        [format!("{} {id}\t", kind.mode()).as_bytes(), sys::os_bytes(path), b"\0"].concat()
    };
    entries.into_iter().flat_map(line).collect()
}

/// Reads a path as git printed it, less the slash that marks a folder.
pub fn path(name: &[u8]) -> PathBuf {
    sys::os_str(name.strip_suffix(b"/").unwrap_or(name)).into()
}

pub fn unreadable(line: &[u8]) -> io::Error {
    let line = String::from_utf8_lossy(line);
    io::Error::other(format!("git printed a line that relay cannot read: {line}"))
}
