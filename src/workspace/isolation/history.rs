//! What an agent did with git in its copy, where the files alone would mislead.

use std::path::Path;
use std::{fs, io};

use super::record::Head;
use crate::workspace::files::{create_private, unless_missing};
use crate::workspace::git::{Command, Git, Repository, name_branch};

/// The refs that the checkout began with, as arguments that leave them out of a list of commits.
const INHERITED_REFS: &str = ".git/inherited-refs";

pub fn note_inherited(git: &Git, tree: &Path) -> io::Result<()> {
    fs::write(tree.join(INHERITED_REFS), git.own(tree).args(["rev-parse", "--not", "--all"]).run()?)
}

pub struct History {
    pub repository: Repository,
    inherited: Vec<u8>,
}

impl History {
    /// Returns `None` for a copy that was never a checkout, or that no longer is the one it was.
    pub fn open(git: &Git, tree: &Path) -> io::Result<Option<Self>> {
        let inherited = tree.join(INHERITED_REFS);
        if !unless_missing(inherited.metadata())?.is_some_and(|found| found.is_file()) {
            return Ok(None);
        }
        Ok(Some(Self { inherited: fs::read(inherited)?, repository: git.open(tree)? }))
    }

    /// Says so if the agent went over to other commits of the user's, which then make up part of the
    /// changes. A new branch with only its own commits on top is no such case.
    pub fn departure(&self, start: &Head) -> Option<String> {
        let (from, to) = (start.branch.as_deref(), self.repository.branch());
        let commit = start.commit.as_ref().filter(|_| from.is_none() || from != to.as_deref())?;
        let count = |revisions: &str, known: &[u8]| {
            let list = self.command().args(["rev-list", "--count", revisions, "--stdin"]);
            list.input(known).and_then(Command::text).ok()
        };
        // The commits that only one side has are the agent's own if it merely went on from there.
        let has_left = count(&format!("{commit}...HEAD"), b"")? != count("HEAD", &self.inherited)?;
        has_left.then(|| {
            let [from, to] = [from, to.as_deref()].map(name_branch);
            format!(
                "the agent left {from} for {to}, so the changes hold all that differs between them"
            )
        })
    }

    /// Keeps the commits that the agent left on another branch or in the stash, which its files do
    /// not show. Gives their number.
    pub fn bundle_side_commits(&self, bundle: &Path) -> io::Result<usize> {
        // A bundle holds refs, and only the newest stash is one.
        let stashes =
            self.command().args(["rev-list", "--walk-reflogs", "refs/stash", "--"]).text();
        for (place, id) in stashes.unwrap_or_default().lines().enumerate().skip(1) {
            self.command().args(["update-ref", &format!("refs/stashes/{place}"), id]).run()?;
        }
        // There is no `HEAD` before the first commit.
        let head = self.command().args(["rev-parse", "--verify", "^HEAD"]).run();
        let known = [self.inherited.clone(), head.unwrap_or_default()].concat();
        let list = self.command().args(["rev-list", "--all", "--stdin"]);
        let count = list.input(&known)?.text()?.lines().count();
        if count > 0 {
            create_private(bundle.parent().unwrap_or(bundle))?;
            let create = self.command().args(["bundle", "create"]).args([bundle]);
            create.args(["--all", "--stdin"]).input(&known)?.run()?;
        }
        Ok(count)
    }

    fn command(&self) -> Command {
        self.repository.command().unconfigured()
    }
}
