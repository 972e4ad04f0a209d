//! Resolves a path that may not exist.

use std::path::{Component, Path, PathBuf};

/// Linux gives up after as many.
const MAX_LINKS: usize = 40;

pub fn real_path(path: &Path) -> PathBuf {
    resolve(path).0
}

/// Resolves all but the last part, which may itself be a link.
pub fn in_real_folder(path: &Path) -> PathBuf {
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) => real_path(folder).join(name),
        _ => real_path(path),
    }
}

/// Returns where a full path leads, and each link on the way there.
pub fn resolve(path: &Path) -> (PathBuf, Vec<PathBuf>) {
    let (mut real, mut links) = (PathBuf::new(), Vec::new());
    follow(path, &mut real, &mut links);
    (real, links)
}

fn follow(path: &Path, real: &mut PathBuf, links: &mut Vec<PathBuf>) {
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => _ = real.pop(),
            part => real.push(part),
        }
        if let Some(target) = real.read_link().ok().filter(|_| links.len() < MAX_LINKS) {
            links.push(real.clone());
            real.pop();
            follow(&target, real, links);
        }
    }
}
