//! Chooses the files that a copy holds, and puts them there.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use globset::{Glob, GlobSet};

use super::content::obstacle;
use super::{at, name_some, unless_missing};
use crate::sys;
use crate::workspace::git::{Git, Repository};
use crate::workspace::listing::list;
use crate::workspace::workdir::is_nested;

/// Lists what git does not ignore, in the checkout at `root` and in those nested in it.
pub fn files_in_checkout(git: &Git, root: &Path, cap: usize) -> io::Result<BTreeSet<PathBuf>> {
    let checkout = git.open(root)?;
    let untracked = checkout.command().files(&["--others"])?;
    if untracked.len() > cap {
        return Err(too_many(root, cap));
    }
    let mut files = BTreeSet::new();
    for path in checkout.command().files(&["--cached"])?.into_iter().chain(untracked) {
        let file = root.join(&path);
        if is_nested(&file) {
            files.extend(files_in_checkout(git, &file, cap)?.iter().map(|inner| path.join(inner)));
        }
        files.insert(path);
    }
    Ok(files)
}

pub fn files_in_folder(root: &Path, cap: usize) -> io::Result<BTreeSet<PathBuf>> {
    let listing = list(root, Path::new(""), cap, &HashSet::new());
    if !listing.over_cap.is_empty() {
        return Err(too_many(root, cap));
    }
    if !listing.unreadable.is_empty() {
        return Err(io::Error::other(format!("cannot read {}", name_some(&listing.unreadable))));
    }
    Ok(listing.files.into_iter().collect())
}

fn too_many(root: &Path, cap: usize) -> io::Error {
    let message = format!("{} has more than {cap} files that git does not track", root.display());
    io::Error::new(io::ErrorKind::FileTooLarge, message)
}

/// Copies the files, and returns those that are links.
pub fn copy_files(
    git: &Git,
    from: &Path,
    to: &Path,
    files: &BTreeSet<PathBuf>,
) -> io::Result<Vec<PathBuf>> {
    let mut links: Vec<PathBuf> = Vec::new();
    let mut folder_made = Path::new("");
    for path in files {
        git.check()?;
        // The index may still list the files of a folder that has become a link.
        if links.last().is_some_and(|link| path.starts_with(link)) {
            continue;
        }
        let source = from.join(path);
        let Ok(found) = source.symlink_metadata() else { continue };
        if let Some(folder) = path.parent().filter(|folder| *folder != folder_made) {
            fs::create_dir_all(to.join(folder))?;
            folder_made = folder;
        }
        if found.is_symlink() {
            links.push(path.clone());
        } else if found.is_dir() {
            fs::create_dir_all(to.join(path))?;
        } else if found.is_file() {
            unless_missing(fs::copy(&source, to.join(path))).map_err(at(&source))?;
        }
    }
    // Links come last, so that nothing is ever written through one.
    for path in &links {
        sys::symlink(from.join(path).read_link()?, to.join(path))?;
    }
    Ok(links)
}

/// Of these paths in `tree`, makes the links into the folder `from` lead to the same place in `to`.
/// Says whether there were any.
pub fn redirect_links(tree: &Path, paths: &[PathBuf], from: &Path, to: &Path) -> io::Result<bool> {
    let mut any = false;
    for path in paths {
        let link = tree.join(path);
        if let Ok(target) = link.read_link()
            && let Ok(inside) = target.strip_prefix(from)
            && obstacle(tree, path).is_none()
        {
            fs::remove_file(&link)?;
            sys::symlink(to.iter().chain(inside).collect::<PathBuf>(), link)?;
            any = true;
        }
    }
    Ok(any)
}

/// Links the ignored paths that match a pattern, by name or by their whole path, and lists them.
pub fn link_ignored(from: &Repository, to: &Path, patterns: &[String]) -> io::Result<Vec<PathBuf>> {
    if patterns.is_empty() {
        return Ok(Vec::new());
    }
    let globs = patterns.iter().map(|it| Glob::new(it.trim_start_matches("./").trim_matches('/')));
    let globs = globs.collect::<Result<Vec<_>, _>>().and_then(GlobSet::new);
    let globs = globs.map_err(io::Error::other)?;
    let mut linked = Vec::new();
    for path in from.command().files(&["--others", "--ignored", "--directory"])? {
        let wanted = globs.is_match(&path) || path.file_name().is_some_and(|it| globs.is_match(it));
        let link = to.join(&path);
        if wanted && obstacle(to, &path).is_none() && link.symlink_metadata().is_err() {
            fs::create_dir_all(link.parent().unwrap_or(to))?;
            sys::symlink(from.root().join(&path), link)?;
            linked.push(path);
        }
    }
    Ok(linked)
}

/// Builds the rule that ignores exactly `path`. One for a folder does not cover a link to it.
pub fn ignore_rule(path: &Path) -> Vec<u8> {
    let mut rule = b"\n/".to_vec();
    for &byte in sys::os_bytes(path) {
        match byte {
            b'\n' => rule.push(b'?'),
            b'*' | b'?' | b'[' | b'\\' | b' ' => rule.extend([b'\\', byte]),
            _ => rule.push(byte),
        }
    }
    rule
}
