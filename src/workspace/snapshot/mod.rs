//! The state of a tree at one moment, and how the tree differs from it at a later one.
//!
//! In a repository a frozen copy of the index vouches for every clean file, whatever a run then
//! does to the real one, so only the dirty files are stamped and kept. Elsewhere every file is.

mod blob;
mod changes;
mod checkout;
mod clean;
mod compare;
mod ledger;
#[cfg(test)]
mod tests;
mod walk;
mod watched;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use self::blob::Contents;
pub use self::blob::{Blob, Version, read_objects};
pub use self::changes::Changes;
use self::checkout::Checkout;
pub use self::compare::{Comparison, Difference};
use self::walk::Walk;
pub use self::watched::Limits;
use self::watched::{Stats, Watched};
use super::files::{RawPath, is_within};
use super::{Git, Workdir};
use crate::sys;

/// How far the clock that stamps files may run behind the system's.
pub const CLOCK_LAG: Duration = Duration::from_millis(20);

const STATE: &str = "snapshot.json";
const CONTENTS: &str = "contents";

pub struct Snapshot {
    state: State,
    contents: Contents,
    /// Holds it, and its drafts. Without one it leaves no file behind.
    folder: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
struct State {
    root: RawPath,
    taken: SystemTime,
    /// The files that no index vouches for, with `None` where there was no file.
    watched: BTreeMap<RawPath, Option<Watched>>,
    /// Nothing is known of the files at and below these.
    ignored: BTreeSet<RawPath>,
    checkouts: Vec<Checkout>,
    /// Covers a workdir that git does not see into.
    walk: Option<Walk>,
    /// Of a copy, the repository that lists its files and has the content of the clean ones.
    ledger: Option<RawPath>,
    /// relay's own state, which may lie within the tree.
    leave_out: Option<RawPath>,
    gaps: Vec<String>,
}

/// What to take a snapshot of.
pub struct Scope<'a> {
    pub workdir: &'a Workdir,
    /// Where git cannot help, no more files and folders than this are looked at.
    pub walk_cap: usize,
    pub leave_out: Option<&'a Path>,
}

impl Snapshot {
    /// Keeps as much content as `limits` allow, the likeliest work of the user's first.
    pub fn take(
        git: &Git,
        scope: &Scope,
        limits: Limits,
        folder: Option<&Path>,
    ) -> io::Result<Self> {
        let mut snapshot = Self::empty(scope.workdir.root(), folder)?;
        snapshot.state.leave_out = scope.leave_out.map(RawPath::from);
        let mut dirty = Vec::new();
        if scope.workdir.git_root().is_some()
            && let Err(error) = Checkout::freeze(git, &mut snapshot, PathBuf::new(), &mut dirty)
        {
            git.check()?;
            dirty.clear();
            snapshot.state.checkouts.clear();
            snapshot.state.gaps.push(format!("files_changed covers only the workdir: {error}"));
        }
        dirty.sort_by_key(|(is_untracked, path)| (*is_untracked, path.components().count()));
        let mut paths: Vec<_> = dirty.into_iter().map(|(_, path)| path).collect();
        let (state, prefix) = (&mut snapshot.state, scope.workdir.prefix());
        if state.checkouts.is_empty() || is_within(prefix, &state.ignored) {
            let (walk, files) = Walk::capture(&state.root, prefix, scope.walk_cap);
            state.walk = Some(walk);
            paths.extend(files);
        }
        snapshot.watch(git, paths, limits)?;
        Ok(snapshot)
    }

    fn empty(root: &Path, folder: Option<&Path>) -> io::Result<Self> {
        let contents = match folder {
            Some(folder) => File::create_new(folder.join(CONTENTS))?,
            None => tempfile::tempfile()?,
        };
        let state = State {
            root: root.into(),
            taken: SystemTime::now(),
            watched: BTreeMap::new(),
            ignored: BTreeSet::new(),
            checkouts: Vec::new(),
            walk: None,
            ledger: None,
            leave_out: None,
            gaps: Vec::new(),
        };
        Ok(Self { state, contents: Contents::new(contents), folder: folder.map(Path::to_owned) })
    }

    /// Writes what [`Self::load`] needs in its folder. The version is that of the folder's record.
    pub fn store(&self) -> io::Result<()> {
        let Some(folder) = &self.folder else { return Ok(()) };
        fs::write(folder.join(STATE), serde_json::to_vec(&self.state)?)
    }

    pub fn load(folder: &Path) -> io::Result<Self> {
        Ok(Self {
            state: serde_json::from_slice(&fs::read(folder.join(STATE))?)?,
            contents: Contents::new(File::open(folder.join(CONTENTS))?),
            folder: Some(folder.to_owned()),
        })
    }

    pub fn root(&self) -> &Path {
        &self.state.root
    }

    /// Whether the snapshot was taken after a file was first made, where the file system can say.
    pub fn came_after(&self, file: &Metadata) -> bool {
        file.created().is_ok_and(|created| created + CLOCK_LAG < self.state.taken)
    }

    /// Whether a file has certainly been written or moved since the snapshot.
    fn has_changed(&self, file: &Metadata) -> bool {
        sys::status_changed(file) > self.state.taken
    }

    /// Whether a file may have been written or moved since the snapshot.
    fn may_have_changed(&self, file: &Metadata) -> bool {
        sys::status_changed(file) + CLOCK_LAG >= self.state.taken
    }

    /// Whether a file's old content is in the snapshot alone, and not in a repository too.
    pub fn alone_has(&self, path: &Path) -> bool {
        self.state.watched.get(path).is_some_and(Option::is_some)
    }

    /// Its own folder may have been deleted meanwhile, with the rest of the state folder.
    fn scratch(&self) -> io::Result<TempDir> {
        match self.folder.as_ref().filter(|folder| folder.exists()) {
            Some(folder) => tempfile::tempdir_in(folder),
            None => tempfile::tempdir(),
        }
    }

    /// The path to relay's own state, if that lies within the tree.
    fn left_out(&self) -> BTreeSet<PathBuf> {
        let folder = self.state.leave_out.as_ref().and_then(|it| it.canonicalize().ok());
        let inside = folder.as_ref().and_then(|it| it.strip_prefix(self.root()).ok());
        inside.filter(|it| !it.as_os_str().is_empty()).map(Path::to_owned).into_iter().collect()
    }

    fn watch(&mut self, git: &Git, paths: Vec<PathBuf>, mut limits: Limits) -> io::Result<()> {
        let (root, left_out) = (self.root().to_owned(), self.left_out());
        let (mut stats, mut appender) = (Stats::new(&root), self.contents.appender()?);
        for path in paths.into_iter().filter(|path| !is_within(path, &left_out)) {
            git.check()?;
            let Ok(found) = stats.of(&path) else {
                self.state.ignored.insert(path.into());
                continue;
            };
            let keep = |found: Metadata| {
                let contents = limits.admits(found.len()).then_some(&mut appender);
                Watched::kept(&root.join(&path), &found, contents)
            };
            let watched = found.map(keep).transpose()?;
            self.state.watched.insert(path.into(), watched);
        }
        appender.finish()
    }
}

/// Whether `name` is that of something which a snapshot keeps in its folder.
pub fn is_part(name: &str) -> bool {
    [STATE, CONTENTS].contains(&name) || name.starts_with(".tmp")
}
