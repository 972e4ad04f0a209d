//! Lists the files in a folder that git knows nothing about.

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

/// Paths from the root: of files and links, and of the folders that were left out.
#[derive(Default)]
pub struct Listing {
    pub files: Vec<PathBuf>,
    pub over_cap: Vec<PathBuf>,
    pub unreadable: Vec<PathBuf>,
}

/// Goes breadth first, so that a deep folder of dependencies cannot hide the files beside it.
/// A folder is listed whole or not at all.
pub fn list(root: &Path, start: &Path, cap: usize, skips: impl Fn(&Path) -> bool) -> Listing {
    let mut listing = Listing::default();
    let mut queue = VecDeque::from([start.to_owned()]);
    let mut room = cap;
    while let Some(folder) = queue.pop_front() {
        if skips(&folder) {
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
