//! The git program, run so that it behaves alike on every machine, and starts no program that a run
//! could have named.
//!
//! A command comes from [`Git::own`], for a repository that only relay writes to, or from a
//! [`Repository`], whose settings have been read and disarmed. None may look into a submodule's
//! files, since git would do that under the submodule's own settings: open it in its turn.

mod command;
mod format;
mod settings;
#[cfg(test)]
mod tests;
mod trust;
mod writes;

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{io, process};

pub use self::command::Command;
pub use self::format::{Difference, Entry, Kind, index_info, list, path, records, unreadable};
use self::settings::Settings;
pub use self::trust::FilterTrust;
pub use self::writes::Writing;
use crate::run::Failure;

/// Starts git, and decides for how long it may go on.
pub trait Runner: Send + Sync {
    /// Collects the output, unless it is to go to `stdout`.
    fn run(
        &self,
        command: process::Command,
        stdin: Option<File>,
        stdout: Option<File>,
    ) -> io::Result<process::Output>;

    /// Why the work has to stop, if it does. From then on every command fails.
    fn stopped(&self) -> Option<Failure>;
}

#[derive(Clone)]
pub struct Git {
    runner: Arc<dyn Runner>,
    /// Without it no filter runs.
    trust: Option<Arc<FilterTrust>>,
}

impl Git {
    pub fn new(runner: Arc<dyn Runner>, trust: Arc<FilterTrust>) -> Self {
        Self { runner, trust: Some(trust) }
    }

    /// To this one, a filtered file that was only touched looks changed.
    pub fn without_filters(&self) -> Self {
        Self { runner: Arc::clone(&self.runner), trust: None }
    }

    pub fn stopped(&self) -> Option<Failure> {
        self.runner.stopped()
    }

    /// Fails once the work has to stop. Whatever waits or loops asks this as it goes.
    pub fn check(&self) -> io::Result<()> {
        self.stopped().map_or(Ok(()), |failure| Err(io::Error::other(failure)))
    }

    /// Marks all that is written in `tree` as a run's work, until the result is dropped.
    pub fn writing_in(&self, tree: &Path) -> Option<Writing> {
        self.trust.as_ref()?.begin_writing(tree)
    }

    /// A command in a repository of relay's own, in which the user's settings have no say.
    pub(super) fn own(&self, folder: &Path) -> Command {
        Command::new(Arc::clone(&self.runner), folder).unconfigured()
    }

    /// The checkout whose top is `root`. Open it again after a run has written to it.
    pub(super) fn open(&self, root: &Path) -> io::Result<Repository> {
        let mut repository =
            Repository { git: self.clone(), root: root.to_owned(), overrides: Vec::new() };
        repository.overrides = Settings::read(&repository)?.overrides(self.trust.as_deref());
        Ok(repository)
    }
}

/// A checkout whose settings somebody else can write.
pub struct Repository {
    git: Git,
    root: PathBuf,
    overrides: Vec<(OsString, &'static str)>,
}

impl Repository {
    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn command(&self) -> Command {
        // `core.worktree` could move the folder in which a filter looks for its script.
        let command =
            Command::new(Arc::clone(&self.git.runner), &self.root).env("GIT_WORK_TREE", &self.root);
        self.overrides.iter().fold(command, |command, (key, value)| command.setting(key, value))
    }

    /// Every commit of another repository that the index holds, checked out or not.
    pub fn submodules(&self) -> io::Result<Vec<(PathBuf, Entry)>> {
        format::submodules(&self.command().args(["ls-files", "-z", "--stage"]).run()?)
    }
}
