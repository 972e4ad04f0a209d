//! Makes a copy into a checkout with the user's history.
//!
//! It is a repository of its own that borrows the user's objects. Unlike `git worktree`, that
//! registers nothing, and the agent's commits, branches and stashes end with the copy.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::history;
use crate::sys;
use crate::workspace::files::{files_below, unless_missing};
use crate::workspace::git::{self, Git, OwnRepository, Repository};

/// A filter's folder with more than this is a cache, and not its keys.
const MAX_FILTER_BYTES: u64 = 1 << 20;
const MAX_FILTER_FILES: usize = 64;

/// The user's index fits the copy's files only by their sizes and times of writing. Maintenance would
/// go on in the background after the run.
const SETTINGS: &str = "[core]
	bare = false
	fsmonitor = false
	checkStat = minimal
	trustCtime = false
[gc]
	auto = 0
[maintenance]
	auto = false
";

/// The user's repository.
pub struct Origin {
    pub repository: Repository,
    git_dir: PathBuf,
    /// Differs from `git_dir` in a linked worktree.
    common_dir: PathBuf,
    pub object_format: String,
    pub branch: Option<PathBuf>,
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
            return Err(git::unreadable(&output));
        };
        Ok(Self {
            branch: repository.branch(),
            repository,
            git_dir: root.join(git::path(git_dir)),
            common_dir: root.join(git::path(common_dir)),
            object_format: String::from_utf8_lossy(object_format).into_owned(),
        })
    }

    /// Gives the ledger links to this repository's objects, which then outlive a `git gc` in it.
    /// Across file systems it can only borrow them.
    pub fn pin_objects(&self, git: &Git, ledger: &OwnRepository) -> io::Result<()> {
        let (from, to) = (self.common_dir.join("objects"), ledger.path().join("objects"));
        fs::write(to.join("info/alternates"), sys::os_bytes(&from))?;
        for folder in from.read_dir()?.flatten().map(|it| it.file_name()).filter(|it| it != "info")
        {
            git.check()?;
            fs::create_dir_all(to.join(&folder))?;
            for file in from.join(&folder).read_dir().into_iter().flatten().flatten() {
                let linked = fs::hard_link(file.path(), to.join(&folder).join(file.file_name()));
                if linked.is_err_and(|error| error.kind() == io::ErrorKind::CrossesDevices) {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// Reads the ignore rules that are kept outside the tree.
    pub fn excludes(&self) -> Vec<u8> {
        let xdg = std::env::var_os("XDG_CONFIG_HOME").filter(|folder| !folder.is_empty());
        let usual = PathBuf::from(xdg.unwrap_or_else(|| "~/.config".into())).join("git/ignore");
        let ask = self.repository.command().args(["config", "--path", "--default"]).args([usual]);
        let setting = ask.args(["core.excludesFile"]).run();
        let personal =
            setting.ok().map(|name| self.repository.root().join(git::path(name.trim_ascii_end())));
        let files = personal.into_iter().chain([self.common_dir.join("info/exclude")]);
        files.filter_map(|file| fs::read(file).ok()).collect::<Vec<_>>().join(&b'\n')
    }

    /// Gives `tree` this repository's settings, refs, `HEAD` and index.
    pub fn check_out_in(
        &self,
        git: &Git,
        tree: &Path,
        ledger: &OwnRepository,
        excludes: &[u8],
    ) -> io::Result<()> {
        let git_dir = tree.join(".git");
        git.own(tree)
            .env("GIT_DEFAULT_REF_FORMAT", "files")
            .args(["init", "--quiet", "--template=", "--object-format", &self.object_format])
            .run()?;
        // Git LFS looks for its own objects beside those that are named here.
        let lenders = [&self.common_dir, ledger.path()].map(|it| it.join("objects"));
        let lenders = lenders.each_ref().map(sys::os_bytes).join(&b'\n');
        fs::write(git_dir.join("objects/info/alternates"), lenders)?;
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
        history::note_inherited(git, tree)?;

        git.own(tree)
            .args(["config", "include.path"])
            .args([self.common_dir.join("config")])
            .run()?;
        File::options().append(true).open(git_dir.join("config"))?.write_all(SETTINGS.as_bytes())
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
        for folder in [&self.common_dir, &self.git_dir] {
            files.extend(self.filter_files(folder).map(|name| (folder, name)));
        }
        for (folder, name) in files {
            let (source, copy) = (folder.join(&name), git_dir.join(&name));
            if let Some(found) = unless_missing(source.metadata())?.filter(|it| it.is_file()) {
                fs::create_dir_all(copy.parent().unwrap_or(git_dir))?;
                fs::copy(source, &copy)?;
                // By its index's time git knows which files were too new to be vouched for.
                sys::copy_modified(&found, &copy)?;
            }
        }
        Ok(())
    }

    /// A filter may keep its keys in a folder of its own name in `git_dir`, as git-crypt does.
    fn filter_files(&self, git_dir: &Path) -> impl Iterator<Item = PathBuf> {
        let is_small = |folder: &&Path| {
            let entries = walkdir::WalkDir::new(git_dir.join(folder)).into_iter().flatten();
            let sizes: Vec<_> = entries
                .take(MAX_FILTER_FILES)
                .flat_map(|it| it.metadata())
                .map(|it| it.len())
                .collect();
            sizes.len() < MAX_FILTER_FILES && sizes.iter().sum::<u64>() <= MAX_FILTER_BYTES
        };
        let folders = self.repository.filters().iter().map(Path::new);
        let folders = folders.filter(|name| name.file_name() == Some(name.as_os_str()));
        folders.filter(is_small).flat_map(|it| files_below(git_dir, it).unwrap_or_default())
    }

    fn head(&self) -> io::Result<Vec<u8>> {
        match &self.branch {
            Some(branch) => Ok([b"ref: ", sys::os_bytes(branch), b"\n"].concat()),
            None => self.repository.command().args(["rev-parse", "--verify", "HEAD"]).run(),
        }
    }
}
