//! The snapshot of a copy.
//!
//! relay made each of its files, and so watches them all. A repository of its own, the ledger, has
//! the content of the clean ones and lists the new ones, whatever becomes of the copy's `.git`.

use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::clean::usual_mode;
use super::compare::Survey;
use super::watched::{Source, Watched};
use super::{Limits, Snapshot};
use crate::workspace::files::RawPath;
use crate::workspace::git::{self, Entry, Git, OwnRepository, Status};
use crate::workspace::workdir::is_nested;

impl Snapshot {
    /// `clean` has the files whose bytes the ledger has, each with the id of those.
    pub fn of_copy(
        git: &Git,
        (root, folder): (&Path, &Path),
        ledger: &OwnRepository,
        clean: Vec<(PathBuf, Metadata, String)>,
        others: Vec<PathBuf>,
    ) -> io::Result<Self> {
        let mut snapshot = Self::empty(root, Some(folder))?;
        snapshot.state.ledger = Some(ledger.path().into());
        let watch = |(path, found, id): (PathBuf, _, _)| {
            (path.into(), Some(Watched::new(&found, Source::Object(id))))
        };
        snapshot.state.watched = clean.into_iter().map(watch).collect();
        snapshot.watch(git, others, Limits::NONE)?;
        Ok(snapshot)
    }

    /// Reads one that is stored as a tree in the ledger, as in version 1 of a copy's folder.
    pub fn of_tree(root: &Path, ledger: &OwnRepository, tree: &str) -> io::Result<Self> {
        let mut snapshot = Self::empty(root, None)?;
        snapshot.state.ledger = Some(ledger.path().into());
        let watch = |record: &[u8]| {
            let tab = record.iter().position(|&byte| byte == b'\t')?;
            let mut words = str::from_utf8(&record[..tab]).ok()?.split(' ');
            let Entry { kind, id } = Entry::new(words.next()?, words.nth(1)?)?;
            let watched = Watched::unstamped(usual_mode(kind), Source::Object(id));
            Some((git::path(&record[tab + 1..]).into(), Some(watched)))
        };
        snapshot.state.watched =
            git::records(&ledger.command().args(["ls-tree", "-r", "-z", tree]).run()?)
                .map(|record| watch(record).ok_or_else(|| git::unreadable(record)))
                .collect::<io::Result<_>>()?;
        Ok(snapshot)
    }

    /// Takes what has been put at these paths for ignored files that were there all along.
    pub fn ignore(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        self.state.ignored.extend(paths.into_iter().map(RawPath::from));
    }

    /// Has new files at these paths count even if they are ignored.
    pub fn expect(&mut self, paths: &[PathBuf]) {
        for path in paths {
            self.state.watched.entry(path.as_path().into()).or_default();
        }
    }

    /// Moves the snapshot on to the copy as it is now.
    pub fn renew(&mut self, git: &Git) -> io::Result<()> {
        let now = self.compare(git, Limits::NONE, &[])?.complete()?;
        self.state.taken = SystemTime::now();
        self.ignore(now.ignored.new);
        self.watch(git, now.differences.into_iter().map(|it| it.path).collect(), Limits::NONE)
    }
}

/// Adds every file at and below `prefix` that is not ignored.
pub fn survey(survey: &mut Survey, ledger: &OwnRepository, prefix: &Path) -> io::Result<()> {
    let folder = survey.snapshot.root().join(prefix);
    // To an empty index every file is untracked, so git reads none.
    let list = ledger.command_in(&folder).env("GIT_INDEX_FILE", ledger.path().join("no-index"));
    let status = Status::read(list)?;
    survey.ignored.extend(status.ignored.iter().map(|path| prefix.join(path)));
    for path in status.dirty.keys() {
        if status.folders.contains(path) && is_nested(&folder.join(path)) {
            survey.new_checkouts.push(prefix.join(path));
            self::survey(survey, ledger, &prefix.join(path))?;
        } else {
            survey.add_new(prefix.join(path));
        }
    }
    Ok(())
}
