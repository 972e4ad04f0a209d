//! The git program, run so that it behaves alike on every machine.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// These say where git and its settings are. Any other `GIT_*` variable redirects a command.
const INHERITED: [&str; 4] =
    ["GIT_EXEC_PATH", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"];

/// Settings that would start the user's programs. Those that say what a file's content is (ignore
/// rules, line endings, filters) are left alone, so that relay sees the tree as its owner does.
const OVERRIDES: [&str; 2] = ["core.hooksPath=/dev/null", "core.fsmonitor=false"];

/// One git command.
pub struct Git(Command);

impl Git {
    /// A command in the checkout whose top is `root`, and never in one that encloses it.
    pub fn at(root: &Path) -> Self {
        let mut command = Command::new("git");
        for (name, _) in std::env::vars_os() {
            if name.as_bytes().starts_with(b"GIT_") && !INHERITED.iter().any(|kept| name == *kept) {
                command.env_remove(name);
            }
        }
        command
            .env("GIT_CEILING_DIRECTORIES", root.parent().unwrap_or(root))
            .env("GIT_OPTIONAL_LOCKS", "0")
            .env("GIT_TERMINAL_PROMPT", "0")
            .env("LC_ALL", "C")
            .args(OVERRIDES.iter().flat_map(|setting| ["-c", setting]))
            .arg("-C")
            .arg(root)
            .stdin(Stdio::null());
        Self(command)
    }

    pub fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.0.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    /// For a repository of relay's own, in which the user's settings have no say.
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
        self.0.stdin(file);
        self
    }

    pub fn writing(mut self, file: File) -> Self {
        self.0.stdout(file);
        self
    }

    /// What the command printed. A failure quotes what git said.
    pub fn run(mut self) -> io::Result<Vec<u8>> {
        let output = self
            .0
            .output()
            .map_err(|error| io::Error::new(error.kind(), format!("cannot run git: {error}")))?;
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

    /// Runs `ls-files`, and reads its list.
    pub fn files(self, options: &[&str]) -> io::Result<Vec<PathBuf>> {
        let output = self.args(["ls-files", "-z", "--exclude-standard"]).args(options).run()?;
        Ok(records(&output).map(path).collect())
    }

    /// Runs a command of the `diff-tree` family, and reads its list.
    pub fn differences(self) -> io::Result<Vec<Difference>> {
        let output =
            self.args(["--raw", "-z", "--no-renames", "--ignore-submodules=none"]).run()?;
        let mut fields = records(&output);
        let mut differences = Vec::new();
        while let (Some(header), Some(name)) = (fields.next(), fields.next()) {
            let header = String::from_utf8_lossy(header);
            let words: Vec<_> = header.trim_start_matches(':').split(' ').collect();
            let [old_mode, new_mode, old_id, new_id, _] = words[..] else {
                return Err(unreadable(&header));
            };
            let (old, new) = (Entry::new(old_mode, old_id), Entry::new(new_mode, new_id));
            differences.push(Difference { path: path(name), old, new });
        }
        Ok(differences)
    }
}

/// What a tree or an index holds at one path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub kind: Kind,
    pub id: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    Executable,
    Link,
    /// A commit of another repository.
    Submodule,
}

impl Entry {
    /// `None` for the mode that git gives to a path with nothing at it.
    pub fn new(mode: &str, id: &str) -> Option<Self> {
        let kind = match mode {
            "000000" => return None,
            "100755" => Kind::Executable,
            "120000" => Kind::Link,
            "160000" => Kind::Submodule,
            _ => Kind::File,
        };
        Some(Self { kind, id: id.to_owned() })
    }
}

impl Kind {
    pub fn mode(self) -> &'static str {
        match self {
            Self::File => "100644",
            Self::Executable => "100755",
            Self::Link => "120000",
            Self::Submodule => "160000",
        }
    }
}

pub struct Difference {
    pub path: PathBuf,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
}

impl Difference {
    pub fn before(&self) -> Option<(&Path, &Entry)> {
        Some((&self.path, self.old.as_ref()?))
    }
}

/// The items in the output of a command that was given `-z`.
pub fn records(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|record| !record.is_empty())
}

/// The input of a command that was given `-z`.
pub fn list(paths: &[PathBuf]) -> Vec<u8> {
    paths.iter().flat_map(|path| path.as_os_str().as_bytes().iter().chain(b"\0")).copied().collect()
}

/// The input of `update-index -z --index-info`.
pub fn index_info<'e>(entries: impl IntoIterator<Item = (&'e Path, &'e Entry)>) -> Vec<u8> {
    let line = |(path, Entry { kind, id }): (&Path, &Entry)| {
        [format!("{} {id}\t", kind.mode()).as_bytes(), path.as_os_str().as_bytes(), b"\0"].concat()
    };
    entries.into_iter().flat_map(line).collect()
}

/// A path as git printed it, less the slash that marks a folder.
pub fn path(name: &[u8]) -> PathBuf {
    OsStr::from_bytes(name.strip_suffix(b"/").unwrap_or(name)).into()
}

pub fn unreadable(line: &str) -> io::Error {
    io::Error::other(format!("git printed a line that relay cannot read: {line}"))
}
