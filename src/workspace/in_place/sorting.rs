//! Decides which of a run's changes an undo may take back.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use indicatif::HumanBytes;

use crate::run::text::sha256_hex;
use crate::sys;
use crate::workspace::files::mention;
use crate::workspace::snapshot::{Difference, Limits, Snapshot, Version};

pub struct Sorted {
    /// These go in the patch.
    pub held: Vec<Difference>,
    past_limits: Vec<Difference>,
    unknown: Vec<Difference>,
    /// Files that the run moved here from a place to which an undo could not bring them back.
    strays: Vec<Difference>,
}

impl Sorted {
    pub fn of(mut held: Vec<Difference>, snapshot: &Snapshot, mut limits: Limits) -> Self {
        let size = |it: &Difference| it.versions().filter_map(Version::size).max().unwrap_or(0);
        let mut past_limits =
            Vec::from_iter(held.extract_if(.., |it| it.versions().any(|it| it.is_past_limits)));
        let unknown = held.extract_if(.., |it| !it.fits_a_patch()).collect();
        // What was there before comes first, so that a flood of new files cannot push it out.
        held.sort_by_key(|it| (it.old.is_none(), size(it)));
        past_limits.extend(held.extract_if(.., |it| !limits.admits(size(it))));
        for list in [&mut held, &mut past_limits] {
            list.sort_by(|a, b| a.path.cmp(&b.path));
        }
        let strays = strays(&held, snapshot);
        let strays = held.extract_if(.., |it| strays.contains(&it.path)).collect();
        Self { held, past_limits, unknown, strays }
    }

    pub fn left_out(&self) -> impl Iterator<Item = &Difference> {
        self.past_limits.iter().chain(&self.unknown).chain(&self.strays)
    }

    pub fn warnings(&self, limits: Limits) -> Vec<String> {
        let [file, total] = [limits.file_bytes, limits.total_bytes].map(HumanBytes);
        let too_much = format!(
            "relay keeps {file} of a file and {total} in all (`limits.undo_file_bytes`, \
             `limits.undo_bytes`)"
        );
        [
            (&self.past_limits, &*too_much),
            (&self.unknown, "relay does not have the exact content; git may have a committed one"),
            (&self.strays, "the run moved it from where relay could not put it back"),
        ]
        .iter()
        .filter_map(|(left, why)| {
            mention(&paths(left), |paths| format!("undo cannot take back {paths}: {why}"))
        })
        .collect()
    }
}

/// Finds the added files that are older than the run, and that the patch does not have at their old
/// path: neither as the same file, nor as the same content.
fn strays(held: &[Difference], snapshot: &Snapshot) -> HashSet<PathBuf> {
    let old = || held.iter().filter_map(|it| it.old.as_ref());
    let inodes: HashSet<_> = old().filter_map(|it| it.inode).collect();
    let added = held.iter().filter(|it| it.old.is_none());
    let moved_in: Vec<_> = added
        .filter_map(|it| Some((&it.path, it.new.as_ref()?)))
        .filter(|(_, new)| new.inode.is_none_or(|inode| !inodes.contains(&inode)))
        .filter(|(path, _)| {
            snapshot.root().join(path).symlink_metadata().is_ok_and(|it| snapshot.came_after(&it))
        })
        .collect();
    let sizes: HashSet<_> = moved_in.iter().map(|(_, new)| new.size()).collect();
    let digest = |version: &Version| Some(sha256_hex(&version.blob.as_ref()?.read().ok()?));
    let kept: HashSet<_> =
        old().filter(|it| sizes.contains(&it.size())).filter_map(digest).collect();
    let is_kept = |new| !kept.is_empty() && digest(new).is_some_and(|it| kept.contains(&it));
    moved_in.into_iter().filter(|(_, new)| !is_kept(new)).map(|(path, _)| path.clone()).collect()
}

fn paths(differences: &[Difference]) -> Vec<&Path> {
    differences.iter().map(|it| &*it.path).collect()
}

/// Takes out the files that were written after `end`. A deletion leaves no time, and so stays.
pub fn take_later(
    differences: &mut Vec<Difference>,
    root: &Path,
    end: SystemTime,
) -> Vec<Difference> {
    let is_later = |it: &mut Difference| {
        let found = it.new.as_ref().and_then(|_| root.join(&it.path).symlink_metadata().ok());
        found.is_some_and(|found| sys::status_changed(&found) > end)
    };
    differences.extract_if(.., is_later).collect()
}
