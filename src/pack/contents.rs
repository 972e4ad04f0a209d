//! A pack's files. They are plain ones with plain names, so writing them cannot leave their folder.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use walkdir::WalkDir;

use super::remote::Remote;
use crate::config::{Layer, Lock};
use crate::run::text_diff;
use crate::sys::{self, Mode};

const MAX_BYTES: u64 = 32 << 20;
const MAX_ENTRIES: usize = 5000;

/// A few trees that name each other many times list without end.
const MAX_LISTING_BYTES: u64 = 4 << 20;

#[derive(Default)]
pub struct Contents {
    pub(super) files: BTreeMap<String, File>,
    /// The files at the top of the repository that a layer may have, and a pack may not.
    pub ignored: Vec<String>,
}

#[derive(PartialEq, Eq)]
pub(super) struct File {
    bytes: Vec<u8>,
    is_executable: bool,
}

/// One line of `git ls-tree --long`.
struct Entry {
    mode: String,
    id: String,
    size: u64,
    path: String,
}

impl Contents {
    pub(super) fn of_commit(remote: &Remote<'_>, commit: &str) -> anyhow::Result<Self> {
        let (mut entries, mut ignored) = (Vec::new(), Vec::new());
        for top in list(remote, &[commit])? {
            match Layer::FOLDERS.iter().find(|folder| folder.eq_ignore_ascii_case(&top.path)) {
                Some(folder) if top.is_folder() => {
                    let inside = list(remote, &["-r", "-t", &top.id])?.into_iter();
                    entries.extend(
                        inside.map(|it| Entry { path: format!("{folder}/{}", it.path), ..it }),
                    );
                }
                Some(_) => top.check()?,
                None if is_settings(&top.path) => ignored.push(top.path),
                None => {}
            }
            ensure!(entries.len() <= MAX_ENTRIES, too_many());
        }
        entries.iter().try_for_each(Entry::check)?;
        let mut names = BTreeSet::new();
        for Entry { path, .. } in &entries {
            // The pack would be another one on a teammate's file system.
            ensure!(names.insert(path.to_lowercase()), "{path} is there twice, in any letter case");
        }
        entries.retain(|entry| !entry.is_folder());
        ensure!(!entries.is_empty(), "it has none of {} at its top", Layer::FOLDERS.join(", "));
        let bytes = entries.iter().map(|entry| entry.size).fold(0, u64::saturating_add);
        ensure!(bytes <= MAX_BYTES, "its files are more than {} MiB", MAX_BYTES >> 20);

        let ids: String = entries.iter().map(|entry| format!("{}\n", entry.id)).collect();
        let blobs = remote.run(&["cat-file", "--batch=-"], ids.as_bytes(), 2 * MAX_BYTES)?;
        let (mut rest, mut files) = (blobs.as_deref().unwrap_or_default(), BTreeMap::new());
        for Entry { mode, size, path, .. } in entries {
            let blob = rest.strip_prefix(b"-\n").and_then(|it| it.split_at_checked(size as usize));
            let (bytes, after) = blob.with_context(|| format!("git cannot read {path}"))?;
            rest = after.strip_prefix(b"\n").unwrap_or(after);
            files.insert(path, File { bytes: bytes.to_vec(), is_executable: mode == "100755" });
        }
        Ok(Self { files, ignored })
    }

    /// Reads an installed pack. One that is missing is empty.
    pub fn of_folder(root: &Path) -> Self {
        let file = |entry: walkdir::DirEntry| {
            let found = entry.path().symlink_metadata().ok().filter(fs::Metadata::is_file)?;
            let path = entry.path().strip_prefix(root).ok()?.to_string_lossy().into_owned();
            let is_executable = Mode::of(&found).is_executable();
            Some((path, File { bytes: fs::read(entry.path()).ok()?, is_executable }))
        };
        let files = WalkDir::new(root).into_iter().flatten().filter_map(file).collect();
        Self { files, ignored: Vec::new() }
    }

    pub(super) fn write(&self, root: &Path) -> anyhow::Result<()> {
        for (name, File { bytes, is_executable }) in &self.files {
            let (path, mode) = (root.join(name), Mode::FILE.with_executable(*is_executable));
            fs::create_dir_all(path.parent().unwrap_or(root))
                .and_then(|()| sys::create_with_mode(&path, mode)?.write_all(bytes))
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(())
    }

    /// A unified diff, which is empty if the files are the same.
    pub fn diff_from(&self, old: &Self) -> String {
        let paths: BTreeSet<_> = old.files.keys().chain(self.files.keys()).collect();
        let diff = |path: &String| diff(path, old.files.get(path), self.files.get(path));
        paths.into_iter().filter_map(diff).collect()
    }
}

fn diff(path: &str, old: Option<&File>, new: Option<&File>) -> Option<String> {
    if old == new {
        return None;
    }
    let name = |file: Option<&File>| match file {
        Some(file) if file.is_executable => format!("{path} (executable)"),
        Some(_) => path.to_owned(),
        None => "/dev/null".to_owned(),
    };
    let [before, after] = [old, new].map(|it| str::from_utf8(it.map_or(&[], |file| &file.bytes)));
    let lines = match (before, after) {
        (Ok(before), Ok(after)) => text_diff::unified(before, after),
        _ => "(not text)\n".to_owned(),
    };
    Some(format!("--- {}\n+++ {}\n{lines}", name(old), name(new)))
}

impl Entry {
    fn parse(record: &str) -> Option<Self> {
        let (fields, path) = record.split_once('\t')?;
        let [mode, _, id, size] = Vec::from_iter(fields.split_whitespace())[..] else {
            return None;
        };
        let size = size.parse().unwrap_or(0);
        Some(Self { mode: mode.to_owned(), id: id.to_owned(), size, path: path.to_owned() })
    }

    fn is_folder(&self) -> bool {
        self.mode == "040000"
    }

    /// git writes no such name itself, but a tree can be made by hand.
    fn check(&self) -> anyhow::Result<()> {
        let path = &self.path;
        let leaves = |part: &str| matches!(&*part.to_lowercase(), "" | "." | ".." | ".git");
        let is_odd = |c: char| c.is_control() || c == char::REPLACEMENT_CHARACTER;
        ensure!(!path.split('/').any(leaves), "the path {path:?} leaves the pack");
        ensure!(!path.contains(is_odd), "the path {path:?} is not plain text");
        match &*self.mode {
            "120000" => bail!("{path} is a link; a pack must hold the file itself"),
            "160000" => bail!("{path} is a submodule; a pack must hold the files themselves"),
            _ => Ok(()),
        }
    }
}

fn list(remote: &Remote<'_>, args: &[&str]) -> anyhow::Result<Vec<Entry>> {
    let args = [&["ls-tree", "-z", "--long"], args].concat();
    let listing = remote.run(&args, b"", MAX_LISTING_BYTES)?.with_context(too_many)?;
    let listing = String::from_utf8_lossy(&listing);
    let entries = listing.split_terminator('\0').map(Entry::parse);
    entries.collect::<Option<_>>().context("git printed a line that relay cannot read")
}

fn too_many() -> String {
    format!("it has more than {MAX_ENTRIES} files and folders")
}

fn is_settings(name: &str) -> bool {
    Layer::is_settings_file(name.as_ref())
        || ["keys.env", Lock::FILE].iter().any(|known| known.eq_ignore_ascii_case(name))
}
