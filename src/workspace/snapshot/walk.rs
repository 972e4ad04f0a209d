use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::compare::Survey;
use crate::workspace::files::{RawPath, is_within};
use crate::workspace::listing::list;

/// A folder that is measured by listing it.
#[derive(Serialize, Deserialize)]
pub struct Walk {
    pub start: RawPath,
    cap: usize,
    /// Nothing can be said about the files in these.
    unlisted: BTreeSet<RawPath>,
}

impl Walk {
    /// Also gives the files, nearest first.
    pub fn capture(root: &Path, start: &Path, cap: usize) -> (Self, Vec<PathBuf>) {
        let listing = list(root, start, cap, |_| false);
        let unlisted = listing.over_cap.into_iter().chain(listing.unreadable).map(RawPath::from);
        (Self { start: start.into(), cap, unlisted: unlisted.collect() }, listing.files)
    }

    pub fn passed_over(&self, path: &Path) -> bool {
        is_within(path, &self.unlisted)
    }

    /// Adds every file that is there now, and a warning if a folder was left out.
    pub fn survey(&self, survey: &mut Survey) {
        let root = survey.snapshot.root();
        // Twice the cap leaves room for new files beside all the old ones.
        let cap = self.cap.saturating_mul(2);
        let listing = list(root, &self.start, cap, |folder| self.unlisted.contains(folder));
        listing.files.into_iter().for_each(|file| survey.add_new(file));
        let now = listing.over_cap.iter().chain(&listing.unreadable).map(PathBuf::as_path);
        if let Some(example) = self.unlisted.iter().map(|it| &**it).chain(now).min() {
            survey.add_gap(format_args!(
                "outside git, relay looks at {} files at most, and only in folders that it can \
                 read; it left out {}",
                self.cap,
                root.join(example).display()
            ));
        }
    }
}
