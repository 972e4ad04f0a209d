//! Folders for tests, described by shell scripts.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::Arc;

use proptest::test_runner::Config;
use tempfile::TempDir;

use super::in_place::{InPlace, Scope};
use super::patch::{Applier, Direction, Order};
use super::{Changes, FilterTrust, Git, Runner, Workdir};
use crate::manifest::testing::seeded;
use crate::run::{Failure, Secrets};

pub const RUN: &str = "00000000-0000-4000-8000-000000000000";

/// Every file with its content, its target or whether it is executable.
pub const DESCRIBE: &str = "find . -name .git -prune -o -type f -exec cksum {} + | sort
    find . -name .git -prune -o -type f -perm -100 -print | sort
    find . -name .git -prune -o -type l -print -exec readlink {} \\; | sort";

pub struct Tree {
    path: PathBuf,
    _folder: TempDir,
}

impl Tree {
    pub fn plain(script: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let tree = Self { path: folder.path().canonicalize().unwrap(), _folder: folder };
        tree.sh(script);
        tree
    }

    /// A repository with `a`, `b` and `src/c` committed, and `*.log` and `deps/` ignored.
    pub fn repository(script: &str) -> Self {
        Self::plain(&format!(
            "git init -q -b main; mkdir src; echo a > a; echo b > b; echo c > src/c
             printf '*.log\\ndeps/\\n' > .gitignore; commit\n{script}"
        ))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn join(&self, path: &str) -> PathBuf {
        self.path.join(path)
    }

    pub fn workdir(&self, path: &str) -> Workdir {
        Workdir::open(&self.join(path), &[]).unwrap()
    }

    pub fn sh(&self, script: &str) -> String {
        sh(&self.path, script)
    }

    pub fn git_state(&self) -> String {
        self.sh("find . -path '*/.git/*' -type f -exec cksum {} + | sort")
    }
}

/// Runs a script that must succeed, and gives its output. In it, `commit` commits everything.
pub fn sh(folder: &Path, script: &str) -> String {
    let prelude = "git() {
            command git -c user.name=t -c user.email=t@example.com -c protocol.file.allow=always \\
                -c maintenance.auto=false \"$@\"
        }
        commit() { git add -A; git commit -qm commit; }";
    let output = Command::new("sh")
        .args(["-ec", &format!("{prelude}\n{script}")])
        .current_dir(folder)
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
        .env("GIT_CONFIG_NOSYSTEM", "1")
        .output()
        .unwrap();
    assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// A test binary cannot be a supervisor, so here git is an ordinary child with no limit.
struct Direct;

impl Runner for Direct {
    fn run(
        &self,
        mut command: Command,
        stdin: Option<File>,
        stdout: Option<File>,
    ) -> io::Result<Output> {
        command.stdin(stdin.map_or_else(Stdio::null, Stdio::from));
        command.stdout(stdout.map_or_else(Stdio::piped, Stdio::from)).output()
    }

    fn stopped(&self) -> Option<Failure> {
        None
    }
}

pub fn git() -> Git {
    git_with(Arc::new(FilterTrust::new(None)))
}

pub fn git_with(trust: Arc<FilterTrust>) -> Git {
    Git::new(Arc::new(Direct), trust)
}

/// Measures what `run` changes, and keeps nothing.
pub fn measure(git: &Git, workdir: &Workdir, walk_cap: usize, run: impl FnOnce()) -> Changes {
    let watch = InPlace::begin(git, &Scope { workdir, walk_cap, leave_out: None }, None).unwrap();
    run();
    finish(git, watch)
}

pub fn finish(git: &Git, mut watch: InPlace) -> Changes {
    let changes = watch.measure(git, Ok(watch.compare(git).unwrap()));
    watch.close();
    changes
}

pub fn applier(state: &Tree) -> Applier {
    Applier {
        git: git(),
        secrets: Secrets::default(),
        journals: state.join("journals"),
        helper: || Ok(Command::new("false")),
    }
}

pub fn order(patch: PathBuf, direction: Direction, keep_at: Option<PathBuf>) -> Order {
    Order { patch, direction, keep_at, branch: None, retry: "retry".into(), is_dry: false }
}

/// The last command that a message gives in backticks.
pub fn advice(message: &str) -> &str {
    message.rsplit('`').nth(1).unwrap()
}

/// For a property whose every case starts git dozens of times. `PROPTEST_CASES` asks for more.
pub fn seeded_few() -> Config {
    let cases = std::env::var("PROPTEST_CASES").map_or(8, |cases| cases.parse().unwrap());
    Config { cases, ..seeded() }
}
