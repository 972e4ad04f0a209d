//! The git program, run so that it behaves alike on every machine, and starts no program that a run
//! could have named.
//!
//! A command comes from [`Git::own`], for a repository that only relay writes to, or from a
//! [`Repository`], whose settings have been read and disarmed. None may look into a submodule's
//! files, since git would do that under the submodule's own settings: open it in its turn.

mod command;
mod format;
mod index;
mod own;
mod settings;
mod status;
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
pub use self::format::{Entry, Kind, path, records, unreadable};
pub use self::index::{Seen, Tracked};
pub use self::own::OwnRepository;
use self::settings::Settings;
pub use self::status::Status;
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

    /// Runs the user's own command at the top of a copy of `origin`, confined as the run is.
    fn run_in_copy(
        &self,
        command: process::Command,
        _origin: &Path,
        stdout: File,
    ) -> io::Result<process::Output> {
        self.run(command, None, Some(stdout))
    }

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

    /// Runs a program other than git, named by its full path, in a copy of `origin`.
    pub(super) fn supervise(
        &self,
        command: process::Command,
        origin: &Path,
        stdout: File,
    ) -> io::Result<process::ExitStatus> {
        self.check()?;
        Ok(self.runner.run_in_copy(command, origin, stdout)?.status)
    }

    /// A command in a repository of relay's own, in which the user's settings have no say.
    pub(super) fn own(&self, folder: &Path) -> Command {
        Command::new(Arc::clone(&self.runner), folder).unconfigured()
    }

    /// The checkout whose top is `root`. Open it again after a run has written to it.
    pub(super) fn open(&self, root: &Path) -> io::Result<Repository> {
        let bare = Repository {
            git: self.clone(),
            root: root.to_owned(),
            overrides: Vec::new(),
            filters: Vec::new(),
            index: None,
        };
        let settings = Settings::read(&bare)?;
        let overrides = settings.overrides(self.trust.as_deref());
        Ok(Repository { overrides, filters: settings.filters(), ..bare })
    }
}

/// A checkout whose settings somebody else can write.
#[derive(Clone)]
pub struct Repository {
    git: Git,
    root: PathBuf,
    overrides: Vec<(OsString, &'static str)>,
    filters: Vec<OsString>,
    index: Option<PathBuf>,
}

impl Repository {
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The names of the filters that its settings define.
    pub fn filters(&self) -> &[OsString] {
        &self.filters
    }

    /// The same checkout, as seen through another index. A file that is missing is an empty one.
    pub fn with_index(&self, index: PathBuf) -> Self {
        Self { index: Some(index), ..self.clone() }
    }

    pub fn command(&self) -> Command {
        // `core.worktree` could move the folder in which a filter looks for its script.
        let command =
            Command::new(Arc::clone(&self.git.runner), &self.root).env("GIT_WORK_TREE", &self.root);
        let command = match &self.index {
            // Half of a split index, or the trees of a sparse one, would be written in `.git`.
            Some(index) => command
                .env("GIT_INDEX_FILE", index)
                .setting("core.splitIndex".as_ref(), "false")
                .setting("index.sparse".as_ref(), "false"),
            None => command,
        };
        self.overrides.iter().fold(command, |command, (key, value)| command.setting(key, value))
    }

    /// Returns the full name of the branch, or `None` if `HEAD` is detached.
    pub fn branch(&self) -> Option<PathBuf> {
        let name = self.command().args(["symbolic-ref", "--quiet", "HEAD"]).run().ok()?;
        Some(path(name.trim_ascii_end()))
    }
}

/// Such as `` the branch `main` ``, for a message.
pub fn name_branch(branch: Option<&Path>) -> String {
    match branch.map(|name| name.strip_prefix("refs/heads").unwrap_or(name)) {
        Some(name) => format!("the branch `{}`", name.display()),
        None => "a detached HEAD".to_owned(),
    }
}
