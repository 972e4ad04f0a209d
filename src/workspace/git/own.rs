use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::{Command, Git};
use crate::sys;

/// This outranks every `.gitattributes`, so that content is never converted.
const BYTE_FOR_BYTE: &str = "* -text -eol -filter -ident -working-tree-encoding !diff\n";

/// What it holds is short-lived, so speed counts for more than size. Names that only Windows minds,
/// such as `git~1`, are allowed. A large file is streamed.
const SETTINGS: &str = "[core]
	compression = 1
	fsync = none
	protectNTFS = false
	bigFileThreshold = 4m
[fastimport]
	unpackLimit = 0
";

/// A repository that takes files byte for byte. No agent works in it, so nothing that one does with
/// git can disturb it.
pub struct OwnRepository {
    git: Git,
    path: PathBuf,
}

impl OwnRepository {
    /// The `object_format` is `sha1` or `sha256`. It is laid out by hand, which spares a process.
    pub fn create(git: &Git, path: PathBuf, object_format: &str) -> io::Result<Self> {
        for folder in ["objects/info", "objects/pack", "refs", "info"] {
            fs::create_dir_all(path.join(folder))?;
        }
        let format = format!(
            "[core]\n\trepositoryFormatVersion = 1\n[extensions]\n\tobjectFormat = {object_format}\n"
        );
        fs::write(path.join("config"), format + SETTINGS)?;
        fs::write(path.join("info/attributes"), BYTE_FOR_BYTE)?;
        fs::write(path.join("HEAD"), "ref: refs/heads/none\n")?;
        Ok(Self::open(git, path))
    }

    pub fn open(git: &Git, path: PathBuf) -> Self {
        Self { git: git.clone(), path }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Has it ignore these, and what the tree's own files say, but not what the user's default file does.
    pub fn ignore_only(&self, rules: &[u8]) -> io::Result<()> {
        fs::write(self.path.join("info/exclude"), rules)?;
        let mut settings = File::options().append(true).open(self.path.join("config"))?;
        settings.write_all(b"[core]\n\texcludesFile = /dev/null\n")
    }

    /// Has these files compared as binary ones.
    pub fn take_for_binary<'p>(&self, paths: impl Iterator<Item = &'p Path>) -> io::Result<()> {
        let mut attributes = BYTE_FOR_BYTE.to_owned();
        for path in paths {
            // A wildcard stands for whatever a pattern would have to escape.
            let plain = |&byte: &u8| byte.is_ascii_alphanumeric() || b"/._-".contains(&byte);
            let pattern =
                sys::os_bytes(path).iter().map(|it| if plain(it) { char::from(*it) } else { '?' });
            attributes += &format!("/{} -diff\n", String::from_iter(pattern));
        }
        fs::write(self.path.join("info/attributes"), attributes)
    }

    /// Builds a command that looks at no working file.
    pub fn command(&self) -> Command {
        self.command_in(&self.path.join("refs"))
    }

    /// Builds a command that takes `tree` for the working tree.
    pub fn command_in(&self, tree: &Path) -> Command {
        self.git.own(tree).env("GIT_DIR", &self.path).env("GIT_WORK_TREE", tree)
    }
}
