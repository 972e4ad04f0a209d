use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use crate::workspace::git::{self, Command, Git};

/// This outranks every `.gitattributes`, so that content is never converted.
const BYTE_FOR_BYTE: &str = "* -text -eol -filter -ident -working-tree-encoding !diff\n";

/// A repository of relay's own that records files byte for byte. No agent works in it, so nothing
/// that one does with git can disturb it.
pub struct Ledger {
    git: Git,
    path: PathBuf,
}

/// Which of the files that git would ignore are recorded.
pub enum Ignored<'a> {
    All,
    Only(&'a [PathBuf]),
}

impl Ledger {
    /// Creates one in `folder`. The `object_format` is `sha1` or `sha256`.
    pub fn create(git: &Git, folder: &Path, object_format: &str) -> io::Result<Self> {
        let ledger = Self::open(git, folder);
        git.own(folder)
            .args(["init", "--quiet", "--bare", "--template=", "--object-format", object_format])
            .args([&ledger.path])
            .run()?;
        fs::create_dir_all(ledger.path.join("info"))?;
        fs::write(ledger.path.join("info/attributes"), BYTE_FOR_BYTE)?;
        Ok(ledger)
    }

    pub fn open(git: &Git, folder: &Path) -> Self {
        Self { git: git.clone(), path: folder.join("ledger") }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Builds a command that takes `tree` for the working tree.
    pub fn git(&self, tree: &Path) -> Command {
        self.git.own(tree).env("GIT_DIR", &self.path).env("GIT_WORK_TREE", tree)
    }

    /// Records the files in `tree`, and gives the id of the whole. The tree must hold no checkout
    /// that is not ignored: `git add` would look into one under its own settings.
    pub fn record(&self, tree: &Path, ignored: Ignored<'_>) -> io::Result<String> {
        // An index of its own spares this one the lock that a killed git leaves behind, and a git
        // that has outlived its relay.
        let draft = tempfile::tempdir_in(&self.path)?;
        let (index, kept) = (draft.path().join("index"), self.path.join("index"));
        super::unless_missing(fs::hard_link(&kept, &index))?;
        let git = || self.git(tree).env("GIT_INDEX_FILE", &index);
        match ignored {
            Ignored::All => git().args(["add", "--all", "--force"]).run()?,
            Ignored::Only([]) => git().args(["add", "--all"]).run()?,
            Ignored::Only(paths) => {
                git().args(["add", "--all"]).run()?;
                let add = git().args(["update-index", "--add", "--replace", "-z", "--stdin"]);
                add.input(&git::list(paths))?.run()?
            }
        };
        let id = git().args(["write-tree"]).text()?;
        fs::rename(index, kept)?;
        Ok(id)
    }
}
