//! A checkout's changes as a diff for a model to read.
//!
//! git compares the files on disk with a commit, through a copy of the index that also names the
//! untracked files. No content is hashed into the repository, so nothing in it is written.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::files::unless_missing;
use super::git::{Entry, Git, Kind, Repository};
use super::{Workdir, confine};
use crate::diagnostic::suggest;
use crate::run::{ErrorCode, Failure};

pub struct AttachedDiff {
    /// Empty if nothing has changed. Its paths start at the top of the checkout.
    pub patch: Vec<u8>,
    pub warnings: Vec<String>,
}

impl Workdir {
    /// Returns the changes since the merge base with `base`, or else the uncommitted ones.
    pub fn diff_to_attach(
        &self,
        git: &Git,
        base: Option<&str>,
        max_bytes: u64,
    ) -> Result<AttachedDiff, Failure> {
        let root = self.tracking_root(git).ok_or_else(|| {
            let message =
                format!("there is no diff, as git does not track {}", self.path.display());
            Failure::new(ErrorCode::InvalidArgs, message)
                .with_hint("work in a git repository, or attach the files with `files` (--file)")
        })?;
        let checkout = git.open(root).map_err(unreadable)?;
        let start = start_of_changes(&checkout, base).map_err(unreadable)?;

        let mut warnings = Vec::new();
        let scope = if confine(root, &self.allowed_roots).is_ok() {
            root
        } else {
            warnings.push(format!(
                "the diff covers only {}, as the top of its repository is outside the allowed roots",
                self.path.display()
            ));
            &self.path
        };
        let mut untracked = checkout.command().files(&["--others"]).map_err(unreadable)?;
        untracked.retain(|path| root.join(path).starts_with(scope));
        // git lists a folder only if it is a repository of its own.
        let is_folder = |path: &mut PathBuf| {
            root.join(path).symlink_metadata().is_ok_and(|found| found.is_dir())
        };
        warnings.extend(untracked.extract_if(.., is_folder).map(|path| {
            format!("the diff leaves out {}, which is a repository of its own", path.display())
        }));
        check_untracked_size(root, &untracked, max_bytes)?;

        let patch = compare(&checkout, &start, scope, &untracked, max_bytes).map_err(unreadable)?;
        Ok(AttachedDiff { patch, warnings })
    }
}

/// Returns the id of the commit to compare with, or that of the empty tree before the first.
fn start_of_changes(checkout: &Repository, base: Option<&str>) -> io::Result<String> {
    let Some(base) = base else {
        return find_commit(checkout, "HEAD")?.map_or_else(|| id_of_empty(checkout, "tree"), Ok);
    };
    let refuse = |message: String, hint: &str| {
        io::Error::other(Failure::new(ErrorCode::InvalidArgs, message).with_hint(hint))
    };
    if base.contains("..") {
        let hint = "name only its start, as in --diff=main; a diff ends at the files on disk";
        return Err(refuse(format!("`{base:.100}` in `diff` is a range"), hint));
    }
    let Some(commit) = find_commit(checkout, base)? else {
        let list = ["for-each-ref", "--format=%(refname:short)", "refs/heads", "refs/remotes"];
        let branches = checkout.command().args(list).text()?;
        let hint = suggest(base, branches.lines().chain(["HEAD"]));
        return Err(refuse(format!("`{base:.100}` in `diff` is no branch, tag or commit"), &hint));
    };
    checkout.command().args(["merge-base", "HEAD", &commit]).text().map_err(|error| {
        if error.get_ref().is_some_and(|cause| cause.is::<Failure>()) {
            return error;
        }
        refuse(
            format!("HEAD has no history in common with `{base:.100}`"),
            "name the branch that this one began from; a shallow clone needs `git fetch --unshallow`",
        )
    })
}

/// The name goes on stdin, where git cannot take it for an option.
fn find_commit(checkout: &Repository, name: &str) -> io::Result<Option<String>> {
    if name.contains(char::is_control) {
        return Ok(None);
    }
    let ask = checkout.command().args(["cat-file", "--batch-check=%(objectname)"]);
    let answer = ask.input(format!("{name}^{{commit}}\n").as_bytes())?.text()?;
    Ok(answer.bytes().all(|byte| byte.is_ascii_hexdigit()).then_some(answer))
}

fn id_of_empty(checkout: &Repository, kind: &str) -> io::Result<String> {
    checkout.command().args(["hash-object", "-t", kind, "--stdin"]).text()
}

/// Goes by sizes, so that git never reads a data set that somebody forgot to ignore.
fn check_untracked_size(root: &Path, untracked: &[PathBuf], max_bytes: u64) -> Result<(), Failure> {
    let size = |path: &PathBuf| root.join(path).symlink_metadata().map_or(0, |found| found.len());
    let total = untracked.iter().map(size).fold(0, u64::saturating_add);
    if total > max_bytes
        && let Some(largest) = untracked.iter().max_by_key(|path| size(path))
    {
        let message = format!(
            "the untracked files are too large for `limits.input_bytes`; the largest is {}",
            largest.display()
        );
        return Err(Failure::new(ErrorCode::InputTooLarge, message)
            .with_hint("list what is not part of the change in .gitignore, or move it away"));
    }
    Ok(())
}

fn compare(
    checkout: &Repository,
    start: &str,
    scope: &Path,
    untracked: &[PathBuf],
    max_bytes: u64,
) -> io::Result<Vec<u8>> {
    let scratch = tempfile::tempdir()?;
    let (index, patch) = (scratch.path().join("index"), scratch.path().join("patch"));
    copy_index(checkout, &index)?;
    let checkout = &checkout.with_index(index);

    // An entry with no timestamps looks changed, so git reads the file in its place.
    let placeholder = Entry { kind: Kind::File, id: id_of_empty(checkout, "blob")? };
    let update = checkout.command().args(["-c", "core.ignoreStat=false"]);
    update.add_to_index(untracked.iter().map(|path| (&**path, &placeholder)))?;

    // Unlike `git diff`, this heeds none of the settings that change how a diff looks.
    checkout
        .command()
        .args(["-c", "core.quotePath=false", "--literal-pathspecs"])
        .args(["diff-index", "--patch", "--find-renames", "--no-ext-diff", "--no-textconv"])
        .args(["--submodule=short", "--ignore-submodules=dirty"])
        .args([Path::new("--output"), &patch, Path::new(start), Path::new("--"), scope])
        .run()?;
    if patch.metadata()?.len() > max_bytes {
        let message = "the diff is too large for `limits.input_bytes`";
        let failure = Failure::new(ErrorCode::InputTooLarge, message)
            .with_hint("name a later commit in `diff`, or raise the limit in relay.toml");
        return Err(io::Error::other(failure));
    }
    fs::read(&patch)
}

fn copy_index(checkout: &Repository, to: &Path) -> io::Result<()> {
    let Some(mut index) = unless_missing(File::open(checkout.index_file()?))? else {
        return Ok(());
    };
    let mut copy = File::create(to)?;
    io::copy(&mut index, &mut copy)?;
    // By this time git tells which files may have changed in the instant that they were staged.
    copy.set_modified(index.metadata()?.modified()?)
}

fn unreadable(error: io::Error) -> Failure {
    error.downcast().unwrap_or_else(|error| {
        Failure::new(ErrorCode::InvalidArgs, format!("cannot make the diff: {error}"))
            .with_hint("check the ref, and that `git status` works in the folder")
    })
}
