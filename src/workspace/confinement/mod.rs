//! Works out the path rules of a sandbox from what is on disk.
//!
//! Each path is resolved first, and the rule for the longest path wins. So a copy can be written
//! inside a hidden folder, and a hook cannot be written inside the tree. Whatever can be written
//! must be granted before anything is protected.

mod repository;
mod resolve;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

pub use self::repository::{
    GitFolders, disarm, in_other_worktrees, named_in_git_settings, submodule_pointers,
};
use self::resolve::resolve;
pub use self::resolve::{in_real_folder, real_path};
use crate::run::{Access, EmptyFolder, Enclosure, PathRule};
use crate::sys;

/// All that has no rule can be read, and not changed.
#[derive(Default)]
pub struct Confinement {
    rules: BTreeMap<PathBuf, Access>,
    /// These are folders once the supervisor has prepared the run.
    promised: BTreeSet<PathBuf>,
    folders: BTreeSet<PathBuf>,
    placeholders: BTreeSet<PathBuf>,
    guarded: BTreeSet<PathBuf>,
    /// The user has named these as writable, so they are neither hidden nor protected.
    exempt: BTreeSet<PathBuf>,
}

impl Confinement {
    /// `path` must have no link in it.
    pub fn access(&self, path: &Path) -> Access {
        path.ancestors().find_map(|it| self.rules.get(it)).copied().unwrap_or(Access::Read)
    }

    /// For a folder that exists by the time the program starts.
    pub fn set(&mut self, folder: &Path, access: Access) {
        let folder = real_path(folder);
        self.promised.insert(folder.clone());
        self.rules.insert(folder, access);
    }

    /// What is missing is made as a folder. Returns the link that keeps a path from being granted:
    /// one in `untrusted`, or in what is granted already, may have been made by an earlier run.
    pub fn grant(&mut self, path: &Path, access: Access, untrusted: &[&Path]) -> Option<PathBuf> {
        let (real, links) = resolve(path);
        let may_be_planted = |link: &PathBuf| {
            self.access(link) == Access::Write || untrusted.iter().any(|it| link.starts_with(it))
        };
        if let Some(link) = links.into_iter().find(may_be_planted) {
            return Some(link);
        }
        if !real.exists() {
            self.folders.insert(real.clone());
        }
        self.rules.insert(real, access);
        None
    }

    pub fn exempt(&mut self, path: &Path) {
        self.exempt.insert(in_real_folder(path));
    }

    /// Lets a path be read though a private folder would cover it. A program needs the files around
    /// it, so this is done for the whole of its entry in that folder.
    pub fn uncover(&mut self, path: &Path) {
        for path in [path, &real_path(path)] {
            let is_entry = |it: &&Path| {
                it.parent().and_then(|folder| self.rules.get(folder)) == Some(&Access::Private)
            };
            // A second name for a folder would show what is hidden under its first.
            let entry =
                path.ancestors().find(is_entry).filter(|it| it.exists() && !it.is_symlink());
            if let Some(entry) = entry {
                self.rules.entry(entry.to_owned()).or_insert(Access::Read);
            }
        }
    }

    /// Lets a folder be read and not changed, unless it has a rule of its own.
    pub fn show(&mut self, folder: &Path) {
        self.rules.entry(real_path(folder)).or_insert(Access::Read);
    }

    pub fn hide(&mut self, path: &Path) {
        if !path.exists() || self.is_exempt(path) {
            return;
        }
        let (real, links) = resolve(path);
        if !matches!(self.access(&real), Access::Hidden | Access::Private) {
            self.guard_links(links);
            self.guard_file(&real);
            self.rules.insert(real, Access::Hidden);
        }
    }

    /// Keeps a path from being written, or made. One that ends in `/` is a folder.
    pub fn protect(&mut self, path: &Path) {
        let (real, links) = resolve(path);
        let is_writable = self.access(&real) == Access::Write;
        if (!is_writable && links.is_empty()) || self.is_exempt(path) {
            return;
        }
        self.guard_links(links);
        if !is_writable {
            return;
        }
        let is_missing = |it: &&Path| !it.exists() && !self.is_made_later(it);
        let missing = real.ancestors().take_while(is_missing).last().map(Path::to_owned);
        let is_folder = sys::os_bytes(path).ends_with(b"/");
        match missing {
            // A file is in the way, and the run could replace it with a folder.
            Some(mut missing) if missing.parent().is_some_and(Path::is_file) => {
                missing.pop();
                self.rules.insert(missing, Access::Read);
            }
            Some(missing) if !is_folder => _ = self.guarded.insert(missing),
            missing => {
                let path = missing.unwrap_or(real);
                // One that exists may be another run's placeholder, and must outlast that run.
                if path.is_dir() || is_folder && !path.exists() {
                    self.placeholders.insert(path.clone());
                }
                self.guard_file(&path);
                self.rules.insert(path, Access::Read);
            }
        }
    }

    /// As [`Self::protect`], but missing folders above the path can be made and used for other files.
    pub fn protect_alone(&mut self, path: &Path) {
        let (real, links) = resolve(path);
        let is_deep = real.parent().is_some_and(|parent| !parent.exists());
        if is_deep
            && links.is_empty()
            && self.access(&real) == Access::Write
            && !self.is_exempt(path)
        {
            self.guarded.insert(real);
        } else {
            self.protect(path);
        }
    }

    /// Lets a folder that has been protected be written, and has the changes thrown away.
    pub fn discard_instead(&mut self, folder: &Path) {
        let folder = real_path(folder);
        if self.rules.get(&folder) == Some(&Access::Read) && folder.is_dir() {
            self.rules.insert(folder, Access::Discard);
        }
    }

    fn is_exempt(&self, path: &Path) -> bool {
        !self.exempt.is_empty() && self.exempt.contains(&in_real_folder(path))
    }

    fn is_made_later(&self, path: &Path) -> bool {
        self.folders.iter().any(|folder| folder.starts_with(path))
    }

    fn guard_links(&mut self, mut links: Vec<PathBuf>) {
        links.retain(|link| self.access(link) == Access::Write);
        self.guarded.extend(links);
    }

    /// A rule is lost if its file is replaced from outside, and the user should hear of that.
    fn guard_file(&mut self, path: &Path) {
        if self.access(path) == Access::Write && path.is_file() {
            self.guarded.insert(path.to_owned());
        }
    }

    /// Gives the rules with each folder before what is in it, and what the supervisor has to do.
    pub fn finish(mut self) -> (Vec<PathRule>, Enclosure) {
        // A folder with a rule cannot be renamed, which would take a protected path away with it.
        let closed = self.rules.iter().filter(|(_, access)| **access != Access::Write);
        let protected = closed.map(|(path, _)| path).chain(&self.guarded);
        let above = protected.flat_map(|path| path.ancestors().skip(1));
        let above = above.filter(|it| it.is_dir() || self.is_made_later(it));
        let pinned = above.filter(|it| self.access(it) == Access::Write).map(Path::to_owned);
        for folder in pinned.collect::<Vec<_>>() {
            self.rules.insert(folder, Access::Write);
        }

        let has_effect = |(path, access): &(&PathBuf, &Access)| {
            let inherited = path.parent().map_or(Access::Read, |parent| self.access(parent));
            !matches!(access, Access::Read | Access::Hidden) || inherited != **access
        };
        let rule = |(path, access): (&PathBuf, &Access)| {
            let is_folder = path.is_dir()
                || self.promised.contains(path)
                || self.placeholders.contains(path)
                || self.is_made_later(path);
            PathRule { path: path.clone(), access: *access, is_folder }
        };
        let rules = self.rules.iter().filter(has_effect).map(rule).collect();
        let [folders, guarded] = [self.folders, self.guarded].map(Vec::from_iter);
        let placeholder = |path: PathBuf| {
            let is_gits = path.iter().any(|name| sys::os_bytes(name).ends_with(b".git"));
            EmptyFolder { path, is_among_files: !is_gits }
        };
        let placeholders = self.placeholders.into_iter().map(placeholder).collect();
        (rules, Enclosure { folders, placeholders, guarded, ..Enclosure::default() })
    }
}
