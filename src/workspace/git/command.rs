//! One git command.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::process;
use std::sync::Arc;

use super::{Entry, Runner, format};
use crate::sys;

/// These say where git and its settings are. Any other `GIT_*` variable redirects a command.
const INHERITED: [&str; 4] =
    ["GIT_EXEC_PATH", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"];

/// Settings that would start a program. Those that say what a file's content is, such as ignore
/// rules and line endings, are left alone, so that relay sees the tree as its owner does.
const OVERRIDES: [&str; 3] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    // Git LFS downloads what it lacks, through programs that its settings can name.
    "lfs.url=file:///dev/null",
];

pub struct Command {
    runner: Arc<dyn Runner>,
    command: process::Command,
    stdin: Option<File>,
    stdout: Option<File>,
}

impl Command {
    /// Builds a command in the checkout whose top is `root`, and never in one that encloses it.
    pub(super) fn new(runner: Arc<dyn Runner>, root: &Path) -> Self {
        let mut command = process::Command::new("git");
        for (name, _) in std::env::vars_os() {
            if sys::os_bytes(&name).starts_with(b"GIT_")
                && !INHERITED.iter().any(|kept| name == *kept)
            {
                command.env_remove(name);
            }
        }
        command
            .env("GIT_CEILING_DIRECTORIES", root.parent().unwrap_or(root))
            .env("GIT_OPTIONAL_LOCKS", "0")
            .env("GIT_TERMINAL_PROMPT", "0")
            // A partial clone fetches what it lacks, through a program that its settings can name.
            .env("GIT_NO_LAZY_FETCH", "1")
            .env("GIT_ALLOW_PROTOCOL", "none")
            .env("LC_ALL", "C")
            .args(OVERRIDES.iter().flat_map(|setting| ["-c", setting]))
            .arg("-C")
            .arg(root);
        Self { runner, command, stdin: None, stdout: None }
    }

    /// Outranks every settings file. It must come before the subcommand.
    pub(super) fn setting(self, key: &OsStr, value: &str) -> Self {
        let mut setting = key.to_owned();
        // `-c` ends the key at its first `=`. The other way needs git 2.31, and fails before that.
        if sys::os_bytes(key).contains(&b'=') {
            let variable = format!("RELAY_GIT_VALUE_{value}");
            setting.push(format!("={variable}"));
            self.env(&variable, value).args([OsStr::new("--config-env"), &setting])
        } else {
            setting.push(format!("={value}"));
            self.args([OsStr::new("-c"), &setting])
        }
    }

    pub fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// Leaves out the user's and the system's settings.
    pub fn unconfigured(self) -> Self {
        self.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1")
    }

    /// Goes through a file, since git may print a pipeful before it has read everything.
    pub fn input(self, bytes: &[u8]) -> io::Result<Self> {
        let mut file = tempfile::tempfile()?;
        file.write_all(bytes)?;
        file.rewind()?;
        Ok(self.reading(file))
    }

    pub fn reading(mut self, file: File) -> Self {
        self.stdin = Some(file);
        self
    }

    pub fn writing(mut self, file: File) -> Self {
        self.stdout = Some(file);
        self
    }

    /// Returns what the command printed. A failure quotes what git said.
    pub fn run(self) -> io::Result<Vec<u8>> {
        let Self { runner, command, stdin, stdout } = self;
        if let Some(failure) = runner.stopped() {
            return Err(io::Error::other(failure));
        }
        let output =
            runner.run(command, stdin, stdout).map_err(|error| match runner.stopped() {
                Some(failure) => io::Error::other(failure),
                None => io::Error::new(error.kind(), format!("cannot run git: {error}")),
            })?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let said = String::from_utf8_lossy(&output.stderr);
        let said: Vec<_> = said.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        Err(io::Error::other(match said.as_slice() {
            [] => format!("git ended with {}", output.status),
            lines => {
                format!("git: {}", lines.iter().take(5).copied().collect::<Vec<_>>().join("; "))
            }
        }))
    }

    pub fn text(self) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&self.run()?).trim_end().to_owned())
    }

    /// Runs `update-index`, which takes the entries as they are and reads no file.
    pub fn add_to_index<'e>(
        self,
        entries: impl IntoIterator<Item = (&'e Path, &'e Entry)>,
    ) -> io::Result<()> {
        let update = self.args(["update-index", "-z", "--index-info"]);
        update.input(&format::index_info(entries))?.run().map(drop)
    }

    /// Runs `ls-files`, and reads its list.
    pub fn files(self, options: &[&str]) -> io::Result<Vec<PathBuf>> {
        let output = self.args(["ls-files", "-z", "--exclude-standard"]).args(options).run()?;
        Ok(format::records(&output).map(format::path).collect())
    }
}
