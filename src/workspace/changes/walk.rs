use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::fingerprint::Fingerprints;
use crate::workspace::listing::list;

/// A folder that is measured by listing it.
pub struct Walk {
    start: PathBuf,
    cap: usize,
    /// Nothing can be said about the files in these.
    unlisted: HashSet<PathBuf>,
}

impl Walk {
    pub fn capture(start: &Path, cap: usize, fingerprints: &mut Fingerprints) -> Self {
        let listing = list(fingerprints.root(), start, cap, &HashSet::new());
        for file in listing.files {
            fingerprints.record(file);
        }
        let unlisted = listing.over_cap.into_iter().chain(listing.unreadable).collect();
        Self { start: start.to_owned(), cap, unlisted }
    }

    /// Adds every file that is there now, and gives a warning if a folder was left out.
    pub fn changes(&self, root: &Path, found: &mut Vec<PathBuf>) -> Option<String> {
        // Twice the cap leaves room for new files beside all the old ones.
        let listing = list(root, &self.start, self.cap.saturating_mul(2), &self.unlisted);
        found.extend(listing.files);
        let left_out = self.unlisted.iter().chain(&listing.over_cap).chain(&listing.unreadable);
        left_out.min().map(|example| {
            format!(
                "files_changed may be incomplete: outside git, relay looks at {} files at most, \
                 and only in folders that it can read; it left out {}",
                self.cap,
                root.join(example).display()
            )
        })
    }
}
