//! A checkout's part of a snapshot: its index as it was.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::blob::Span;
use super::compare::Survey;
use super::{Snapshot, clean};
use crate::sys::Stamp;
use crate::workspace::files::{RawPath, is_within, unless_missing};
use crate::workspace::git::{Git, Kind, Repository, Status, Tracked};
use crate::workspace::threads::result_of;
use crate::workspace::workdir::is_nested;

/// Listing a larger index takes long enough to be worth a second git, beside `git status`.
const LARGE_INDEX_BYTES: u64 = 1 << 20;

#[derive(Serialize, Deserialize)]
pub struct Checkout {
    /// The path to it from the outermost checkout.
    prefix: RawPath,
    head: Option<String>,
    /// This is `None` before the first file is added.
    index: Option<FrozenIndex>,
    /// The commit of each submodule that was not checked out.
    absent_submodules: BTreeMap<RawPath, String>,
}

#[derive(Serialize, Deserialize)]
struct FrozenIndex {
    bytes: Span,
    stamp: Stamp,
    /// By this git knows which files were too new for their timestamps to be trusted.
    modified: SystemTime,
}

impl Checkout {
    /// Adds the checkout, and those within it, to the snapshot. Lists in `dirty` the files that are
    /// left to it, each after whether it is untracked.
    pub fn freeze(
        git: &Git,
        snapshot: &mut Snapshot,
        prefix: PathBuf,
        dirty: &mut Vec<(bool, PathBuf)>,
    ) -> io::Result<()> {
        let live = git.open(&snapshot.root().join(&prefix))?;
        let freeze = |mut file: File| -> io::Result<_> {
            let found = file.metadata()?;
            let bytes = snapshot.contents.add(&mut file)?;
            Ok(FrozenIndex { bytes, stamp: Stamp::of(&found), modified: found.modified()? })
        };
        let file = live.index_file()?;
        let index = unless_missing(File::open(&file))?.map(freeze).transpose()?;
        let is_large = index.as_ref().is_some_and(|it| it.bytes.length() > LARGE_INDEX_BYTES);
        let (mut status, mut unchecked) = look_at(&live, is_large)?;
        if has_moved_on(&file, index.as_ref()) {
            let scratch = snapshot.scratch()?;
            let frozen = thaw(&live, index.as_ref(), snapshot, scratch.path())?;
            (status, unchecked) = look_at(&frozen, is_large)?;
        }
        let (submodules, overlooked): (BTreeMap<_, _>, BTreeMap<_, _>) =
            unchecked.into_iter().partition(|(_, it)| it.entry.kind == Kind::Submodule);

        let is_checkout = |path: &PathBuf| is_nested(&live.root().join(path));
        let files = status.unstaged().filter(|(path, _)| !is_checkout(path));
        dirty.extend(files.map(|(path, it)| (it.staged.is_none(), prefix.join(path))));
        let is_listed = |path: &PathBuf| status.dirty.get(path).is_some_and(|it| it.is_unstaged);
        let overlooked = present(live.root(), overlooked.keys().filter(|path| !is_listed(path)));
        dirty.extend(overlooked.map(|path| (false, prefix.join(path))));
        snapshot.state.ignored.extend(status.ignored.iter().map(|it| prefix.join(it).into()));
        let listed = status.unstaged().map(|(path, _)| path).chain(submodules.keys());
        for nested in listed.filter(|path| is_checkout(path)).collect::<BTreeSet<_>>() {
            Self::freeze(git, snapshot, prefix.join(nested), dirty)?;
        }
        let absent = submodules.into_iter().filter(|(path, _)| !is_checkout(path));
        let absent_submodules = absent.map(|(path, it)| (path.into(), it.entry.id)).collect();
        let checkout = Self { prefix: prefix.into(), head: status.head, index, absent_submodules };
        snapshot.state.checkouts.push(checkout);
        Ok(())
    }

    /// Adds the files that were clean or absent, and may differ now.
    pub fn survey(&self, survey: &mut Survey) -> io::Result<()> {
        let folder = survey.snapshot.root().join(&self.prefix);
        if !self.prefix.as_os_str().is_empty() && !is_nested(&folder) {
            survey.add_lost_checkout(&self.prefix);
            return Ok(());
        }
        let live = survey.git.open(&folder)?;
        let frozen = thaw(&live, self.index.as_ref(), survey.snapshot, &survey.new_folder()?)?;
        let head = scan(survey, &frozen, &self.prefix, &self.absent_submodules)?;
        survey.has_new_head |= head != self.head;

        if has_moved_on(&live.index_file()?, self.index.as_ref())
            && let forced @ [_, ..] = &live.added_by_force()?[..]
        {
            let earlier = BTreeSet::from_iter(frozen.added_by_force()?);
            for path in forced.iter().filter(|path| !earlier.contains(*path)) {
                survey.add_new(self.prefix.join(path));
            }
        }
        Ok(())
    }
}

fn look_at(
    checkout: &Repository,
    is_large: bool,
) -> io::Result<(Status, BTreeMap<PathBuf, Tracked>)> {
    thread::scope(|scope| {
        let listing = is_large.then(|| scope.spawn(|| checkout.unchecked()));
        let status = Status::read(checkout.command())?;
        Ok((status, listing.map_or_else(|| checkout.unchecked(), result_of)?))
    })
}

/// Whether the real index is no longer the one that was frozen.
fn has_moved_on(index: &Path, frozen: Option<&FrozenIndex>) -> bool {
    index.metadata().ok().map(|found| Stamp::of(&found)) != frozen.map(|frozen| frozen.stamp)
}

/// Leaves out the paths at which there is nothing. A sparse checkout has whole folders of those.
fn present<'p>(
    root: &Path,
    paths: impl Iterator<Item = &'p PathBuf>,
) -> impl Iterator<Item = &'p PathBuf> {
    let is_there = |path: &Path| root.join(path).symlink_metadata().is_ok();
    let mut folders = HashMap::new();
    paths.filter(move |&path| {
        let folder = path.parent().unwrap_or(path);
        *folders.entry(folder).or_insert_with(|| is_there(folder)) && is_there(path)
    })
}

fn thaw(
    live: &Repository,
    index: Option<&FrozenIndex>,
    snapshot: &Snapshot,
    folder: &Path,
) -> io::Result<Repository> {
    let path = folder.join("index");
    if let Some(index) = index {
        let mut file = File::create_new(&path)?;
        snapshot.contents.copy(index.bytes, &mut file)?;
        file.set_modified(index.modified)?;
    }
    Ok(live.with_index(path))
}

/// Adds what differs from the repository's index, and gives its `HEAD`.
fn scan(
    survey: &mut Survey,
    repository: &Repository,
    prefix: &Path,
    absent_submodules: &BTreeMap<RawPath, String>,
) -> io::Result<Option<String>> {
    let state = &survey.snapshot.state;
    let status = Status::read(repository.command())?;
    survey.ignored.extend(status.ignored.iter().map(|path| prefix.join(path)));
    let mut were_clean = Vec::new();
    for (path, dirty) in status.unstaged() {
        let is_watched = state.watched.contains_key(&*prefix.join(path));
        match &dirty.staged {
            Some(entry) if entry.kind != Kind::Submodule && !is_watched => {
                were_clean.push(clean::File { path, entry, keeps_mode: dirty.keeps_mode });
            }
            _ => survey.add_new(prefix.join(path)),
        }
    }
    clean::recall(survey, repository, prefix, &were_clean)?;

    let listed = status.unstaged().map(|(path, _)| &**path);
    for path in BTreeSet::from_iter(listed.chain(absent_submodules.keys().map(|it| &**it))) {
        let (folder, nested) = (repository.root().join(path), prefix.join(path));
        let is_known = || state.checkouts.iter().any(|it| *it.prefix == nested);
        if !is_nested(&folder) || is_known() || is_within(&nested, &state.ignored) {
            continue;
        }
        let inner = survey.git.open(&folder)?.with_index(survey.new_folder()?.join("index"));
        // Checking a submodule out is no change to it.
        if let Some(commit) = absent_submodules.get(path) {
            inner.command().args(["read-tree", commit]).run()?;
        }
        scan(survey, &inner, &nested, &BTreeMap::new())?;
        survey.new_checkouts.push(nested);
    }
    Ok(status.head)
}
