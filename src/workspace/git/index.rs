//! What a checkout's index holds.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use super::{Entry, Repository, format};

/// For more paths than this the whole index is listed, which keeps a command line short.
const MAX_NAMED_PATHS: usize = 128;

pub struct Tracked {
    pub entry: Entry,
    /// It is false for a file that is unmerged, or that git is told not to look at.
    pub is_checked: bool,
}

/// What git saw on the disk when it last looked at a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Seen {
    /// Filters and line endings make this differ from the size of what git stored.
    pub size: Option<u64>,
    pub inode: Option<u32>,
}

impl Repository {
    pub fn index_file(&self) -> io::Result<PathBuf> {
        if self.root.join(".git").is_dir() {
            return Ok(self.root.join(".git/index"));
        }
        let git_dir = self.command().args(["rev-parse", "--git-dir"]).run()?;
        Ok(self.root.join(format::path(git_dir.trim_ascii_end())).join("index"))
    }

    pub fn tracked(&self) -> io::Result<BTreeMap<PathBuf, Tracked>> {
        format::records(&self.list_index()?).map(tracked).collect()
    }

    /// Lists what `git status` does not vouch for: submodules, and files that it does not look at.
    pub fn unchecked(&self) -> io::Result<BTreeMap<PathBuf, Tracked>> {
        let is_plain = |record: &&[u8]| record.starts_with(b"H 10") || record.starts_with(b"H 12");
        format::records(&self.list_index()?).filter(|it| !is_plain(it)).map(tracked).collect()
    }

    /// Lists the files that are tracked although git would ignore them.
    pub fn added_by_force(&self) -> io::Result<Vec<PathBuf>> {
        self.command().files(&["--cached", "--ignored"])
    }

    pub fn last_seen(&self, paths: &[&Path]) -> io::Result<HashMap<PathBuf, Seen>> {
        let named = if paths.len() <= MAX_NAMED_PATHS { paths } else { &[] };
        let list = ["--literal-pathspecs", "ls-files", "-z", "--debug", "--"];
        Ok(seen(&self.command().args(list).args(named).run()?))
    }

    fn list_index(&self) -> io::Result<Vec<u8>> {
        self.command().args(["ls-files", "-z", "-v", "--stage"]).run()
    }
}

/// Reads `TAG MODE ID STAGE\tPATH`.
fn tracked(record: &[u8]) -> io::Result<(PathBuf, Tracked)> {
    let read = || {
        let tab = record.iter().position(|&byte| byte == b'\t')?;
        let mut words = str::from_utf8(&record[..tab]).ok()?.split(' ');
        let is_checked = words.next()? == "H";
        let entry = Entry::new(words.next()?, words.next()?)?;
        Some((format::path(&record[tab + 1..]), Tracked { entry, is_checked }))
    };
    read().ok_or_else(|| format::unreadable(record))
}

/// Each path ends in a zero byte, and is followed by lines of `NAME: NUMBER`, of which the last has
/// the size. git writes 0 for what it does not know.
fn seen(output: &[u8]) -> HashMap<PathBuf, Seen> {
    let mut files = HashMap::new();
    let mut parts = output.split(|&byte| byte == 0);
    let mut name = parts.next().unwrap_or_default();
    for mut rest in parts {
        let mut seen = Seen::default();
        for line in rest.split_inclusive(|&byte| byte == b'\n') {
            rest = &rest[line.len()..];
            seen.inode = seen.inode.or(number(line, "ino:"));
            if line.starts_with(b"  size:") {
                seen.size = number(line, "size:");
                break;
            }
        }
        files.insert(format::path(name), seen);
        name = rest;
    }
    files
}

fn number<T: FromStr>(line: &[u8], name: &str) -> Option<T> {
    let mut words = str::from_utf8(line).ok()?.split_whitespace();
    words.find(|word| *word == name)?;
    words.next().filter(|digits| *digits != "0")?.parse().ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::manifest::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_size_is_found_whatever_the_names(
            files in prop::collection::hash_map("(a|\n|\t|  size: 7){1,4}", 1..u64::MAX, 0..4),
        ) {
            let printed: String = files
                .iter()
                .map(|(name, size)| format!("{name}\0  dev: 1\tino: 2\n  size: {size}\tflags: 0\n"))
                .collect();
            let seen_as = |size| Seen { size: Some(size), inode: Some(2) };
            let expected = files.into_iter().map(|(name, size)| (name.into(), seen_as(size))).collect();
            prop_assert_eq!(seen(printed.as_bytes()), expected);
        }
    }
}
