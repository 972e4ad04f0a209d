//! What git prints, and what it reads.

use std::io;
use std::path::{Path, PathBuf};

use crate::sys;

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
    pub fn mode(self) -> &'static str {
        match self {
            Self::File => "100644",
            Self::Executable => "100755",
            Self::Link => "120000",
            Self::Submodule => "160000",
        }
    }
}

pub struct Difference {
    pub path: PathBuf,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
}

impl Difference {
    pub fn before(&self) -> Option<(&Path, &Entry)> {
        Some((&self.path, self.old.as_ref()?))
    }
}

/// Yields the items in the output of a command that was given `-z`.
pub fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|record| !record.is_empty())
}

/// Builds the input of a command that was given `-z`.
pub fn list(paths: &[PathBuf]) -> Vec<u8> {
    paths.iter().flat_map(|path| sys::os_bytes(path).iter().chain(b"\0")).copied().collect()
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

pub fn unreadable(line: &str) -> io::Error {
    io::Error::other(format!("git printed a line that relay cannot read: {line}"))
}

/// Reads the output of a command of the `diff-tree` family that was given `--raw -z`.
pub fn differences(output: &[u8]) -> io::Result<Vec<Difference>> {
    let mut fields = records(output);
    let mut differences = Vec::new();
    while let (Some(header), Some(name)) = (fields.next(), fields.next()) {
        let header = String::from_utf8_lossy(header);
        let words: Vec<_> = header.trim_start_matches(':').split(' ').collect();
        let [old_mode, new_mode, old_id, new_id, _] = words[..] else {
            return Err(unreadable(&header));
        };
        let (old, new) = (Entry::new(old_mode, old_id), Entry::new(new_mode, new_id));
        differences.push(Difference { path: path(name), old, new });
    }
    Ok(differences)
}

/// Picks the submodules out of the output of `ls-files --stage -z`.
pub fn submodules(output: &[u8]) -> io::Result<Vec<(PathBuf, Entry)>> {
    let read = |record: &[u8]| {
        let tab = record.iter().position(|&byte| byte == b'\t')?;
        let id = str::from_utf8(&record[..tab]).ok()?.split(' ').nth(1)?.to_owned();
        Some((path(&record[tab + 1..]), Entry { kind: Kind::Submodule, id }))
    };
    records(output)
        .filter(|record| record.starts_with(Kind::Submodule.mode().as_bytes()))
        .map(|record| read(record).ok_or_else(|| unreadable(&String::from_utf8_lossy(record))))
        .collect()
}
