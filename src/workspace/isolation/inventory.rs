//! Chooses the files that a copy holds.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use crate::sys;
use crate::workspace::files::name_some;
use crate::workspace::git::{Git, Kind, Repository, Status};
use crate::workspace::listing::list;
use crate::workspace::workdir::is_nested;

#[derive(Default)]
pub struct Inventory {
    /// Each file, with the object that should have its very bytes, if there is one.
    pub files: BTreeMap<PathBuf, Option<Object>>,
    pub ignored: BTreeSet<PathBuf>,
    pub absent_submodules: BTreeSet<PathBuf>,
    pub commit: Option<String>,
    /// What `git status` prints, with the dirty files of nested checkouts as untracked ones.
    pub status: Vec<u8>,
}

pub struct Object {
    pub id: String,
    /// A clean file of another size has had its line endings converted, or the like.
    pub size: u64,
}

impl Inventory {
    pub fn of_folder(root: &Path, cap: usize) -> io::Result<Self> {
        let listing = list(root, Path::new(""), cap, |_| false);
        if !listing.over_cap.is_empty() {
            return Err(too_many(root, cap));
        }
        if !listing.unreadable.is_empty() {
            let folders = name_some(&listing.unreadable);
            return Err(io::Error::other(format!("cannot read {folders}")));
        }
        let files = listing.files.into_iter().map(|path| (path, None)).collect();
        Ok(Self { files, ..Self::default() })
    }

    /// Lists what git does not ignore, in the checkout and in those nested in it.
    pub fn of_checkout(git: &Git, checkout: &Repository, cap: usize) -> io::Result<Self> {
        let mut inventory = Self::default();
        let clean = inventory.add(git, checkout, Path::new(""), cap)?;
        inventory.find_objects(checkout, clean)?;
        Ok(inventory)
    }

    /// Returns the id of each of the checkout's own files that is as its index has it.
    fn add(
        &mut self,
        git: &Git,
        checkout: &Repository,
        prefix: &Path,
        cap: usize,
    ) -> io::Result<BTreeMap<PathBuf, String>> {
        let printed = Status::ask(checkout.command())?;
        let status = Status::parse(&printed)?;
        if status.unstaged().filter(|(_, dirty)| dirty.staged.is_none()).count() > cap {
            return Err(too_many(checkout.root(), cap));
        }
        if prefix.as_os_str().is_empty() {
            (self.status, self.commit) = (printed, status.head.clone());
        } else {
            let line = |path| [b"? ", sys::os_bytes(&prefix.join(path)), b"\0"].concat();
            self.status.extend(status.dirty.keys().flat_map(line));
        }
        self.ignored.extend(status.ignored.iter().map(|path| prefix.join(path)));

        let mut clean = BTreeMap::new();
        let mut folders = BTreeSet::from_iter(status.unstaged().map(|(path, _)| path.clone()));
        self.files.extend(folders.iter().map(|path| (prefix.join(path), None)));
        for (path, tracked) in checkout.tracked()? {
            self.files.insert(prefix.join(&path), None);
            match tracked.entry.kind {
                Kind::Submodule if is_nested(&checkout.root().join(&path)) => {
                    folders.insert(path);
                }
                Kind::Submodule => _ = self.absent_submodules.insert(prefix.join(path)),
                Kind::File | Kind::Executable if tracked.is_checked && !folders.contains(&path) => {
                    clean.insert(path, tracked.entry.id);
                }
                _ => {}
            }
        }
        for path in folders.iter().filter(|path| is_nested(&checkout.root().join(path))) {
            self.add(git, &git.open(&checkout.root().join(path))?, &prefix.join(path), cap)?;
        }
        Ok(clean)
    }

    fn find_objects(
        &mut self,
        checkout: &Repository,
        mut clean: BTreeMap<PathBuf, String>,
    ) -> io::Result<()> {
        // A filter may change the bytes and not the size.
        if !checkout.filters().is_empty() {
            for path in checkout.command().files(&["--cached", "--", ":(exclude,attr:!filter)"])? {
                clean.remove(&path);
            }
        }
        let ids: String = clean.values().flat_map(|id| [id, "\n"]).collect();
        let ask = checkout.command().args(["cat-file", "--batch-check=%(objectsize)", "--buffer"]);
        let sizes = ask.input(ids.as_bytes())?.text()?;
        for ((path, id), size) in clean.into_iter().zip(sizes.lines()) {
            self.files.insert(path, size.parse().ok().map(|size| Object { id, size }));
        }
        Ok(())
    }
}

fn too_many(root: &Path, cap: usize) -> io::Error {
    let message = format!("{} has more than {cap} files that git does not track", root.display());
    io::Error::new(io::ErrorKind::FileTooLarge, message)
}
