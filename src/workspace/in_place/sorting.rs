//! Decides which of a run's changes an undo may take back.

use std::collections::HashSet;
use std::path::Path;
use std::time::SystemTime;

use indicatif::HumanBytes;

use crate::sys;
use crate::workspace::files::mention;
use crate::workspace::snapshot::{Difference, Limits, Snapshot, Version};

pub struct Sorted {
    /// These go in the patch.
    pub held: Vec<Difference>,
    /// Too large, or of a content that is not known.
    unkept: Vec<Difference>,
    /// Files that the run moved here from a place to which an undo could not bring them back.
    strays: Vec<Difference>,
}

impl Sorted {
    pub fn of(differences: Vec<Difference>, snapshot: &Snapshot, mut limits: Limits) -> Self {
        let (mut held, mut unkept) = (differences, Vec::new());
        let size = |it: &Difference| it.versions().filter_map(Version::size).max().unwrap_or(0);
        // What was there before comes first, so that a flood of new files cannot push it out.
        held.sort_by_key(|it| (it.old.is_none(), size(it)));
        unkept.extend(held.extract_if(.., |it| !it.fits_a_patch() || !limits.admits(size(it))));

        let is_deletion = |it: &Difference| it.new.is_none();
        let has_all_sources = held.iter().any(is_deletion) && !unkept.iter().any(is_deletion);
        let old_sizes: HashSet<_> = held.iter().filter_map(|it| it.old.as_ref()?.size()).collect();
        let is_stray = |it: &mut Difference| {
            let found = || snapshot.root().join(&it.path).symlink_metadata();
            it.old.is_none()
                && !has_all_sources
                && !old_sizes.contains(&size(it))
                && found().is_ok_and(|found| snapshot.is_younger_than(&found))
        };
        let mut strays: Vec<_> = held.extract_if(.., is_stray).collect();
        for list in [&mut held, &mut unkept, &mut strays] {
            list.sort_by(|a, b| a.path.cmp(&b.path));
        }
        Self { held, unkept, strays }
    }

    pub fn left_out(&self) -> impl Iterator<Item = &Difference> {
        self.unkept.iter().chain(&self.strays)
    }

    pub fn notes(&self, limits: Limits) -> impl Iterator<Item = String> {
        let [file, total] = [limits.file_bytes, limits.total_bytes].map(HumanBytes);
        let unkept = mention(&paths(&self.unkept), |paths| {
            format!(
                "undo leaves {paths}: relay keeps {file} of a file and {total} in all \
                 (`limits.undo_file_bytes`, `limits.undo_bytes`), and only what it could read"
            )
        });
        let strays = mention(&paths(&self.strays), |paths| {
            format!("undo leaves {paths}, which the run moved from where relay could not restore")
        });
        unkept.into_iter().chain(strays)
    }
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
