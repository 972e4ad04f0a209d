use std::collections::{HashSet, VecDeque};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::fingerprint::Fingerprints;

/// A folder that is measured by listing it.
pub struct Walk {
    start: PathBuf,
    cap: usize,
    /// Nothing can be said about the files in these.
    unlisted: HashSet<PathBuf>,
}

#[derive(Default)]
struct Listing {
    files: Vec<PathBuf>,
    over_cap: Vec<PathBuf>,
    unreadable: Vec<PathBuf>,
}

impl Walk {
    pub fn survey(start: &Path, cap: usize, fingerprints: &mut Fingerprints) -> Self {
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

/// Goes breadth first, so that a deep folder of dependencies cannot hide the files beside it.
/// A folder is listed whole or not at all.
fn list(root: &Path, start: &Path, cap: usize, skip: &HashSet<PathBuf>) -> Listing {
    let mut listing = Listing::default();
    let mut queue = VecDeque::from([start.to_owned()]);
    let mut room = cap;
    while let Some(folder) = queue.pop_front() {
        if skip.contains(&folder) {
            continue;
        }
        let entries: Vec<_> = match root.join(&folder).read_dir() {
            Ok(entries) => entries.flatten().take(room.saturating_add(1)).collect(),
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            Err(_) => {
                listing.unreadable.push(folder);
                continue;
            }
        };
        let Some(left) = room.checked_sub(entries.len()) else {
            listing.over_cap.push(folder);
            listing.over_cap.extend(queue);
            break;
        };
        room = left;
        for entry in entries.iter().filter(|entry| entry.file_name() != ".git") {
            let path = folder.join(entry.file_name());
            match entry.file_type() {
                Ok(kind) if kind.is_dir() => queue.push_back(path),
                Ok(kind) if kind.is_file() || kind.is_symlink() => listing.files.push(path),
                _ => {}
            }
        }
    }
    listing
}
