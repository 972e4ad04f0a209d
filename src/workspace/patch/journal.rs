//! The one step that writes in the user's tree.
//!
//! A journal is a folder with the old and the new content of each file. Files are replaced by
//! renaming, so at any moment each is one or the other, and the work can be taken up again.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::content::Content;
use super::file::Sides;
use crate::workspace::claim::{self, Record};
use crate::workspace::files::{
    RawPath, at, create_private, files_below, name_some, obstacle, unless_missing,
};

/// The name of a file until it is whole. It is always the same, so that a second try clears it.
const DRAFT: &str = ".relay-draft";

#[derive(Serialize, Deserialize)]
pub struct JournalRecord {
    pub tree: RawPath,
    /// This folder in the tree stays even if it is left empty, as the user may be in it.
    #[serde(default)]
    pub workdir: RawPath,
    pub patch: PathBuf,
    /// Where the patch goes once the edits are made. Without a place, it is removed.
    #[serde(default)]
    pub keep_at: Option<PathBuf>,
}

impl Record for JournalRecord {
    const VERSION: u32 = 1;
}

/// Why edits were not made.
#[derive(Debug, thiserror::Error)]
pub enum EditError {
    /// The tree is as it was.
    #[error(transparent)]
    Refused(#[from] io::Error),
    /// Some files are old and some are new, and only the journal has them all.
    #[error("{cause}; putting the other files back failed too: {also}")]
    HalfDone { cause: io::Error, also: io::Error },
}

/// Changes to a tree, with what is needed to undo them.
pub struct Edits {
    tree: PathBuf,
    workdir: PathBuf,
    old: PathBuf,
    new: PathBuf,
    paths: BTreeSet<PathBuf>,
}

/// Applies all of a journal or none of it, and removes it if that was all.
///
/// The caller holds its claim and the tree's lock.
pub fn apply_journal(journal: &Path) -> Result<(), EditError> {
    let Some(record) = claim::read_record::<JournalRecord>(journal)? else { return Ok(()) };
    let mut edits =
        Edits { workdir: record.workdir.to_path_buf(), ..Edits::new(&record.tree, journal) };
    for side in [&edits.old, &edits.new] {
        edits.paths.extend(files_below(side, Path::new(""))?);
    }
    if let Some(folder) = record.keep_at.as_deref().and_then(Path::parent) {
        create_private(folder)?;
    }
    edits.make_and(|| {
        unless_missing(match &record.keep_at {
            Some(place) => fs::rename(&record.patch, place),
            None => fs::remove_file(&record.patch),
        })
    })?;
    // What is left is done already, and the next relay clears it away.
    let _ = claim::remove(journal);
    Ok(())
}

impl Edits {
    pub fn new(tree: &Path, folder: &Path) -> Self {
        let (old, new) = (folder.join("old"), folder.join("new"));
        Self { tree: tree.to_owned(), workdir: PathBuf::new(), old, new, paths: BTreeSet::new() }
    }

    pub fn add(
        &mut self,
        path: &Path,
        old: Option<&Content>,
        new: Option<&Content>,
    ) -> io::Result<()> {
        for (side, content) in [(&self.old, old), (&self.new, new)] {
            content.map(|content| content.create(side, path)).transpose()?;
        }
        self.paths.insert(path.to_owned());
        Ok(())
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.paths.iter().map(PathBuf::as_path)
    }

    /// The files as they are in the tree, and as they would become.
    pub fn into_sides(self) -> io::Result<Sides> {
        [&self.old, &self.new].iter().try_for_each(fs::create_dir_all)?;
        Ok(Sides { before: self.old, after: self.new, paths: self.paths.into_iter().collect() })
    }

    pub fn make(&self) -> Result<(), EditError> {
        self.make_and(|| Ok(()))
    }

    /// If an edit fails, or the `last` step does, the edits that were made are taken back.
    fn make_and<T>(&self, last: impl FnOnce() -> io::Result<T>) -> Result<T, EditError> {
        let forward = self.steps(&self.old, &self.new).and_then(|steps| match &steps.foreign[..] {
            [] => self.take(&steps, &self.new),
            paths => Err(io::Error::other(format!("{} changed meanwhile", name_some(paths)))),
        });
        forward.and_then(|()| last()).map_err(|cause| {
            match self.steps(&self.new, &self.old).and_then(|steps| self.take(&steps, &self.old)) {
                Ok(()) => EditError::Refused(cause),
                Err(also) => EditError::HalfDone { cause, also },
            }
        })
    }

    fn steps(&self, from: &Path, to: &Path) -> io::Result<Steps<'_>> {
        let mut steps = Steps::default();
        for path in self.paths() {
            let (now, wanted) = (Content::read(&self.tree, path)?, Content::read(to, path)?);
            let list = match wanted {
                _ if now == wanted => continue,
                _ if now != Content::read(from, path)? => &mut steps.foreign,
                Some(_) => &mut steps.write,
                None => &mut steps.delete,
            };
            list.push(path);
        }
        Ok(steps)
    }

    fn take(&self, steps: &Steps, source: &Path) -> io::Result<()> {
        let folders: BTreeSet<_> = self.paths().filter_map(Path::parent).collect();
        // Where a link has taken a folder's place, what it leads to is not to be tidied.
        let is_real = |folder: &&&Path| obstacle(&self.tree, &folder.join(DRAFT)).is_none();
        for folder in folders.iter().filter(is_real) {
            let _ = fs::remove_file(self.tree.join(folder).join(DRAFT));
        }
        // Deletions go first, since a folder may take a file's place.
        for path in &steps.delete {
            let file = self.tree.join(path);
            fs::remove_file(&file).map_err(at(&file))?;
        }
        for path in &steps.write {
            if let Some(content) = Content::read(source, path)? {
                self.replace(path, &content).map_err(at(&self.tree.join(path)))?;
            }
        }
        // As with git, a folder goes with its last file.
        for folder in folders.iter().rev().filter(is_real) {
            let mut upwards = folder.ancestors().filter(|folder| !self.workdir.starts_with(folder));
            let _ = upwards.try_for_each(|folder| fs::remove_dir(self.tree.join(folder)));
        }
        Ok(())
    }

    fn replace(&self, path: &Path, content: &Content) -> io::Result<()> {
        let (draft, file) = (path.with_file_name(DRAFT), self.tree.join(path));
        content.create(&self.tree, &draft)?;
        if file.is_dir() && !file.is_symlink() && files_below(&self.tree, path)?.is_empty() {
            fs::remove_dir_all(&file)?;
        }
        fs::rename(self.tree.join(draft), file)
    }
}

/// What lies between the tree and one side of the edits.
#[derive(Default)]
struct Steps<'a> {
    delete: Vec<&'a Path>,
    write: Vec<&'a Path>,
    /// These are neither old nor new, so someone else has written them.
    foreign: Vec<&'a Path>,
}
