//! What a checkout's index holds.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::{Path, PathBuf};

use super::{Entry, Kind, Repository, format};

/// For more paths than this the whole index is listed, which keeps a command line short.
const MAX_NAMED_PATHS: usize = 128;

pub struct Tracked {
    pub entry: Entry,
    /// It is false for a file that is unmerged, or that git is told not to look at.
    pub is_checked: bool,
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

    /// Every commit of another repository that the index holds, checked out or not.
    pub fn submodules(&self) -> io::Result<BTreeMap<PathBuf, Tracked>> {
        let mode = Kind::Submodule.mode().as_bytes();
        let is_submodule = |record: &&[u8]| record.get(2..).is_some_and(|it| it.starts_with(mode));
        format::records(&self.list_index()?).filter(is_submodule).map(tracked).collect()
    }

    /// Lists the files that are tracked although git would ignore them.
    pub fn added_by_force(&self) -> io::Result<Vec<PathBuf>> {
        self.command().files(&["--cached", "--ignored"])
    }

    /// Says how large files were on the disk when git last looked, where it knows. Filters and line
    /// endings make that differ from the size of what it stored.
    pub fn sizes_on_disk(&self, paths: &[&Path]) -> io::Result<HashMap<PathBuf, u64>> {
        let named = if paths.len() <= MAX_NAMED_PATHS { paths } else { &[] };
        let list = ["--literal-pathspecs", "ls-files", "-z", "--debug", "--"];
        Ok(sizes(&self.command().args(list).args(named).run()?))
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

/// Each path ends in a zero byte, and is followed by lines of which the last has the size. git
/// writes 0 for one that it does not trust.
fn sizes(output: &[u8]) -> HashMap<PathBuf, u64> {
    let mut sizes = HashMap::new();
    let mut parts = output.split(|&byte| byte == 0);
    let mut name = parts.next().unwrap_or_default();
    for part in parts {
        let mut rest = part;
        for line in part.split_inclusive(|&byte| byte == b'\n') {
            rest = &rest[line.len()..];
            if let Some(fields) = line.strip_prefix(b"  size: ") {
                let digits = fields.split(|byte| !byte.is_ascii_digit()).next();
                let size = digits.and_then(|it| str::from_utf8(it).ok()?.parse().ok());
                sizes.extend(size.filter(|size| *size > 0).map(|size| (format::path(name), size)));
                break;
            }
        }
        name = rest;
    }
    sizes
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
                .map(|(name, size)| format!("{name}\0  ctime: 1:2\n  size: {size}\tflags: 0\n"))
                .collect();
            let expected = files.into_iter().map(|(name, size)| (name.into(), size)).collect();
            prop_assert_eq!(sizes(printed.as_bytes()), expected);
        }
    }
}
