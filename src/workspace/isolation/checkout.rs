//! Makes a copy into a checkout with the user's history.
//!
//! It is a repository of its own that borrows the user's objects. Unlike `git worktree`, that
//! registers nothing, and the agent's commits, branches and stashes end with the copy.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::unless_missing;
use crate::sys;
use crate::workspace::git::{self, Git, Repository};

/// The refs that the checkout began with, as arguments that leave them out of a list of commits.
const INHERITED_REFS: &str = "inherited-refs";

/// The user's repository.
pub struct Origin {
    pub repository: Repository,
    git_dir: PathBuf,
    /// Differs from `git_dir` in a linked worktree.
    common_dir: PathBuf,
    pub object_format: String,
}

impl Origin {
    pub fn open(git: &Git, root: &Path) -> io::Result<Self> {
        let repository = git.open(root)?;
        let output = repository
            .command()
            .args(["rev-parse", "--git-dir", "--git-common-dir", "--show-object-format"])
            .run()?;
        let lines: Vec<_> = output.trim_ascii_end().split(|&byte| byte == b'\n').collect();
        let [git_dir, common_dir, object_format] = lines[..] else {
            return Err(git::unreadable(&String::from_utf8_lossy(&output)));
        };
        Ok(Self {
            repository,
            git_dir: root.join(git::path(git_dir)),
            common_dir: root.join(git::path(common_dir)),
            object_format: String::from_utf8_lossy(object_format).into_owned(),
        })
    }

    /// Lets another repository read this one's objects.
    pub fn lend_objects(&self, git_dir: &Path) -> io::Result<()> {
        let objects = self.common_dir.join("objects");
        fs::write(git_dir.join("objects/info/alternates"), sys::os_bytes(&objects))
    }

    /// Reads the ignore rules that are kept outside the tree.
    pub fn excludes(&self) -> Vec<u8> {
        let setting =
            self.repository.command().args(["config", "--path", "core.excludesFile"]).run();
        let personal =
            setting.ok().map(|name| self.repository.root().join(git::path(name.trim_ascii_end())));
        let files = personal.into_iter().chain([self.common_dir.join("info/exclude")]);
        files.filter_map(|file| fs::read(file).ok()).collect::<Vec<_>>().join(&b'\n')
    }

    /// Gives `tree` this repository's settings, refs, `HEAD` and index.
    pub fn check_out_in(&self, git: &Git, tree: &Path, excludes: &[u8]) -> io::Result<()> {
        let git_dir = tree.join(".git");
        git.own(tree)
            .env("GIT_DEFAULT_REF_FORMAT", "files")
            .args(["init", "--quiet", "--template=", "--object-format", &self.object_format])
            .run()?;
        self.lend_objects(&git_dir)?;
        fs::create_dir_all(git_dir.join("info"))?;
        fs::write(git_dir.join("info/exclude"), excludes)?;
        self.copy_state(&git_dir)?;

        let format = "--format=%(objectname) %(refname)";
        let refs = self
            .repository
            .command()
            .args(["for-each-ref", format, "refs/heads", "refs/tags", "refs/remotes"])
            .run()?;
        fs::write(git_dir.join("packed-refs"), &refs)?;
        fs::write(git_dir.join("HEAD"), self.head()?)?;
        let inherited = git.own(tree).args(["rev-parse", "--not", "--all"]).run()?;
        fs::write(git_dir.join(INHERITED_REFS), inherited)?;

        git.own(tree)
            .args(["config", "include.path"])
            .args([self.common_dir.join("config")])
            .run()?;
        // Maintenance would go on in the background after the run.
        let own = "[core]\n\tbare = false\n\tfsmonitor = false\n[gc]\n\tauto = 0\n\
                   [maintenance]\n\tauto = false\n";
        File::options().append(true).open(git_dir.join("config"))?.write_all(own.as_bytes())?;

        // This only saves time: `git status` reads all files until the index knows them.
        let copy = git.without_filters().open(tree)?;
        let _ = copy.command().args(["update-index", "-q", "--unmerged", "--refresh"]).run();
        Ok(())
    }

    fn copy_state(&self, git_dir: &Path) -> io::Result<()> {
        let mut files = vec![
            (&self.common_dir, PathBuf::from("shallow")),
            (&self.common_dir, "info/attributes".into()),
            (&self.git_dir, "info/sparse-checkout".into()),
            (&self.git_dir, "index".into()),
        ];
        let names = self.git_dir.read_dir()?.flatten().map(|entry| entry.file_name());
        let index_parts = names.filter(|name| sys::os_bytes(name).starts_with(b"sharedindex."));
        files.extend(index_parts.map(|name| (&self.git_dir, name.into())));
        for (folder, name) in files {
            unless_missing(fs::copy(folder.join(&name), git_dir.join(&name)))?;
        }
        Ok(())
    }

    fn head(&self) -> io::Result<Vec<u8>> {
        match self.repository.command().args(["symbolic-ref", "--quiet", "HEAD"]).run() {
            Ok(branch) => Ok([b"ref: ", &branch[..]].concat()),
            Err(_) => self.repository.command().args(["rev-parse", "--verify", "HEAD"]).run(),
        }
    }
}

/// Keeps the commits that the agent left on another branch or in the stash, which its files do not
/// show. Gives their number.
pub fn bundle_side_commits(git: &Git, tree: &Path, bundle: &Path) -> io::Result<usize> {
    let inherited = tree.join(".git").join(INHERITED_REFS);
    match unless_missing(inherited.metadata())? {
        Some(found) if found.is_file() => {}
        _ => return Ok(0),
    }
    let (mut known, copy) = (fs::read(inherited)?, git.open(tree)?);
    let git = || copy.command().unconfigured();
    // A bundle holds refs, and only the newest stash is one.
    let stashes = git().args(["rev-list", "--walk-reflogs", "refs/stash", "--"]).text();
    for (place, id) in stashes.unwrap_or_default().lines().enumerate().skip(1) {
        git().args(["update-ref", &format!("refs/stashes/{place}"), id]).run()?;
    }
    // There is no `HEAD` before the first commit.
    known.extend(git().args(["rev-parse", "--verify", "^HEAD"]).run().unwrap_or_default());
    let count = git().args(["rev-list", "--all", "--stdin"]).input(&known)?.text()?.lines().count();
    if count > 0 {
        let create = git().args(["bundle", "create"]).args([bundle]).args(["--all", "--stdin"]);
        create.input(&known)?.run()?;
    }
    Ok(count)
}
