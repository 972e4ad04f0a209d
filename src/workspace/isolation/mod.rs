//! Lets a run work in a copy of the tree, and brings its changes back.
//!
//! ```text
//! tree ──TreeCopy::create──▶ copy ──save──▶ patch file ──merge──▶ journal ──renames──▶ tree
//! ```
//!
//! Each step leaves what it made whole or not at all, and [`TreeCopy::recover`] and
//! [`Applier::recover`] go on from wherever a killed process stopped. The user's repository is
//! only ever read.

mod apply;
mod checkout;
mod claim;
mod content;
mod copy;
mod journal;
mod ledger;
mod merge;
mod patch;
mod populate;
mod rescue;
mod save;
#[cfg(test)]
mod tests;

use std::io;
use std::path::Path;

pub use apply::Applier;
pub use copy::{CopyPlan, TreeCopy};
pub use journal::apply_journal;
pub use save::SavePaths;

use super::is_checkout;
use crate::run::text::shell_word;

/// Of a copy's record, a patch file and a journal.
const FORMAT_VERSION: u32 = 1;

fn check_version(version: u32) -> io::Result<()> {
    match version {
        FORMAT_VERSION => Ok(()),
        _ => Err(io::Error::other(format!("format {version} needs a newer relay"))),
    }
}

/// Names the file in an error about it.
fn at(path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// A command for the user that applies `patch` to `tree`, from any folder.
fn git_apply(tree: &Path, patch: &Path) -> String {
    // Within a repository that ignores the tree, git would skip every file and still succeed.
    let alone = if is_checkout(tree) { "" } else { "GIT_DIR=/dev/null " };
    format!("{alone}git -C {} apply {}", quoted(tree), quoted(patch))
}

fn quoted(path: &Path) -> String {
    shell_word(&path.to_string_lossy()).into_owned()
}

/// The first few paths, for a message.
fn name_some(paths: &[impl AsRef<Path>]) -> String {
    const MAX_NAMED_PATHS: usize = 10;
    let names: Vec<_> =
        paths.iter().take(MAX_NAMED_PATHS).map(|it| it.as_ref().to_string_lossy()).collect();
    match paths.len() - names.len() {
        0 => names.join(", "),
        more => format!("{} and {more} more", names.join(", ")),
    }
}
