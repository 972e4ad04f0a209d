//! A folder's files as a value, to show that every byte came back.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

/// Each file and link in a folder, except for what is in `.git`.
#[derive(PartialEq)]
pub struct Tree(BTreeMap<PathBuf, Entry>);

#[derive(PartialEq)]
enum Entry {
    File { bytes: Vec<u8>, is_executable: bool },
    Link(PathBuf),
}

impl Tree {
    pub fn of(root: &Path) -> Self {
        let mut entries = BTreeMap::new();
        for found in WalkDir::new(root).into_iter().filter_entry(|it| it.file_name() != ".git") {
            let path = found.unwrap().into_path();
            let metadata = path.symlink_metadata().unwrap();
            let entry = if metadata.is_symlink() {
                Entry::Link(path.read_link().unwrap())
            } else if metadata.is_file() {
                let is_executable = metadata.permissions().mode() & 0o100 != 0;
                Entry::File { bytes: fs::read(&path).unwrap(), is_executable }
            } else {
                continue;
            };
            entries.insert(path.strip_prefix(root).unwrap().to_owned(), entry);
        }
        Self(entries)
    }

    /// The paths at which the two differ, in order.
    pub fn differences(&self, other: &Self) -> Vec<String> {
        let paths = self.0.keys().chain(other.0.keys());
        let differing = paths.filter(|path| self.0.get(*path) != other.0.get(*path));
        let names: BTreeSet<_> = differing.map(|path| path.display().to_string()).collect();
        names.into_iter().collect()
    }

    #[track_caller]
    pub fn assert_is(&self, expected: &Self) {
        assert!(self == expected, "these files differ: {:?}", self.differences(expected));
    }
}
