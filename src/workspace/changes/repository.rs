use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::fingerprint::Fingerprints;
use crate::sys::{Mode, status_changed};
use crate::workspace::git::{self, Difference, Entry, Git, Kind};
use crate::workspace::status::{Dirty, Status};
use crate::workspace::workdir::is_nested;

/// How far the clock that stamps files may run behind the system's.
const CLOCK_LAG: Duration = Duration::from_millis(20);
/// Keeps a command line well below every system's limit.
const PATHS_PER_COMMAND: usize = 128;

/// A checkout as it was before a run.
pub struct CheckoutState {
    /// The path to it from the outermost checkout.
    prefix: PathBuf,
    status: Status,
    /// This is `None` if the checkout was not there to be asked.
    submodules: Option<Vec<(PathBuf, Entry)>>,
    /// Submodules and other checkouts within it.
    nested: HashMap<PathBuf, CheckoutState>,
    captured: SystemTime,
}

impl CheckoutState {
    pub fn capture(
        git: &Git,
        prefix: PathBuf,
        fingerprints: &mut Fingerprints,
    ) -> io::Result<Self> {
        let checkout = git.open(&fingerprints.root().join(&prefix))?;
        let (status, submodules) = (Status::read(&checkout)?, checkout.submodules()?);
        let mut nested = HashMap::new();
        for path in status.dirty.keys().chain(submodules.iter().map(|(path, _)| path)) {
            if !is_nested(&checkout.root().join(path)) {
                if status.dirty.contains_key(path) {
                    fingerprints.record(prefix.join(path));
                }
            } else if !nested.contains_key(path) {
                nested.insert(path.clone(), Self::capture(git, prefix.join(path), fingerprints)?);
            }
        }
        let submodules = Some(submodules);
        Ok(Self { prefix, status, submodules, nested, captured: SystemTime::now() })
    }

    pub fn ignores(&self, path: &Path) -> bool {
        path.ancestors().any(|path| self.status.ignored.contains(path))
    }

    /// Adds the files that were clean or absent, and now differ.
    pub fn changes(&self, git: &Git, root: &Path, found: &mut Vec<PathBuf>) -> io::Result<()> {
        let checkout = git.open(&root.join(&self.prefix))?;
        let now = Status::read(&checkout)?;
        let commits = between(&checkout, self.status.head.as_deref(), now.head.as_deref())?;
        let mut submodules = self.submodules.clone().map_or_else(|| checkout.submodules(), Ok)?;
        submodules.retain(|(path, _)| is_nested(&checkout.root().join(path)));

        // Each path that may have changed, with what it held if it was clean.
        let mut suspects: HashMap<&Path, Option<&Entry>> = HashMap::new();
        suspects.extend(submodules.iter().map(|(path, entry)| (&**path, Some(entry))));
        suspects.extend(now.dirty.iter().map(|(path, it)| (&**path, it.committed.as_ref())));
        suspects.extend(commits.iter().map(|it| (&*it.path, it.old.as_ref())));
        suspects.retain(|path, _| {
            !self.status.dirty.contains_key(*path) && !self.nested.contains_key(*path)
        });

        let mut doubtful = Vec::new();
        for (path, before) in suspects {
            let file = checkout.root().join(path);
            if is_nested(&file) {
                if !self.ignores(path) {
                    self.clean_nested(path, before).changes(git, root, found)?;
                }
                continue;
            }
            match self.judge(path, &file, before, &now) {
                Verdict::Same => {}
                Verdict::Changed => found.push(self.prefix.join(path)),
                Verdict::ChangedUnless(id) => doubtful.push((path, id)),
            }
        }
        for batch in doubtful.chunks(PATHS_PER_COMMAND) {
            let paths = batch.iter().map(|(path, _)| path);
            let ids = checkout.command().args(["hash-object", "--"]).args(paths).text()?;
            let changed = batch.iter().zip(ids.lines()).filter(|((_, before), now)| before != now);
            found.extend(changed.map(|((path, _), _)| self.prefix.join(path)));
        }
        for nested in self.nested.values() {
            if is_nested(&root.join(&nested.prefix)) {
                nested.changes(git, root, found)?;
            } else {
                found.push(nested.prefix.clone());
            }
        }
        Ok(())
    }

    fn judge<'a>(
        &self,
        path: &Path,
        file: &Path,
        before: Option<&'a Entry>,
        now: &Status,
    ) -> Verdict<'a> {
        let on_disk = file.symlink_metadata().ok().filter(|found| !found.is_dir());
        let (before, on_disk) = match (before, on_disk) {
            (Some(before), Some(on_disk)) => (before, on_disk),
            // The run may only have stopped ignoring it.
            (None, Some(on_disk)) if self.ignores(path) => {
                return Verdict::changed_if(status_changed(&on_disk) + CLOCK_LAG >= self.captured);
            }
            (before, on_disk) => return Verdict::changed_if(before.is_some() || on_disk.is_some()),
        };
        match now.dirty.get(path) {
            Some(Dirty { staged: Some(staged), as_staged, .. })
                if *as_staged || staged == before =>
            {
                Verdict::changed_if((staged == before) != *as_staged)
            }
            None if !path.ancestors().any(|path| now.ignored.contains(path)) => Verdict::Changed,
            // Git has not compared the file with what it was.
            _ => match (before.kind, on_disk.is_file(), Mode::of(&on_disk).is_executable()) {
                (Kind::File, true, false) | (Kind::Executable, true, true) => {
                    Verdict::ChangedUnless(&before.id)
                }
                _ => Verdict::Changed,
            },
        }
    }

    /// Describes a checkout that was either absent, or clean at the commit that this one records
    /// for it.
    fn clean_nested(&self, path: &Path, recorded: Option<&Entry>) -> Self {
        let head = recorded.filter(|it| it.kind == Kind::Submodule).map(|it| it.id.clone());
        Self {
            prefix: self.prefix.join(path),
            status: Status { head, ..Status::default() },
            submodules: None,
            nested: HashMap::new(),
            captured: self.captured,
        }
    }
}

enum Verdict<'a> {
    Same,
    Changed,
    /// The file has changed, unless its content has this id.
    ChangedUnless(&'a str),
}

impl Verdict<'_> {
    fn changed_if(changed: bool) -> Self {
        if changed { Self::Changed } else { Self::Same }
    }
}

fn between(
    checkout: &git::Repository,
    old: Option<&str>,
    new: Option<&str>,
) -> io::Result<Vec<Difference>> {
    if old == new {
        return Ok(Vec::new());
    }
    let tree = |commit: Option<&str>| match commit {
        Some(commit) => Ok(commit.to_owned()),
        None => checkout.command().args(["hash-object", "-t", "tree", "--stdin"]).text(),
    };
    checkout.command().args(["diff-tree", "-r", &tree(old)?, &tree(new)?]).differences()
}
