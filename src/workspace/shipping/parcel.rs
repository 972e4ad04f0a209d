//! A list of files, and the way to make them elsewhere.

use std::collections::{BTreeSet, HashSet};
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::{Blob, Blobs};
use crate::sys::{self, Mode};
use crate::workspace::Git;
use crate::workspace::files::{RawPath, at, name_some, obstacle};
use crate::workspace::listing::{Listing, list};
use crate::workspace::patch::{Patch, Sides};
use crate::workspace::threads::in_parallel;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Parcel(Vec<(RawPath, Item)>);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Item {
    File(Blob, Mode),
    Link(RawPath),
    /// A link that names a place in its own tree by the full path, of which this is the rest.
    LinkInTree(RawPath),
}

/// The most that a parcel may hold.
#[derive(Clone, Copy)]
pub struct Quota {
    pub files: usize,
    pub bytes: u64,
}

impl Quota {
    pub const NONE: Self = Self { files: usize::MAX, bytes: u64::MAX };
}

impl Parcel {
    /// All of a tree, without its repositories.
    pub fn of_tree(git: &Git, tree: &Path) -> io::Result<Self> {
        Self::of(git, tree, tree)
    }

    /// The files that a patch touches, as they were and as they became. Each of the two comes with
    /// the folder in `scratch` that holds it.
    pub fn of_patch(git: &Git, patch: &Path, scratch: &Path) -> io::Result<[(Self, PathBuf); 2]> {
        let patch = Patch::open(patch)?;
        let Sides { before, after, .. } = patch.unpack(git, scratch)?;
        let pack = |side: PathBuf| Self::of(git, &side, &patch.facts().tree).map(|it| (it, side));
        Ok([pack(before)?, pack(after)?])
    }

    /// The links in `folder` are written for `tree`.
    fn of(git: &Git, folder: &Path, tree: &Path) -> io::Result<Self> {
        let Listing { files, unreadable, .. } = list(folder, Path::new(""), usize::MAX, |_| false);
        if !unreadable.is_empty() {
            return Err(io::Error::other(format!("cannot read {}", name_some(&unreadable))));
        }
        let describe = |path: &PathBuf| {
            git.check()?;
            Ok((path.clone().into(), Item::read(&folder.join(path), tree).map_err(at(path))?))
        };
        let parts = in_parallel(&files, |paths| Vec::from_iter(paths.iter().map(describe)));
        parts.into_iter().flatten().collect::<io::Result<_>>().map(Self)
    }

    /// Writes two vetted parcels out in `scratch`, as the sides of a change to `tree`.
    pub(in crate::workspace) fn unpack_sides(
        parcels: &[Self; 2],
        blobs: &Blobs,
        scratch: &Path,
        tree: &Path,
    ) -> io::Result<Sides> {
        let [before, after] = ["before", "after"].map(|side| scratch.join(side));
        parcels[0]
            .unpack(blobs, &before, tree)
            .and_then(|()| parcels[1].unpack(blobs, &after, tree))?;
        let paths = parcels.iter().flat_map(|it| &it.0).map(|(path, _)| path.to_path_buf());
        Ok(Sides { before, after, paths: BTreeSet::from_iter(paths).into_iter().collect() })
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The path and content of the file at this place in the list.
    pub fn file(&self, index: usize) -> Option<(&Path, &Blob)> {
        match self.0.get(index)? {
            (path, Item::File(blob, _)) => Some((path, blob)),
            _ => None,
        }
    }

    /// Vets a parcel that has arrived, and gives the places of the files whose content must follow.
    pub fn wanted(&self, blobs: &Blobs, quota: Quota) -> io::Result<Vec<usize>> {
        let refuse = |kind, message: String| Err(io::Error::new(kind, message));
        let files = || (0..self.len()).filter_map(|index| Some((index, self.file(index)?.1)));
        let bytes = files().fold(0, |sum: u64, (_, blob)| sum.saturating_add(blob.size));
        if self.len() > quota.files {
            let message = format!("there are more than {} files", quota.files);
            return refuse(io::ErrorKind::FileTooLarge, message);
        } else if bytes > quota.bytes {
            let message = format!("the files have more than {} bytes", quota.bytes);
            return refuse(io::ErrorKind::FileTooLarge, message);
        } else if let Some((path, _)) = self.0.iter().find(|(path, _)| !is_own_file(path)) {
            let message = format!("`{:.200}` is outside the tree, or in .git", path.display());
            return refuse(io::ErrorKind::InvalidData, message);
        } else if !files().all(|(_, blob)| blob.is_well_formed()) {
            return refuse(io::ErrorKind::InvalidData, "a file has no proper digest".into());
        }
        let mut seen = HashSet::new();
        let lacking = files().filter(|(_, blob)| seen.insert(*blob) && !blobs.has(blob));
        Ok(lacking.map(|(index, _)| index).collect())
    }

    /// Adds a vetted parcel's files to `folder`, with links that are written for `tree`. Nothing is
    /// replaced, and nothing is written through a link.
    pub(super) fn unpack(&self, blobs: &Blobs, folder: &Path, tree: &Path) -> io::Result<()> {
        let create = |path: &Path, item: &Item| {
            let file = folder.join(path);
            if obstacle(folder, path).is_some() || file.symlink_metadata().is_ok() {
                return Err(io::Error::new(io::ErrorKind::InvalidData, "a file is in its way"));
            }
            fs::create_dir_all(file.parent().unwrap_or(folder))?;
            item.create(blobs, &file, tree)
        };
        self.0.iter().try_for_each(|(path, item)| create(path, item).map_err(at(path)))
    }
}

impl Item {
    fn read(file: &Path, tree: &Path) -> io::Result<Self> {
        let found = file.symlink_metadata()?;
        if !found.is_symlink() {
            return Ok(Self::File(Blob::of(file)?, Mode::of(&found)));
        }
        let target = file.read_link()?;
        let in_tree = target.strip_prefix(tree).map(|rest| Self::LinkInTree(rest.into()));
        Ok(in_tree.unwrap_or_else(|_| Self::Link(target.into())))
    }

    fn create(&self, blobs: &Blobs, file: &Path, tree: &Path) -> io::Result<()> {
        match self {
            Self::File(blob, mode) => {
                fs::copy(blobs.path(blob), file).and_then(|_| sys::set_mode(file, *mode))
            }
            Self::Link(target) => sys::symlink(target, file),
            Self::LinkInTree(rest) => {
                sys::symlink(PathBuf::from_iter(tree.iter().chain(rest.iter())), file)
            }
        }
    }
}

/// Whether the path leads from the top of a tree to something in it that is not git's.
pub(super) fn is_own_file(path: &Path) -> bool {
    // HFS+ leaves these characters out when it compares names.
    let is_unseen = |c| matches!(c, '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{206f}' | '\u{feff}');
    let is_plain = |part| match part {
        Component::Normal(name) => {
            !name.to_string_lossy().replace(is_unseen, "").eq_ignore_ascii_case(".git")
        }
        _ => false,
    };
    // With a `/` or `/.` at its end, a link's name stands for what it leads to.
    let is_tidy = PathBuf::from_iter(path).as_os_str() == path.as_os_str();
    is_tidy && path.file_name().is_some() && path.components().all(is_plain)
}
